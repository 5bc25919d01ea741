# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Brings any configuration path to a desired state, in two steps: `plan` only reads, and `apply` writes.

`vault_resource` runs both for one path. `vault_config` plans all its paths before it applies any.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Literal, TypedDict

from ..._util.json_values import Json
from .. import paths, redaction
from ..client import Client
from ..errors import VaultError
from ..http.messages import Call, api_call
from . import discovery, secrecy
from .compare import Verdict, to_send
from .discovery import UnmountedError
from .plan import OLD, Plan
from .schema import Field, Schema

ATTEMPTS = 3

Action = Literal["create", "update", "remove"]


class ResourceOptions(TypedDict, total=False):
    """Holds the options of `vault_resource`. Only `path` is required."""

    path: str
    data: Json
    state: Literal["present", "absent"]
    update_secrets: Literal["on_create", "always"]
    create_only: list[str]


@dataclasses.dataclass(frozen=True)
class Desired:
    """Describes the state that a path should have."""

    path: str
    fields: Json | None = dataclasses.field(repr=False)
    """None if the path should be absent."""
    update_secrets: bool = False
    create_only: frozenset[str] = frozenset()


@dataclasses.dataclass(frozen=True)
class Change:
    """Describes what a run would do to one path, or what it has done. What it shows holds no secret."""

    desired: Desired
    action: Action | None = None
    before: Json = dataclasses.field(default_factory=dict)
    """The old values of the fields that change."""
    after: Json = dataclasses.field(default_factory=dict)
    data: Json = dataclasses.field(default_factory=dict)
    """All the fields of the path."""
    note: str = ""
    """What the reader of a plan must know beside the fields."""

    @property
    def path(self) -> str:
        return self.desired.path

    def result(self) -> Json:
        """Return the result of a task."""
        diff = _headed(self.path, {"before": self.before, "after": self.after})
        return {"changed": self.action is not None, "data": self.data, "diff": diff}


def ensure(client: Client, options: ResourceOptions) -> Json:
    """Perform `vault_resource`."""
    return reconcile(client, _desired_from(client, options)).result()


def reconcile(client: Client, desired: Desired) -> Change:
    """Plan a change, and apply it unless this is check mode."""
    change = plan_for(client, desired)
    return change if client.check_mode else apply(client, change)


def plan(client: Client, options: ResourceOptions, schema: Schema | None = None) -> Change:
    """Return the change that the options call for, or raise what is known to fail. It only reads.

    Pass the `schema` of a like path if this path's mount is yet to be created. The path then counts as absent.
    """
    desired = _desired_from(client, options)
    if schema and desired.fields is not None:
        return _change(desired, _plan(client, desired, schema, None))
    return plan_for(client, desired)


def plan_for(client: Client, desired: Desired) -> Change:
    """Like `plan`, for a desired state."""
    path = desired.path
    client.mask_data(desired.fields)
    try:
        schema = discovery.schema_of(client, path)
    except UnmountedError:
        if desired.fields is None:
            return Change(desired)
        if not (client.check_mode or discovery.is_mount_expected(client, path)):
            raise
        return _change(desired, Plan(Schema(), desired.fields, None))
    if desired.fields is None:
        if "delete" not in schema.methods:
            raise VaultError(
                f"Vault cannot remove '{path}'. Set its fields to their defaults, or remove what holds it."
            )
        return _removal(desired, schema, discovery.read_current(client, path, schema))
    planned = _plan(client, desired, schema, discovery.read_current(client, path, schema))
    change = _change(desired, planned)
    if client.check_mode:
        report(client, path, planned, None)
        return change if planned.current is None or change.after else dataclasses.replace(change, action=None)
    return change


def apply(client: Client, change: Change) -> Change:
    """Carry out a planned change, and return what has really changed. The path is read and judged again first."""
    if change.action is None:
        return change
    desired, path = change.desired, change.path
    schema = discovery.schema_of(client, path)

    def read() -> Json | None:
        return discovery.read_current(client, path, schema)

    if desired.fields is None:
        before, after = write_in_turn(
            client, path, read, lambda current: current is None, lambda _: client.fetch(Call("DELETE", path))
        )
        # Some paths still read after a DELETE, which only resets them.
        return _removal(desired, schema, before) if before != after else Change(desired)

    def plan_at(current: Json | None) -> Plan:
        return _plan(client, desired, schema, current)

    before, after = write_in_turn(
        client, path, read, lambda now: plan_at(now).is_done, lambda now: _write(client, path, plan_at(now))
    )
    result = report(client, path, plan_at(before), after)
    action: Action | None = "create" if before is None else "update" if result["changed"] else None
    return Change(desired, action, result["diff"]["before"], result["diff"]["after"], _public(schema, after))


def keep(client: Client, path: str, data: Json, *, update_secrets: bool = False) -> Json:
    return reconcile(client, Desired(path, data, update_secrets)).result()


def remove(client: Client, path: str) -> Json:
    return reconcile(client, Desired(path, None)).result()


def _desired_from(client: Client, options: ResourceOptions) -> Desired:
    call = api_call("GET", options["path"])
    if call.query:
        raise VaultError(f"vault_resource takes a path without a query. Give the fields of '{call.path}' in data.")
    if options.get("state") == "absent":
        paths.refuse_empty_segments(paths.path_of(options["path"]))
        return Desired(call.path, None)
    client.warn_of_empty_segments(paths.path_of(options["path"]))
    fields = {name: value for name, value in (options.get("data") or {}).items() if value is not None}
    return Desired(call.path, fields, options.get("update_secrets") == "always")


def _plan(client: Client, desired: Desired, schema: Schema, current: Json | None) -> Plan:
    schema.refuse_unknown(desired.fields or {}, f"'{desired.path}'")
    fields = {name: to_send(schema.field(name), value) for name, value in (desired.fields or {}).items()}
    if client.settings.mask != "none":
        client.mask_values(redaction.texts([fields[name] for name in fields if secrecy.is_secret(schema.field(name))]))
    return Plan(schema, fields, current, desired.update_secrets)


def _change(desired: Desired, planned: Plan) -> Change:
    action: Action | None = "create" if planned.current is None else None if planned.is_done else "update"
    diff = planned.diff()
    return Change(desired, action, diff["before"], diff["after"], _public(planned.schema, planned.current))


def _removal(desired: Desired, schema: Schema, current: Json | None) -> Change:
    if current is None:
        return Change(desired)
    settings = {name: value for name, value in _public(schema, current).items() if value and name in schema.fields}
    return Change(desired, "remove", before=settings)


def _headed(path: str, sides: Json) -> Json:
    return {**sides, "before_header": path, "after_header": path}


def settle(
    client: Client,
    path: str,
    *,
    read: Callable[[], Json | None],
    is_done: Callable[[Json | None], bool],
    write: Callable[[Json | None], object],
) -> tuple[Json | None, Json | None]:
    """Write unless the path is as wanted or this is check mode, and return what it current before and holds after.

    This run's hosts take turns. A write that another run has overtaken is judged again.
    """
    current = read()
    if is_done(current) or client.check_mode:
        return current, current
    return write_in_turn(client, path, read, is_done, write)


def write_in_turn(
    client: Client,
    path: str,
    read: Callable[[], Json | None],
    is_done: Callable[[Json | None], bool],
    write: Callable[[Json | None], object],
) -> tuple[Json | None, Json | None]:
    with client.write_lock(path):
        current, attempts_left = read(), ATTEMPTS
        while not is_done(current):
            try:
                write(current)
            except VaultError as error:
                stale, attempts_left = current, attempts_left - 1
                if error.status != 400 or not attempts_left or (current := read()) == stale:
                    raise
            else:
                return current, read()
        return current, current


def delete(client: Client, path: str, read: Callable[[], Json | None]) -> tuple[Json | None, Json | None]:
    return settle(
        client,
        path,
        read=read,
        is_done=lambda current: current is None,
        write=lambda _current: client.fetch(Call("DELETE", path)),
    )


def report(client: Client, path: str, plan: Plan, after: Json | None) -> Json:
    """Return `changed` and `diff` for a plan that has been settled, or raise what Vault did not take."""
    outcome = None if plan.is_done or client.check_mode else dataclasses.replace(plan, current=after)
    diff = plan.diff(outcome)
    changed = plan.current is None or bool(diff["after"])
    if outcome:
        _verify(client, path, outcome, changed=changed)
    elif plan.rewritten:
        client.warn(
            f"Only a write can tell whether {', '.join(plan.rewritten)} of '{path}' would change, so check mode takes "
            "it for unchanged. Give the value as Vault reads it back."
        )
    return {"changed": changed, "diff": _headed(path, diff)}


def _verify(client: Client, path: str, outcome: Plan, *, changed: bool) -> None:
    if outcome.current is None:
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


def _write(client: Client, path: str, plan: Plan) -> None:
    reply = None
    if plan.current is not None and "patch" in plan.schema.methods:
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


def _public(schema: Schema, current: Json | None) -> Json:
    return {name: secrecy.shown(schema.field(name), value) for name, value in (current or {}).items()}
