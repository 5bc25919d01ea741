# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
name: vault_ssh_args
short_description: ssh arguments that log in with a certificate from Vault
version_added: 0.2.0
description:
  - The term is the Vault role that signs.
  - O(mount) is where Vault's ssh engine is mounted.
  - O(principals) are the users that the certificate is for.
  - O(ttl) is how long the certificate lasts.
  - O(key_type) chooses the type of the run's key.
  - O(public_key) has a key of your own signed instead.
  - The lookup makes a key for the run, has Vault sign it, and returns the ssh options that use it.
  - Put the lookup in C(ansible_ssh_common_args). It also works in C(ansible_ssh_extra_args), but file transfers do not
    read that variable. They then work only over a shared connection, which is Ansible's default.
  - The run's key lives in an ssh-agent of its own, which is never forwarded. If your ssh arguments forward an agent,
    the lookup fails in C(ansible_ssh_common_args). At the end of C(ansible_ssh_extra_args), it turns forwarding off.
  - A run signs once for each role and set of principals, and again before that certificate expires. It also signs in
    check mode.
options:
  _terms:
    description: The name of the Vault role that signs.
    type: list
    elements: str
    required: true
  mount:
    description: Where the ssh engine is mounted.
    type: str
    default: ssh
  principals:
    description: The users that the certificate is for. By default that is the user as whom ssh logs in to the host.
    type: list
    elements: str
  ttl:
    description: How long a certificate lasts, such as V(10m). By default the role decides.
    type: str
  key_type:
    description:
      - The type of the run's key. V(ecdsa) uses the curve P-256, and V(rsa) has 4096 bits.
      - Choose V(ecdsa) or V(rsa) for an sshd that refuses Ed25519 keys, as under FIPS, or for a Vault role whose
        C(allowed_user_key_lengths) leaves them out.
      - It has no effect with O(public_key).
    type: str
    choices: [ed25519, ecdsa, rsa]
    default: ed25519
    version_added: 0.3.0
  public_key:
    description:
      - A public key of your own to sign, such as that of a hardware token. Give the key, or its file on the controller.
      - Its private half must be beside that file, or in your own ssh-agent.
    type: str
extends_documentation_fragment:
  - gatehouse.core._vault
  - gatehouse.core._vault.sources
"""

EXAMPLES = r"""
# In group_vars/all.yml
ansible_ssh_common_args: "{{ lookup('gatehouse.core.vault_ssh_args', 'ops', mount='ssh-client-signer') }}"
"""

RETURN = r"""
_raw:
  description: One string of ssh options. It is empty for a host that ssh does not reach and that has no user.
  type: list
  elements: str
"""

from typing import Any

from ..plugin_utils._util.errors import GatehouseError
from ..plugin_utils._vault.worker.lookup import VaultLookup
from ..plugin_utils._vault_ssh.user_certificate import ssh_arguments


class LookupModule(VaultLookup):
    """Returns the ssh options for a login with a certificate. A check run has to log in too, so it also signs."""

    operation = "user_certificate"
    heeds_check_mode = False

    def find(self, terms: list[Any], variables: dict[str, Any], options_given: dict[str, Any]) -> list[Any]:
        if len(terms) != 1 or not isinstance(terms[0], str):
            raise GatehouseError("vault_ssh_args takes one term, the name of a role of Vault's ssh engine.")
        return [ssh_arguments(self, str(terms[0]), variables, options_given)]
