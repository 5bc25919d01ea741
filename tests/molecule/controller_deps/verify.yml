---
- name: Check the installation in a new run
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Import hvac with the Python that runs Ansible
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -c, import hvac]
      changed_when: false
