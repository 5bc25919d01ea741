# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: vault_config
short_description: Manage Vault's configuration from one document
version_added: 0.3.0
description:
  - O(mounts) are the secrets engines, and O(auth) the auth methods. O(policies) are the ACL policies. O(resources) are
    roles, users and any other configuration paths. O(entities) and O(groups) are Vault's identities. O(prune) names
    the folders from which everything else is removed.
  - The task plans before it writes. If it finds mistakes, it lists them all and changes nothing.
  - It then applies the lists in the order above, and the entries of each list in their order.
  - If a write fails, the error says what was done. The next run goes on from there.
  - A key that an entry leaves out keeps its value in Vault. There is no state file.
options:
  mounts:
    description: The secrets engines. Each entry takes the own options of M(gatehouse.core.vault_mount).
    type: list
    elements: raw
  auth:
    description: The auth methods. Each entry takes the own options of M(gatehouse.core.vault_auth).
    type: list
    elements: raw
  policies:
    description: The ACL policies. Each entry takes the own options of M(gatehouse.core.vault_policy).
    type: list
    elements: raw
  resources:
    description:
      - Any other paths. Each entry takes the own options of M(gatehouse.core.vault_resource).
      - Put a path after those that it needs, such as a database role after its connection.
    type: list
    elements: raw
  entities:
    description:
      - The entities. Each entry has a C(name), and may have C(policies), C(metadata), C(disabled), C(aliases) and
        C(state).
      - C(aliases) lists all the entity's logins. Each has C(auth), the path of an auth method, and C(name), the
        login's name there. For AppRole that name is the role ID.
      - An alias that another entity has is moved to this one, and the plan says so. That is an error if the other
        entity is disabled.
    type: list
    elements: raw
  groups:
    description:
      - The groups. Each entry has a C(name), and may have C(policies), C(metadata) and C(state).
      - An internal group may have C(members), which are names of entities, and C(member_groups), which are names of
        groups.
      - A group with an C(alias) is external. The alias has C(auth), the path of an auth method, and C(name), the
        group's name there.
    type: list
    elements: raw
  prune:
    description:
      - The folders that the document owns. Whatever else Vault lists in them is removed, after all other changes.
      - It takes V(sys/policies/acl), V(sys/policies/password), V(identity/entity/name), V(identity/group/name), and a
        mount's folder of roles, users or groups, such as V(auth/approle/role). Any other folder is an error.
      - A folder in which the document declares nothing is an error, since that is usually an unset variable.
      - It never removes a built-in policy or a disabled entity.
      - It never removes the policies, role, user, entity or groups of this run's own login.
    type: list
    elements: str
attributes:
  check_mode:
    support: full
    details:
      - Vault cannot describe the paths below a mount that is yet to be created. Their fields are checked only if
        another mount has the same type. Otherwise the real run checks them as soon as it has created the mounts.
      - The plan does not check that the token may write.
  diff_mode:
    support: full
    details: The diff is the plan. It ends with the three counts, and shows no secret.
notes:
  - The token needs what the single tasks need for each entry, and C(read) on C(sys/mounts) and C(sys/auth).
  - Entities and groups need their paths below C(identity/entity/name) and C(identity/group/name), and C(list) on
    C(identity/entity/id) and C(identity/group/id). Their aliases need C(update) on C(identity/entity-alias) or
    C(identity/group-alias), and C(delete) below it.
  - O(prune) needs C(list) on each folder, C(read) and C(delete) in it, and C(read) on C(auth/token/lookup-self).
  - If Vault limits the rate of requests, the task slows down. It fails only if Vault answers no request for two
    minutes.
seealso:
  - plugin: gatehouse.core.vault_config
    plugin_type: lookup
extends_documentation_fragment:
  - gatehouse.core._vault.task
"""

EXAMPLES = r"""
- name: Configure Vault
  gatehouse.core.vault_config:
    mounts:
      - {path: secret, type: kv-v2}
    auth:
      - {path: approle, type: approle}
      - {path: sso, type: oidc}
    policies:
      - name: deploy
        rules: "{{ lookup('ansible.builtin.file', 'deploy.hcl') }}"
    resources:
      - path: auth/approle/role/deploy
        data: {token_policies: [deploy]}
    entities:
      - name: ci
        aliases: [{auth: sso, name: ci-bot}]
    groups:
      - {name: builders, policies: [deploy], members: [ci]}
      - {name: ops, policies: [deploy], alias: {auth: sso, name: Operators}}
    prune: [sys/policies/acl, auth/approle/role]
"""

RETURN = r"""
changes:
  description: What has changed, in order. In check mode, what would change. After a failed write, what was done before.
  type: list
  elements: dict
  returned: success, or when a write has failed
  contains:
    path:
      description: The API path, such as C(sys/mounts/secret) or C(identity/group/name/ops).
      type: str
    action:
      description: V(create), V(update) or V(remove).
      type: str
unmanaged:
  description: The mounts that the document does not name, such as C(pki) or C(auth/ldap). Built-in ones are left out.
  type: list
  elements: str
  returned: success
"""
