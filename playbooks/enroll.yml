---
# ansible-playbook gatehouse.core.enroll -l web -e node_enroll_roles=web-node -e node_enroll_wait=300
- name: Enroll nodes
  hosts: all
  gather_facts: false
  any_errors_fatal: false  # One refused host must not fail the others, whatever ansible.cfg says.
  tasks:
    - name: Enroll each node
      block:
        - name: Verify, pin and deliver
          ansible.builtin.import_role:
            name: gatehouse.core.node_enroll
      rescue:
        # Ansible would start no further play if every host had failed.
        - name: Keep a refused host for the table
          ansible.builtin.assert:
            that: node_enroll_refusal is defined
            quiet: true
          delegate_to: localhost
          tags: [always]

- name: Report on the nodes
  hosts: all
  gather_facts: false
  any_errors_fatal: false
  strategy: ansible.builtin.linear
  tags: [always]
  tasks:
    - name: Fail the refused hosts, and list all
      delegate_to: localhost
      block:
        - name: Fail each refused host
          ansible.builtin.fail:
            msg: "{{ node_enroll_refusal.reason }}"
          when: inventory_hostname in groups.node_refused | default([])
      always:
        - name: Show the enrolled and the refused  # noqa: run-once[task]
          ansible.builtin.debug:
            msg: "{{ table.splitlines() }}"
          run_once: true
          vars:
            table: |
              {% set row = "%-" ~ (ansible_play_hosts_all + ["HOST"]) | map("length") | max ~ "s  %-8s  %s" %}
              {{ row | format("HOST", "OUTCOME", "INSTANCE OR REASON") }}
              {% for host in groups.node_enrolled | default([]) | sort %}
              {{ row | format(host, "enrolled", hostvars[host].node_enroll_node.id) }}
              {% endfor %}
              {% for host in groups.node_refused | default([]) | sort %}
              {{ row | format(host, "refused", hostvars[host].node_enroll_refusal.reason) }}
              {% endfor %}
