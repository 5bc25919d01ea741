---
- name: Enroll the web servers
  hosts: web
  gather_facts: false
  roles:
    - role: gatehouse.core.node_enroll
      node_enroll_roles: [web-node]
      node_enroll_secrets:
        - {path: secret/app, field: password, dest: ~/app/password, mode: "0400"}
