# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""One KV secret on a mount of either version: where it is, and the requests that read and change it."""

from __future__ import annotations

import contextlib
from typing import NamedTuple

from ..._util.json_values import Json
from .. import diagnosis, mounts
from ..client import Client
from ..errors import OversizeError, VaultError
from ..http.messages import Call, Reply
from ..paths import join
from . import values


class NotYetMountedError(VaultError):
    """The mount is missing in check mode, where an earlier task may only have said that it would make it."""


class Place(NamedTuple):
    mount: mounts.Mount
    name: str
    """Empty for the mount itself."""

    @property
    def path(self) -> str:
        return join(f"{self.mount.path}/{self.name}")

    def api_path(self, endpoint: str = "data") -> str:
        """Version 1 has no endpoints."""
        return join(f"{self.mount.path}/{endpoint}/{self.name}") if self.mount.kv_version == 2 else self.path


class Stored(NamedTuple):
    data: Json | None
    """None where the secret is absent."""
    version: int | None
    """What a write must name. None on version 1."""


def locate_folder(client: Client, path: str) -> Place:
    """Find a path as `vault kv` does."""
    path = join(path)
    mount = client.mount_of(path)
    if not isinstance(mount, mounts.Mount):
        raise _unlocated(client, path, mount)
    if mount.engine == "cubbyhole":
        mount = mounts.Mount(mount.path, mount.engine, kv_version=1)
    if not mount.kv_version:
        raise VaultError(f"'{mount.path}' is a {mount.engine} mount, not a KV one. Use vault_read or vault_write.")
    return Place(mount, mount.below(path))


def locate(client: Client, path: str) -> Place:
    place = locate_folder(client, path)
    if not place.name:
        raise VaultError(f"'{place.path}' is a mount. Add the secret's name, as in '{place.path}/app'.")
    return place


def read(client: Client, place: Place) -> Stored:
    call = Call("GET", place.api_path())
    return stored_in(client, call, client.send(call), place.mount.kv_version)


def stored_in(client: Client, call: Call, reply: Reply, kv_version: int | None) -> Stored:
    """A reply that lacks a part is never taken for an empty secret: a merge would then drop the other keys."""
    is_absent = _is_absent(reply)
    content = ((reply.body or {}) if is_absent else client.accept(reply, kv_version)).get("data")
    if is_absent and not content:
        return Stored(None, 0 if kv_version == 2 else None)
    if isinstance(content, dict) and kv_version != 2:
        return Stored(content, None)
    if isinstance(content, dict) and (is_absent or isinstance(content.get("data"), dict)):
        return Stored(content.get("data"), version_in(call, reply, content.get("metadata")))
    raise incomplete(call, reply.status, "the secret's data")


def remains(client: Client, place: Place) -> Stored:
    """Return what there is to destroy. A history, or a secret that cannot be read, counts as one without keys."""
    with contextlib.suppress(OversizeError):
        call = Call("GET", place.api_path())
        if (reply := client.send(call)).status != 403:
            found = stored_in(client, call, reply, place.mount.kv_version)
            if found.data is not None or found.version is None:
                return found
            # Metadata can exist before any version.
            if not (found.version or _has_metadata(client, place)):
                return found
        elif place.mount.kv_version == 2 and _has_metadata(client, place) is False:
            return Stored(None, 0)
    return Stored({}, None)


def write(client: Client, place: Place, data: Json, replacing: Stored) -> Stored | None:
    """Return what is now stored, or None if another writer has come in since `replacing` was read."""
    check(place, data)
    if place.mount.kv_version == 1:
        client.fetch(Call("POST", place.path, data))
        return Stored(data, None)
    call = Call("POST", place.api_path(), {"data": data, "options": {"cas": replacing.version}})
    reply = client.send(call)
    if reply.status == 400 and "check-and-set" in reply.errors:
        return None
    return Stored(data, version_in(call, reply, client.accept(reply).get("data")))


def check(place: Place, data: Json) -> None:
    if not data and place.mount.kv_version == 1:
        raise VaultError(f"KV version 1 cannot hold an empty secret. To remove '{place.path}', use state absent.")
    if flaw := values.flaw(data, place.path, place.mount.kv_version):
        raise flaw


def version_in(call: Call, reply: Reply, metadata: object) -> int:
    if isinstance(metadata, dict) and isinstance(version := metadata.get("version"), int):
        return version
    raise incomplete(call, reply.status, "the secret's version")


def incomplete(call: Call, status: int, lacks: str) -> VaultError:
    doubt = " The write may not have been applied." if call.writes else ""
    return VaultError(
        f"The reply to '{call.path}' is not Vault's: it has status {status}, and lacks {lacks}. Check the "
        f"address, and any proxy or load balancer in front of Vault.{doubt}",
        reason="unreachable",
        status=status,
    )


def _is_absent(reply: Reply) -> bool:
    """The KV engine says so only with 404, and its mount was there a moment ago."""
    return reply.status == 404 and reply.is_absent and not reply.is_unmounted


def _has_metadata(client: Client, place: Place) -> bool | None:
    """None if the token, which may yet destroy the secret, is not allowed to ask."""
    call = Call("GET", place.api_path("metadata"))
    reply = client.send(call)
    return None if reply.status == 403 else not _is_absent(reply) and bool(client.accept(reply))


def _unlocated(client: Client, path: str, refusal: Reply) -> VaultError:
    """Whatever went wrong, it does not show that the secret is absent."""
    if not (refusal.status == 403 and "preflight" in refusal.errors):
        cause = diagnosis.explain(client, refusal)
        return VaultError(str(cause), reason=cause.reason, status=cause.status)
    # That endpoint says the same of a missing mount and of a forbidden one. The path itself may tell them apart.
    is_missing = client.send(Call("GET", path)).is_unmounted
    kind = NotYetMountedError if is_missing and client.check_mode else VaultError
    cause_text = "No such mount" if is_missing else "No such mount, or permission denied on all of it"
    return kind(
        f"{cause_text}: Vault shows this token no mount at the start of '{path}'. The path begins with the mount, as "
        f"for `vault kv get`.{diagnosis.kv_mounts(client)}",
        reason="not_found" if is_missing else "denied",
        status=404 if is_missing else 403,
    )
