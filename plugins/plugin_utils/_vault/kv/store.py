# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Finds, reads, writes and deletes one KV secret, on a mount of either version."""

from __future__ import annotations

from typing import NamedTuple

from ..._util.json_values import Json
from .. import diagnosis, mounts
from ..client import Client
from ..errors import OversizeError, VaultError
from ..http.messages import Call, Reply
from ..libraries import KvV1, KvV2
from ..paths import join
from . import values


class NotYetMountedError(VaultError):
    """The mount is missing in check mode, where an earlier task may only have said that it would make it."""


class Place(NamedTuple):
    """Says where a secret or a folder is: its mount, and its path below that."""

    mount: mounts.Mount
    name: str
    """Empty for the mount itself."""

    @property
    def path(self) -> str:
        """The path as `vault kv get` takes it."""
        return join(f"{self.mount.path}/{self.name}")

    def api_path(self, endpoint: str = "data") -> str:
        """Return the API path for an endpoint of KV version 2. Version 1 has one path for everything."""
        return join(f"{self.mount.path}/{endpoint}/{self.name}") if self.mount.kv_version == 2 else self.path


class Stored(NamedTuple):
    """Holds a secret as it was read or written."""

    data: Json | None
    """None where the secret is absent."""
    version: int | None
    """The version that a write must name for check-and-set. None on KV version 1."""


# Finding


def locate_folder(client: Client, path: str) -> Place:
    """Split a path into its KV mount and the rest, as `vault kv` does."""
    path = join(path)
    mount = client.mount_of(path)
    if not isinstance(mount, mounts.Mount):
        raise _mount_error(client, path, mount)
    if mount.engine == "cubbyhole":
        mount = mounts.Mount(mount.path, mount.engine, kv_version=1)
    if not mount.kv_version:
        raise VaultError(f"'{mount.path}' is a {mount.engine} mount, not a KV one. Use vault_read or vault_write.")
    return Place(mount, mount.below(path))


def locate(client: Client, path: str) -> Place:
    """Like `locate_folder`, but the path must name a secret."""
    place = locate_folder(client, path)
    if not place.name:
        raise VaultError(f"'{place.path}' is a mount. Add the secret's name, as in '{place.path}/app'.")
    return place


def warn_of_missing_mount(client: Client, path: str) -> None:
    """Warn that a removal has found no mount. A misspelt mount would otherwise look like a job that is done."""
    client.warn(f"Nothing is mounted at the start of '{path}', so there is nothing to remove. Check the mount's name.")


def _mount_error(client: Client, path: str, refusal: Reply) -> VaultError:
    """Return the error for a mount that Vault did not show. It is no AbsentError, which a `default` would hide."""
    if not (refusal.status == 403 and "preflight" in refusal.errors):
        cause = diagnosis.explain(client, refusal)
        return VaultError(str(cause), reason=cause.reason, status=cause.status)
    advice = (
        f"Vault shows this token no mount at the start of '{path}'. The path begins with the mount, as for "
        f"`vault kv get`.{diagnosis.kv_mounts(client)}"
    )
    # That endpoint says the same of a missing mount and of a forbidden one. The path itself may tell them apart.
    if client.send(Call("GET", path)).is_unmounted:
        kind = NotYetMountedError if client.check_mode else VaultError
        return kind(f"No such mount: {advice}", reason="not_found", status=404)
    return VaultError(f"No such mount, or permission denied on all of it: {advice}", reason="denied", status=403)


# Reading


def read(client: Client, place: Place, *, cached: bool = False) -> Stored:
    """Return a secret's latest version. With `cached`, the setting `cache_ttl` applies."""
    return stored_in(client, send_read(client, place, cached=cached), place.mount.kv_version)


def send_read(client: Client, place: Place, version: int | None = None, *, cached: bool = False) -> Reply:
    """Send the read of a secret, and return the reply whatever its status."""
    adapter, mount, name = client.adapter(cached=cached), place.mount.path, place.name
    reply: Reply
    if place.mount.kv_version == 2:
        reply = KvV2(adapter).read_secret_version(name, version or None, mount, raise_on_deleted_version=True)
    else:
        reply = KvV1(adapter).read_secret(name, mount)
    return reply


def stored_in(client: Client, reply: Reply, kv_version: int | None) -> Stored:
    """Return the secret in a reply. An incomplete reply is an error: a merge would otherwise drop the other keys."""
    if reply.is_not_found:
        if not reply.data:
            return Stored(None, 0 if kv_version == 2 else None)
        return Stored(None, version_in(reply, reply.data.get("metadata")))  # Its latest version is deleted.
    content = client.accept(reply, kv_version).get("data")
    if isinstance(content, dict) and kv_version != 2:
        return Stored(content, None)
    if isinstance(content, dict) and isinstance(content.get("data"), dict):
        return Stored(content["data"], version_in(reply, content.get("metadata")))
    raise incomplete(reply.call, reply.status, "the secret's data")


def read_to_destroy(client: Client, place: Place) -> Stored:
    """Return what there is to destroy. A mere history, or a secret that cannot be read, counts as one without keys."""
    try:
        reply = send_read(client, place)
    except OversizeError:
        return Stored({}, None)
    if reply.status == 403:
        is_absent = place.mount.kv_version == 2 and _has_metadata(client, place) is False
        return Stored(None, 0) if is_absent else Stored({}, None)
    found = stored_in(client, reply, place.mount.kv_version)
    # Metadata can exist before any version does.
    if found.data is None and place.mount.kv_version == 2 and (found.version or _has_metadata(client, place)):
        return Stored({}, None)
    return found


def _has_metadata(client: Client, place: Place) -> bool | None:
    """Tell whether a secret has metadata. None means that the token may not ask, though it may yet destroy it."""
    reply: Reply = KvV2(client.adapter()).read_secret_metadata(place.name, place.mount.path)
    if reply.status == 403:
        return None
    return not reply.is_not_found and bool(client.accept(reply))


# Writing


def write(client: Client, place: Place, data: Json, replacing: Stored) -> Stored | None:
    """Write with check-and-set. Return what is now stored, or None if the secret has changed since `replacing`."""
    check_writable(place, data)
    if place.mount.kv_version == 1:
        # Without a method, hvac would read the secret first.
        client.accept(KvV1(client.adapter()).create_or_update_secret(place.name, data, "POST", place.mount.path))
        return Stored(data, None)
    reply: Reply = KvV2(client.adapter()).create_or_update_secret(place.name, data, replacing.version, place.mount.path)
    if reply.status == 400 and "check-and-set" in reply.errors:
        return None
    return Stored(data, version_in(reply, client.accept(reply).get("data")))


def check_writable(place: Place, data: Json) -> None:
    """Refuse data that the mount could not store as it is."""
    if not data and place.mount.kv_version == 1:
        raise VaultError(f"KV version 1 cannot hold an empty secret. To remove '{place.path}', use state absent.")
    values.check_storable(data, place.path, place.mount.kv_version)


def delete(client: Client, place: Place, versions: list[int] | None = None) -> Json:
    """Delete a secret's latest version, or the given ones, and return Vault's response. KV version 2 can undo it."""
    adapter, mount, name = client.adapter(), place.mount.path, place.name
    if place.mount.kv_version == 1:
        return client.accept(KvV1(adapter).delete_secret(name, mount))
    if versions is None:
        return client.accept(KvV2(adapter).delete_latest_version_of_secret(name, mount))
    return client.accept(KvV2(adapter).delete_secret_versions(name, versions, mount))


def destroy(client: Client, place: Place) -> None:
    """Remove a secret with all its versions, for good."""
    if place.mount.kv_version == 1:
        delete(client, place)
    else:
        client.accept(KvV2(client.adapter()).delete_metadata_and_all_versions(place.name, place.mount.path))


# Replies that are not what Vault would send


def version_in(reply: Reply, metadata: object) -> int:
    """Return the version in the metadata of a reply, or raise if there is none."""
    if isinstance(metadata, dict) and isinstance(version := metadata.get("version"), int):
        return version
    raise incomplete(reply.call, reply.status, "the secret's version")


def incomplete(call: Call, status: int, missing_part: str) -> VaultError:
    """Return the error for a successful reply that lacks a part, as one from a gateway does."""
    doubt = " The write may not have been applied." if call.writes else ""
    return VaultError(
        f"The reply to '{call.path}' is not Vault's: it has status {status}, and lacks {missing_part}. Check the "
        f"address, and any proxy or load balancer in front of Vault.{doubt}",
        reason="unreachable",
        status=status,
    )
