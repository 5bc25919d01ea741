---
- name: Install Python packages on the controller  # noqa: run-once[task]
  gatehouse.core._controller_deps_install:
    # Ansible would split a text at its commas, as in `hvac>=2,<3`.
    packages: "{{ [controller_deps_packages] if controller_deps_packages is string else controller_deps_packages }}"
    requirements: "{{ controller_deps_requirements }}"
    break_system_packages: "{{ controller_deps_break_system_packages }}"
  run_once: true
