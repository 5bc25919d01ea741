# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Keeps a certificate beside each of a node's host keys, and has sshd offer it.

`ssh` is the option of that name of the module `_node_files`.
"""

import os
import re
from typing import Any, Dict, List, NamedTuple

from ansible.module_utils.basic import AnsibleModule

from ._files import File, NodeError, Transaction, is_in_place, read
from ._host_keys import host_keys
from ._sshd import Sshd

CERTIFICATE = re.compile(rb"[\w@.-]+-cert-v01@openssh\.com [A-Za-z0-9+/=]+")
CERTIFICATE_SUFFIX = "-cert-v01@openssh.com"
# An RSA key can sign with several hashes. Any other key has one algorithm, which is named like its type.
RSA_ALGORITHMS = ("rsa-sha2-512", "rsa-sha2-256", "ssh-rsa")


class HostKey(NamedTuple):
    """Holds a public host key, and the path of its files without `.pub` or `-cert.pub`."""

    public_key: str
    stem: str

    @property
    def certificate_path(self) -> str:
        return f"{self.stem}-cert.pub"

    @property
    def certificate_algorithms(self) -> List[str]:
        """Return the names under which sshd can offer this key's certificate, the best first."""
        key_type = self.public_key.split()[0].replace("@openssh.com", "")
        return [name + CERTIFICATE_SUFFIX for name in (RSA_ALGORITHMS if key_type == "ssh-rsa" else [key_type])]


def survey(module: AnsibleModule, ssh: Dict[str, Any]) -> Dict[str, Any]:
    """Return each key's present certificate, and whether there is nothing to install if those stay."""
    keys = _proven_keys(ssh)
    present = {key.public_key: _present_certificate(key) for key in keys}
    is_configured = not ssh["configure_sshd"] or not _configuration_files(Sshd(module), keys)
    in_place = all(is_in_place(module, place, content) for place, content in _certificate_files(keys, present))
    return {"host_certificates": present, "ssh_settled": in_place and is_configured}


def install(module: AnsibleModule, ssh: Dict[str, Any]) -> List[str]:
    """Write the certificates, have sshd offer them, and return the files that changed.

    If sshd cannot be reloaded, the certificates are taken back too. Otherwise the next run would find nothing to do.
    """
    keys = _proven_keys(ssh)
    files = _certificate_files(keys, ssh["certificates"])
    sshd = Sshd(module) if ssh["configure_sshd"] else None
    if sshd:
        files += _configuration_files(sshd, keys)
    with Transaction(module) as transaction:
        changed = transaction.write(files)
        if sshd and changed and not module.check_mode:
            sshd.check()
            sshd.reload()
    return changed


def _proven_keys(ssh: Dict[str, Any]) -> List[HostKey]:
    """Find the files of the keys that the controller has verified."""
    found = {path: key for path, key in host_keys(ssh["host_key_files"]).items() if key in ssh["keys"]}
    if set(ssh["keys"]) - set(found.values()):
        raise NodeError(
            "A host key that the proof covered is no longer in node_enroll_host_key_files. Run the role again; "
            "with become, give whole paths, since ~ is then another home."
        )
    return [HostKey(key, re.sub(r"\.pub$", "", path)) for path, key in found.items()]


def _present_certificate(key: HostKey) -> str:
    match = CERTIFICATE.match(read(key.certificate_path) or b"")
    return match.group().decode() if match else ""


def _certificate_files(keys: List[HostKey], certificates: Dict[str, str]) -> List[File]:
    public = {"owner": None, "group": None, "mode": "0644"}
    return [({"dest": key.certificate_path, **public}, f"{certificates[key.public_key]}\n".encode()) for key in keys]


def _configuration_files(sshd: Sshd, keys: List[HostKey]) -> List[File]:
    """Return the file to write if sshd lacks the certificate of a key that it uses, and otherwise nothing."""
    settings = sshd.settings()
    # With HostKeyAgent, the configuration names the public key.
    used = [key for key in keys if settings.host_keys & {os.path.realpath(key.stem + end) for end in ("", ".pub")}]
    if not used:
        raise NodeError(
            f"sshd uses none of the proven host keys, but {', '.join(sorted(settings.host_keys))}. "
            "Set node_enroll_host_key_files to their public halves."
        )
    _check_algorithms(used, settings.host_key_algorithms)
    paths = [key.certificate_path for key in used]
    missing = [path for path in paths if os.path.realpath(path) not in settings.host_certificates]
    return [sshd.file_with_certificates(missing)] if missing else []


def _check_algorithms(keys: List[HostKey], allowed: List[str]) -> None:
    """Fail if sshd would load the certificates and offer none. One is enough, since ssh asks for those first."""
    if not allowed or any(name in allowed for key in keys for name in key.certificate_algorithms):
        return
    # Name the types of the keys that sshd offers now, since the others may be left out on purpose.
    offered = [
        name for key in keys for name in key.certificate_algorithms if name[: -len(CERTIFICATE_SUFFIX)] in allowed
    ]
    wanted = offered or [key.certificate_algorithms[0] for key in keys]
    raise NodeError(
        "sshd would not offer a host certificate, because its HostKeyAlgorithms has no type for one. "
        f"Add {','.join(wanted)} to that setting, and run the role again."
    )
