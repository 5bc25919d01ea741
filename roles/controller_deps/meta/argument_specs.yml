---
argument_specs:
  main:
    short_description: Install Python packages into the interpreter that runs Ansible
    version_added: 0.1.0
    author: The gatehouse.core maintainers
    description:
      - Installs on the controller, once, as the user who runs Ansible, whichever hosts the play targets and whatever its
        C(become) and connection settings.
      - Ansible still evaluates the host's connection variables first. If a password among them needs a package that is
        missing, use C(include_role), and set that password to an empty text in its C(vars).
      - Packages go into Ansible's virtual or conda environment if it has one, with or without pip, and otherwise into the
        user site.
      - For the list of packages, the installer runs only if one is not met, and never in check mode. For a requirements
        file it always runs, in check mode with C(--dry-run).
      - Of the C(environment) keyword, the installer gets the C(PIP_*), C(UV_*), proxy and CA bundle variables.
    options:
      controller_deps_packages:
        description:
          - Requirements as pip reads them, such as V(netaddr), V(boto3[crt]>=1.34) or V(NAME @ URL). A text is one requirement.
          - The default is what this collection needs.
        type: list
        elements: str
        default: [hvac>=2.0.0, boto3>=1.34.0]
      controller_deps_requirements:
        description:
          - A requirements file on the controller, which the installer reads by itself. A relative path is looked for as
            C(copy) looks for its source.
          - It is installed first. What O(controller_deps_packages) still lacks then must fit the file's pins and hashes.
            Set that list to V([]) to install the file alone.
        type: str
        default: ""
        version_added: 0.2.0
      controller_deps_break_system_packages:
        description:
          - Whether to go ahead when the controller's Python is externally managed (PEP 668). Otherwise the role stops, and
            gives the choices.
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
