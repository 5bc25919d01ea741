---
- name: Explain how hosts are reached
  hosts: all
  gather_facts: false
  tasks:
    # Ansible stops at a host's undefined connection variable before any task runs there, so this one runs elsewhere.
    - name: Resolve each host's connection, without connecting
      gatehouse.core.connection_spec:
        host: "{{ inventory_hostname }}"
        effective: true
        explain: true
      delegate_to: localhost
      throttle: 1
      # localhost inherits group_vars/all, whose templates may work only for real hosts. These are the variables that
      # Ansible evaluates for a local task. The first keeps them all out of the host that is described.
      vars:
        _connection_spec_shield: true
        ansible_connection: local
        ansible_ssh_host: localhost
        ansible_ssh_user: nobody
        ansible_ssh_port: 22
        ansible_ssh_timeout: 10
        ansible_shell_type: sh
        ansible_shell_executable: /bin/sh
        ansible_become: false
        ansible_become_exe: "{{ omit }}"
        ansible_become_flags: "{{ omit }}"
        ansible_become_method: sudo
        ansible_become_pass: "{{ omit }}"
        ansible_become_password: "{{ omit }}"
        ansible_become_user: "{{ omit }}"
        ansible_admin_users: "{{ omit }}"
        ansible_async_dir: "{{ omit }}"
        ansible_common_remote_group: "{{ omit }}"
        ansible_connection_user: "{{ omit }}"
        ansible_docker_extra_args: "{{ omit }}"
        ansible_module_compression: "{{ omit }}"
        ansible_network_os: "{{ omit }}"
        ansible_pipelining: "{{ omit }}"
        ansible_remote_tmp: "{{ omit }}"
        ansible_scp_extra_args: "{{ omit }}"
        ansible_sftp_extra_args: "{{ omit }}"
        ansible_shell_allow_world_readable_temp: "{{ omit }}"
        ansible_ssh_common_args: "{{ omit }}"
        ansible_ssh_executable: "{{ omit }}"
        ansible_ssh_extra_args: "{{ omit }}"
        ansible_ssh_pass: "{{ omit }}"
        ansible_ssh_pipelining: "{{ omit }}"
        ansible_ssh_private_key_file: "{{ omit }}"
        ansible_ssh_transfer_method: "{{ omit }}"
        ansible_system_tmpdirs: "{{ omit }}"
