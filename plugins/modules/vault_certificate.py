# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: vault_certificate
short_description: Manage a host's TLS certificate from Vault's PKI, with a key that stays on the host
version_added: 0.2.0
description:
  - O(role) and O(mount) name the PKI role that signs.
  - O(common_name), O(alt_names) and O(ip_sans) are the certificate's names.
  - O(dest) and O(key_dest) are the two files on the host. O(owner), O(group), O(mode) and O(key_mode) protect them.
  - O(key_type) and O(key_bits) choose the kind of a new key.
  - O(ttl) is the lifetime to ask for.
  - O(rotate) replaces the key and the certificate, and revokes the old certificate.
  - The host makes the key and a signing request. The controller has Vault sign the request only if it holds exactly
    the task's names. The host needs no token, and no route to Vault.
  - The task renews the certificate in the last third of its life. It also renews when the names, the key or the issuer
    have changed.
  - If the certificate was revoked, the task replaces both the key and the certificate.
  - If Vault refuses, or a file cannot be written, no file on the host changes.
  - With C(delegate_to), the files are on the delegated host. Unlike in the other Vault tasks, that does not set O(via).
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
      - The common name, of at most 64 characters.
      - If it is a host name, an IP address or an email address, it is also the first alternative name.
      - Write an international host name in punycode, as V(xn--bcher-kva.example.com).
      - The host controls its facts. If you build the name from a fact, the host chooses its own name.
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
    description: The lifetime to ask for, such as V(72h). Defaults to the PKI role's. Changing it renews no certificate.
    type: str
  dest:
    description:
      - The file on the host for the certificate. The certificates of its issuers follow it in the same file.
      - Missing directories are created. A symbolic link is replaced by a file, as M(ansible.builtin.copy) does.
    type: str
    required: true
  key_dest:
    description:
      - The file on the host for the private key. A symbolic link is replaced by a file that holds the same key.
      - A key that is already there is kept, unless its certificate was revoked or O(rotate) is set. It must be PEM,
        with no passphrase.
    type: str
    required: true
  key_type:
    description: The type of a new key. It must suit the PKI role. Changing it replaces no key.
    type: str
    choices: [rsa, ec]
    default: rsa
  key_bits:
    description:
      - The size of a new key. Changing it replaces no key.
      - RSA takes V(2048), V(3072), V(4096) or V(8192). EC takes V(256), V(384) or V(521).
      - Defaults to the PKI role's size if the token may read the role, and otherwise to RSA 2048 or P-256.
    type: int
    version_added: 0.3.0
  rotate:
    description:
      - Make a new key and certificate, and then revoke the old certificate.
      - A key is replaced once in a run, however many tasks or hosts ask. Set this from a variable that you pass with
        C(-e), or else every run rotates.
      - The token needs C(update) on C(MOUNT/revoke).
      - The old certificate is revoked only if Vault issued it for the key at O(key_dest). Otherwise the task warns.
    type: bool
    default: false
    version_added: 0.3.0
  owner:
    description: The owner of both files. Defaults to the user as whom the task runs.
    type: str
  group:
    description: The group of both files. Without it, a file that exists keeps its group.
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

- name: Replace the key too when the playbook is run with -e rotate=true
  gatehouse.core.vault_certificate:
    role: web
    common_name: "{{ inventory_hostname }}.example.com"
    dest: /etc/nginx/tls/web.crt
    key_dest: /etc/nginx/tls/web.key
    rotate: "{{ rotate | default(false) }}"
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
