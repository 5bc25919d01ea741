---
- name: Explain how hosts are reached
  hosts: all
  gather_facts: false
  tasks:
    # Ansible stops at a host's undefined connection variable before any task runs there, so this one runs elsewhere.
    - name: Resolve each host's connection, without connecting
      gatehouse.core.connection_spec:
        host: "{{ inventory_hostname }}"
        effective: true
        explain: true
      delegate_to: localhost
      throttle: 1
