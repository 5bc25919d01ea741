# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""A node's TLS key, and its request for a certificate.

A new key does not join an old certificate, which it would not match. It waits under another name for its own.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
import tempfile
from typing import Any, Iterator

from ansible.module_utils.basic import AnsibleModule

from ._files import NodeError, Place, is_in_place, path_of, read, write

KEY_TYPES = {
    "rsa": ["-algorithm", "RSA", "-pkeyopt", "rsa_keygen_bits:2048"],
    "ec": ["-algorithm", "EC", "-pkeyopt", "ec_paramgen_curve:P-256", "-pkeyopt", "ec_param_enc:named_curve"],
}
CONFIGURATION = "[req]\ndistinguished_name = subject\n{extensions}[subject]\n[extensions]\nsubjectAltName = {names}\n"
CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----\n")


@contextlib.contextmanager
def taking_turns(module: AnsibleModule, tls: dict[str, Any] | None) -> Iterator[None]:
    """Hosts that are delegated to one machine may share a key, and would each make their own."""
    with contextlib.ExitStack() as stack:
        if tls and not module.check_mode:
            folder = os.path.dirname(path_of(tls["key"]))
            os.makedirs(folder, mode=0o755, exist_ok=True)
            # A user may own a key in a folder that it cannot list, such as /etc/ssl/private.
            with contextlib.suppress(PermissionError):
                descriptor = os.open(folder, os.O_RDONLY)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def survey(module: AnsibleModule, tls: dict[str, Any]) -> dict[str, Any]:
    """Return a request, the present certificate, and whether both files are as they should be if that one stays."""
    if os.path.realpath(path_of(tls["certificate"])) == os.path.realpath(path_of(tls["key"])):
        raise NodeError("dest and key_dest are one file, where the certificate would replace the key. Give two.")
    present = read(path_of(tls["certificate"]))
    key, place = read(path_of(tls["key"])), tls["key"]
    if not key and present:
        place = _waiting(tls)
        key = read(path_of(place))
    if not key and module.check_mode:
        return {"changed": True}
    key = key or _openssl(module, "genpkey", *KEY_TYPES[tls["key_type"]]).encode()
    changed = bool(write(module, [(place, key)]))
    # Only certificates leave the node, even from a file that also holds a key.
    chain = b"".join(CERTIFICATE.findall(present or b""))
    return {
        "changed": changed or place is not tls["key"],
        "csr": _request(module, path_of(place), tls["common_name"], tls["alternative_names"]),
        "certificate": chain.decode(),
        "tls_settled": place is tls["key"] and is_in_place(module, tls["certificate"], chain),
    }


def files(tls: dict[str, Any]) -> list[tuple[Place, bytes]]:
    """Return what to write. The certificate goes first, so that a key that waited never lies beside the old one."""
    key = None if read(path_of(tls["key"])) else read(path_of(_waiting(tls)))
    return [(tls["certificate"], tls["chain"].encode()), *([(tls["key"], key)] if key else [])]


def tidy(tls: dict[str, Any]) -> None:
    for key_type in KEY_TYPES:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path_of(_waiting({**tls, "key_type": key_type})))


def _waiting(tls: dict[str, Any]) -> Place:
    """The name holds the type, because a key that Vault refused for its type must not be offered again."""
    folder, name = os.path.split(path_of(tls["key"]))
    return {**tls["key"], "dest": os.path.join(folder, f".{name}.new-{tls['key_type']}")}


def _request(module: AnsibleModule, key: str, common_name: str, names: list[str]) -> str:
    subject = "/CN=" + re.sub(r"[\\/+]", r"\\\g<0>", common_name)
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(
            CONFIGURATION.format(extensions="req_extensions = extensions\n" * bool(names), names=",".join(names))
        )
        file.flush()
        options = ["-key", key, "-passin", "pass:", "-config", file.name, "-utf8", "-subj", subject]
        return _openssl(module, "req", "-new", "-sha256", *options)


def _openssl(module: AnsibleModule, *arguments: str) -> str:
    program = module.get_bin_path("openssl")
    if not program:
        raise NodeError("A certificate's key is made with the program openssl. Install it on the node.")
    status, output, errors = module.run_command([program, *arguments], expand_user_and_vars=False)
    if status:
        raise NodeError(f"openssl {arguments[0]} failed. A key at key_dest must be PEM, with no passphrase. {errors}")
    return str(output)
