# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Finds the mount that a path lies in, as `vault kv get` does. Any token that may use a mount may ask about it."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from .._util.json_values import Json
from .._util.singleflight import SingleFlight
from .errors import is_cancellation
from .http.messages import Call, Reply

# This endpoint needs no policy, and spends none of a token's uses.
ENDPOINT = "sys/internal/ui/mounts"

Send = Callable[[Call], Reply]


class Mount(NamedTuple):
    """Describes a mounted secrets engine or auth method."""

    path: str
    engine: str
    kv_version: int | None
    """None unless the engine is KV."""

    def below(self, path: str) -> str:
        """Return the part of a path that follows this mount."""
        return path.removeprefix(self.path).lstrip("/")

    @classmethod
    def described_by(cls, path: str, data: Json) -> Mount:
        """Return the mount for Vault's description of it."""
        # Within a namespace, the built-in engines are called ns_cubbyhole, ns_identity and so on.
        engine = data.get("type", "").removeprefix("ns_")
        if engine not in ("kv", "generic"):
            return cls(path.rstrip("/"), engine, None)
        is_versioned = str((data.get("options") or {}).get("version")) == "2"
        return cls(path.rstrip("/"), engine, 2 if is_versioned else 1)


class Mounts:
    """Remembers the mounts that one identity has asked about in this run."""

    def __init__(self) -> None:
        self._known: list[Mount] = []
        self._flights = SingleFlight()

    def find(self, path: str, send: Send) -> Mount | Reply:
        """Return the path's mount, or else the reply in which Vault refused to tell."""
        if mount := self._look_up(path):
            return mount
        own_answers: list[Mount | Reply] = []

        def ask() -> None:
            own_answers.append(self._look_up(path) or self._ask(path, send))

        # Paths that begin alike most likely share a mount, so one thread asks first.
        self._flights.run(path.partition("/")[0], ask, retry_if=is_cancellation)
        if not own_answers:
            ask()
        return own_answers[0]

    def notice_write(self, path: str) -> None:
        """Forget the mounts if the run has changed one."""
        if path.startswith(("sys/mounts/", "sys/remount")):
            self._known = []

    def _look_up(self, path: str) -> Mount | None:
        return next((mount for mount in self._known if f"{path}/".startswith(f"{mount.path}/")), None)

    def _ask(self, path: str, send: Send) -> Mount | Reply:
        """Ask Vault for a path's mount, and remember it. Return the reply itself if that names none."""
        reply = send(Call("GET", f"{ENDPOINT}/{path}"))
        if not (reply.ok and (full_name := reply.data.get("path"))):
            return reply
        # Vault names the mount from the root namespace, while our path starts in the namespace that we are in.
        names = [full_name.split("/", depth)[-1] for depth in range(full_name.count("/"))]
        # It also leaves out the auth/ before an auth method's mount.
        names += [f"auth/{name}" for name in names]
        if not (name := next((name for name in names if f"{path}/".startswith(name)), "")):
            return reply
        mount = Mount.described_by(name, reply.data)
        self._known.append(mount)
        return mount


def visible(send: Send) -> list[Mount]:
    """Return the secrets engines that the token can see."""
    engines = send(Call("GET", ENDPOINT)).data.get("secret") or {}
    return [Mount.described_by(path, mount) for path, mount in sorted(engines.items())]
