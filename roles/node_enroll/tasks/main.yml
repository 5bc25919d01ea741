---
# The role is one task, so that nothing can come between a host's proof, its pin and its secrets.
# The task has no arguments, because a host's facts would outrank the inventory in them.
# `_enroll/gate.py` blocks the host while the task runs, and then acts on the registered result.
- name: Enroll the node
  gatehouse.core._node_enroll:
  register: _node_enroll  # noqa: var-naming[no-role-prefix]
  ignore_errors: false
  run_once: false
  # `--tags` may skip the delivery, but not the checks. `--skip-tags always` skips neither.
  # An ad-hoc command has no variables for tags.
  tags: ["{{ 'node_enroll' if 'always' in ansible_skip_tags | default([]) else 'always' }}"]
