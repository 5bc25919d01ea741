# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Logs in. An AppRole's secret ID that arrives wrapped is checked and unwrapped first, once in a run."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable

from ..._util.errors import GatehouseError
from .. import diagnosis
from ..config.settings import Settings
from ..errors import RejectedError, VaultError
from ..http.messages import Call, Json, Reply

Send = Callable[[Call, str], Reply]


class Wrapping:
    """A wrapping token, which opens once, and the secret ID that it held."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.secret_id = ""


def log_in(settings: Settings, send: Send, secret_id: str | None) -> Json:
    try:
        call = settings.auth.login_call(secret_id)
    except GatehouseError as error:
        raise VaultError(str(error), reason="login_failed") from None
    reply = send(call, "")
    if not reply.ok or reply.body is None:
        raise diagnosis.failed_login(settings, call, reply)
    if not (reply.body.get("auth") or {}).get("client_token"):
        raise VaultError(
            f"The login at '{call.path}' gave no token. One that needs MFA takes its passcode from VAULT_MFA.",
            reason="login_failed",
            status=reply.status,
        )
    return reply.body


def unwrap(settings: Settings, send: Send, wrapping: Wrapping) -> str:
    token, mount = dict(settings.auth.values)["secret_id"], settings.auth.mount

    def ask(endpoint: str, body: Json | None, sender: str) -> Json:
        call = Call("POST", f"sys/wrapping/{endpoint}", body, is_login=True)
        reply = send(call, sender)
        if reply.ok and reply.body:
            return reply.data
        raise diagnosis.server_trouble(settings, call, reply) or (RejectedError if reply.status < 500 else VaultError)(
            f"secret_id is no live wrapping token (status {reply.status}): it is not wrapped, has expired, or was "
            "unwrapped before. If that was not you, someone else has the secret ID: destroy it, and issue another.",
            reason="login_failed",
            status=reply.status,
        )

    with wrapping.lock:
        if not wrapping.secret_id:
            made_at = str(ask("lookup", {"token": token}, "").get("creation_path"))
            namespace = re.escape(settings.server.namespace.strip("/"))
            if not re.fullmatch(rf"({namespace}/)?auth/{re.escape(mount)}/role/[^/]+/(custom-)?secret-id", made_at):
                raise RejectedError(
                    f"The wrapping token in secret_id was made at '{made_at[:200]}', not at "
                    f"'auth/{mount}/role/NAME/secret-id', so it was not unwrapped. Someone may have replaced it."
                )
            wrapping.secret_id = str(ask("unwrap", None, token).get("secret_id") or "")
    return wrapping.secret_id
