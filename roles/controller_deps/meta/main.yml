---
galaxy_info:
  author: The gatehouse.core maintainers
  description: Install Python packages into the interpreter that runs Ansible
  license: GPL-3.0-or-later
  min_ansible_version: "2.15"
dependencies: []
