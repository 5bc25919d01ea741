# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Keeps a certificate beside each of a node's host keys, and has sshd offer it."""

from __future__ import annotations

import os
import re
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ._files import NodeError, Place, is_in_place, read, restored_on_failure, write
from ._host_keys import host_keys
from ._sshd import Sshd

CERTIFICATE = re.compile(rb"[\w@.-]+-cert-v01@openssh\.com [A-Za-z0-9+/=]+")


def survey(module: AnsibleModule, ssh: dict[str, Any]) -> dict[str, Any]:
    """Return each key's present certificate, and whether all is as it should be if those stay."""
    places = _places(ssh)
    found = {key: CERTIFICATE.match(read(place["dest"]) or b"") for place, key in places}
    present = {key: match.group().decode() if match else "" for key, match in found.items()}
    unconfigured = _configuration(Sshd(module), places) if ssh["configure_sshd"] else []
    in_place = all(is_in_place(module, place, content) for place, content in _files(places, present))
    return {"host_certificates": present, "ssh_settled": in_place and not unconfigured}


def install(module: AnsibleModule, ssh: dict[str, Any]) -> list[str]:
    """Return the files that changed. A failure also takes the certificates back, so that the next run reloads."""
    places = _places(ssh)
    sshd = Sshd(module) if ssh["configure_sshd"] else None
    files = _files(places, ssh["certificates"]) + (_configuration(sshd, places) if sshd else [])
    with restored_on_failure(module, [place for place, _content in files]):
        changed = write(module, files)
        if sshd and changed and not module.check_mode:
            sshd.check()
            sshd.reload()
    return changed


def _places(ssh: dict[str, Any]) -> list[tuple[Place, str]]:
    """Return where each proven key's certificate belongs."""
    found = {path: key for path, key in host_keys(ssh["host_key_files"]).items() if key in ssh["keys"]}
    if set(ssh["keys"]) - set(found.values()):
        raise NodeError(
            "A host key that the proof covered is no longer in node_enroll_host_key_files. Run the role again; "
            "with become, give whole paths, since ~ is then another home."
        )
    return [
        ({"dest": re.sub(r"(\.pub)?$", "-cert.pub", path, count=1), "owner": None, "group": None, "mode": "0644"}, key)
        for path, key in found.items()
    ]


def _files(places: list[tuple[Place, str]], certificates: dict[str, str]) -> list[tuple[Place, bytes]]:
    return [(place, f"{certificates[key]}\n".encode()) for place, key in places]


def _configuration(sshd: Sshd, places: list[tuple[Place, str]]) -> list[tuple[Place, bytes]]:
    """Return the file to write, if sshd lacks the certificate of a key that it uses."""
    keys, certificates = sshd.paths("hostkey", "hostcertificate")
    # With HostKeyAgent, the configuration names the public key.
    used = [
        place["dest"]
        for place, _key in places
        if keys & {os.path.realpath(place["dest"][: -len("-cert.pub")] + ending) for ending in ("", ".pub")}
    ]
    if not used:
        raise NodeError(
            f"sshd uses none of the proven host keys, but {', '.join(sorted(keys))}. "
            "Set node_enroll_host_key_files to their public halves."
        )
    missing = [path for path in used if os.path.realpath(path) not in certificates]
    return [sshd.adding(missing)] if missing else []
