---
# ansible-playbook gatehouse.core.enroll -l web -e node_enroll_roles=web-node
- name: Enroll EC2 nodes
  hosts: all
  gather_facts: false
  roles:
    - gatehouse.core.node_enroll
