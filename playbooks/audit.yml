---
# ansible-playbook gatehouse.core.audit -e node_enroll_registry=secret/nodes
- name: Audit the node registry
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Read the records, and compare the secrets of withdrawn nodes
      gatehouse.core._node_audit:
      register: _node_audit

    - name: Show the nodes, and what withdrawn nodes still know
      ansible.builtin.debug:
        msg: "{{ _node_audit.lines }}"

    - name: Fail if something must be rotated or renewed
      ansible.builtin.fail:
        msg: "{{ _node_audit.problems | join('\n') }}"
      when: _node_audit.problems | length > 0
