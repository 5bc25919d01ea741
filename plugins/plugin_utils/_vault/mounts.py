# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Which mount a path lies in, found as `vault kv get` finds it: any token that may use a mount may ask about it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

from .crowd import Crowd
from .http.messages import Call, Json, Reply

ENDPOINT = "sys/internal/ui/mounts"
# Seconds to wait for another host's answer, which may first have to log in.
PATIENCE = 10


@dataclasses.dataclass(frozen=True)
class Mount:
    path: str
    engine: str
    kv_version: int | None

    def below(self, path: str) -> str:
        return path.removeprefix(self.path).lstrip("/")

    @classmethod
    def described_by(cls, path: str, data: Json) -> Mount:
        # Within a namespace, the built-in engines are called ns_cubbyhole, ns_identity and so on.
        engine = data.get("type", "").removeprefix("ns_")
        is_versioned = str((data.get("options") or {}).get("version")) == "2"
        version = 1 + is_versioned if engine in ("kv", "generic") else None
        return cls(path.rstrip("/"), engine, version)


class Mounts:
    """What one identity has learnt in this run."""

    def __init__(self) -> None:
        self._known: list[Mount] = []
        self._crowd = Crowd()

    def find(self, path: str, ask: Callable[[Call], Reply]) -> Mount | Reply:
        """Return the path's mount, or else Vault's refusal to tell."""
        if mount := self._recall(path):
            return mount
        with self._crowd.after_the_first(path.partition("/")[0], PATIENCE):
            if mount := self._recall(path):
                return mount
            reply = ask(Call("GET", f"{ENDPOINT}/{path}"))
            if not (reply.ok and (whole := reply.data.get("path"))):
                return reply
            # Vault names the mount from the root namespace, and the path starts in the one that we are in.
            names = [whole.split("/", depth)[-1] for depth in range(whole.count("/"))]
            # It leaves out the auth/ before an auth method's mount.
            names += [f"auth/{name}" for name in names]
            if not (name := next((name for name in names if f"{path}/".startswith(name)), "")):
                return reply
            self._known.append(mount := Mount.described_by(name, reply.data))
            return mount

    def _recall(self, path: str) -> Mount | None:
        return next((mount for mount in self._known if f"{path}/".startswith(f"{mount.path}/")), None)

    def notice_write(self, path: str) -> None:
        if path.startswith(("sys/mounts/", "sys/remount")):
            self._known = []


def visible(ask: Callable[[Call], Reply]) -> list[Mount]:
    engines = ask(Call("GET", ENDPOINT)).data.get("secret") or {}
    return [Mount.described_by(path, mount) for path, mount in sorted(engines.items())]
