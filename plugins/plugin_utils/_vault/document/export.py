# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The lookup `vault_config`: returns a document for what Vault holds now."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypedDict, TypeVar

from ..._util.json_values import Json
from .. import paths, redaction
from ..client import Client
from ..errors import UnansweredError, VaultError
from ..http.messages import Call
from ..resource import mounts, policies, reconcile
from ..resource.plan import exportable, is_unset
from ..resource.schema import Field, help_of, schema_of
from . import identity, routes
from .entries import ENTITIES, GROUPS, SECTIONS, Document
from .inventory import Directory, MountTables
from .reading import ThrottledClient, as_option, names_in, results_or_errors
from .routes import Route

# A warning names this many paths.
MOST_NAMED = 20

Result = TypeVar("Result")


class ExportOptions(TypedDict):
    """Says that the lookup `vault_config` has no options beside the settings."""


def export(client: Client, _options: ExportOptions) -> Json:
    """Perform the lookup `vault_config`."""
    return {"value": _Exporter(ThrottledClient(client)).document()}


class _Exporter:
    """Reads all that it may, and warns of the rest."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._tables = MountTables(client)
        self._directory = Directory(client, self._tables)
        self._errors: dict[str, VaultError] = dict(self._tables.errors)

    def document(self) -> Document:
        """Return the document for all that can be read, and warn of what it lacks."""
        declared = [
            (point, self._mount(point, stored))
            for point, stored in self._tables.entries.items()
            if not mounts.is_built_in(stored)
        ]
        document: Document = {
            "mounts": [entry for point, entry in declared if not point.startswith("auth/")],
            "auth": [entry for point, entry in declared if point.startswith("auth/")],
            "policies": self._policies(),
            "resources": self._resources(),
        }
        document["entities"], document["groups"] = self._entities_and_groups()
        self._warn()
        return document

    def _read_all(self, read: Callable[[str], Result | None], targets: Sequence[str]) -> list[Result]:
        """Read paths in parallel. Leave out those that hold nothing, and note those that cannot be read."""
        results = []
        for path, outcome in zip(targets, results_or_errors(read, targets)):
            if isinstance(outcome, VaultError):
                # A 404 here is a path that this edition or version of Vault lacks.
                if outcome.status != 404:
                    self._errors[path] = outcome
            elif outcome is not None:
                results.append(outcome)
        return results

    def _mount(self, point: str, stored: Json) -> Json:
        """Return the entry for a mount, without its defaults and its secrets."""
        options, config = dict(stored.get("options") or {}), mounts.config_of(stored)
        type_ = stored["type"]
        if mounts.engine_of(type_) == "kv":
            type_ = mounts.type_of(stored)
            options.pop("version", None)
        entry = {
            "path": point.removeprefix("auth/"),
            "type": type_,
            "description": stored.get("description"),
            "options": _without_secrets(options),
            "config": {name: value for name, value in config.items() if not is_unset(Field(name), value)},
            **{flag: stored.get(flag) for flag in mounts.FLAGS},
        }
        return _without_empty(entry)

    def _policies(self) -> list[Json]:
        """Return an entry for each ACL policy that is not built in."""

        def read(path: str) -> Json | None:
            stored = policies.read(self._client, _checked(path))
            if not stored:
                return None
            return {"name": path.removeprefix(f"{policies.FOLDER}/"), "rules": stored["policy"]}

        built_in = {f"{policies.FOLDER}/{name}" for name in policies.BUILT_IN}
        listed = self._paths_in([Route(policies.FOLDER, policies.FOLDER)])
        return self._read_all(read, [path for path in listed if path not in built_in])

    def _resources(self) -> list[Json]:
        """Return an entry for each path that holds configuration, in an order in which they can be written."""
        client, stored = self._client, self._tables.entries

        def routes_of(point: str) -> list[Route]:
            openapi = help_of(client, point).get("openapi") or {}
            engine = stored[point]["type"].removeprefix("ns_")
            return [route.below(point) for route in routes.routes_in(engine, openapi)]

        def audit_devices(path: str) -> list[Route]:
            return [Route(f"{path}/{name.rstrip('/')}") for name in client.fetch(Call("GET", path)).get("data") or ()]

        # Password policies come first, since an engine's configuration can name one.
        found = [*routes.SYSTEM]
        points = [point for point in stored if point != "sys"]
        for more in (*self._read_all(audit_devices, ["sys/audit"]), *self._read_all(routes_of, points)):
            found += more
        single = {route.path for route in found if not route.listed_at}

        def read(path: str) -> Json | None:
            schema = schema_of(client, _checked(path))
            try:
                current = reconcile.read_current(client, path, schema)
            except UnansweredError:
                # Some plugins crash on a path that was never written. If Vault itself answers, that was the cause.
                client.fetch(Call("GET", "sys/seal-status"))
                raise VaultError("Vault did not answer the read. Some engines do so until they are set up.") from None
            data = exportable(schema, current or {})
            # A config with nothing but defaults was most likely never written. A role exists all the same.
            if current is None or (path in single and not any(map(_is_set, data.values()))):
                return None
            return {"path": as_option(path), "data": data} if data else {"path": as_option(path)}

        return self._read_all(read, [path for path in self._paths_in(found) if path not in routes.BUILT_IN])

    def _paths_in(self, found: list[Route]) -> list[str]:
        """Return the paths of some routes, in their order, with each folder replaced by its objects."""
        listings = [route.listed_at for route in found if route.listed_at]
        names = dict(self._read_all(lambda folder: (folder, names_in(self._client, folder)), listings))
        targets = []
        for route in found:
            if route.listed_at:
                targets += [f"{route.path}/{name}" for name in names.get(route.listed_at, ())]
            else:
                targets.append(route.path)
        return targets

    def _entities_and_groups(self) -> tuple[list[Json], list[Json]]:
        """Return the entries for all entities, and those for all groups."""
        directory = self._directory

        def load(path: str) -> None:
            directory.load(entities=path == "identity/entity/id", groups=path == "identity/group/id")

        self._read_all(load, ["identity/entity/id", "identity/group/id"])
        entities, groups = (
            self._read_all(self._identity, [f"{folder}/{name}" for name in sorted(listing.names.values())])
            for folder, listing in ((ENTITIES, directory.entities), (GROUPS, directory.groups))
        )
        return entities, groups

    def _identity(self, path: str) -> Json | None:
        """Return the entry for an entity or a group. A list that cannot be given whole is left out, and so is kept."""
        stored = identity.read(self._client, _checked(path))
        if stored is None:
            return None
        fields = self._directory.in_names(stored, SECTIONS["entities" if path.startswith(ENTITIES) else "groups"])
        if any(map(self._directory.is_credential, fields.get("aliases", ()))):
            del fields["aliases"]
        if _without_secrets(fields["metadata"]) != fields["metadata"]:
            del fields["metadata"]
        if not all(map(self._directory.entities.id_of, fields.get("members", ()))):
            del fields["members"]
        return {"name": stored["name"], **_without_empty(fields)}

    def _warn(self) -> None:
        """Warn of the paths that could not be read. All the denied ones share one warning."""
        denied = [path for path, error in self._errors.items() if error.reason == "denied"]
        if denied:
            more = f", and {len(denied) - MOST_NAMED} more" if len(denied) > MOST_NAMED else ""
            self._client.warn(
                f"The export lacks what the token may not read or list: {', '.join(denied[:MOST_NAMED])}{more}."
            )
        for path, error in self._errors.items():
            if error.reason != "denied":
                self._client.warn(f"The export lacks '{path}'. {error}")


def _checked(path: str) -> str:
    """Return a path that ends in a name from Vault, unless a URL would take that name for another."""
    if paths.join(path) != path:
        raise VaultError("Its name has a spare slash, so no path leads to it.")
    return path


def _is_set(value: object) -> bool:
    """Tell whether a value shows that somebody wrote it. A config that was never written reads as zeros."""
    return value is False or bool(value)


def _without_empty(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value}


def _without_secrets(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if redaction.hide_secrets({name: value}) == {name: value}}
