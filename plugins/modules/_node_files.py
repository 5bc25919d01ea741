#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: _node_files
short_description: Write a host's secrets and certificates, and make its key (private)
version_added: 0.1.0
author: The gatehouse.core maintainers (!UNKNOWN)
description:
  - Private to the role C(gatehouse.core.node_enroll) and to M(gatehouse.core.vault_certificate). It may change in
    any release.
requirements:
  - the C(openssl) program, for O(tls)
options:
  step:
    description:
      - V(survey) reports the present certificates, and makes signing requests. A new key stays in a hidden file.
      - V(install) writes all the files, or none of them.
      - V(discard) removes the new keys of a survey, after a failure.
    type: str
    choices: [survey, install, discard]
    required: true
    version_added: 0.2.0
  files:
    description: The secrets to write, each with C(dest), C(owner), C(group) and C(mode).
    type: list
    elements: dict
    default: []
  contents:
    description: The content of each of O(files), in base64.
    type: list
    elements: str
    default: []
  tls:
    description:
      - The TLS certificates, each under a name that the caller chooses.
      - Each has C(key) and C(certificate), which are like an element of O(files).
      - Each has C(common_name) and C(alternative_names) for the signing request.
      - Each has C(key_type) and C(key_bits) for a new key, and a C(task_id) that names its hidden file.
      - In a survey, C(replace_key_id) asks for a new key in place of that one.
      - To install, C(chain) is the certificate and C(key_id) is its key.
    type: dict
    default: {}
    version_added: 0.2.0
  made_folders:
    description: The folders to remove if they are empty, as RV(made_folders) gave them.
    type: list
    elements: str
    default: []
    version_added: 0.3.0
  ssh:
    description:
      - Host certificates, with C(keys), C(host_key_files), C(configure_sshd), and the C(certificates) to install.
    type: dict
    version_added: 0.2.0
"""

EXAMPLES = r"""
- name: Use the role instead
  ansible.builtin.import_role:
    name: gatehouse.core.node_enroll
"""

RETURN = r"""
files:
  description: Each file that changed.
  returned: when O(step=install)
  type: list
  elements: str
tls:
  description:
    - For each name in O(tls), the present C(certificate) and a C(csr), both as PEM.
    - C(key_id) names the key of the C(csr), and C(key_is_pending) is true if that key is new.
    - C(in_place) is true if there is nothing to install as long as the certificate stays.
    - Check mode makes no key, so it returns no C(csr) for a new one.
  returned: when O(step=survey)
  type: dict
  version_added: 0.3.0
made_folders:
  description: The folders that were made for new keys.
  returned: when O(step=survey)
  type: list
  elements: str
  version_added: 0.3.0
host_certificates:
  description: The present certificate of each host key, if any.
  returned: from a survey with O(ssh)
  type: dict
  version_added: 0.2.0
ssh_settled:
  description: Whether there is nothing to install if RV(host_certificates) stay.
  returned: with RV(host_certificates)
  type: bool
  version_added: 0.2.0
"""

import base64
from typing import Any, Dict

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import _host_certificates, _tls
from ..module_utils._files import NodeError, Transaction, explain, make_folder

KeyPairs = Dict[str, _tls.KeyPair]


def survey(module: AnsibleModule, pairs: KeyPairs) -> Dict[str, Any]:
    """Report the present certificates, and make the signing requests. A failure leaves nothing behind."""
    result = _host_certificates.survey(module, module.params["ssh"]) if module.params["ssh"] else {}
    result["made_folders"] = []
    try:
        if not module.check_mode:
            for pair in pairs.values():
                result["made_folders"] += make_folder(pair.folder)
        with _tls.locked(pairs.values()):
            result["tls"] = {name: pair.survey() for name, pair in pairs.items()}
    except BaseException:
        # Ansible reports an unknown owner by raising SystemExit.
        if not module.check_mode:
            _tls.discard(pairs.values(), result["made_folders"])
        raise
    return result


def install(module: AnsibleModule, pairs: KeyPairs) -> Dict[str, Any]:
    """Write the secrets, the keys and the certificates. If one fails, the others are put back."""
    files = list(zip(module.params["files"], map(base64.b64decode, module.params["contents"])))
    with _tls.locked(pairs.values()):
        for pair in pairs.values():
            files += pair.files()
        with Transaction(module) as transaction:
            changed = transaction.write(files)
            # Host certificates come last, because a reload of sshd cannot be undone.
            if module.params["ssh"]:
                changed = _host_certificates.install(module, module.params["ssh"]) + changed
        if not module.check_mode:
            for pair in pairs.values():
                pair.remove_pending_keys()
    return {"changed": bool(changed), "files": changed}


def discard(module: AnsibleModule, pairs: KeyPairs) -> Dict[str, Any]:
    """Remove what a survey made."""
    with _tls.locked(pairs.values()):
        _tls.discard(pairs.values(), module.params["made_folders"])
    return {}


STEPS = {"survey": survey, "install": install, "discard": discard}


def main() -> None:
    """Perform one step of a delivery, and report a failure with its cause."""
    module = AnsibleModule(
        argument_spec={
            "step": {"type": "str", "choices": list(STEPS), "required": True},
            "files": {"type": "list", "elements": "dict", "default": []},
            "contents": {"type": "list", "elements": "str", "default": [], "no_log": True},
            "tls": {"type": "dict", "default": {}},
            "made_folders": {"type": "list", "elements": "str", "default": []},
            "ssh": {"type": "dict"},
        },
        supports_check_mode=True,
    )
    pairs = {name: _tls.KeyPair(module, wanted) for name, wanted in module.params["tls"].items()}
    try:
        result = STEPS[module.params["step"]](module, pairs)
    except NodeError as error:
        module.fail_json(msg=str(error))
    except OSError as error:
        module.fail_json(msg=explain(error))
    module.exit_json(**result)


if __name__ == "__main__":
    main()
