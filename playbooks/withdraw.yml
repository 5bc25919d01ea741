---
# ansible-playbook gatehouse.core.withdraw -e nodes=web2,web3 -e node_enroll_registry=secret/nodes
- name: Withdraw nodes
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Require the nodes' IDs
      ansible.builtin.fail:
        msg: Name the nodes to withdraw, as in -e nodes=web2,web3.
      when: nodes | default("") == "" and rotated is not defined

    - name: Withdraw the nodes
      gatehouse.core.node_withdraw:
        ids: "{{ nodes | default(omit) }}"
        note: "{{ note | default(omit) }}"
        rotated: "{{ rotated | default(omit) }}"
      register: _node_withdraw

    - name: Show the secrets to rotate
      ansible.builtin.debug:
        msg:
          withdrawn: "{{ _node_withdraw.withdrawn }}"
          exposed: "{{ _node_withdraw.exposed_reasons }}"
