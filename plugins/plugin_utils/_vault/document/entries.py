# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The format of a document: its lists, and the keys that their entries take.

Ansible could check these as suboptions, but it would stop the task there, and hide the mistakes that only a plan finds.
"""

from __future__ import annotations

import dataclasses
import difflib
import json
from collections.abc import Callable, Mapping
from typing import Any, TypedDict

from ..._util.json_values import Json, depth
from .. import paths
from ..errors import OversizeError, VaultError
from ..http.messages import DEEPEST, api_call
from ..http.transport import LARGEST_REPLY
from ..resource import mounts, policies

ENTITIES, GROUPS = "identity/entity/name", "identity/group/name"
# The words that Ansible takes for a boolean.
BOOLEANS = {
    **dict.fromkeys(("true", "t", "yes", "y", "on", "1"), True),
    **dict.fromkeys(("false", "f", "no", "n", "off", "0"), False),
}


class Document(TypedDict, total=False):
    """Holds the options of the task `vault_config`, or the result of the lookup."""

    mounts: list[Any]
    auth: list[Any]
    policies: list[Any]
    resources: list[Any]
    entities: list[Any]
    groups: list[Any]
    prune: list[str]


@dataclasses.dataclass(frozen=True)
class Entry:
    """Holds one entry of a document, with its values in their types."""

    section: str
    """The name of its list."""
    number: int
    path: str
    """The API path that it manages."""
    options: Any = dataclasses.field(repr=False)

    @property
    def is_present(self) -> bool:
        return bool(self.options.get("state") != "absent")

    @property
    def label(self) -> str:
        """How a list of mistakes points to it."""
        return label(self.section, self.number, self.options)


class _WrongType(Exception):
    """Reports a value that is not of its key's type. It says what the value must be, and never quotes it."""


Converter = Callable[[Any], Any]


def _text(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, (str, int)):
        raise _WrongType("text. Quote it")
    return str(value)


def _name(value: Any) -> str:
    if not _text(value).strip():
        raise _WrongType("text that is not empty. Check the variable that it is built from")
    return _text(value)


def _boolean(value: Any) -> bool:
    if str(value).lower() not in BOOLEANS:
        raise _WrongType("true or false")
    return BOOLEANS[str(value).lower()]


def _mapping(value: Any) -> Json:
    if not isinstance(value, dict):
        raise _WrongType("a mapping")
    return value


def _metadata(value: Any) -> Json:
    try:
        return {key: _text(item) for key, item in _mapping(value).items()}
    except _WrongType:
        raise _WrongType("a mapping whose values are text") from None


def _names(value: Any) -> list[str]:
    """Return a list of names. As for Ansible's own lists, a text is split at its commas."""
    items = [item.strip() for item in value.split(",")] if isinstance(value, str) else value
    if not (isinstance(items, list) and all(type(item) in (str, int) and str(item).strip() for item in items)):
        raise _WrongType("a list of names, of which none is empty")
    return [str(item) for item in items]


def _alias(value: Any) -> Json:
    if not (isinstance(value, dict) and value.keys() == {"auth", "name"}):
        raise _WrongType("given with exactly two keys: auth, the path of an auth method, and name")
    return {"auth": paths.join(_name(value["auth"])).removeprefix("auth/"), "name": _name(value["name"])}


def _aliases(value: Any) -> list[Json]:
    if not isinstance(value, list):
        raise _WrongType("a list")
    return [_alias(item) for item in value]


def _one_of(*choices: str) -> Converter:
    """Return a converter that takes only these values."""

    def convert(value: Any) -> Any:
        if value not in choices:
            raise _WrongType(" or ".join(choices))
        return value

    return convert


_state = _one_of("present", "absent")
_MOUNT: Mapping[str, Converter] = {
    "path": _text,
    "type": _text,
    "description": _text,
    "options": _mapping,
    "config": _mapping,
    "local": _boolean,
    "seal_wrap": _boolean,
    "state": _state,
}
# The lists, in the order in which they are applied. The first key of each is required, and names the entry.
SECTIONS: Mapping[str, Mapping[str, Converter]] = {
    "mounts": _MOUNT,
    "auth": _MOUNT,
    "policies": {"name": _name, "rules": lambda rules: rules, "state": _state},
    "resources": {
        "path": _text,
        "data": _mapping,
        "update_secrets": _one_of("on_create", "always"),
        "create_only": _names,
        "state": _state,
    },
    "entities": {
        "name": _name,
        "policies": _names,
        "metadata": _metadata,
        "disabled": _boolean,
        "aliases": _aliases,
        "state": _state,
    },
    "groups": {
        "name": _name,
        "policies": _names,
        "metadata": _metadata,
        "members": _names,
        "member_groups": _names,
        "alias": _alias,
        "state": _state,
    },
}
MOUNT_TABLES = {"mounts": mounts.ENGINES, "auth": mounts.AUTH_METHODS}
IDENTITY_FOLDERS = {"entities": ENTITIES, "groups": GROUPS}


def label(section: str, number: int, written: Any) -> str:
    """Return the words that point to an entry: its list, and its name or else its position."""
    name = written.get(next(iter(SECTIONS[section]))) if isinstance(written, dict) else None
    return f"{section} '{name}'" if isinstance(name, str) and name.strip() else f"{section}, entry {number}"


def parse(section: str, number: int, written: Any) -> Entry:
    """Return an entry, or raise all the mistakes in its form. A key whose value is null counts as not given."""
    keys = SECTIONS[section]
    required = next(iter(keys))
    if not isinstance(written, dict):
        raise VaultError(f"An entry must be a mapping, with the key {required}.")
    options, mistakes = {}, []
    for key, value in written.items():
        if key not in keys:
            nearest = difflib.get_close_matches(key, keys, n=1)
            advice = f"Did you mean '{nearest[0]}'?" if nearest else f"There are: {', '.join(keys)}."
            mistakes.append(f"There is no key '{key}'. {advice}")
        elif value is not None:
            try:
                options[key] = keys[key](value)
            except _WrongType as error:
                mistakes.append(f"The key {key} must be {error}.")
    if written.get(required) is None:
        mistakes.append(f"The key {required} is missing.")
    if mistakes:
        raise VaultError(" ".join(mistakes))
    _refuse_oversize(options)
    return Entry(section, number, _path(section, options), options)


def _refuse_oversize(options: Json) -> None:
    """Refuse an entry that could be written, but is too large or too deep to be read again."""
    if any(depth(value) > DEEPEST for value in options.values()):
        raise OversizeError(f"It is nested more than {DEEPEST} levels deep. Store such a value as text.")
    if len(json.dumps(options)) > LARGEST_REPLY:
        raise OversizeError(f"It is over the limit of {LARGEST_REPLY >> 20} MiB, and could not be read again.")


def _path(section: str, options: Any) -> str:
    """Return the API path that an entry manages."""
    if section in MOUNT_TABLES:
        return mounts.desired_from(MOUNT_TABLES[section], options).path
    if section == "policies":
        return policies.path_of(options["name"])
    if section == "resources":
        return api_call("GET", options["path"]).path
    if paths.join(options["name"]) != options["name"]:
        raise VaultError("The name has a spare slash. Check the variable that it is built from.")
    return paths.join(IDENTITY_FOLDERS[section], options["name"])


def canonical(path: str) -> str:
    """Return one spelling for all the paths that lead to the same policy, entity or group."""
    if path.startswith("sys/policy/"):
        path = f"{policies.FOLDER}/{path.removeprefix('sys/policy/')}"
    return path.lower() if path.startswith((f"{policies.FOLDER}/", f"{ENTITIES}/", f"{GROUPS}/")) else path
