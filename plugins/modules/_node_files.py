#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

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
    description: Whether to report what is there and make a certificate request, or to write.
    type: str
    choices: [survey, install]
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
      - A TLS certificate, with C(key) and C(certificate) (each like one of O(files)), C(key_type), C(common_name),
        C(alternative_names), and the C(chain) to install.
    type: dict
    version_added: 0.2.0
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
csr:
  description: The request, as PEM.
  returned: from a survey with O(tls), unless check mode finds no key
  type: str
certificate:
  description: The present certificate and its issuers, if any, as PEM.
  returned: with RV(csr)
  type: str
tls_settled:
  description: Whether there is nothing to install if RV(certificate) stays.
  returned: with RV(csr)
  type: bool
  version_added: 0.2.0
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
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import _host_certificates, _tls
from ..module_utils._files import NodeError, write


def survey(module: AnsibleModule) -> dict[str, Any]:
    tls, ssh = module.params["tls"], module.params["ssh"]
    return {**(_host_certificates.survey(module, ssh) if ssh else {}), **(_tls.survey(module, tls) if tls else {})}


def install(module: AnsibleModule) -> dict[str, Any]:
    tls, ssh = module.params["tls"], module.params["ssh"]
    secrets = list(zip(module.params["files"], map(base64.b64decode, module.params["contents"])))
    changed = _host_certificates.install(module, ssh) if ssh else []
    changed += write(module, secrets + (_tls.files(tls) if tls else []))
    if tls and not module.check_mode:
        _tls.tidy(tls)
    return {"changed": bool(changed), "files": changed}


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "step": {"type": "str", "choices": ["survey", "install"], "required": True},
            "files": {"type": "list", "elements": "dict", "default": []},
            "contents": {"type": "list", "elements": "str", "default": [], "no_log": True},
            "tls": {"type": "dict"},
            "ssh": {"type": "dict"},
        },
        supports_check_mode=True,
    )
    try:
        with _tls.taking_turns(module, module.params["tls"]):
            result = survey(module) if module.params["step"] == "survey" else install(module)
    except NodeError as error:
        module.fail_json(msg=str(error))
    except OSError as error:
        module.fail_json(msg=f"{error}. Check the path, and use become for a place that the login user cannot write.")
    module.exit_json(**result)


if __name__ == "__main__":
    main()
