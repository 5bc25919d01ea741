---
- name: Withdraw a compromised host, and rotate what it knew
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Withdraw the host
      gatehouse.core.node_withdraw:
        ids: [rack1]
        note: The demo says that it is compromised
      register: withdrawal

    - name: Rotate the exposed secrets
      gatehouse.core.vault_secret:
        path: "{{ item }}"
        generate:
          password: {length: 32}
        rotate: true
      loop: "{{ withdrawal.exposed }}"
      no_log: true

- name: Roll out the new password, with the withdrawn host still in the inventory
  hosts: web1,rack1
  gather_facts: false
  vars:
    node_enroll_roles: [web-node]
    node_enroll_secrets:
      - path: secret/app
        field: password
        dest: ~/app/new-password
  tasks:
    - name: Enroll each node again
      block:
        - name: Verify, pin and deliver
          ansible.builtin.import_role:
            name: gatehouse.core.node_enroll
      rescue:
        - name: Show why a node gets nothing new
          ansible.builtin.debug:
            msg: "{{ node_enroll_refusal.reason }}"

- name: Audit the registry
  ansible.builtin.import_playbook: gatehouse.core.audit
