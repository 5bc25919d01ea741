# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""User certificates from the ssh engine. Each is signed once in a run, and kept fresh in one file that ssh reads."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import re
import threading
import time
from pathlib import Path

from ..._ssh.certificate import read_claims
from ..._util.errors import GatehouseError
from ..._util.json_values import Json, given
from ..client import Client
from ..config.sources import read_text
from ..errors import VaultError
from ..http.messages import Call
from ..paths import join

PUBLIC_KEY = re.compile(r"(?:ssh|ecdsa|sk)-[\w@.-]+ +[A-Za-z0-9+/]+=*")
NEEDS = {
    "permit-pty": "Ansible asks for a terminal unless it pipelines",
    "permit-port-forwarding": "the host is a hop on the way to another, or to Vault",
}


@dataclasses.dataclass
class Certificate:
    file: Path
    path: str
    request: Json
    extensions: dict[str, str] | None = None
    renew_at: float = 0
    lock: threading.Lock = dataclasses.field(default_factory=threading.Lock)


def user_certificate(client: Client, options: Json) -> Json:
    """Return the files and the socket that ssh needs. They stay the same for the run."""
    if own := options.get("public_key"):
        agent, (key, identity) = None, _users_key(own)
    else:
        agent, key = client.run.agent.started()
        identity = _written(Path(agent).with_name("key.pub"), key)
    path = join(options["mount"], "sign", options["role"])
    request = {
        "public_key": key,
        "valid_principals": ",".join(sorted(options["principals"])),
        **given(options, ("ttl",)),
    }

    server = client.settings.server
    certificate: Certificate = client.run.get_or_create(
        (server.url, server.namespace, client.settings.auth, path, *request.items()),
        lambda: Certificate(Path(options["folder"], f"{os.urandom(8).hex()}-cert.pub"), path, request),
    )
    with certificate.lock:
        if time.time() >= certificate.renew_at:
            _sign(client, certificate, certificate.request)
        if missing := options["extensions"] - (certificate.extensions or {}).keys():
            _extend(client, certificate, min(missing))
    return {"certificate": str(certificate.file), "agent": agent, "identity": identity}


def _sign(client: Client, certificate: Certificate, request: Json) -> None:
    call = Call("POST", certificate.path, request)
    reply = client.send(call)
    if reply.status == 400 and "valid_principals" in reply.errors:
        raise VaultError(
            f"The role at '{call.path}' does not allow the user {request['valid_principals']}. Add that to its "
            "allowed_users, or choose another remote user or principals.",
            status=reply.status,
        )
    signed = (client.accept(reply).get("data") or {}).get("signed_key") or ""
    try:
        claims = read_claims(signed, request["public_key"])
    except ValueError:
        raise VaultError(f"'{call.path}' gave no ssh certificate. Give the mount of an ssh engine.") from None
    certificate.extensions = claims.extensions
    _written(certificate.file, signed)
    # A single task can outlast its certificate, so the next one does not wait for a lookup.
    pause = min(max((claims.end - time.time()) * 2 / 3, 1), threading.TIMEOUT_MAX)
    certificate.request, certificate.renew_at = request, time.time() + pause
    timer = threading.Timer(pause, _renew, (client.for_cleanup(), certificate, certificate.renew_at))
    timer.daemon = True
    timer.start()


def _renew(client: Client, certificate: Certificate, due: float) -> None:
    """If this fails, the next lookup tries again and reports why."""
    with certificate.lock, contextlib.suppress(GatehouseError, OSError):
        if certificate.renew_at == due:
            _sign(client, certificate, certificate.request)


def _extend(client: Client, certificate: Certificate, extension: str) -> None:
    """A role may allow an extension that it does not give by default."""
    extensions = {**(certificate.extensions or {}), extension: ""}
    try:
        _sign(client, certificate, {**certificate.request, "extensions": extensions})
    except VaultError as error:
        if error.status != 400:
            raise
    if extension not in (certificate.extensions or {}):
        raise VaultError(
            f"The role at '{certificate.path}' does not give the extension {extension}, and {NEEDS[extension]}. "
            "Add it to the role's default_extensions.",
            status=400,
        )


def _users_key(given_key: str) -> tuple[str, str | None]:
    """Return a public key, and the file by which ssh finds its private half if there is one."""
    is_text = " " in given_key and not os.path.exists(os.path.expanduser(given_key))
    path = None if is_text else os.path.abspath(os.path.expanduser(given_key))
    if not (key := PUBLIC_KEY.match(read_text(path, "public key") if path else given_key.strip())):
        raise VaultError("public_key must be an OpenSSH public key, or the .pub file that holds it.")
    return key[0], path and next(filter(os.path.exists, (path.removesuffix(".pub"), path)))


def _written(file: Path, text: str) -> str:
    """ssh may read the file at any moment, so it is replaced whole."""
    if not file.exists() or file.read_text() != text:
        draft = file.with_suffix(f".{threading.get_ident()}")
        draft.touch(0o600)
        draft.write_text(text)
        draft.replace(file)
    return str(file)
