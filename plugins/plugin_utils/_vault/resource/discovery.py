# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Asks Vault for a path's schema and for its current state. Nothing here writes."""

from __future__ import annotations

from collections.abc import Collection

from ..._broker.caller import CURRENT, NOBODY
from ..._util.json_values import Json, given
from ..client import Client
from ..errors import VaultError, with_advice
from ..http.messages import Call
from . import schema as schemas
from .schema import Schema

CRASH_ADVICE = {
    "was cut": "Some engines, such as terraform, crash when their config is read before it was ever written. If Vault "
    "answers for other paths, write it once with vault_write."
}


class UnmountedError(VaultError):
    """Nothing is mounted at the start of a path."""

    reason = "not_found"
    status = 404


def expect_mount(client: Client, mount: str) -> None:
    """Note that a plan creates this mount, such as `pki` or `auth/sso`, so that paths below it can be planned too."""
    _expected_mounts(client).add(mount)


def is_mount_expected(client: Client, path: str) -> bool:
    """Tell whether an earlier plan of this run creates the mount that a path lies in."""
    return any(path.startswith(f"{mount}/") for mount in tuple(_expected_mounts(client)))


def _expected_mounts(client: Client) -> set[str]:
    return client.run.get_or_create(("expected mounts", client.settings.server.address.origin), set)


def expect_write(client: Client, path: str) -> None:
    """Note that a plan writes to this path, since that can be what a later plan needs."""
    _expected_writes(client).add(path)


def is_write_expected(client: Client, path: str) -> bool:
    """Tell whether an earlier plan of this run writes to a path."""
    return path in _expected_writes(client)


def _expected_writes(client: Client) -> set[str]:
    return client.run.get_or_create(("expected writes", client.settings.server.address.origin), set)


def misses_earlier_plans(client: Client) -> bool:
    """Tell whether an earlier task may have planned what this one cannot see. That is so without the broker."""
    return client.check_mode and CURRENT.get() is NOBODY


def help_of(client: Client, path: str) -> Json:
    """Return Vault's description of a path. Any token may ask for it."""
    reply = client.send(Call("GET", path, query=(("help", "1"),)))
    if reply.is_unmounted:
        raise UnmountedError(
            f"No such mount: nothing is mounted at the start of '{path}'. Use vault_mount or vault_auth."
        )
    answer = client.accept(reply)
    if not isinstance(answer.get("help"), str):
        raise VaultError(f"Vault gave no description of '{path}'. Check that any proxy on the way passes ?help=1 on.")
    return answer


def schema_of(client: Client, path: str) -> Schema:
    """Return the schema of a path that holds state, and refuse any other path. Vault is asked once for each kind."""
    known: list[Schema] = client.schemas

    def look_up() -> Schema | None:
        return next((schema for schema in known if schema.describes(path)), None)

    if schema := look_up():
        return schema
    # Paths that begin alike and are equally long are most likely of one kind, so one thread asks first.
    likely_kind = (id(known), path.partition("/")[0], path.count("/"))
    with client.run.single_flight.after_first(likely_kind, client.settings.timeout):
        if schema := look_up():
            return schema
        schema = schemas.parse(path, help_of(client, path))
        if schema.quirks.use:
            raise VaultError(f"vault_resource does not manage '{path}'. Use {schema.quirks.use} for it.")
        if not schema.is_state:
            raise VaultError(
                f"'{path}' is an action or a report, and no state that can be written and read back. "
                "Use vault_write, with creates if it is to happen once; or vault_read."
            )
        known.append(schema)
        return schema


def read_current(client: Client, path: str, schema: Schema, names: Collection[str] = ()) -> Json | None:
    """Return the fields that a path has now, or None if it does not exist.

    A field that costs a request of its own is read only if it is among `names`.
    """
    source, entry = path, ""
    if schema.quirks.read_at == "parent":
        source = path.rpartition("/")[0]
    elif schema.quirks.read_at == "listing":
        *parent, entry = path.split("/", 2)
        source = "/".join(parent)
    is_config = None not in schema.kind
    with with_advice(CRASH_ADVICE if is_config else {}):
        response = client.fetch_if_present(Call("GET", source, query=schema.quirks.read_query))
    data: Json = (response or {}).get("data") or {}
    if entry:
        data = data.get(f"{entry}/") or {}
    for name, segment in schema.quirks.read_below.items():
        if data and name in names:
            data = data | _read_field(client, f"{path}/{segment}", name)
    return data or None


def _read_field(client: Client, path: str, name: str) -> Json:
    """Read a field at a path of its own. A policy that was written for the parent may not cover that path."""
    reply = client.send(Call("GET", path))
    if reply.status == 403:
        client.warn(f"The token may not read '{path}', so {name} is not compared, and is treated as a secret is.")
        return {}
    return given(client.accept(reply).get("data") or {}, [name])
