---
argument_specs:
  main:
    short_description: Install Python packages into the interpreter that runs Ansible
    version_added: 0.1.0
    author: The gatehouse.core maintainers
    description:
      - The role installs packages on the controller, once, as the user who runs Ansible. It ignores the play's hosts and
        C(become).
      - Packages go into Ansible's virtual or conda environment, even one without pip. If there is none, they go into the
        user site.
      - For the list of packages, the installer runs only if one is missing, and never in check mode.
      - For a requirements file, the installer always runs. In check mode it runs with C(--dry-run).
      - The installer gets the C(PIP_*), C(UV_*), proxy and CA bundle variables from the C(environment) keyword.
      - Ansible evaluates the host's connection variables before the role runs. If a password there needs a missing package,
        use C(include_role), and set that password to an empty string in its C(vars).
    options:
      controller_deps_packages:
        description:
          - Requirements as pip reads them, such as V(netaddr), V(boto3[crt]>=1.34) or V(NAME @ URL). A string is one requirement.
          - The default is what this collection needs.
          - Any installed version of C(NAME) satisfies V(NAME @ URL).
        type: list
        elements: str
        default: [hvac>=2.0.0, boto3>=1.34.0]
      controller_deps_requirements:
        description:
          - A requirements file on the controller, which the installer reads by itself. A relative path is looked for as
            C(copy) looks for its source.
          - The file is installed first. O(controller_deps_packages) follows, and must fit the file's pins and hashes.
            Set that list to V([]) to install the file alone.
          - The role reports a change only if a package or a version is new.
          - In check mode the installer may still download and build packages. With a pip before 22.2, check mode always
            predicts a change.
        type: str
        default: ""
        version_added: 0.2.0
      controller_deps_break_system_packages:
        description:
          - Whether to go ahead when the controller's Python is externally managed (PEP 668). Otherwise the role fails, and
            its error lists the alternatives.
        type: bool
        default: false
    examples: |
      - name: Read a secret on a controller that has no hvac yet
        hosts: web
        roles:
          - gatehouse.core.controller_deps
        tasks:
          - name: Read the secret
            gatehouse.core.vault_kv2_get:
              path: app
            register: app
            no_log: true
