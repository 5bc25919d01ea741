---
# A host's facts outrank the inventory, but not `register` or `set_fact`. So these tasks template nothing else, and
# the action reads the role's variables itself. The tag `always` keeps `--tags` from skipping the checks.
- name: Trust the node, or shut it out
  ignore_errors: false
  run_once: false
  delegate_facts: false
  block:
    - name: Verify the node and pin its host keys
      gatehouse.core._node_enroll:
        step: admit
      register: _node_enroll_admitted
      tags: [always]

    - name: Accept only the pinned keys from now on
      ansible.builtin.set_fact: # noqa: var-naming[no-role-prefix]
        ansible_ssh_args: "{{ _node_enroll_admitted.ssh_args }}"
        ansible_ssh_host_key_checking: true
      when: _node_enroll_admitted.ssh_args is defined
      tags: [always]

    - name: Confirm the pin
      gatehouse.core._node_enroll:
        step: confirm
      register: _node_enroll_confirmed
      tags: [always]

    - name: Record the node's identity
      ansible.builtin.set_fact:
        node_enroll_node: "{{ _node_enroll_admitted.node }}"
      tags: [always]

    - name: Deliver secrets and the certificate
      gatehouse.core._node_enroll:
        step: deliver
      register: node_enroll_delivery

  always:
    # A failed host still receives tasks that are delegated to it. Each of the ssh variables alone prevents that.
    - name: Shut out a refused host
      ansible.builtin.set_fact: # noqa: var-naming[no-role-prefix]
        ansible_connection: ssh
        ansible_ssh_executable: "{{ role_path }}/files/refused"
        ansible_ssh_args: -o ProxyCommand=false -o ControlPath=none
        _node_enroll_admitted: {}
        node_enroll_node: null
      # Under any_errors_fatal, another host's failure brings this one here before its pin is confirmed.
      when: >-
        _node_enroll_confirmed is undefined or _node_enroll_confirmed is skipped
        or _node_enroll_confirmed is failed or _node_enroll_admitted is failed
        or node_enroll_delivery.reason | default('') == 'forged_csr'
      tags: [always]
