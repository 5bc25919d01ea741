#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: connection_spec
short_description: Show how a host is reached, through every hop, and why
version_added: 0.1.0
author: The gatehouse.core maintainers (!UNKNOWN)
description:
  - Returns the settings of the task's own connection, with C(delegate_to), loops and keywords applied. It says where
    each setting comes from, and lists the jump hosts that C(mitogen_via) names.
  - O(host) describes another inventory host instead.
  - O(effective) adds what ssh makes of those settings, together with your own ssh configuration.
  - O(explain) prints the route and the settings as a table.
  - O(reveal_secrets) returns passwords in clear.
  - The task never connects, so it works for a host that is down.
  - It works for every connection and become plugin, and with or without Mitogen.
options:
  host:
    description:
      - Describe this inventory host, as this task would reach it if it ran there and were not delegated.
      - Only the variables that the result needs are evaluated. A masked password is not, so a password from Vault costs
        no request, and an empty one is masked too.
    type: str
  effective:
    description:
      - Also return RV(effective), by running C(ssh -G) on the controller.
    type: bool
    default: false
  explain:
    description:
      - Also print the route, and a table of field, value and source, unless the task has C(no_log).
        The table always masks passwords.
      - The route, and the principals and expiry of each certificate, come from C(ssh -G) for the host and its hops.
      - This evaluates each variable that Ansible would before it connects, passwords included. If some cannot be
        evaluated, the table shows the rest and ends with each cause, and the task fails.
    type: bool
    default: false
  reveal_secrets:
    description:
      - Return passwords and tokens in clear, and not as V(********). Set C(no_log) on such a task.
      - This includes an ssh option that holds a password, such as a C(ProxyCommand) with C(sshpass -p).
    type: bool
    default: false
attributes:
  action:
    description: Runs on the controller, as an action plugin.
    support: full
  check_mode:
    description: Can run in check mode, because it changes nothing.
    support: full
  diff_mode:
    description: Returns what has changed, in diff mode.
    support: none
notes:
  - Ansible evaluates a task's connection variables, and loads its connection plugin, before it runs any task. To
    examine a host where that fails, run C(ansible-playbook gatehouse.core.explain -l HOST).
seealso:
  - plugin: gatehouse.core.connection_spec
    plugin_type: lookup
  - plugin: gatehouse.core.ssh_jump_args
    plugin_type: lookup
  - plugin: gatehouse.core.ssh_config
    plugin_type: lookup
"""

EXAMPLES = r"""
- name: Find out how this host is reached
  gatehouse.core.connection_spec:
    effective: true
  register: reach

- name: Show who logs in, and why
  ansible.builtin.debug:
    msg: "{{ reach.effective.user }}, from {{ reach.sources.remote_user | default('ssh itself') }}"

- name: Print the route to another host
  gatehouse.core.connection_spec:
    host: db1
    explain: true
  run_once: true
"""

RETURN = r"""
spec:
  description:
    - The settings, with the same keys for every plugin. What is unset is V(null), or an empty list of arguments.
    - Besides the keys below it has C(mitogen_kind), C(mitogen_mask_remote_name), C(mitogen_ssh_compression),
      C(mitogen_ssh_debug_level), C(mitogen_ssh_keepalive_count), C(mitogen_ssh_keepalive_interval), and
      C(mitogen_TOOL_path) for buildah, docker, incus, kubectl, lxc, lxc_attach, lxc_info, machinectl and podman.
  returned: success
  type: dict
  contains:
    transport:
      description: The connection plugin. One that is not built in has its full name.
      type: str
      sample: ssh
    inventory_name:
      description: The host that is described, which under C(delegate_to) is the delegate.
      type: str
    remote_addr:
      description: The address, container, pod or instance ID.
      type: str
    remote_user:
      description: The login user.
      type: str
    password:
      description: V(********) if a login password is set, or with O(reveal_secrets) the password.
      type: str
    port:
      description: The port. For ssh, V(null) leaves it to ssh's own configuration.
      type: int
    private_key_file:
      description: The key's path, with C(~) expanded.
      type: str
    timeout:
      description: The connection's timeout, in seconds.
      type: int
    ansible_ssh_timeout:
      description: The same as RV(spec.timeout), under Mitogen's other name for it.
      type: int
    ssh_executable:
      description: The ssh program.
      type: str
    ssh_args:
      description: The words of C(ssh_args), C(ssh_common_args) and C(ssh_extra_args).
      type: list
      elements: str
    python_path:
      description: The words of the Python interpreter's command, or V(null) if it is left to discovery.
      type: list
      elements: str
    become:
      description:
        - Whether commands run through a become plugin. They do not if the become user is the login user.
        - Without become, the other become fields are unset.
      type: bool
    become_method:
      description: The become plugin.
      type: str
    become_user:
      description: The user to become.
      type: str
    become_pass:
      description: V(********) if a become password is set, or with O(reveal_secrets) the password.
      type: str
    become_exe:
      description: The become plugin's program.
      type: str
    sudo_args:
      description: The words of the become plugin's flags, whichever plugin it is.
      type: list
      elements: str
    extra_args:
      description: For kubectl, the flags that its options stand for, with a token or password masked.
      type: list
      elements: str
    mitogen_via:
      description: The hop before this host, as C([[method:]user@]host).
      type: str
sources:
  description:
    - For each field of RV(spec) that is set, where its value comes from, and each alias that is also set but lost.
    - A source is C(unknown) if a second evaluation does not give the value that Ansible uses.
    - A source starts with C(variable), C(keyword), C(command line), C(environment), C([section]) for C(ansible.cfg),
      C(inventory), C(default) or C(unknown). Ansible keeps no file and line for a boolean. Before ansible-core 2.19, it
      also keeps none for JSON, or for a range of hosts in an INI file.
  returned: success
  type: dict
  sample:
    remote_user: variable ansible_ssh_user at /srv/site/hosts.yml:7; beats ansible_user from --extra-vars
    timeout: "[defaults] timeout in /srv/site/ansible.cfg"
hops:
  description:
    - A spec for each hop of the C(mitogen_via) chain, from the controller outward, without the host itself.
    - A hop takes its own host and group variables, the command line and the configuration, but nothing from the play or
      the task. A cycle, an unknown hop, or more than 10 hops fail the task.
  returned: success
  type: list
  elements: dict
effective:
  description:
    - What C(ssh -G) arrives at from Ansible's arguments and the user's ssh configuration.
    - It is V(null) for another transport than ssh.
  returned: when O(effective=true)
  type: dict
  contains:
    hostname:
      description: The name or address that ssh connects to.
      type: str
    user:
      description: The user that ssh logs in as.
      type: str
    port:
      description: The port that ssh connects to.
      type: int
    identity_files:
      description: The key files that ssh tries, in order.
      type: list
      elements: str
    jump_hosts:
      description: The hosts of C(ProxyJump).
      type: list
      elements: str
    proxy_command:
      description: The C(ProxyCommand), such as the one from P(gatehouse.core.ssh_jump_args#lookup), or V(null).
      type: str
"""
