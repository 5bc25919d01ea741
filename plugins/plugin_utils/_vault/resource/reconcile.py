# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""`vault_resource`: keeps any configuration path as given, by what Vault says of it. The judgement is in `declared`."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable

from ..._util.json_values import Json
from .. import paths, redaction
from ..client import Client
from ..errors import VaultError
from ..http.messages import Call, api_call
from ..kv.values import headed
from . import schema as schemas
from . import secrecy
from .compare import Verdict, to_send
from .plan import OLD, Plan
from .schema import Field, Schema

ATTEMPTS = 3


class UnmountedError(VaultError):
    reason = "not_found"
    status = 404


def ensure(client: Client, options: Json) -> Json:
    call = api_call("GET", options["path"])
    if call.query:
        raise VaultError(f"vault_resource takes a path without a query. Give the fields of '{call.path}' in data.")
    if options["state"] == "absent":
        paths.refuse_empty_segments(paths.path_of(options["path"]))
        return remove(client, call.path)
    client.warn_of_empty_segments(paths.path_of(options["path"]))
    return keep(client, call.path, options.get("data") or {}, update_secrets=options["update_secrets"] == "always")


def keep(client: Client, path: str, data: Json, *, update_secrets: bool = False) -> Json:
    """Make the path's fields equal `data`, and return a task's result."""
    client.mask_data(data)
    schema = schema_of(client, path, may_be_unmounted=client.check_mode)
    given = {name: value for name, value in data.items() if value is not None}
    if schema is None:
        return {"changed": True, "data": {}, "diff": headed(path, Plan(Schema(), given, None).diff())}
    schema.refuse_unknown(given, f"'{path}'")
    wanted = {name: to_send(schema.field(name), value) for name, value in given.items()}
    if client.settings.mask != "none":
        client.mask_values(redaction.texts([wanted[name] for name in wanted if secrecy.is_secret(schema.field(name))]))

    plan = functools.partial(Plan, schema, wanted, update_secrets=update_secrets)
    before, after = settle(
        client,
        path,
        read=lambda: _read(client, path, schema),
        is_done=lambda held: plan(held).is_done,
        write=lambda held: _write(client, path, plan(held)),
    )
    return {**report(client, path, plan(before), after), "data": _public(schema, after)}


def remove(client: Client, path: str) -> Json:
    schema = schema_of(client, path, may_be_unmounted=True)
    if schema is None:
        return {"changed": False, "data": {}}
    if "delete" not in schema.methods:
        raise VaultError(f"Vault cannot remove '{path}'. Set its fields to their defaults, or remove what holds it.")
    before, after = delete(client, path, lambda: _read(client, path, schema))
    # Some paths still read after a DELETE, which only resets them.
    changed = before is not None and (client.check_mode or before != after)
    gone = {name: value for name, value in _public(schema, before).items() if value and name in schema.fields}
    return {"changed": changed, "data": {}, "diff": headed(path, {"before": gone if changed else {}, "after": {}})}


def settle(
    client: Client,
    path: str,
    *,
    read: Callable[[], Json | None],
    is_done: Callable[[Json | None], bool],
    write: Callable[[Json | None], object],
) -> tuple[Json | None, Json | None]:
    """Write unless the path is as wanted or this is check mode, and return what it held before and holds after.

    This run's hosts take turns. A write that another run has overtaken is judged again.
    """
    held = read()
    if is_done(held) or client.check_mode:
        return held, held
    with client.write_lock(path):
        held, attempts_left = read(), ATTEMPTS
        while not is_done(held):
            try:
                write(held)
            except VaultError as error:
                stale, attempts_left = held, attempts_left - 1
                if error.status != 400 or not attempts_left or (held := read()) == stale:
                    raise
            else:
                return held, read()
        return held, held


def delete(client: Client, path: str, read: Callable[[], Json | None]) -> tuple[Json | None, Json | None]:
    return settle(
        client,
        path,
        read=read,
        is_done=lambda held: held is None,
        write=lambda _held: client.fetch(Call("DELETE", path)),
    )


def report(client: Client, path: str, plan: Plan, after: Json | None) -> Json:
    """Return `changed` and `diff` for a plan that has been settled, or raise what Vault did not take."""
    outcome = None if plan.is_done or client.check_mode else dataclasses.replace(plan, held=after)
    diff = plan.diff(outcome)
    changed = plan.held is None or bool(diff["after"])
    if outcome:
        _verify(client, path, outcome, changed=changed)
    elif plan.rewritten:
        client.warn(
            f"Only a write can tell whether {', '.join(plan.rewritten)} of '{path}' would change, so check mode takes "
            "it for unchanged. Give the value as Vault reads it back."
        )
    return {"changed": changed, "diff": headed(path, diff)}


def _verify(client: Client, path: str, outcome: Plan, *, changed: bool) -> None:
    if outcome.held is None:
        raise VaultError(f"Vault took the write to '{path}', but nothing is there. For an action, use vault_write.")
    if ignored := outcome.judged(Verdict.DIFFERENT):
        reads = (f"{name} {_reading(outcome, name)}" for name in ignored)
        error = VaultError(
            f"Vault accepted the write to '{path}', but did not take every field: {'; '.join(reads)}. Such a field is "
            "fixed at creation, set at another path, or overruled by another. Give it as it reads, or leave it out."
        )
        error.fields["changed"] = changed
        raise error
    if outcome.unread:
        client.warn(
            f"Vault does not read back {', '.join(outcome.unread)} of '{path}', so it may have ignored that. "
            "Each run sends it again, and check mode takes it for a change."
        )


def help_of(client: Client, path: str) -> Json:
    """Return Vault's description of a path, which needs no policy."""
    call = Call("GET", path, query=(("help", "1"),))
    reply = client.send(call)
    if reply.is_unmounted:
        raise UnmountedError(
            f"No such mount: nothing is mounted at the start of '{path}'. Use vault_mount or vault_auth."
        )
    answer = client.accept(reply)
    if not isinstance(answer.get("help"), str):
        raise VaultError(f"Vault gave no description of '{path}'. Check that any proxy on the way passes ?help=1 on.")
    return answer


def schema_of(client: Client, path: str, *, may_be_unmounted: bool = False) -> Schema | None:
    """Return the schema of a path that holds state, asking once for each kind of path. None means no such mount."""
    known: list[Schema] = client.schemas

    def recall() -> Schema | None:
        return next((schema for schema in known if schema.describes(path)), None)

    if schema := recall():
        return schema
    likely_kind = (id(known), path.partition("/")[0], path.count("/"))
    with client.run.single_flight.after_first(likely_kind, client.settings.timeout):
        if schema := recall():
            return schema
        try:
            schema = schemas.parse(path, help_of(client, path))
        except UnmountedError:
            if may_be_unmounted:
                return None
            raise
        if schema.quirks.use:
            raise VaultError(f"vault_resource does not keep '{path}'. Use {schema.quirks.use} for it.")
        if not schema.is_state:
            raise VaultError(
                f"'{path}' is an action or a report, and no state that can be written and read back. "
                "Use vault_write, with creates if it is to happen once; or vault_read."
            )
        known.append(schema)
        return schema


def _read(client: Client, path: str, schema: Schema) -> Json | None:
    source, entry = path, ""
    if schema.quirks.read_at == "parent":
        source = path.rpartition("/")[0]
    elif schema.quirks.read_at == "listing":
        *parent, entry = path.split("/", 2)
        source = "/".join(parent)
    data: Json = (client.fetch_if_present(Call("GET", source, query=schema.quirks.read_query)) or {}).get("data") or {}
    return (data.get(f"{entry}/") if entry else data) or None


def _write(client: Client, path: str, plan: Plan) -> None:
    reply = None
    if plan.held is not None and "patch" in plan.schema.methods:
        reply = client.send(Call("PATCH", path, plan.patch()))
    # Most policies are older than the capability to patch.
    if reply is None or reply.status == 403:
        reply = client.send(Call("POST", path, plan.post()))
    try:
        answer = client.accept(reply)
    except VaultError as error:
        if reply.status == 400 and plan.withheld:
            hint = f"Not sent, as Vault never reads it back: {', '.join(plan.withheld)}. See update_secrets."
            raise error.with_message(f"{error} {hint}") from None
        raise
    for warning in answer.get("warnings") or ():
        client.warn(f"Vault says of '{path}': {secrecy.shown(Field(''), warning)}")


def _reading(outcome: Plan, name: str) -> str:
    if name not in outcome.readings:
        return "is not set"
    return f"reads {secrecy.shown(outcome.schema.field(name), outcome.readings[name], OLD)!r:.200}"


def _public(schema: Schema, held: Json | None) -> Json:
    return {name: secrecy.shown(schema.field(name), value) for name, value in (held or {}).items()}
