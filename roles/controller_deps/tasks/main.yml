---
- name: Install Python packages on the controller  # noqa: run-once[task]
  gatehouse.core.controller_deps_install:
    packages: "{{ controller_deps_packages }}"
    break_system_packages: "{{ controller_deps_break_system_packages }}"
  run_once: true
