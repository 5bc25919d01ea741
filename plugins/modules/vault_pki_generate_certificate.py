# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: vault_pki_generate_certificate
short_description: Issue a key and a certificate from Vault's PKI engine
version_added: 0.1.0
description:
  - O(role_name) and O(engine_mount_point) name the PKI role that issues the certificate.
  - O(common_name), O(alt_names), O(ip_sans), O(uri_sans) and O(other_sans) are the certificate's names.
  - O(exclude_cn_from_sans) keeps the common name out of the alternative names.
  - O(ttl) is the lifetime to ask for.
  - O(format) and O(private_key_format) choose the encoding.
  - Vault makes a new private key and a certificate on every run, so the task always reports a change.
  - The private key is in the task's result. To keep the key on the host, and to renew only when that is due, use
    M(gatehouse.core.vault_certificate).
options:
  role_name:
    description: The PKI role that issues the certificate.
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
    description: The structure of the private key. V(der) means PKCS 1 for RSA and SEC 1 for EC, in any O(format).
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
    - Vault's whole response. Its C(data) holds C(certificate), C(private_key) and C(ca_chain).
    - It is empty in check mode.
  type: dict
  returned: success
"""
