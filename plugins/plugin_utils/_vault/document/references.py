# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Plans the entities and groups of a document, and checks that each name in them leads to something that will exist."""

from __future__ import annotations

import dataclasses
import functools
import graphlib
from collections.abc import Callable, Container

from ..._util.json_values import Json
from ..client import Client
from ..errors import VaultError
from . import identity
from .entries import ENTITIES, GROUPS, IDENTITY_FOLDERS, Entry, canonical
from .inventory import Directory
from .steps import Mistakes, Step


@dataclasses.dataclass(frozen=True)
class Outlook:
    """Says what the rest of the document will leave in Vault. All paths are canonical."""

    declared: dict[str, Entry]
    removed: Container[str]
    """The paths that `state: absent` or `prune` removes."""
    is_planned_earlier: Callable[[str], bool]
    """Tells whether an earlier task in check mode would have created a path."""

    def will_exist(self, path: str, *, exists: bool) -> bool:
        path = canonical(path)
        return path not in self.removed and (exists or path in self.declared or self.is_planned_earlier(path))


def plan(
    client: Client, directory: Directory, entries: list[Entry], outlook: Outlook, mistakes: Mistakes
) -> list[Step]:
    """Return the steps for the entities, and then those for the groups, each after the groups that are its members."""
    _refuse_shared_aliases(entries, mistakes)

    def plan_entry(entry: Entry) -> Step:
        change = identity.plan(client, directory, entry)
        if entry.is_present:
            if missing := _missing(directory, entry, outlook):
                raise VaultError(" ".join(missing), reason="not_found")
            notes = [_move(client, directory, entry, alias, outlook) for alias in identity.declared_aliases(entry)]
            change = dataclasses.replace(change, note=" ".join(filter(None, notes)))
            client.earlier_plans.add_write(canonical(entry.path))
        return Step(change, functools.partial(identity.apply, client, directory, entry))

    entities = [entry for entry in entries if entry.section == "entities"]
    groups = _members_first([entry for entry in entries if entry.section == "groups"], mistakes)
    return mistakes.collect(plan_entry, entities + groups, lambda entry: entry.label)


def _missing(directory: Directory, entry: Entry, outlook: Outlook) -> list[str]:
    """Return a sentence for each name in an entry that will lead nowhere."""
    missing = []
    for alias in identity.declared_aliases(entry):
        if not outlook.will_exist(f"sys/auth/{alias['auth']}", exists=alias["auth"] in directory.methods):
            missing.append(f"No auth method will be at '{alias['auth']}'. Declare it in auth.")
    for name in entry.options.get("members", ()):
        if not outlook.will_exist(f"{ENTITIES}/{name}", exists=bool(directory.entities.id_of(name))):
            missing.append(f"There will be no entity '{name}'. Declare it in entities.")
    for name in entry.options.get("member_groups", ()):
        if not outlook.will_exist(f"{GROUPS}/{name}", exists=bool(directory.groups.id_of(name))):
            missing.append(f"There will be no group '{name}'. Declare it in groups.")
    return missing


def _move(client: Client, directory: Directory, entry: Entry, alias: Json, outlook: Outlook) -> str:
    """Return a note if the alias belongs to another object now, or raise if it must stay there."""
    listing = directory.entities if entry.section == "entities" else directory.groups
    found = listing.holder_of(directory.accessor_of(alias["auth"]), alias["name"])
    if found is None or found[0].lower() == entry.options["name"].lower():
        return ""
    holder = found[0]
    path = f"{IDENTITY_FOLDERS[entry.section]}/{holder}"
    its_entry = outlook.declared.get(canonical(path))
    is_given_up = canonical(path) in outlook.removed or bool(
        its_entry and its_entry.options.keys() & {"alias", "aliases"}
    )
    if not is_given_up and entry.section == "groups":
        raise VaultError(
            f"Its alias belongs to the group '{holder}'. Declare that group with another alias, or with state absent.",
            reason="conflict",
        )
    # A first login makes an entity of its own, so an alias must be free to move. But that must lift no block.
    if not is_given_up and (identity.read(client, path) or {}).get("disabled"):
        raise VaultError(
            f"Its alias at '{alias['auth']}' belongs to the disabled entity '{holder}', and moving it would let that "
            "login in again. If that is meant, declare the disabled entity with state absent.",
            reason="conflict",
        )
    return f"The alias at '{alias['auth']}' moves here from '{holder}'."


def _refuse_shared_aliases(entries: list[Entry], mistakes: Mistakes) -> None:
    """Note each alias that two entries claim. Vault would move it back and forth on every run."""
    owners: dict[tuple[str, str, str], Entry] = {}
    for entry in entries:
        for alias in identity.declared_aliases(entry) if entry.is_present else ():
            owner = owners.setdefault((entry.section, alias["auth"], alias["name"].lower()), entry)
            if owner is not entry:
                mistakes.add(entry.label, f"Its alias at '{alias['auth']}' is also that of {owner.label}. Keep one.")


def _members_first(groups: list[Entry], mistakes: Mistakes) -> list[Entry]:
    """Sort groups so that each comes after the groups that are its members. A cycle is noted as a mistake."""
    by_name = {entry.options["name"].lower(): entry for entry in groups}
    sorter: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
    for name, entry in by_name.items():
        sorter.add(name, *(member.lower() for member in entry.options.get("member_groups", ())))
    try:
        return [by_name[name] for name in sorter.static_order() if name in by_name]
    except graphlib.CycleError as error:
        cycle = error.args[1]
        mistakes.add(by_name[cycle[0]].label, f"It would be a member of itself: {' in '.join(cycle)}. Break the cycle.")
        return groups
