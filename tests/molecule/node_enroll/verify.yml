---
- name: Check the delivery, over a connection that accepts only the pinned host keys
  hosts: web
  gather_facts: false
  vars:
    ansible_ssh_args: "{{ lookup('gatehouse.core.pinned_ssh_args') }}"
  tasks:
    - name: Look at the delivered file
      ansible.builtin.stat:
        path: ~/app/password
        checksum_algorithm: sha256
      register: delivered

    - name: Compare it with the secret in Vault
      ansible.builtin.assert:
        that:
          - delivered.stat.mode == "0400"
          - delivered.stat.checksum == lookup('gatehouse.core.vault_secret', 'secret/app', field='password') | hash('sha256')
        quiet: true
