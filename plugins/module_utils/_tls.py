# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Makes a node's TLS key and its certificate signing request (CSR), and lists the files to install.

A new key is not written to `key_dest` at once, since Vault may still refuse to sign. It waits in a hidden file beside
`key_dest`, as a pending key, and is installed together with its certificate.
"""

import contextlib
import fcntl
import glob
import hashlib
import os
import re
import tempfile
import time
from typing import Any, Dict, Iterable, Iterator, List, Optional, Tuple

from ansible.module_utils.basic import AnsibleModule

from ._files import NodeError, Place, is_in_place, path_of, read, write
from ._staging import remove_abandoned

CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")
# A pending key of this age was left by a run that was killed.
STALE_SECONDS = 3600


class KeyPair:
    """Manages a private key and its certificate on this node. `wanted` is one value of the module's option `tls`."""

    def __init__(self, module: AnsibleModule, wanted: Dict[str, Any]) -> None:
        self._module = module
        self._wanted = wanted
        self._key_path = path_of(wanted["key"])
        self._certificate_path = path_of(wanted["certificate"])
        self.folder, name = os.path.split(self._key_path)
        self._any_pending = os.path.join(self.folder, f".{name}.new-")
        self._similar_pending = f"{self._any_pending}{wanted['key_type']}{wanted['key_bits']}-"
        self._own_pending = self._similar_pending + wanted["task_id"]

    def survey(self) -> Dict[str, Any]:
        """Return the present certificate and a CSR. The CSR is for a pending key if there is no key to keep."""
        if os.path.realpath(self._certificate_path) == os.path.realpath(self._key_path):
            raise NodeError("dest and key_dest are one file, where the certificate would replace the key. Give two.")
        chain = _certificates_in(read(self._certificate_path) or b"")
        if not self._module.check_mode:
            self._remove_stale_keys()

        key = read(self._key_path)
        if key and _key_id(key) != self._wanted.get("replace_key_id"):
            in_place = all(
                is_in_place(self._module, self._wanted[name], content)
                for name, content in (("key", key), ("certificate", chain))
            )
            return {
                "certificate": chain.decode(),
                "csr": self._csr(self._key_path),
                "key_id": _key_id(key),
                "in_place": in_place,
            }
        if self._module.check_mode:
            return {"certificate": chain.decode()}
        key = self._make_pending_key(old_key=key)
        return {
            "certificate": chain.decode(),
            "csr": self._csr(self._own_pending),
            "key_id": _key_id(key),
            "key_is_pending": True,
        }

    def files(self) -> List[Tuple[Place, bytes]]:
        """Return the key and the certificate to install.

        The key goes first. If the module is killed between the two, the next run then keeps the new key.
        """
        return [
            (self._wanted["key"], self._signed_key()),
            (self._wanted["certificate"], self._wanted["chain"].encode()),
        ]

    def remove_pending_keys(self) -> None:
        """Remove this task's pending key, and any other copy of the key that is installed."""
        _remove(self._own_pending)
        installed = read(self._key_path)
        for path in _files_starting(self._any_pending):
            if installed and _read_pending(path) == installed:
                _remove(path)

    def _signed_key(self) -> bytes:
        """Return the key that the controller has a certificate for."""
        if self._module.check_mode and not self._wanted["key_id"]:
            return b"a new key, which check mode does not make"
        for path in (self._key_path, self._own_pending):
            key = read(path)
            if key and _key_id(key) == self._wanted["key_id"]:
                return key
        raise NodeError(f"{self._key_path} was changed while Vault was signing. Run the task again.")

    def _make_pending_key(self, old_key: Optional[bytes]) -> bytes:
        """Write this task's pending key, and return it.

        Hosts that are delegated to one machine may share `key_dest`. So a key that is pending for another is copied.
        """
        others = (_read_pending(path) for path in _files_starting(self._similar_pending))
        key = next((other for other in others if other and other != old_key), None) or self._generate_key()
        # A wrong owner or mode fails here, before Vault has signed anything.
        write(self._module, [({**self._wanted["key"], "dest": self._own_pending}, key)])
        return key

    def _remove_stale_keys(self) -> None:
        """Remove the private keys that a killed run has left, also if this run has nothing to install."""
        remove_abandoned(self.folder)
        for path in _files_starting(self._any_pending):
            with contextlib.suppress(OSError):
                if time.time() - os.path.getmtime(path) > STALE_SECONDS:
                    os.unlink(path)

    def _generate_key(self) -> bytes:
        bits = self._wanted["key_bits"]
        if self._wanted["key_type"] == "rsa":
            options = ["RSA", "-pkeyopt", f"rsa_keygen_bits:{bits}"]
        else:
            options = ["EC", "-pkeyopt", f"ec_paramgen_curve:P-{bits}", "-pkeyopt", "ec_param_enc:named_curve"]
        return self._openssl("genpkey", "-algorithm", *options).encode()

    def _csr(self, key_path: str) -> str:
        subject = "/CN=" + re.sub(r"[\\/+]", r"\\\g<0>", self._wanted["common_name"])
        lines = ["[req]", "distinguished_name = subject"]
        if self._wanted["alternative_names"]:
            names = ",".join(self._wanted["alternative_names"])
            lines += ["req_extensions = extensions", "[extensions]", f"subjectAltName = {names}"]
        with tempfile.NamedTemporaryFile("w") as configuration:
            configuration.write("\n".join([*lines, "[subject]", ""]))
            configuration.flush()
            options = ["-key", key_path, "-passin", "pass:", "-config", configuration.name, "-utf8", "-subj", subject]
            return self._openssl("req", "-new", "-sha256", *options)

    def _openssl(self, *arguments: str) -> str:
        program = self._module.get_bin_path("openssl")
        if not program:
            raise NodeError("A certificate's key is made with the program openssl. Install it on the node.")
        status, output, errors = self._module.run_command([program, *arguments], expand_user_and_vars=False)
        if status:
            raise NodeError(
                f"openssl {arguments[0]} failed. A key at key_dest must be PEM, with no passphrase. {errors}"
            )
        return str(output)


def discard(pairs: Iterable[KeyPair], made_folders: Iterable[str]) -> None:
    """Undo a survey: remove its pending keys, and those of its new folders that are empty."""
    for pair in pairs:
        with contextlib.suppress(OSError):
            pair.remove_pending_keys()
    for folder in sorted(made_folders, reverse=True):
        with contextlib.suppress(OSError):
            os.rmdir(folder)


@contextlib.contextmanager
def locked(pairs: Iterable[KeyPair]) -> Iterator[None]:
    """Lock the keys' folders, so that hosts which share a key do not each make their own."""
    with contextlib.ExitStack() as stack:
        for folder in sorted({os.path.realpath(pair.folder) for pair in pairs}):
            # Check mode makes no folder, and a user may own a key in one that it cannot list, such as /etc/ssl/private.
            with contextlib.suppress(FileNotFoundError, PermissionError):
                descriptor = os.open(folder, os.O_RDONLY)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def _certificates_in(content: bytes) -> bytes:
    """Return a file's certificates, with Unix line ends. A key in the same file must not leave the node."""
    return b"".join(pem.replace(b"\r\n", b"\n") + b"\n" for pem in CERTIFICATE.findall(content))


def _key_id(key: bytes) -> str:
    """Return a name for a private key, by which the controller can refer to it without seeing it."""
    return hashlib.sha256(key).hexdigest()


def _files_starting(prefix: str) -> List[str]:
    return sorted(path for path in glob.glob(glob.escape(prefix) + "*") if not os.path.islink(path))


def _read_pending(path: str) -> Optional[bytes]:
    """Return another task's pending key, or None if it belongs to another user or has just been removed."""
    try:
        return read(path)
    except OSError:
        return None


def _remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)
