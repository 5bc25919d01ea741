# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: vault_certificate
short_description: Keep a TLS certificate from Vault's PKI on a host, whose key never leaves it
version_added: 0.2.0
description:
  - The host makes a key and a request. The controller checks that the request holds the task's names and nothing
    else, and has Vault sign it. The host needs no token, and no route to Vault.
  - The certificate is renewed in the last third of its life, or when the names, the key or the issuer have changed.
  - A failure never leaves a key beside a certificate that it does not match.
  - With C(delegate_to), the files are on that host. Unlike in the other Vault tasks, that does not set O(via).
requirements:
  - the C(openssl) program on the host
options:
  role:
    description: The PKI role that signs.
    type: str
    required: true
  mount:
    description: Where the PKI engine is mounted.
    type: str
    default: pki
  common_name:
    description:
      - The common name, of at most 64 characters. If it is a host's name or address, or an email address, it is also
        the first alternative name.
      - A name that is built from a fact is chosen by the host.
    type: str
    required: true
  alt_names:
    description: Further host names, which may start with C(*.), and email addresses.
    type: list
    elements: str
    default: []
  ip_sans:
    description: IP addresses.
    type: list
    elements: str
    default: []
  ttl:
    description: The lifetime to ask for, such as V(72h). Defaults to the PKI role's. Changing it renews nothing.
    type: str
  dest:
    description: The file on the host for the certificate, which its issuers follow. Missing directories are created.
    type: str
    required: true
  key_dest:
    description: The file on the host for the private key. A key that is already there is kept.
    type: str
    required: true
  key_type:
    description: The kind of a new key, RSA 2048 or P-256. It must suit the PKI role.
    type: str
    choices: [rsa, ec]
    default: rsa
  owner:
    description: The owner of both files. Defaults to the user as whom the task runs.
    type: str
  group:
    description: The group of both files.
    type: str
  mode:
    description: The certificate's permissions.
    type: raw
    default: "0644"
  key_mode:
    description: The key's permissions.
    type: raw
    default: "0600"
attributes:
  action:
    description: The task is an action plugin. It speaks to Vault from the controller, and writes files on the host.
    support: full
  check_mode:
    description: In check mode the task says which files would change, and makes no key and no certificate.
    support: full
extends_documentation_fragment:
  - gatehouse.core._vault.task
seealso:
  - module: gatehouse.core.vault_pki_generate_certificate
"""

EXAMPLES = r"""
- name: Keep the web server's certificate fresh
  gatehouse.core.vault_certificate:
    role: web
    common_name: "{{ inventory_hostname }}.example.com"
    alt_names: [www.example.com]
    dest: /etc/nginx/tls/web.crt
    key_dest: /etc/nginx/tls/web.key
  become: true
  notify: Reload nginx
"""

RETURN = r"""
serial_number:
  description: The certificate's serial number, as Vault writes it.
  returned: success, unless check mode finds that a new certificate is due
  type: str
  sample: "39:dd:2e:90:b7:23:1f:8d:d3:7d:31:c5:1b:da:84:d0:5b:65:31:58"
expiration:
  description: When the certificate expires, in seconds since 1970, as Vault gives it.
  returned: with RV(serial_number)
  type: int
  sample: 1798761600
not_after:
  description: The same moment as a date, in UTC.
  returned: with RV(serial_number)
  type: str
  sample: "2027-01-01T00:00:00Z"
files:
  description: Those of O(dest) and O(key_dest) that changed.
  returned: success
  type: list
  elements: str
"""
