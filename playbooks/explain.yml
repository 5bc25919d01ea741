---
- name: Explain how hosts are reached
  hosts: all
  gather_facts: false
  tasks:
    # A broken connection variable stops any task before it runs, even a delegated one, because extra variables and
    # group_vars/all apply there too. A loop is evaluated earlier still, and with no items nothing else is.
    - name: Resolve each host's connection, and skip connecting
      ansible.builtin.debug:
      loop: "{{ query('gatehouse.core.connection_spec', explain=true)[:0] }}"
      throttle: 1
