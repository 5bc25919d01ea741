---
galaxy_info:
  author: The gatehouse.core maintainers
  description: Verify a node, pin its host keys, and deliver its secrets
  license: GPL-3.0-or-later
  min_ansible_version: "2.15"
dependencies: []
