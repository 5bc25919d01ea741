# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Plans a whole document. It only reads, and goes on after a mistake, so that it finds them all."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any, cast

from ..client import Client
from ..errors import VaultError
from ..resource import mounts, policies, reconcile
from ..resource.mounts import DesiredMount
from ..resource.schema import Schema, schema_of
from . import references
from .entries import IDENTITY_FOLDERS, MOUNT_TABLES, SECTIONS, Document, Entry, canonical, label, parse
from .inventory import Directory, MountTables, mount_above
from .prune import Pruner
from .steps import Mistakes, Step

UNCHECKED = "Its mount is new, so its fields are checked only once that exists."


@dataclasses.dataclass(frozen=True)
class DocumentPlan:
    """Holds the steps that bring Vault to a document, in their order. Each of them changes something."""

    mount_steps: list[Step]
    other_steps: list[Step]
    unmanaged: list[str]
    """The mount points that the document does not name."""


def plan(client: Client, document: Document) -> DocumentPlan:
    """Return the plan for a document, or raise one error that lists all its mistakes."""
    return _Planner(client, document).plan()


class _Planner:
    """Holds what the parts of one plan share. The mounts are planned first, since the rest depends on them."""

    def __init__(self, client: Client, document: Document) -> None:
        self._client, self._folders = client, document.get("prune") or []
        self._mistakes = Mistakes()
        self._entries = self._parse(document)
        self._tables = MountTables(client)
        self._directory = Directory(client, self._tables)
        declared = [
            mounts.desired_from(MOUNT_TABLES[entry.section], entry.options) for entry in self._in(*MOUNT_TABLES)
        ]
        self._mounts = {mount.mount_point: mount for mount in declared}
        self._new_mounts: dict[str, str] = {}
        """The type of each mount that the document creates, by its mount point."""
        self._failed_mounts: list[str] = []

    def plan(self) -> DocumentPlan:
        mount_steps = self._plan_mounts()
        steps = self._plan_policies_and_resources()

        missing = {step.change.path for step in steps if step.change.action == "create"}
        folders = [folder for folder in self._folders if not mount_above(folder, self._failed_mounts)]
        pruner = Pruner(self._client, self._directory, self._new_mounts)
        removals = pruner.plan(folders, self._entries, missing, self._mistakes)
        steps += self._plan_identity(removals) + removals

        self._mistakes.raise_if_any("so nothing was changed")
        return DocumentPlan(_changing(mount_steps), _changing(steps), self._unmanaged())

    def _parse(self, document: Document) -> list[Entry]:
        """Return the entries that are well formed, and note the others and any that declare a path again."""
        by_path: dict[str, Entry] = {}
        for section in SECTIONS:
            for number, written in enumerate(cast(Any, document).get(section) or (), start=1):
                where = label(section, number, written)
                entry = self._mistakes.attempt(where, functools.partial(parse, section, number, written))
                if entry and (first := by_path.setdefault(canonical(entry.path), entry)) is not entry:
                    self._mistakes.add(where, f"Entry {first.number} of {first.section} declares it too. Keep one.")
        return list(by_path.values())

    def _in(self, *sections: str) -> list[Entry]:
        return [entry for entry in self._entries if entry.section in sections]

    def _plan_mounts(self) -> list[Step]:
        """Return the steps for the mounts, and note which of them are new, and which cannot be created."""
        steps = self._mistakes.collect(self._plan_mount, self._in(*MOUNT_TABLES), lambda entry: entry.label)
        actions = {step.change.path: step.change.action for step in steps}
        for point, mount in self._mounts.items():
            if mount.path not in actions and point not in self._tables.entries:
                self._failed_mounts.append(point)
            elif actions.get(mount.path) == "create":
                self._new_mounts[point] = mount.type or ""
        return steps

    def _plan_mount(self, entry: Entry) -> Step:
        desired = mounts.desired_from(MOUNT_TABLES[entry.section], entry.options)
        change = mounts.plan(self._client, desired)
        if change.action == "create":
            self._refuse_nesting(desired)
            mounts.refuse_unknown_type(self._client, desired)
        return Step(change, functools.partial(mounts.apply, self._client, desired))

    def _refuse_nesting(self, new: DesiredMount) -> None:
        """Refuse a new mount that would lie above or below another."""
        for point in (*self._tables.entries, *self._mounts):
            is_removed = point in self._mounts and self._mounts[point].settings is None
            if not is_removed and (mount_above(point, [new.mount_point]) or mount_above(new.mount_point, [point])):
                raise VaultError(f"There is also a mount at '{point}', and mounts do not nest.", reason="conflict")

    def _plan_policies_and_resources(self) -> list[Step]:
        """Return the steps for the policies and the resources, in the document's order."""
        # A mistake in a mount would otherwise be reported again for each path below it.
        resources = [entry for entry in self._in("resources") if not mount_above(entry.path, self._failed_mounts)]
        entries = self._in("policies") + resources
        steps = {}
        # Removals are planned second, since an update may allow one, as `deletion_allowed` does for a transit key.
        for is_present in (True, False):
            chosen = [entry for entry in entries if entry.is_present == is_present]
            for step in self._mistakes.collect(self._plan_policy_or_resource, chosen, lambda entry: entry.label):
                steps[step.change.path] = step
        return [steps[entry.path] for entry in entries if entry.path in steps]

    def _plan_policy_or_resource(self, entry: Entry) -> Step:
        """Return the step for one entry. A resource's depends on what the document does to its mount."""
        client = self._client
        if entry.section == "policies":
            change = policies.plan(client, entry.options)
            return Step(change, functools.partial(policies.apply, client, change))
        point = mount_above(entry.path, self._mounts)
        if point and self._mounts[point].settings is None:
            if entry.is_present:
                raise VaultError(f"It lies below '{point}', which the document removes. Leave out one of the two.")
            return _no_step(entry)
        if point in self._new_mounts:
            return self._plan_below_new_mount(entry, point) if entry.is_present else _no_step(entry)
        if entry.is_present and not client.check_mode:
            schema_of(client, entry.path)  # A mount that an earlier task has only planned will not be there.
        change = reconcile.plan(client, entry.options)
        return Step(change, functools.partial(reconcile.apply, client, change))

    def _plan_below_new_mount(self, entry: Entry, point: str) -> Step:
        """Plan a path that Vault cannot describe yet. Another mount of the same type may describe its like."""
        schema = self._borrowed_schema(entry.path, point)
        change = reconcile.plan(self._client, entry.options, schema)
        shown = change if schema else dataclasses.replace(change, note=UNCHECKED)
        return Step(shown, functools.partial(reconcile.apply, self._client, change), unchecked=entry)

    def _borrowed_schema(self, path: str, point: str) -> Schema | None:
        """Return the schema of the same path in an existing mount of the new mount's type, if there is one."""
        new = self._mounts[point]
        for other, stored in self._tables.entries.items():
            is_alike = other.startswith("auth/") == point.startswith("auth/") and not stored.get("plugin_version")
            if is_alike and mounts.type_of(stored) == new.versioned_type:
                like_path = other + path.removeprefix(point)
                try:
                    return schema_of(self._client, like_path)
                except VaultError as error:
                    raise error.with_message(str(error).replace(like_path, path)) from None
        return None

    def _plan_identity(self, removals: list[Step]) -> list[Step]:
        """Return the steps for the entities and groups. They may not refer to what `removals` removes."""
        entries = self._in(*IDENTITY_FOLDERS)
        if not entries or not self._mistakes.attempt("entities and groups", lambda: self._read_directory(entries)):
            return []
        removed = {canonical(entry.path) for entry in self._entries if not entry.is_present}
        removed |= {canonical(step.change.path) for step in removals}
        declared = {canonical(entry.path): entry for entry in self._entries}
        outlook = references.Outlook(declared, removed, self._is_planned_earlier)
        return references.plan(self._client, self._directory, entries, outlook, self._mistakes)

    def _is_planned_earlier(self, path: str) -> bool:
        """Tell whether an earlier task would have created an auth method, an entity or a group, but for check mode."""
        client, below_mount = self._client, f"{path.removeprefix('sys/')}/"
        is_written = client.earlier_plans.has_write(path)
        is_planned = is_written or client.earlier_plans.has_mount_of(below_mount)
        return client.check_mode and is_planned

    def _read_directory(self, entries: list[Entry]) -> bool:
        """Read the listings that the entries need, before many threads ask for them."""
        keys = {key for entry in entries for key in entry.options}
        if keys & {"alias", "aliases"} and mounts.AUTH_METHODS in self._tables.errors:
            raise self._tables.errors[mounts.AUTH_METHODS]
        self._directory.new_mounts = self._new_mounts
        self._directory.load(entities=bool(self._in("entities")) or "members" in keys, groups=bool(self._in("groups")))
        return True

    def _unmanaged(self) -> list[str]:
        """Return the mount points that are neither in the document nor built in."""
        for table in self._tables.errors:
            self._client.warn(f"The token may not read '{table}', so unmanaged lacks the mounts that it lists.")
        return [
            point
            for point, stored in self._tables.entries.items()
            if point not in self._mounts and not mounts.is_built_in(stored)
        ]


def _no_step(entry: Entry) -> Step:
    """Return the step for a path that is absent because its mount is."""
    change = reconcile.Change(reconcile.Desired(entry.path, None))
    return Step(change, lambda: change)


def _changing(steps: list[Step]) -> list[Step]:
    return [step for step in steps if step.change.action]
