# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Manages one entity or group by its name, in two steps: `plan` only reads, and `apply` writes.

Whether the names in it lead anywhere is a question about the whole document, which `references` answers.
"""

from __future__ import annotations

from typing import Any

from ..._util.json_values import Json, given
from ..client import Client
from ..errors import VaultError
from ..http.messages import Call
from ..redaction import HIDDEN, hide_secrets
from ..resource import reconcile
from ..resource.reconcile import Change, Desired
from .entries import SECTIONS, Entry
from .inventory import Directory, Listing, MountTables

ALIAS_PATHS = {"entities": "identity/entity-alias", "groups": "identity/group-alias"}


def read(client: Client, path: str) -> Json | None:
    """Return an entity or a group as Vault reads it, or None if it does not exist."""
    return (client.fetch_if_present(Call("GET", path)) or {}).get("data")


def plan(client: Client, directory: Directory, entry: Entry) -> Change:
    """Return the change that an entry calls for, or raise what is known to fail."""
    client.mask_data(entry.options.get("metadata"))
    stored = read(client, entry.path)
    if entry.is_present:
        _refuse_mistakes(entry.options, stored)
    return change_from(directory, entry, stored)


def apply(client: Client, directory: Directory, entry: Entry) -> Change:
    """Bring an entity or a group to the state in its entry, and return what has really changed."""
    before, after = reconcile.write_under_lock(
        client,
        entry.path,
        lambda: read(client, entry.path),
        lambda stored: change_from(directory, entry, stored).action is None,
        lambda stored: _write(client, directory, entry, stored),
    )
    if after is not None:
        _listing(directory, entry).add(after["id"], after["name"])
    if (left := change_from(directory, entry, after)).action:
        error = VaultError(f"Vault accepted the write to '{entry.path}', but it reads {left.before or 'as before'}.")
        error.fields["changed"] = True
        raise error
    return change_from(directory, entry, before)


def change_from(directory: Directory, entry: Entry, stored: Json | None) -> Change:
    """Compare an entry with the stored object."""
    if not entry.is_present:
        target = Desired(entry.path, None)
        if stored is None:
            return Change(target)
        fields = directory.in_names(stored, ("policies", "disabled", "aliases" if "aliases" in stored else "alias"))
        return Change(target, "remove", before=_shown(directory, {key: fields[key] for key in fields if fields[key]}))
    fields = _desired_fields(entry)
    target = Desired(entry.path, fields)
    if stored is None:
        return Change(target, "create", after=_shown(directory, fields))
    current = directory.in_names(stored, fields)
    differing = _differing(fields, current)
    if not differing:
        return Change(target)
    before, after = ({key: side[key] for key in differing} for side in (current, fields))
    return Change(target, "update", _shown(directory, before), _shown(directory, after))


def _desired_fields(entry: Entry) -> Json:
    return given(entry.options, (key for key in SECTIONS[entry.section] if key not in ("name", "state")))


def _differing(desired: Json, current: Json) -> list[str]:
    return [key for key in desired if _comparable(key, desired[key]) != _comparable(key, current[key])]


def _comparable(key: str, value: Any) -> Any:
    """Return a value without what Vault ignores: the order of a list, and the case of a name."""
    if key == "aliases":
        return {(alias["auth"], alias["name"]) for alias in value}
    return {name.strip().lower() for name in value} if isinstance(value, list) else value


def _shown(directory: Directory, fields: Json) -> Json:
    """Return fields without their secrets."""
    shown = dict(fields)
    if "metadata" in fields:
        shown["metadata"] = hide_secrets(fields["metadata"])
    if "aliases" in fields:
        shown["aliases"] = [
            {**alias, "name": HIDDEN} if directory.is_credential(alias) else alias for alias in fields["aliases"]
        ]
    return shown


def _refuse_mistakes(options: Json, stored: Json | None) -> None:
    """Refuse an entity or a group that Vault would refuse, or would not store as it is declared."""
    if "root" in (policy.lower() for policy in options.get("policies", ())):
        raise VaultError("Vault gives the policy root to no entity or group. Leave it out.")
    methods = [alias["auth"] for alias in options.get("aliases", ())]
    if len(set(methods)) < len(methods):
        raise VaultError("An entity can have only one alias for each auth method. Declare a second entity.")
    has_members = bool(options.get("members") or options.get("member_groups"))
    if has_members and "alias" in options:
        raise VaultError("A group with an alias is external, and logins decide its members. Give only one of the two.")
    type_ = (stored or {}).get("type")
    if (type_ == "internal" and "alias" in options) or (type_ == "external" and has_members):
        raise VaultError(
            f"The group is {type_}, and Vault cannot change that. An internal group has members, and an external one "
            "has an alias. Choose another name, or first remove the group with state absent.",
            reason="conflict",
        )


def _write(client: Client, directory: Directory, entry: Entry, stored: Json | None) -> None:
    """Create, update or delete an entity or a group. An update sends only the fields that differ."""
    if not entry.is_present:
        client.fetch(Call("DELETE", entry.path))
        return
    fields = _desired_fields(entry)
    due = fields if stored is None else given(fields, _differing(fields, directory.in_names(stored, fields)))
    body = given(due, ("policies", "metadata", "disabled"))
    if "alias" in fields and stored is None:
        body["type"] = "external"
    elif "alias" not in fields:
        if "members" in due:
            body["member_entity_ids"] = _ids(directory.entities, due["members"])
        if "member_groups" in due:
            body["member_group_ids"] = _ids(directory.groups, due["member_groups"])
    if stored is None:
        stored = client.fetch(Call("POST", entry.path, body)).get("data") or read(client, entry.path) or {}
    elif body:
        client.fetch(Call("POST", entry.path, body))
    if "aliases" in due or "alias" in due:
        _write_aliases(client, directory, entry, stored)


def _write_aliases(client: Client, directory: Directory, entry: Entry, stored: Json) -> None:
    """Delete the aliases that an entry does not declare, and create those that are missing."""
    path = ALIAS_PATHS[entry.section]
    desired, current = declared_aliases(entry), directory.named_aliases(stored)
    for id_, alias in current.items():
        if alias not in desired:
            client.fetch(Call("DELETE", f"{path}/id/{id_}"))
    for alias in desired:
        if alias in current.values():
            continue
        if directory.accessor_of(alias["auth"]) is None:
            directory.use_mounts(MountTables(client))  # This run has just enabled the method.
        accessor = directory.accessor_of(alias["auth"])
        # Vault moves an entity's alias by itself. A group's must be freed, which the plan has found to be safe.
        if entry.section == "groups" and (holder := directory.groups.holder_of(accessor, alias["name"])):
            client.fetch(Call("DELETE", f"{path}/id/{holder[1]}"))
        body = {"name": alias["name"], "mount_accessor": accessor, "canonical_id": stored["id"]}
        client.fetch(Call("POST", path, body))


def declared_aliases(entry: Entry) -> list[Json]:
    """Return the aliases that an entity's entry gives, or the one that a group's does."""
    return [entry.options["alias"]] if "alias" in entry.options else entry.options.get("aliases", [])


def _listing(directory: Directory, entry: Entry) -> Listing:
    return directory.entities if entry.section == "entities" else directory.groups


def _ids(listing: Listing, names: list[str]) -> list[str]:
    """Return the IDs of some members, each of them once."""
    ids = []
    for name in names:
        if (id_ := listing.id_of(name)) is None:
            raise VaultError(f"The member '{name}' has been removed since the plan was made.", reason="conflict")
        ids.append(id_)
    return list(dict.fromkeys(ids))
