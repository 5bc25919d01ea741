# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Finds, reads, writes and deletes one KV secret, on a mount of either version."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

from ..._util.json_values import Json, depth, leaves
from .. import diagnosis, mounts
from ..adapter import KvV1, KvV2
from ..client import Client
from ..errors import AbsentError, OversizeError, VaultError
from ..http.messages import DEEPEST, Call, Reply
from ..http.transport import LARGEST_REPLY
from ..paths import join

# A secret must fit into the reply that reads it, beside Vault's envelope and the largest custom metadata.
LARGEST = LARGEST_REPLY - 64 * 1024
MOST_LEVELS = DEEPEST - 2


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

    def below(self, name: str) -> Place:
        """Return the place of a secret or a subfolder in this folder."""
        return Place(self.mount, f"{self.name}/{name}".lstrip("/"))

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
    """Split a secret's path into its KV mount and its name. A path that is only a mount is refused."""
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


def list_folder(client: Client, folder: Place) -> list[str]:
    """Return the names in one folder. Those of its subfolders end in a slash."""
    call = Call("GET", folder.api_path("metadata"))
    try:
        keys = (client.list_all(call).get("data") or {}).get("keys")
    except AbsentError:
        return []
    if not (isinstance(keys, list) and all(isinstance(key, str) for key in keys)):
        raise incomplete(call, 200, "the names in the folder")
    return keys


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


def with_destruction_note(diff: Json) -> Json:
    """Return a diff that also says that the secret's history is lost. Its keys alone would not show that."""
    return {**diff, "prepared": f"{diff['before_header']}: every version is destroyed\n"}


# What a mount can store


def check_writable(place: Place, data: Json) -> None:
    """Refuse data that the mount could not store as it is."""
    if not data and place.mount.kv_version == 1:
        raise VaultError(f"KV version 1 cannot hold an empty secret. To remove '{place.path}', use state absent.")
    check_storable(data, place.path, place.mount.kv_version)


def check_storable(data: Any, path: str, kv_version: int | None) -> None:
    """Refuse a secret that could not be read back as it is."""
    if error := storage_error(data, path, kv_version):
        raise error


def storage_error(data: Any, path: str, kv_version: int | None) -> VaultError | None:
    """Return the reason why a secret could not be read back as it is, if there is one."""
    if depth(data) > MOST_LEVELS:
        return OversizeError(
            f"The secret for '{path}' is nested more than {MOST_LEVELS} levels deep, and could not be read again. "
            "Store such a value as text."
        )
    text = json.dumps(data)
    # Vault's JSON spells each of these as six characters.
    if len(text) + 5 * sum(map(text.count, "<>&")) > LARGEST:
        return OversizeError(
            f"The secret for '{path}' is too large to be read again: as JSON, with its metadata, it is over the limit "
            f"of {LARGEST_REPLY >> 20} MiB. Split it into several secrets."
        )
    if kv_version == 2 and any(isinstance(leaf, int) and not _is_stored_exactly(leaf) for leaf in leaves(data)):
        return VaultError(
            f"KV version 2 would round an integer in the data for '{path}', as it is beyond 2^53. Quote it."
        )
    return None


def _is_stored_exactly(number: int) -> bool:
    """Tell whether KV version 2 gives an integer back. It stores a float, and prints one from 1e21 with an exponent."""
    from decimal import Decimal

    return abs(number) < 10**21 and Decimal(repr(float(number))) == number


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
