# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: vault_pki_generate_certificate
short_description: Issue a key and a certificate from Vault's PKI engine
version_added: 0.1.0
description:
  - Has Vault make a private key and a certificate for it. It always reports a change.
options:
  role_name:
    description: The PKI role to issue it against.
    type: str
    required: true
  common_name:
    description: The certificate's common name.
    type: str
    required: true
  engine_mount_point:
    description: Where the PKI engine is mounted.
    type: str
    default: pki
  ttl:
    description: How long the certificate lasts, such as V(72h). If unset, the role decides.
    type: str
  alt_names:
    description: Further host names and email addresses.
    type: list
    elements: str
    default: []
  ip_sans:
    description: IP addresses.
    type: list
    elements: str
    default: []
  uri_sans:
    description: URIs.
    type: list
    elements: str
    default: []
  other_sans:
    description: Other names, each as C(OID;TYPE:VALUE).
    type: list
    elements: str
    default: []
  format:
    description: How the certificate and the key are encoded.
    type: str
    choices: [pem, der, pem_bundle]
    default: pem
  private_key_format:
    description: The key's structure. V(der) is the traditional one of its type, whatever O(format) is.
    type: str
    choices: [der, pkcs8]
    default: der
  exclude_cn_from_sans:
    description: Keep the common name out of the alternative names.
    type: bool
    default: false
extends_documentation_fragment:
  - gatehouse.core._vault.task
"""

EXAMPLES = r"""
- name: Issue a certificate, which is then in issued.data.data.certificate
  gatehouse.core.vault_pki_generate_certificate:
    role_name: web
    common_name: "{{ inventory_hostname }}.example.com"
  register: issued
  no_log: true
"""

RETURN = r"""
data:
  description:
    - Vault's whole response, with C(certificate), C(private_key) and C(ca_chain) in its C(data). Empty in check mode.
  type: dict
  returned: success
"""
