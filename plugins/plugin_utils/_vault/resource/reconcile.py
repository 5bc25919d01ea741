# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Brings any configuration path to a desired state, in two steps: `plan` only reads, and `apply` writes.

`vault_resource` runs both for one path. `vault_config` plans all its paths before it applies any.
"""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Collection
from typing import Literal, TypedDict

from ..._util.json_values import Json, given
from .. import diagnosis, paths, redaction
from ..client import Client
from ..errors import VaultError, with_advice
from ..http.messages import Call, api_call
from . import refusals
from .plan import Plan
from .schema import Schema, UnmountedError, schema_of

ATTEMPTS = 3
# Vault's words for a write that another run has made first.
OVERTAKEN = re.compile(r"already|existing mount")
CRASH_ADVICE = {
    "was cut": "Some engines, such as terraform, crash when their config is read before it was ever written. If Vault "
    "answers for other paths, write it once with vault_write."
}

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
    is_in_doubt: bool = False
    """Whether only the write can tell that anything changes."""

    @property
    def path(self) -> str:
        return self.desired.path

    def result(self) -> Json:
        """Return the result of a task."""
        diff = redaction.diff_with_headers(self.path, {"before": self.before, "after": self.after})
        if self.note:
            diff["prepared"] = f"{self.path}: {self.note}"
        return {"changed": self.action is not None, "data": self.data, "diff": diff}


def ensure(client: Client, options: ResourceOptions) -> Json:
    """Perform `vault_resource`."""
    return reconcile(client, _desired_from(client, options)).result()


def reconcile(client: Client, desired: Desired) -> Change:
    """Plan a change, and apply it unless this is check mode."""
    change = _plan_change(client, desired)
    return change if client.check_mode else apply(client, change)


def _desired_from(client: Client, options: ResourceOptions) -> Desired:
    """Check a task's options, and return the state that they describe."""
    call = api_call("GET", options["path"])
    if call.query:
        raise VaultError(f"vault_resource takes a path without a query. Give the fields of '{call.path}' in data.")
    if options.get("state") == "absent":
        paths.refuse_empty_segments(paths.path_of(options["path"]))
        return Desired(call.path, None)
    client.warn_of_empty_segments(paths.path_of(options["path"]))
    fields = {name: value for name, value in (options.get("data") or {}).items() if value is not None}
    update_secrets = options.get("update_secrets") == "always"
    return Desired(call.path, fields, update_secrets, frozenset(options.get("create_only") or ()))


# Reading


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


# Planning


def plan(client: Client, options: ResourceOptions, schema: Schema | None = None) -> Change:
    """Return the change that the options call for, or raise what is known to fail. It only reads.

    If the path's mount is yet to be created, `schema` may be that of a like path. The path then counts as absent.
    """
    desired = _desired_from(client, options)
    if schema and desired.fields is not None:
        client.mask_data(desired.fields)
        return _planned_write(client, desired, schema, None)
    return _plan_change(client, desired)


def _plan_change(client: Client, desired: Desired) -> Change:
    """Read a path's schema and its fields, and return the write or the removal that it needs."""
    path = desired.path
    client.mask_data(desired.fields)
    try:
        schema = schema_of(client, path)
    except UnmountedError as error:
        return _plan_below_missing_mount(client, desired, error)
    if desired.fields is not None:
        return _planned_write(client, desired, schema, read_current(client, path, schema, desired.fields))
    if "delete" not in schema.methods:
        raise VaultError(f"Vault cannot remove '{path}'. Set its fields to their defaults, or remove what holds it.")
    current, flag = read_current(client, path, schema), schema.quirks.removal_needs
    may_get_flag = client.earlier_plans.has_write(f"{path}/config") or client.may_miss_earlier_plans
    if current and flag and not current.get(flag) and not may_get_flag:
        raise VaultError(f"Vault does not remove '{path}' until {flag} is true at '{path}/config'.", status=400)
    return _removal(desired, schema, current)


def _plan_below_missing_mount(client: Client, desired: Desired, error: UnmountedError) -> Change:
    """Plan a path whose mount is missing. To write there, an earlier plan must create that mount."""
    is_expected = client.earlier_plans.has_mount_of(desired.path)
    if desired.fields is None:
        if not is_expected:
            client.warn(f"Nothing is mounted at the start of '{desired.path}', so nothing is removed. Check the path.")
        return Change(desired)
    if not is_expected:
        if not client.check_mode:
            raise error
        if not client.may_miss_earlier_plans:
            raise error.with_message(f"{error} No earlier task of this run plans that mount either.")
        client.warn(
            f"Nothing is mounted at the start of '{desired.path}'. The run fails unless a task mounts it first."
        )
    return Change(desired, "create", after=Plan(Schema(), desired.fields, None).diff()["after"])


def _planned_write(client: Client, desired: Desired, schema: Schema, current: Json | None) -> Change:
    """Judge the desired fields against the current ones, and return the change. An unsound plan is refused."""
    path, planned = desired.path, _plan_of(desired, schema, current)
    if client.settings.mask != "none":
        secrets = [value for name, value in planned.desired.items() if schema.field(name).is_secret]
        client.mask_values(redaction.texts(secrets))
    refusals.refuse_unsound(path, planned)
    for warning in refusals.cautions(path, planned):
        client.warn(warning)
    if planned.is_done:
        return Change(desired, data=_shown(schema, current))
    client.earlier_plans.add_write(path)
    note = ""
    if planned.rewritten:
        note = f"Only a write can tell whether {', '.join(planned.rewritten)} would change."
    diff, action = planned.diff(), _action(current)
    return Change(desired, action, diff["before"], diff["after"], _shown(schema, current), note, planned.is_in_doubt)


def _plan_of(desired: Desired, schema: Schema, current: Json | None) -> Plan:
    return Plan(schema, desired.fields or {}, current, desired.update_secrets, desired.create_only)


def _action(current: Json | None) -> Action:
    return "create" if current is None else "update"


def _removal(desired: Desired, schema: Schema, current: Json | None) -> Change:
    """Return the change that removes a path. It shows the settings that are lost."""
    if current is None:
        return Change(desired)
    settings = {name: value for name, value in _shown(schema, current).items() if value and name in schema.fields}
    return Change(desired, "remove", before=settings, note=schema.quirks.removal_note)


def _shown(schema: Schema, current: Json | None) -> Json:
    return {name: schema.field(name).show(value) for name, value in (current or {}).items()}


# Applying


def apply(client: Client, change: Change) -> Change:
    """Carry out a planned change, and return what has really changed. The path is read and judged again first."""
    if change.action is None:
        return change
    desired, path = change.desired, change.path
    schema = schema_of(client, path)

    def read() -> Json | None:
        return read_current(client, path, schema, desired.fields or ())

    if desired.fields is None:
        before, after = write_under_lock(
            client, path, read, lambda current: current is None, lambda _current: client.fetch(Call("DELETE", path))
        )
        # Some paths still read after a DELETE, which only resets them. A secret that it removes does not show.
        has_changed = before != after or schema.quirks.blank is not None
        return _removal(desired, schema, before) if has_changed else Change(desired)

    def is_done(current: Json | None) -> bool:
        planned = _plan_of(desired, schema, current)
        refusals.refuse_unsound(path, planned)
        return planned.is_done

    before, after = write_under_lock(
        client, path, read, is_done, lambda current: _write(client, path, _plan_of(desired, schema, current))
    )
    result = report(client, path, _plan_of(desired, schema, before), after)
    action = _action(before) if result["changed"] else None
    return Change(desired, action, result["diff"]["before"], result["diff"]["after"], _shown(schema, after))


def write_if_needed(
    client: Client,
    path: str,
    *,
    read: Callable[[], Json | None],
    is_done: Callable[[Json | None], bool],
    write: Callable[[Json | None], object],
) -> tuple[Json | None, Json | None]:
    """Do as `write_under_lock`, but take the lock only if there is something to write. Check mode never takes it."""
    current = read()
    if is_done(current) or client.check_mode:
        return current, current
    return write_under_lock(client, path, read, is_done, write)


def write_under_lock(
    client: Client,
    path: str,
    read: Callable[[], Json | None],
    is_done: Callable[[Json | None], bool],
    write: Callable[[Json | None], object],
) -> tuple[Json | None, Json | None]:
    """Write unless the path is as desired, and return what it reads before and after.

    This run's hosts take turns. If Vault refuses the write because another run got there first, it is judged again.
    """
    with client.write_lock(path):
        current, attempts_left = read(), ATTEMPTS
        while not is_done(current):
            try:
                write(current)
            except VaultError as error:
                stale, attempts_left = current, attempts_left - 1
                current = _read_after_refusal(read, error, stale)
                if current == stale:
                    raise
                is_overtaken = error.status == 400 and (current is None or OVERTAKEN.search(str(error)))
                if not (is_overtaken and attempts_left):
                    raise _partly_applied(path, error) from None
            else:
                return current, read()
        return current, current


def _read_after_refusal(read: Callable[[], Json | None], error: VaultError, stale: Json | None) -> Json | None:
    """Return what a path reads after Vault has refused a write. If that cannot be known, return what it read before."""
    if error.status is None:
        return stale
    try:
        return read()
    except VaultError:
        return stale


def _partly_applied(path: str, error: VaultError) -> VaultError:
    """Return the error for a refused write after which the path reads differently. It counts as a change."""
    failure = error.with_message(f"{error} '{path}' now reads differently, so part of the write may have been applied.")
    failure.fields["changed"] = True
    return failure


def _write(client: Client, path: str, plan: Plan) -> None:
    """Send a plan as a PATCH where Vault takes one, and otherwise as a POST. Pass Vault's warnings on."""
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
        client.warn(f"Vault says of '{path}': {diagnosis.without_secrets(client.settings, reply.call, str(warning))}")


def report(client: Client, path: str, plan: Plan, after: Json | None) -> Json:
    """Return `changed` and `diff` of a plan that has been carried out, or raise if Vault has not taken all of it."""
    if plan.is_done:
        return {"changed": False, "diff": redaction.diff_with_headers(path, plan.diff())}
    outcome = dataclasses.replace(plan, current=after)
    diff = plan.diff(outcome)
    changed = plan.current is None or bool(diff["after"])
    for warning in refusals.verify(path, plan, outcome, changed=changed):
        client.warn(warning)
    return {"changed": changed, "diff": redaction.diff_with_headers(path, diff)}
