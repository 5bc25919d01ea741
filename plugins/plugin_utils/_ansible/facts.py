# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""A host must not choose a setting. Any module can return any fact, and facts outrank the inventory.

So a setting's template must not name a fact, directly or through other variables. We read templates to learn that, and
evaluate none for it. A variable whose names are computed, and so cannot be read, is evaluated without facts.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ansible import constants as C
from ansible.errors import AnsibleUndefinedVariable
from ansible.vars.hostvars import HostVars
from jinja2 import nodes

from .._errors import GatehouseError
from .core import clone, current_task, evaluate, is_template, might_be_fact, native
from .task import variable_manager, written_layers
from .templates import (
    UNKNOWN,
    Keys,
    files_being_rendered,
    in_item,
    is_wanted,
    keyword_sources,
    parse,
    references,
    referent,
)

ADVICE = (
    "A host must not choose this setting. Set it in the inventory or the play under a name that no fact has, or adopt "
    "the fact with set_fact; if no task of yours returns such a fact, distrust the host."
)
NOT_AUTHORED = ("ansible_facts", "hostvars", "vars")


class Fact(NamedTuple):
    name: str
    in_loop: bool = False

    def __str__(self) -> str:
        loop = ", and the task's loop reads it" * self.in_loop
        return f"{self.name} is a fact that the host returned{loop}. {ADVICE}"


def read_variable(templar: Any, variables: Mapping[str, Any], name: str) -> Any:
    """Return a variable's native value, or None if it is unset."""
    if name not in variables:
        return None
    facts, value, host = Facts(variables, can_hide=True), variables[name], variables.get("inventory_hostname")
    if facts.holds(name, is_setting=True):
        raise GatehouseError(f"The variable {name} comes from a fact that the host {host} returned. {ADVICE}")
    if isinstance(value, (str, int)) and not is_template(value):
        return native(value)
    if cause := str(next(facts.named_in(value), "")):
        raise GatehouseError(f"The variable {name} cannot be evaluated for {host}: {cause}")
    try:
        return evaluate(templar, value, facts.hidden() if facts.is_blind else variables)
    except AnsibleUndefinedVariable as error:
        cause = f"{error.message.rstrip('.')}. Define it, or correct the name."
    raise GatehouseError(f"The variable {name} cannot be evaluated for {host}: {cause}")


class _FactCache(NamedTuple):
    facts: dict[str, Any]

    def get(self, host: str, default: Any = None) -> dict[str, Any]:
        return self.facts


class Facts:
    """What a host has put among these variables."""

    def __init__(self, variables: Mapping[str, Any], *, can_hide: bool = False) -> None:
        self._variables, self._can_hide = variables, can_hide
        self.is_blind = False
        """Whether a template has named a variable that only its evaluation would reveal."""
        self._listed = variables.get("ansible_facts") or {}
        # Variables that are read through `hostvars` have neither that name nor those of the play and task.
        task = current_task() if "hostvars" in variables else None
        self._task: Any = task
        # The task names its loop's variables. The variable `ansible_loop_var` could itself be a fact.
        loop = task.loop_control if task and (task.loop or task.loop_with) else None
        self._items = (loop.loop_var, "ansible_loop") if loop else ()
        self._own = (*NOT_AUTHORED, *self._items, loop and loop.index_var)
        self._followed: set[tuple[str, Keys]] = set()

    def check_arguments(self, task: Any, layers: list[Any], is_setting: Callable[[str], bool]) -> None:
        written = [name for layer in layers if isinstance(layer, Mapping) for name in layer]
        for name in filter(is_setting, dict.fromkeys([*written, *task.args])):
            for layer, fact in self._in_layers(layers, name):
                whole = f"{task.action} gets {name} from a mapping in args or module_defaults that reads a fact"
                subject = f"The option {name} cannot be used" if isinstance(layer, Mapping) else whole
                raise GatehouseError(f"{subject}: {fact}")

    def check_environment(self, task: Any, names: Iterable[str]) -> None:
        for name in names:
            for _layer, fact in self._in_layers(written_layers(task, "environment"), name):
                raise GatehouseError(f"{name} in the task's environment cannot be used: {fact}")

    def check_delegate(self, task: Any) -> None:
        for fact in self.named_in(written_layers(task, "delegate_to")[:1]):
            raise GatehouseError(f"delegate_to cannot be used, because it sets via: {fact}")

    def check_keyword(self, lookup: str, spellings: Sequence[str], value: Any) -> None:
        """A lookup gets only the value, so its call is looked for in the task, the variables and template files."""
        lookup, variables = lookup.rpartition(".")[2], self._variables
        places = [item for name, item in variables.items() if name not in (*NOT_AUTHORED, "groups", *self._listed)]
        places += [self._task.get_ds(), self._task.when] if self._task else []
        places.append(files_being_rendered())
        texts = {text for text in _leaves(places) if isinstance(text, str) and lookup in text}
        sources = [source for text in texts for source in keyword_sources(text, lookup, spellings, variables)]
        if any(referent(it, variables) == value and not any(Facts(variables).named_in(it)) for it in sources):
            return
        # The call may be out of sight, as in a block's condition. Then it may have read any variable.
        shown = (Fact(name) for name in self._names() if _shows(name, variables[name], value))
        displaced = (Fact(name) for name in self._names() if name in self._authored)
        for fact in itertools.chain(self.named_in(sources) if sources else displaced, shown):
            verb = "comes" if variables.get(fact.name) == value else "may come"
            raise GatehouseError(f"The option {spellings[0]} {verb} from {fact.name}: {fact}")

    def holds(self, name: str, *, is_setting: bool = False) -> bool:
        """Tell whether a variable is a fact, and no word of the play's author or of the controller itself."""
        if name in self._own or name not in self._variables or not might_be_fact(self._variables, name):
            return False
        authored = self._authored.get(name, UNKNOWN)
        # A task that localhost delegates returns its facts to localhost, so only those that `setup` gathers count.
        if authored is UNKNOWN and name.startswith("ansible_") and not is_setting and self._is_controller:
            return False
        return not (authored is self._variables[name] or authored == self._variables[name])

    def hidden(self) -> Mapping[str, Any]:
        """Return the variables without facts."""
        if not self._listed or self._is_controller:
            return self._variables
        hidden = {*self._names(), *NOT_AUTHORED}
        rest = {name: item for name, item in self._variables.items() if name not in hidden}
        return rest | {name: self._authored[name] for name in hidden & self._authored.keys()}

    def named_in(self, value: Any, keys: Keys = ()) -> Iterator[Fact]:
        """Yield the facts that may go into a part of an untemplated value, or of a template's tree."""
        if isinstance(value, nodes.Node) or is_template(value):
            for name, part in references(parse(value) if isinstance(value, str) else value, keys, self._variables):
                yield from self._in_variable(name, part)
        elif isinstance(value, Mapping):
            for key in filter(lambda key: is_wanted(key, keys), value):
                yield from self.named_in(value[key], keys[1:])
        elif isinstance(value, (list, tuple)):
            for item in value:
                yield from self.named_in(item, in_item(keys))

    def _in_layers(self, layers: list[Any], name: str) -> Iterator[tuple[Any, Fact]]:
        for layer in layers:
            yield from ((layer, fact) for fact in self.named_in(layer, (name,)))
            may_be_omitted = any(followed == "omit" for followed, _keys in self._followed)
            if isinstance(layer, Mapping) and name in layer and not (may_be_omitted and is_template(layer[name])):
                return

    def _in_variable(self, name: str, keys: Keys) -> Iterator[Fact]:
        key, rest = keys[0] if keys else UNKNOWN, keys[1:]
        if (name, keys) in self._followed or len(keys) > 32:
            return
        self._followed.add((name, keys))
        if name == "ansible_facts":
            found = self._listed.keys() | self._listed.get("ansible_facts", {}).keys()
            yield from (Fact(fact) for fact in sorted(found) if key in (fact, UNKNOWN) and not self._is_controller)
        elif name == "vars" and key is UNKNOWN:
            self.is_blind = True
            yield from (Fact(fact) for fact in self._names() if fact in self._authored and not self._can_hide)
        elif name == "vars":
            yield from self._in_variable(key, rest)
        elif name == "hostvars":
            yield from self._in_hostvars(key, rest)
        elif name in self._items:
            keeps_keys = name != "ansible_loop" and self._task.loop_with in (None, "items", "list")
            yield from (
                Fact(fact.name, True) for fact in self.named_in(self._task.loop, (0, *keys) if keeps_keys else ())
            )
        elif self.holds(name):
            yield Fact(name)
        else:
            yield from self.named_in(self._variables.get(name), keys)

    def _in_hostvars(self, host: Any, keys: Keys) -> Iterator[Fact]:
        if not (manager := variable_manager(self._variables)):
            return
        names = [host] if host is not UNKNOWN else [name for name in manager._inventory.hosts if _cached(manager, name)]
        for found in filter(None, map(manager._inventory.get_host, names)):
            variables = manager.get_vars(host=found, include_hostvars=False)
            yield from Facts(variables)._in_variable("vars", keys)

    def _names(self) -> list[str]:
        """Return the variables that are facts. One that is neither listed nor the author's was added by Ansible."""
        listed = {*self._listed, *self._listed.get("ansible_facts", ())}
        return [
            name
            for name in self._variables
            if self.holds(name) and (name in self._authored or {name, name.removeprefix("ansible_")} & listed)
        ]

    @functools.cached_property
    def _authored(self) -> Mapping[str, Any]:
        """The variables as they would be if no host had returned a fact."""
        manager = variable_manager(self._variables)
        if not (host := manager and manager._inventory.get_host(self._variables.get("inventory_hostname"))):
            return {}
        # The facts that choose the play's variable files must stay, for those files to be found.
        files = re.findall(r"\w+", str(self._task and self._task.get_play().vars_files))
        words = {word if word.startswith("ansible_") else f"ansible_{word}" for word in files}
        kept = {name: fact for name, fact in _cached(manager, host.name).items() if name in words}
        manager = clone(manager)
        manager._fact_cache = _FactCache(kept)
        HostVars(manager._inventory, manager, manager._loader)  # It makes itself the manager's `hostvars`.
        found = dict(manager.get_vars(play=self._task and self._task.get_play(), host=host, task=self._task))
        for name in ("ansible_local", *kept):  # Ansible defines the first even where there is none.
            found.pop(name, None)
        return found

    @functools.cached_property
    def _is_controller(self) -> bool:
        if self._variables.get("inventory_hostname") not in C.LOCALHOST:
            return False
        connection = self._authored.get("ansible_connection", self._task and self._task.get_play().connection)
        return str(connection).rpartition(".")[2] == "local"


def _shows(name: str, fact: Any, value: Any) -> bool:
    """A gathered fact, such as a host's name, may well be part of an honest address."""
    if not (fact and isinstance(fact, str) and isinstance(value, str)):
        return False
    return fact == value if name.startswith("ansible_") or len(fact) < 8 else fact in value


def _cached(manager: Any, host: str) -> Mapping[str, Any]:
    with contextlib.suppress(KeyError):
        return manager._fact_cache.get(host) or {}
    return {}


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, (Mapping, list, tuple)):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _leaves(item)
    else:
        yield value
