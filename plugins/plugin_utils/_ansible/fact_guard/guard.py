# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Refuses a setting that a host could have chosen.

Any module can return any fact, and facts outrank the inventory. A host could so replace Vault's address, and be sent
the token. So a setting's template must not read a fact, directly or through other variables.

`dataflow` tells which variables a template reads, and this file follows them and judges each. No template is evaluated
for that. If one computes the names of its variables, they cannot be followed, so it is evaluated without facts.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ansible import constants as C
from ansible.errors import AnsibleUndefinedVariable
from jinja2 import nodes

from ..._util.errors import GatehouseError
from ..internals.task import written_layers
from ..internals.variables import cached_facts, inventory_of, variable_manager, with_only_these_facts
from ..internals.versions import current_task, evaluate, is_template, might_be_fact
from ..templates import UNKNOWN
from . import call_site
from .dataflow import WHOLE, Keys, Variables, variables_read

ADVICE = (
    "A host must not choose this setting. Set it in the inventory or the play under a name that no fact has, or adopt "
    "the fact with set_fact; if no task of yours returns such a fact, distrust the host."
)
# These variables hold other variables.
NAMESPACES = ("ansible_facts", "hostvars", "vars")
# A variable that is defined by a part of itself would be followed to ever deeper keys.
MAX_KEYS = 32


class Fact(NamedTuple):
    """Names a fact that a setting reads. Its text explains the refusal."""

    name: str
    in_loop: bool = False

    def __str__(self) -> str:
        loop = ", and the task's loop reads it" if self.in_loop else ""
        return f"{self.name} is a fact that the host returned{loop}. {ADVICE}"


def read_variable(templar: Any, variables: Variables, name: str) -> Any:
    """Return a variable's native value, or None if it is unset. Refuse one that is a fact, or that reads one."""
    if name not in variables:
        return None
    facts, value, host = Facts(variables, can_hide=True), variables[name], variables.get("inventory_hostname")
    if facts.is_fact(name, is_setting=True):
        raise GatehouseError(f"The variable {name} comes from a fact that the host {host} returned. {ADVICE}")
    if fact := facts.first_in(value):
        raise GatehouseError(f"The variable {name} cannot be evaluated for {host}: {fact}")
    try:
        return evaluate(templar, value, facts.without_facts() if facts.met_computed_name else variables)
    except AnsibleUndefinedVariable as error:
        cause = f"{error.message.rstrip('.')}. Define it, or correct the name."
    raise GatehouseError(f"The variable {name} cannot be evaluated for {host}: {cause}")


class Facts:
    """Finds the facts among one host's variables. Each `check_` method raises GatehouseError if a setting reads one.

    `can_hide` says that the caller has yet to evaluate the template, and will hide the facts if `met_computed_name`.
    """

    def __init__(self, variables: Variables, *, can_hide: bool = False) -> None:
        self._variables, self._can_hide = variables, can_hide
        self.met_computed_name = False
        """Whether a template reads a variable whose name only an evaluation would tell."""
        self._ansible_facts = variables.get("ansible_facts") or {}
        # Variables that are read through `hostvars` lack that name, and have nothing of the play and the task.
        self._task: Any = current_task() if "hostvars" in variables else None
        self._loop = _loop_variables(self._task)
        self._template_locals: dict[str, list[Any]] = {}
        self._followed: set[tuple[str, Keys]] = set()
        self._other_hosts: dict[str, Facts] = {}

    def check_arguments(self, task: Any, layers: list[Any], is_setting: Callable[[str], bool]) -> None:
        """Check those of a task's arguments that are settings. `layers` come from `written_arguments`."""
        written = [name for layer in layers if isinstance(layer, Mapping) for name in layer]
        for name in filter(is_setting, dict.fromkeys([*written, *task.args])):
            layer, fact = self._first_in_layers(layers, name)
            if fact and isinstance(layer, Mapping):
                raise GatehouseError(f"The option {name} cannot be used: {fact}")
            if fact:
                raise GatehouseError(
                    f"{task.action} gets {name} from a mapping in args or module_defaults that reads a fact: {fact}"
                )

    def check_environment(self, task: Any, names: Iterable[str]) -> None:
        """Check these variables of a task's `environment:`."""
        for name in names:
            _layer, fact = self._first_in_layers(written_layers(task, "environment"), name)
            if fact:
                raise GatehouseError(f"{name} in the task's environment cannot be used: {fact}")

    def check_delegate(self, task: Any) -> None:
        """Check a task's `delegate_to`."""
        if fact := self.first_in(written_layers(task, "delegate_to")[:1]):
            raise GatehouseError(f"delegate_to cannot be used, because it sets via: {fact}")

    def check_keyword(self, lookup: str, spellings: Sequence[str], value: Any, in_term: bool = False) -> None:
        """Check an option of the running lookup. `in_term` says that it was given as `NAME=value` in a term."""
        tree = nodes.Template([*call_site.templates_being_rendered(), *self._loop.values()])
        self._template_locals = call_site.local_variables(tree)
        expressions = call_site.option_expressions(tree, lookup, spellings, self._variables, in_term=in_term)
        # If the call is not found, all that is being rendered counts.
        if fact := self.first_in(expressions or tree):
            verb = "comes" if self._variables.get(fact.name) == value else "may come"
            raise GatehouseError(f"The option {spellings[0]} {verb} from {fact.name}: {fact}")

    def first_in(self, value: Any, keys: Keys = WHOLE) -> Fact | None:
        """Return a fact that may flow into a part of an untemplated value or a syntax tree, or None."""
        return next(self._in_value(value, keys), None)

    def is_fact(self, name: str, *, is_setting: bool = False) -> bool:
        """Tell whether a variable has its value from a host.

        Three sources are trusted although Ansible may list them as facts: `set_fact`, `register`, and the facts that
        `setup` gathers on the controller. The last does not hold for a variable that is itself a setting.
        """
        if name in NAMESPACES or name in self._loop:
            return False
        if name not in self._variables or not might_be_fact(self._variables, name):
            return False
        trusted = self._trusted_variables.get(name, UNKNOWN)
        # A task that localhost delegates returns its facts to localhost, so only names like those of `setup` count.
        if trusted is UNKNOWN and name.startswith("ansible_") and not is_setting and self._is_controller:
            return False
        return not (trusted is self._variables[name] or trusted == self._variables[name])

    def without_facts(self) -> Variables:
        """Return the variables with every fact removed, or replaced by the value that it has displaced."""
        if not self._ansible_facts or self._is_controller:
            return self._variables
        hidden = {*filter(self.is_fact, self._variables), *NAMESPACES}
        rest = {name: item for name, item in self._variables.items() if name not in hidden}
        return rest | {name: self._trusted_variables[name] for name in hidden & self._trusted_variables.keys()}

    def _first_in_layers(self, layers: list[Any], name: str) -> tuple[Any, Fact | None]:
        """Return a fact that sets a key, and its layer. Go from the strongest layer to the first that surely has it."""
        for layer in layers:
            if fact := self.first_in(layer, (name,)):
                return layer, fact
            may_be_omitted = any(followed == "omit" for followed, _keys in self._followed)
            if isinstance(layer, Mapping) and name in layer and not (may_be_omitted and is_template(layer[name])):
                break
        return None, None

    def _in_value(self, value: Any, keys: Keys) -> Iterator[Fact]:
        for name, part in variables_read(value, keys, self._variables):
            yield from self._in_variable(name, part)

    def _in_variable(self, name: str, keys: Keys) -> Iterator[Fact]:
        """Yield the facts that may flow into a part of a variable."""
        if (name, keys) in self._followed or len(keys) > MAX_KEYS:
            return
        self._followed.add((name, keys))
        if name in NAMESPACES:
            yield from self._in_namespace(name, keys[0] if keys else UNKNOWN, keys[1:])
        elif self.is_fact(name):
            yield Fact(name)
        else:
            yield from self._in_value([self._template_locals.get(name), self._variables.get(name)], keys)
        for fact in self._in_value(self._loop.get(name), keys):
            yield Fact(fact.name, in_loop=True)

    def _in_namespace(self, namespace: str, key: Any, keys: Keys) -> Iterator[Fact]:
        """Yield the facts that may flow into a part of `namespace[key]`."""
        if namespace == "ansible_facts":
            # Before 2.22, the facts of a running loop are nested.
            names = self._ansible_facts.keys() | self._ansible_facts.get("ansible_facts", {}).keys()
            yield from (Fact(name) for name in sorted(names) if key in (name, UNKNOWN) and not self._is_controller)
        elif namespace == "hostvars":
            for other in self._hosts(key):
                yield from other._in_variable("vars", keys)
        elif key is not UNKNOWN:
            yield from self._in_variable(key, keys)
        else:
            self.met_computed_name = True
            if not self._can_hide:  # It may be any variable, so each one that a fact has displaced counts.
                yield from (Fact(name) for name in self._trusted_variables if self.is_fact(name))

    def _hosts(self, wanted: Any) -> Iterator[Facts]:
        """Yield the `Facts` of the host with that name, or for UNKNOWN those of every host that has facts."""
        if not (manager := variable_manager(self._variables)):
            return
        inventory = inventory_of(manager)
        names = [name for name in inventory.hosts if cached_facts(manager, name)] if wanted is UNKNOWN else [wanted]
        for host in filter(None, map(inventory.get_host, names)):
            if host.name not in self._other_hosts:
                other = self._other_hosts[host.name] = Facts(manager.get_vars(host=host, include_hostvars=False))
                # Hosts may refer to each other, so all share these objects, which know what has been followed.
                other._other_hosts = self._other_hosts
            yield self._other_hosts[host.name]

    @functools.cached_property
    def _trusted_variables(self) -> Variables:
        """The variables as they would be if no host had returned a fact."""
        manager, play = variable_manager(self._variables), self._task and self._task.get_play()
        if not (host := manager and inventory_of(manager).get_host(self._variables.get("inventory_hostname"))):
            return {}
        # The facts that choose the play's variable files must stay, for those files to be found.
        words = {f"ansible_{word}" for word in re.findall(r"(?:ansible_)?(\w+)", str(play and play.vars_files))}
        kept = {name: fact for name, fact in cached_facts(manager, host.name).items() if name in words}
        found = with_only_these_facts(manager, kept).get_vars(play=play, host=host, task=self._task)
        # Ansible defines `ansible_local` even where there is none.
        return {name: item for name, item in found.items() if name not in ("ansible_local", *kept)}

    @functools.cached_property
    def _is_controller(self) -> bool:
        if self._variables.get("inventory_hostname") not in C.LOCALHOST:
            return False
        connection = self._trusted_variables.get("ansible_connection", self._task and self._task.get_play().connection)
        return str(connection).rpartition(".")[2] == "local"


def _loop_variables(task: Any) -> Variables:
    """Return the variables that a task's loop sets, each with an expression for its items.

    Their names come from the task, because the variable `ansible_loop_var` could itself be a fact.
    """
    if not (task and task.loop):
        return {}
    arguments = [task.loop_with or "list", *(task.loop if isinstance(task.loop, list) else [task.loop])]
    query = nodes.Call(nodes.Name("query", "load"), [nodes.Const(each) for each in arguments], [], None, None)
    extended = dict.fromkeys(("allitems", "previtem", "nextitem"), query)
    return {task.loop_control.loop_var: query, task.loop_control.index_var: None, "ansible_loop": extended}
