# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Plans the removal of whatever else is in a folder that the document owns."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Iterable, Mapping

from ..._util.json_values import Json
from ..._util.singleflight import Once
from .. import paths
from ..adapter import TokenApi
from ..client import Client
from ..errors import VaultError
from ..http.messages import Call
from ..mounts import Mount
from ..resource import policies, reconcile
from ..resource.reconcile import Change, Desired
from . import identity
from .entries import ENTITIES, GROUPS, IDENTITY_FOLDERS, Entry, canonical
from .inventory import Directory, mount_above
from .reading import as_option, concerns_every_path, names_in
from .steps import Mistakes, Step

# In these folders a name can hold slashes, and its case does not count.
FLAT_FOLDERS = (policies.FOLDER, ENTITIES, GROUPS)
BUILT_IN_FOLDERS = (
    *FLAT_FOLDERS,
    "sys/policies/password",
    "sys/policies/egp",
    "sys/policies/rgp",
    "identity/oidc/role",
)
# The folders of roles, users and groups, by their path within a mount. The method `cert` calls its roles certs.
AUTH_FOLDERS = re.compile(r"roles?|certs|users|groups|map/(users|teams)")
ENGINE_FOLDERS = re.compile(r"(static-)?roles?")
# These hold data, or Vault's own state, whatever a folder in them is called.
OTHER_ENGINES = ("kv", "kv-v1", "kv-v2", "generic", "cubbyhole", "system", "identity")
# The keys under which auth methods put the name of a role or a user into a token's metadata.
NAME_KEYS = ("role", "role_name", "username", "cert_name")
LOGIN_PATH = re.compile(r"(?P<mount>auth/token)/create(/.*|-orphan)?|(?P<method>auth/.+?)/(login(/.*)?|oidc/callback)")


@dataclasses.dataclass(frozen=True)
class Login:
    """Describes this run's token, so that `prune` does not lock the run out. All names are in lower case."""

    policies: frozenset[str]
    """The token's own policies, and those of its entity and groups."""
    mount: str
    """The auth method that issued the token, such as `auth/approle`."""
    names: frozenset[str] | None
    """The role or user within that method. None if the token does not tell."""
    entity_id: str

    @classmethod
    def described_by(cls, token: Json, own_names: list[str]) -> Login:
        """Return the login for Vault's description of a token. `own_names` are those that the run logged in with."""
        path, meta = token.get("path") or "", token.get("meta") or {}
        found = LOGIN_PATH.fullmatch(path)
        mount = (found["mount"] or found["method"]) if found else path.rpartition("/")[0]
        # Whoever creates a token chooses its metadata, so for such a token only its role counts.
        names = [token.get("role")] if mount == "auth/token" else [*(meta.get(key) for key in NAME_KEYS), *own_names]
        known = frozenset(name.lower() for name in names if name)
        policies = [*(token.get("policies") or ()), *(token.get("identity_policies") or ())]
        return cls(
            policies=frozenset(policy.lower() for policy in policies),
            mount=mount,
            names=known if known or mount == "auth/token" else None,
            entity_id=token.get("entity_id") or "",
        )


def _own_login(client: Client) -> Login:
    """Ask Vault about this run's token."""
    try:
        token = client.accept(TokenApi(client.adapter()).lookup_self())["data"]
    except VaultError as error:
        if concerns_every_path(error):
            raise
        raise error.with_message(
            f"prune must know the run's own login, so that it removes none of it. {error}"
        ) from None
    values = dict(client.settings.auth.values)
    return Login.described_by(token, [values.get("role_id", ""), values.get("username", "")])


def is_prunable(folder: str, mount_point: str, engine: str) -> bool:
    """Tell whether a folder in this mount holds roles, users or groups."""
    pattern = AUTH_FOLDERS if mount_point.startswith("auth/") else ENGINE_FOLDERS
    return engine not in OTHER_ENGINES and bool(pattern.fullmatch(folder.removeprefix(f"{mount_point}/")))


def undeclared(folder: str, listed: Iterable[str], declared: Mapping[str, bool]) -> list[str]:
    """Return the listed names that the document does not declare. `declared` tells of each path whether it exists."""
    names = {path.removeprefix(f"{folder}/"): exists for path, exists in declared.items()}
    if folder in FLAT_FOLDERS:
        return [name for name in listed if name.lower() not in names]
    listed = list(listed)
    # A path below a role, such as its role-id, declares the role too.
    owned = {*names, *(name.partition("/")[0] for name in names)}
    # Some engines ignore a name's case. We see that where a name exists although it is not listed.
    existing = {part for name in names if names[name] for part in (name, name.partition("/")[0])}
    respelt = {name.lower() for name in existing.difference(listed)}
    return [name for name in listed if name not in owned and name.lower() not in respelt]


class Pruner:
    """Finds what `prune` removes, and spares what it must never remove."""

    def __init__(self, client: Client, directory: Directory, new_mounts: Mapping[str, str]) -> None:
        """Take `new_mounts`, the type of each mount that the document creates, by its mount point."""
        self._client, self._directory, self._new_mounts = client, directory, new_mounts
        self._once = Once()

    def plan(self, folders: list[str], entries: list[Entry], missing: set[str], mistakes: Mistakes) -> list[Step]:
        """Return the removals. `missing` are the declared paths that are known not to exist."""
        listed = mistakes.collect(
            lambda folder: self._undeclared_in(folder, entries, missing), folders, lambda folder: f"prune '{folder}'"
        )
        found = list(dict.fromkeys(pair for pairs in listed for pair in pairs))
        if not found:
            return []
        own = mistakes.attempt("prune", lambda: _own_login(self._client))
        if own is None:
            return []
        removals = mistakes.collect(lambda pair: self._removal(own, pair), found, lambda pair: f"prune '{pair[0]}'")
        return [step for step in removals if step]

    def _undeclared_in(self, written: str, entries: list[Entry], missing: set[str]) -> list[tuple[str, str]]:
        """Return the folder and the name of each undeclared object, or raise why the folder may not be pruned."""
        paths.refuse_empty_segments(written.removesuffix("/"))
        folder = paths.join(paths.path_of(written))
        self._refuse_other_folder(folder)
        inside = [entry for entry in entries if canonical(entry.path).startswith(f"{folder}/")]
        if not any(entry.is_present for entry in inside):
            raise VaultError(
                "The document declares nothing in this folder, which usually means that a variable is unset. "
                "To empty the folder, leave it out of prune, and declare what is in it with state absent."
            )
        by_id = folder.removesuffix("/name") + "/id/"
        if folder in (ENTITIES, GROUPS) and any(entry.path.startswith(by_id) for entry in entries):
            raise VaultError(f"A resource lies below '{by_id}', and prune goes by names. Declare it by its name.")
        if mount_above(folder, self._new_mounts) or self._is_in_planned_mount(folder):
            return []
        declared = {canonical(entry.path): entry.path not in missing for entry in inside}
        names = undeclared(folder, names_in(self._client, folder), declared)
        return [(folder, name) for name in names if not (folder == policies.FOLDER and name in policies.BUILT_IN)]

    def _is_in_planned_mount(self, folder: str) -> bool:
        """Tell whether an earlier task would have created a folder's mount, but for check mode."""
        client = self._client
        is_planned = client.check_mode and client.earlier_plans.has_mount_of(folder)
        return is_planned and not isinstance(client.mount_of(folder), Mount)

    def _refuse_other_folder(self, folder: str) -> None:
        """Refuse a folder that holds anything but policies, roles, users, entities or groups."""
        if folder in BUILT_IN_FOLDERS:
            return
        if point := mount_above(folder, self._new_mounts):
            if is_prunable(folder, point, self._new_mounts[point]):
                return
        elif isinstance(mount := self._client.mount_of(folder), Mount):
            if is_prunable(folder, mount.path, mount.engine):
                return
        elif self._is_in_planned_mount(folder):
            if is_prunable(folder, folder.rpartition("/")[0], engine=""):
                return
        elif not folder.startswith(("sys/", "identity/")):
            raise VaultError("Nothing is mounted at the start of this folder, or the token may not use that mount.")
        raise VaultError(
            f"prune takes only folders of policies, roles, users, entities and groups, such as {policies.FOLDER}, "
            f"auth/approle/role, pki/roles, {ENTITIES} and {GROUPS}. Remove anything else with state absent."
        )

    def _removal(self, own: Login, pair: tuple[str, str]) -> Step | None:
        """Return the step that removes an object, or None if it is spared."""
        client, (folder, name) = self._client, pair
        path = f"{folder}/{name}"
        if paths.join(path) != path:
            raise VaultError(f"The name '{name}' has a spare slash, so no path leads to it. Remove it by hand.")
        if self._is_part_of_login(own, folder, name):
            client.warn(f"prune leaves '{path}', since this run's login depends on it. Declare it in the document.")
            return None
        if folder == policies.FOLDER:
            change = policies.plan(client, {"name": name, "state": "absent"})
            return Step(change, functools.partial(policies.apply, client, change))
        if folder in (ENTITIES, GROUPS):
            return self._identity_removal(own, folder, name)
        change = reconcile.plan(client, {"path": as_option(path), "state": "absent"})
        return Step(change, functools.partial(reconcile.apply, client, change))

    def _is_part_of_login(self, own: Login, folder: str, name: str) -> bool:
        """Tell whether this run's login depends on a policy, a role, a user or an auth method's group."""
        if folder == policies.FOLDER:
            return name in own.policies
        if not folder.startswith(f"{own.mount}/"):
            return False
        if folder.endswith(("/groups", "/map/teams")):
            # The token does not say which groups gave it its policies, so we spare each that may have.
            stored = (self._client.fetch_if_present(Call("GET", f"{folder}/{name}")) or {}).get("data") or {}
            granted = stored.get("policies") or str(stored.get("value", "")).split(",")
            return not own.policies.isdisjoint({policy.strip().lower() for policy in granted} - {"default"})
        if own.names is None:
            raise VaultError(
                f"This run's token comes from '{own.mount}', and does not tell from which role, so prune might remove "
                "that role. Let the task log in itself, with role_id, or use a token from another method."
            )
        return name.lower() in own.names

    def _identity_removal(self, own: Login, folder: str, name: str) -> Step | None:
        """Return the step that removes an entity or a group, or None if it is disabled or is the run's own."""
        client, directory, path = self._client, self._directory, f"{folder}/{name}"
        section = next(section for section in IDENTITY_FOLDERS if IDENTITY_FOLDERS[section] == folder)
        entry = Entry(section, 0, path, {"name": name, "state": "absent"})

        def is_spared(stored: Json | None) -> bool:
            # Without a disabled entity, its next login would get a new one, which is not disabled.
            return stored is None or stored.get("disabled", False) or stored["id"] in self._own_ids(own.entity_id)

        def remove() -> Change:
            stored, _after = reconcile.write_under_lock(
                client,
                path,
                lambda: identity.read(client, path),
                is_spared,
                lambda _current: client.fetch(Call("DELETE", path)),
            )
            return Change(Desired(path, None)) if is_spared(stored) else identity.change_from(directory, entry, stored)

        stored = identity.read(client, path)
        return None if is_spared(stored) else Step(identity.change_from(directory, entry, stored), remove)

    def _own_ids(self, entity_id: str) -> frozenset[str]:
        """Return the IDs of the run's own entity and of all the groups that it is in."""
        if not entity_id:
            return frozenset()

        def read() -> frozenset[str]:
            entity = identity.read(self._client, f"identity/entity/id/{entity_id}") or {}
            return frozenset([entity_id, *(entity.get("group_ids") or ())])

        return self._once.get(entity_id, read)
