# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The task `vault_config`: plans a document, applies the plan, and reports what has changed."""

from __future__ import annotations

from ..._util.json_values import Json
from ..client import Client
from ..errors import VaultError
from ..resource import reconcile
from ..resource.reconcile import Change
from . import diff, planner
from .entries import Document
from .planner import DocumentPlan
from .reading import ThrottledClient
from .steps import Mistakes, Step

# An error names this many of the changes that were made before it. The result's `changes` has them all.
MOST_NAMED = 20


def ensure(client: Client, document: Document) -> Json:
    """Perform `vault_config`."""
    client = ThrottledClient(client)
    plan = planner.plan(client, document)
    if client.check_mode:
        changes = [step.change for step in plan.mount_steps + plan.other_steps]
    else:
        changes = _apply(client, plan)
    return {
        "changed": bool(changes),
        "changes": _summaries(changes),
        "unmanaged": plan.unmanaged,
        "diff": {"prepared": diff.render(changes)},
    }


def _apply(client: Client, plan: DocumentPlan) -> list[Change]:
    """Take the steps one by one, since a path can depend on an earlier one, and return what has changed."""
    done: list[Change] = []

    def take(steps: list[Step]) -> None:
        for step in steps:
            try:
                change = step.apply()
            except VaultError as error:
                failure = error.with_message(f"Could not {step.change.action} '{step.change.path}'. {error}")
                failure.fields |= error.fields
                raise failure from None
            # An earlier step can do the work of this one, as when it takes an alias away or its mount comes with a
            # config. We then report what was planned, so that the run and check mode agree.
            if done and change.action != step.change.action and not step.change.is_in_doubt:
                done.append(step.change)
            elif change.action:
                done.append(change)

    try:
        take(plan.mount_steps)
        _check_below_new_mounts(client, plan.other_steps)
        take(plan.other_steps)
    except VaultError as error:
        failure = error.with_message(f"{error}\n{_progress(done)}")
        failure.fields |= {"changed": bool(done or error.fields.get("changed")), "changes": _summaries(done)}
        raise failure from None
    return done


def _check_below_new_mounts(client: Client, steps: list[Step]) -> None:
    """Find the mistakes that only the new mounts could show, before anything more is written."""
    mistakes = Mistakes()
    entries = [step.unchecked for step in steps if step.unchecked]
    mistakes.collect(lambda entry: reconcile.plan(client, entry.options), entries, lambda entry: entry.label)
    mistakes.raise_if_any("which could not be known until its new mounts existed")


def _progress(done: list[Change]) -> str:
    """Say what had been changed before an error."""
    if not done:
        return "Nothing else was changed."
    named = ", ".join(f"{change.action} '{change.path}'" for change in done[:MOST_NAMED])
    if len(done) > MOST_NAMED:
        named += f", and {len(done) - MOST_NAMED} more that the result's changes lists"
    return f"Done before that: {named}. The next run goes on from there."


def _summaries(changes: list[Change]) -> list[Json]:
    return [{"path": change.path, "action": change.action} for change in changes]
