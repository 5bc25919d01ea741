---
- name: Hand a secret to the nodes that prove who they are
  hosts: web
  gather_facts: false
  vars:
    node_enroll_roles: [web-node]
    node_enroll_wait: 120
    node_enroll_secrets:
      - path: secret/app
        field: password
        dest: ~/app/password

  tasks:
    - name: Install hvac and boto3 on the controller, in the middle of this run
      ansible.builtin.import_role:
        name: gatehouse.core.controller_deps

    - name: Work out how each node is reached
      gatehouse.core.connection_spec:
      register: reach

    - name: Show the route
      ansible.builtin.debug:
        msg: "{{ reach.spec.transport }} to {{ reach.spec.remote_user }}@{{ reach.spec.remote_addr }}:{{ reach.spec.port }}"

    - name: Enroll each node that AWS or its given host key vouches for
      block:
        - name: Verify, pin and deliver
          ansible.builtin.import_role:
            name: gatehouse.core.node_enroll
      rescue:
        - name: Show why a node was refused
          ansible.builtin.debug:
            msg: "{{ node_enroll_refusal.reason }}"
