# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What Vault holds as a whole: its mounts, and the names of its entities and groups.

A document goes by names, and Vault's identity API by IDs and accessors. These listings translate between the two, in
a few requests however many objects there are.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from ..._util.json_values import Json
from ..client import Client
from ..errors import AbsentError, VaultError
from ..http.messages import Call
from ..resource.mounts import AUTH_METHODS, ENGINES
from .reading import results_or_errors


class MountTables:
    """Holds Vault's secrets engines and auth methods, each by its mount point, such as `pki` or `auth/sso`."""

    def __init__(self, client: Client) -> None:
        self.entries: dict[str, Json] = {}
        self.errors: dict[str, VaultError] = {}
        """Why a table could not be read, by the table's path."""
        tables = (ENGINES, AUTH_METHODS)
        for table, outcome in zip(tables, results_or_errors(lambda table: client.fetch(Call("GET", table)), tables)):
            if isinstance(outcome, VaultError):
                self.errors[table] = outcome
                continue
            prefix = "auth/" if table == AUTH_METHODS else ""
            self.entries |= {prefix + path.rstrip("/"): entry for path, entry in sorted(outcome["data"].items())}


def mount_above(path: str, mount_points: Iterable[str]) -> str | None:
    """Return the mount point that a path lies below, if it is one of these."""
    return next((point for point in mount_points if path.startswith(f"{point}/")), None)


class Listing:
    """Holds the names, IDs and aliases of all entities, or of all groups. Vault ignores the case of these names."""

    def __init__(self, listed: Json) -> None:
        self.names: dict[str, str] = {}
        """The name for each ID."""
        self._ids: dict[str, str] = {}
        self._aliases: dict[tuple[str, str], tuple[str, str]] = {}
        for id_, info in listed.items():
            self.add(id_, info["name"])
            for alias in aliases_of(info):
                self._aliases[alias["mount_accessor"], alias["name"].lower()] = (info["name"], alias["id"])

    @classmethod
    def read(cls, client: Client, folder: str) -> Listing:
        """Return the listing of a folder, which is empty if Vault has nothing there."""
        try:
            return cls(client.list_all(Call("GET", folder))["data"].get("key_info") or {})
        except AbsentError:
            return cls({})

    def add(self, id_: str, name: str) -> None:
        """Note an object that exists."""
        self.names[id_], self._ids[name.lower()] = name, id_

    def id_of(self, name: str) -> str | None:
        return self._ids.get(name.lower())

    def holder_of(self, accessor: str | None, alias_name: str) -> tuple[str, str] | None:
        """Return the name of the object that had this alias when the listing was read, and the alias's ID."""
        return self._aliases.get((accessor or "", alias_name.lower()))


def aliases_of(stored: Json) -> list[Json]:
    """Return the aliases of an entity, or the one alias of a group, as Vault reads them."""
    return stored.get("aliases") or ([stored["alias"]] if stored.get("alias") else [])


class Directory:
    """Translates the names in entities and groups. Its listings are empty until `load` has read them."""

    def __init__(self, client: Client, tables: MountTables) -> None:
        self._client = client
        self.entities, self.groups = Listing({}), Listing({})
        self.new_mounts: Mapping[str, str] = {}
        """The type of each mount that the document creates, by its mount point."""
        self.use_mounts(tables)

    def use_mounts(self, tables: MountTables) -> None:
        """Take the auth methods from these tables."""
        self.methods = {
            point.removeprefix("auth/"): entry for point, entry in tables.entries.items() if point.startswith("auth/")
        }
        self._method_paths = {entry["accessor"]: path for path, entry in self.methods.items()}

    def load(self, *, entities: bool, groups: bool) -> None:
        """Read the chosen listings now."""
        if entities:
            self.entities = Listing.read(self._client, "identity/entity/id")
        if groups:
            self.groups = Listing.read(self._client, "identity/group/id")

    def accessor_of(self, method: str) -> str | None:
        """Return the accessor of the auth method at a path, or None if nothing is mounted there."""
        return self.methods.get(method, {}).get("accessor")

    def named_aliases(self, stored: Json) -> dict[str, Json]:
        """Return an object's aliases by their IDs, as a document gives them. One whose method is gone has no effect."""
        return {
            alias["id"]: {"auth": self._method_paths[alias["mount_accessor"]], "name": alias["name"]}
            for alias in aliases_of(stored)
            if alias["mount_accessor"] in self._method_paths
        }

    def in_names(self, stored: Json, keys: Iterable[str]) -> Json:
        """Return these keys of a stored entity or group, as a document gives them."""
        aliases = list(self.named_aliases(stored).values())
        # Logins decide who is in an external group.
        members = [] if stored.get("type") == "external" else stored.get("member_entity_ids") or []
        fields = {
            "policies": stored.get("policies") or [],
            "metadata": stored.get("metadata") or {},
            "disabled": bool(stored.get("disabled")),
            "aliases": sorted(aliases, key=lambda alias: alias["auth"]),
            "alias": aliases[0] if aliases else None,
            "members": sorted(self.entities.names.get(id_, id_) for id_ in members),
            "member_groups": sorted(self.groups.names.get(id_, id_) for id_ in stored.get("member_group_ids") or ()),
        }
        return {key: fields[key] for key in keys if key in fields}

    def is_credential(self, alias: Json) -> bool:
        """Tell whether an alias's name may be secret. For AppRole it is the role ID, which can be enough to log in."""
        method = alias["auth"]
        return "approle" in (self.methods.get(method, {}).get("type"), self.new_mounts.get(f"auth/{method}"))
