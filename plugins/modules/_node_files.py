#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _node_files
short_description: Write a node's secrets, and make its key (private)
version_added: 0.1.0
author: The gatehouse.core maintainers
description:
  - Private to the role P(gatehouse.core.node_enroll#role). It may change in any release.
requirements:
  - the C(openssl) program, for O(request)
options:
  files:
    description: The files to write, each with C(dest), C(owner), C(group) and C(mode).
    type: list
    elements: dict
    default: []
  contents:
    description: The content of each of O(files), in base64.
    type: list
    elements: str
    default: []
  request:
    description:
      - A certificate request to make, from C(key) (like one of O(files)), C(key_type), C(common_name),
        C(alternative_names), and C(certificate), the path of the present certificate.
    type: dict
"""

EXAMPLES = r"""
- name: Use the role instead
  ansible.builtin.import_role:
    name: gatehouse.core.node_enroll
"""

RETURN = r"""
files:
  description: The C(dest) of each file that changed.
  returned: without O(request)
  type: list
  elements: str
csr:
  description: The request, as PEM.
  returned: with O(request), unless check mode finds no key
  type: str
certificate:
  description: The present certificate, if any, as PEM.
  returned: with RV(csr)
  type: str
"""

import base64
import os
import re
import tempfile
from typing import Any

from ansible.module_utils.basic import AnsibleModule

KEY_TYPES = {
    "rsa": ["-algorithm", "RSA", "-pkeyopt", "rsa_keygen_bits:2048"],
    "ec": ["-algorithm", "EC", "-pkeyopt", "ec_paramgen_curve:P-256", "-pkeyopt", "ec_param_enc:named_curve"],
}
REQUEST = """
[req]
prompt = no
distinguished_name = subject
req_extensions = extensions
[subject]
CN = {common_name}
[extensions]
subjectAltName = {names}
"""
CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----\n")


def read(path: str) -> bytes | None:
    if not os.path.lexists(path):
        return None
    with open(path, "rb") as file:
        return file.read()


def write(module: AnsibleModule, place: dict[str, Any], content: bytes) -> bool:
    """Put a file in place, with its owner and mode already set. Return whether anything changed."""
    dest = os.path.abspath(os.path.expanduser(place["dest"]))

    def set_attributes(path: str) -> bool:
        owner = place["owner"] or str(os.geteuid())
        changed = module.set_owner_if_different(path, owner, False, expand=False)
        changed = module.set_group_if_different(path, place["group"], changed, expand=False)
        return bool(module.set_mode_if_different(path, place["mode"], changed, expand=False))

    if not os.path.islink(dest) and read(dest) == content:
        return set_attributes(dest)
    if not module.check_mode:
        os.makedirs(os.path.dirname(dest), mode=0o755, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(dir=os.path.dirname(dest), prefix=".node_enroll")
        try:
            with os.fdopen(descriptor, "wb") as file:
                set_attributes(draft)
                file.write(content)
                file.flush()
                os.fsync(descriptor)
            os.replace(draft, dest)
        finally:
            if os.path.exists(draft):
                os.unlink(draft)
    return True


def openssl(module: AnsibleModule, *arguments: str) -> str:
    program = module.get_bin_path("openssl")
    if not program:
        module.fail_json(msg="A certificate's key is made with the program openssl. Install it on the node.")
    status, output, errors = module.run_command([program, *arguments], expand_user_and_vars=False)
    if status:
        module.fail_json(msg=f"openssl {arguments[0]} failed: {errors}")
    return str(output)


def make_request(module: AnsibleModule, request: dict[str, Any]) -> dict[str, Any]:
    key_path = os.path.abspath(os.path.expanduser(request["key"]["dest"]))
    key = read(key_path)
    if not key and module.check_mode:
        return {"changed": True}
    key = key or openssl(module, "genpkey", *KEY_TYPES[request["key_type"]]).encode()
    changed = write(module, request["key"], key)

    with tempfile.NamedTemporaryFile("w") as config:
        config.write(REQUEST.format(common_name=request["common_name"], names=",".join(request["alternative_names"])))
        config.flush()
        csr = openssl(module, "req", "-new", "-sha256", "-key", key_path, "-passin", "pass:", "-config", config.name)
    # Only certificates leave the node, even from a file that also holds a key.
    present = read(os.path.expanduser(request["certificate"])) or b""
    return {"changed": changed, "csr": csr, "certificate": "".join(CERTIFICATE.findall(present.decode("latin-1")))}


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "files": {"type": "list", "elements": "dict", "default": []},
            "contents": {"type": "list", "elements": "str", "default": [], "no_log": True},
            "request": {"type": "dict"},
        },
        supports_check_mode=True,
    )
    try:
        if module.params["request"]:
            module.exit_json(**make_request(module, module.params["request"]))
        files = zip(module.params["files"], map(base64.b64decode, module.params["contents"]))
        changed = [place["dest"] for place, content in files if write(module, place, content)]
    except OSError as error:
        module.fail_json(msg=f"{error}. Check dest, and use become for a place that the login user cannot write.")
    module.exit_json(changed=bool(changed), files=changed)


if __name__ == "__main__":
    main()
