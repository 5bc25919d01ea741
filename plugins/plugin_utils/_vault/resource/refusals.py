# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Refuses a plan that is known to fail or would break a credential, and a write that did not have its effect.

All of it is pure. So check mode fails where the run would, as far as that can be known without a write.
"""

from __future__ import annotations

import re
from typing import Any

from ..._util import durations
from ..errors import VaultError
from .compare import Verdict, compare
from .plan import CLOCKS, OLD, Plan
from .schema import Field

NUMBER = re.compile(r"|[+-]?(\d[\d_]*|0[xob][\da-f_]+|\d*\.?\d*(e[+-]?\d+)?)", re.IGNORECASE)
FLAGS = ("", "1", "t", "T", "true", "True", "TRUE", "0", "f", "F", "false", "False", "FALSE")


def refuse_unsound(path: str, plan: Plan) -> None:
    """Raise the first reason why a plan must not be carried out."""
    _refuse_bad_fields(path, plan)
    if plan.is_done:
        return
    if plan.current is None:
        _refuse_incomplete(path, plan)
        return
    _refuse_fixed(path, plan)
    if not plan.is_new:
        _refuse_half_credential(path, plan)
        _refuse_lost_secret(path, plan)


def reading(plan: Plan, name: str) -> str:
    """Say, for a message, what a field reads and what is given for it."""
    field = plan.schema.field(name)
    current = f"reads {field.show(plan.readings[name], OLD)!r:.200}" if name in plan.readings else "is not set"
    return f"{name} {current}, and is given as {plan.shown(name)!r:.200}"


def _refuse_bad_fields(path: str, plan: Plan) -> None:
    """Refuse a field that is unknown or read-only, and a value that is not of its field's type."""
    schema = plan.schema
    schema.refuse_unknown([name for name in plan.desired if not plan.state.is_read_only(name)], f"'{path}'")
    if strays := sorted(plan.create_only - plan.desired.keys() - schema.fields.keys()):
        raise VaultError(f"create_only names '{strays[0]}', which is no field of '{path}'. Check its spelling.")
    for name, value in plan.fields.items():
        is_stored = name in plan.readings and plan.verdicts[name] is Verdict.SAME
        if not is_stored and (expected := _expected(schema.field(name), value)):
            raise VaultError(f"'{path}' cannot take this value for {name}. Give {expected}.", status=400)
    for name in plan.desired:
        if plan.state.is_read_only(name) and not (plan.is_as_read(name) or CLOCKS.search(name)):
            raise VaultError(
                f"Of '{path}', {reading(plan, name)}. That field is read-only here: Vault sets it, or takes it at "
                "another path. Leave it out."
            )


def _expected(field: Field, value: Any) -> str:
    """Return what the field takes if Vault is sure to refuse the value, and otherwise nothing."""
    is_text, is_collection = isinstance(value, str), isinstance(value, (list, dict))
    if field.format == "duration":
        if is_collection or isinstance(value, bool) or (is_text and not durations.VAULT_TAKES.fullmatch(value)):
            return "seconds, or a duration such as 90m, 1h30m or 30d"
    elif field.type in ("integer", "number"):
        if is_collection or (is_text and not NUMBER.fullmatch(value)):
            return "a number"
    elif field.type == "boolean":
        if is_collection or (is_text and value not in FLAGS):
            return "true or false"
    elif field.format == "map":
        if not is_collection:
            return "a mapping"
    elif field.choices and is_text and value and value.lower() not in (str(each).lower() for each in field.choices):
        return f"one of: {', '.join(str(choice) for choice in field.choices if choice)}"
    return ""


def _refuse_incomplete(path: str, plan: Plan) -> None:
    """Refuse to create a path without a field that its schema requires."""
    for field in plan.schema.fields.values():
        if field.required and field.default is None and field.name not in plan.fields:
            raise VaultError(f"Vault cannot create '{path}' without {field.name}. Give it in data.", status=400)


def _refuse_fixed(path: str, plan: Plan) -> None:
    """Refuse to change a field that is fixed at creation, or to replace a key that nobody asked to replace."""
    quirks = plan.schema.quirks
    fixed = [name for name in plan.judged(Verdict.DIFFERENT) if quirks.is_immutable or name in quirks.fixed]
    if fixed:
        raise VaultError(
            f"Vault cannot change '{path}' as asked: {'; '.join(reading(plan, name) for name in fixed)}. "
            f"Such a field is fixed at creation. {quirks.advice}",
            status=400,
        )
    if quirks.refuses_new_key and plan.secrets_due:
        raise VaultError(
            f"'{path}' has its key already, and nothing is written over it. Leave out update_secrets, or remove the "
            "path first.",
            status=400,
        )
    if quirks.regenerates and not plan.secrets_due:
        withheld = f" Not sent, as Vault never reads it back: {', '.join(plan.withheld)}." if plan.withheld else ""
        raise VaultError(
            f"Any change of '{path}' replaces its key.{withheld} For a new key, give it or generate in data, and set "
            "update_secrets to always.",
            status=400,
        )


def _refuse_half_credential(path: str, plan: Plan) -> None:
    """Refuse a new name beside the old secret, and an old secret beside a name that Vault may have rotated."""
    body = plan.post()
    for name, secret in plan.credentials:
        if secret in plan.readings or not plan.has_secret(secret):
            continue
        # An empty name removes the credential.
        if name in plan.pending and plan.fields[name] and secret not in body:
            raise VaultError(
                f"'{path}' holds another {name} than the one given, and its {secret} belongs to that one. Nothing is "
                f"written. For a new credential, give both and say `update_secrets: always`. If Vault has rotated it, "
                f"say `create_only: [{name}, {secret}]`.",
                reason="conflict",
            )
        if name in plan.create_only and secret in body:
            raise VaultError(
                f"The {secret} of '{path}' would be written without its {name}, which is in create_only. Name both "
                "there, or neither."
            )


def _refuse_lost_secret(path: str, plan: Plan) -> None:
    """Refuse an update that would drop a secret. An engine that takes it for a creation drops what it is not sent."""
    quirks, body = plan.schema.quirks, plan.post()
    if lost := [name for name in _dropped(plan) if plan.has_secret(name) or _may_be_in_use(plan, name)]:
        raise VaultError(
            f"Vault would drop {', '.join(lost)} in this update of '{path}', and never reads it back. Give it in data, "
            "and not in create_only. If the path has none, give an empty one."
        )
    if plan.schema.knows_updates or quirks.keeps_secrets:
        return
    for _name, secret in plan.credentials:
        is_dropped = secret not in body and secret not in plan.state.values
        if is_dropped and plan.has_secret(secret) and not _is_being_removed(plan, secret):
            raise VaultError(
                f"This Vault does not keep the {secret} of '{path}' in an update, and never reads it back. Nothing is "
                "written. Give a valid credential in data, and not in create_only, and say `update_secrets: always`."
            )


def _dropped(plan: Plan) -> list[str]:
    """Return the fields that an update would drop if they are set, without the play asking for that."""
    quirks, body = plan.schema.quirks, plan.post()
    # An empty value says that the path has none, also in create_only, unless Vault shows otherwise.
    emptied = [name for name, value in plan.desired.items() if not value and not plan.has_secret(name)]
    return [
        name
        for name in (*quirks.forgets, *quirks.requires)
        if name not in body and name not in emptied and not _is_being_removed(plan, name)
    ]


def _may_be_in_use(plan: Plan, name: str) -> bool:
    """Tell whether nothing shows if a field is set, and it would have an effect before or after the update."""
    is_used = plan.schema.quirks.uses_forgotten
    return plan.has_secret(name) is None and (is_used is None or is_used(plan.state.values) or is_used(plan.post()))


def _is_being_removed(plan: Plan, secret: str) -> bool:
    return any(each.secret == secret and plan.fields.get(each.name) == "" for each in plan.credentials)


def cautions(path: str, plan: Plan) -> list[str]:
    """Return warnings about what a plan cannot promise."""
    warnings = []
    for name in plan.overruled:
        field = plan.schema.field(name)
        if plan.desired[name] and compare(field, plan.desired[name], plan.desired[field.successor]) is not Verdict.SAME:
            warnings.append(f"For '{path}', {name} is left out, since its new name {field.successor} is given too.")
    if plan.current is None or plan.is_done:
        return warnings
    if plan.current == plan.schema.quirks.blank and plan.secrets_due:
        warnings.append(
            f"Vault does not show whether '{path}' has {', '.join(plan.secrets_due)}, so each run sends it. "
            "To send it only once, also give a field another value than its default."
        )
    if unknown := [name for name in _dropped(plan) if plan.has_secret(name) is None]:
        warnings.append(
            f"An update of '{path}' drops {', '.join(unknown)}, and Vault does not show whether it is set. "
            "If it is, give it in data."
        )
    return warnings


def verify(path: str, plan: Plan, outcome: Plan, *, changed: bool) -> list[str]:
    """Raise if the path does not read as desired after a write. Return warnings about what remains in doubt."""
    if outcome.current is None:
        raise VaultError(f"Vault took the write to '{path}', but nothing is there. For an action, use vault_write.")
    if ignored := outcome.judged(Verdict.DIFFERENT):
        # A value that holds a secret does not read in a form that could be written back.
        readings = outcome.readings
        is_safe = all(
            name in readings and outcome.schema.field(name).show(readings[name]) == readings[name] for name in ignored
        )
        error = VaultError(
            f"Vault accepted the write to '{path}', but did not take every field: "
            f"{'; '.join(reading(outcome, name) for name in ignored)}. Such a field is fixed at creation, set at "
            f"another path, or overruled by another. {'Give it as it reads, or leave' if is_safe else 'Leave'} it out."
        )
        error.fields["changed"] = changed
        raise error
    warnings = []
    if outcome.unread:
        warnings.append(
            f"Vault does not read back {', '.join(outcome.unread)} of '{path}', so it may have ignored that. Each run "
            "sends it again, and check mode takes it for a change. To send it only once, name it in create_only."
        )
    if altered := plan.altered_in(outcome):
        warnings.append(f"With this write, Vault has also changed {', '.join(altered)} of '{path}'.")
    return warnings
