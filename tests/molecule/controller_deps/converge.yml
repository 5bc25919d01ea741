---
- name: Install hvac, and use it at once
  hosts: localhost
  gather_facts: false
  roles:
    - role: gatehouse.core.controller_deps
      controller_deps_packages: [hvac]
  tasks:
    - name: Read a secret
      ansible.builtin.assert:
        that: lookup('gatehouse.core.vault_secret', 'secret/app', field='password') | length > 0
        quiet: true
