# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""A host must not choose a setting. Any module can return any fact, and facts outrank the inventory.

So a setting's template must not name a fact, directly or through other variables. We read templates to learn that, and
evaluate none for it. A variable whose names are computed, and so cannot be read, is evaluated without facts.

Only the part of a value that goes into the setting is followed: `cfg.url` is sound though `cfg.path` names a fact.
"""

from __future__ import annotations

import functools
import re
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ansible import constants as C
from ansible.errors import AnsibleUndefinedVariable
from jinja2 import nodes

from ..._util.errors import GatehouseError
from ..internals.task import written_layers
from ..internals.variables import cached_facts, inventory_of, variable_manager, with_only_these_facts
from ..internals.versions import current_task, evaluate, is_template, might_be_fact
from ..templates import UNKNOWN, parse, referent, sole_expression

Variables = Mapping[str, Any]
Keys = tuple[Any, ...]
"""The part of a value that matters, such as ("url",). UNKNOWN stands for any key. Of a list, it is each item's part."""

ADVICE = (
    "A host must not choose this setting. Set it in the inventory or the play under a name that no fact has, or adopt "
    "the fact with set_fact; if no task of yours returns such a fact, distrust the host."
)
NAMESPACES = ("ansible_facts", "hostvars", "vars")
ANY_VARIABLE = nodes.Name("vars", "load")
# The syntax, filters and lookups through which a key of the result comes from the same key of an operand.
KEEP_KEYS = re.compile(
    r"Template|Output|Or|Add|List|Tuple|combine|d|default|mandatory|ternary|first|last|random|list|flatten|product|zip"
    r"|(reject|select)(attr)?|reverse|sort|union|unique|with_(flattened|items|list|nested|together)"
)


class Fact(NamedTuple):
    name: str
    in_loop: bool = False

    def __str__(self) -> str:
        loop = ", and the task's loop reads it" * self.in_loop
        return f"{self.name} is a fact that the host returned{loop}. {ADVICE}"


def read_variable(templar: Any, variables: Variables, name: str) -> Any:
    """Return a variable's native value, or None if it is unset."""
    if name not in variables:
        return None
    facts, value, host = Facts(variables, can_hide=True), variables[name], variables.get("inventory_hostname")
    if facts.holds(name, is_setting=True):
        raise GatehouseError(f"The variable {name} comes from a fact that the host {host} returned. {ADVICE}")
    for fact in facts.named_in(value):
        raise GatehouseError(f"The variable {name} cannot be evaluated for {host}: {fact}")
    try:
        return evaluate(templar, value, facts.hidden() if facts.is_blind else variables)
    except AnsibleUndefinedVariable as error:
        cause = f"{error.message.rstrip('.')}. Define it, or correct the name."
    raise GatehouseError(f"The variable {name} cannot be evaluated for {host}: {cause}")


class Facts:
    """What a host has put among these variables."""

    def __init__(self, variables: Variables, *, can_hide: bool = False) -> None:
        self._variables, self._can_hide = variables, can_hide
        self.is_blind = False
        """Whether a template has named a variable that only its evaluation would reveal."""
        self._listed = variables.get("ansible_facts") or {}
        # Variables that are read through `hostvars` have neither that name nor those of the play and task.
        self._task: Any = current_task() if "hostvars" in variables else None
        self._loop = _loop_variables(self._task)
        self._assigned: dict[str, list[Any]] = {}
        self._followed: set[tuple[str, Keys]] = set()
        self._of_host: dict[str, Facts] = {}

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

    def check_keyword(self, lookup: str, spellings: Sequence[str], value: Any, is_word: bool = False) -> None:
        """A lookup gets only the value, so its call is looked for. `is_word` says that a term held `NAME=value`."""
        rendering = nodes.Template([*_being_rendered(), *self._loop.values()])
        for target, source in _assignments(rendering):
            for name in target.items if isinstance(target, nodes.Tuple) else [target]:
                self._assigned.setdefault(getattr(name, "name", ""), []).append(source)
        sources: list[Any] = []
        for call in rendering.find_all(nodes.Call):
            operation, terms = _operation(call)
            if operation == f"with_{lookup.rpartition('.')[2]}":
                sources += _word(terms, spellings, self._variables) if is_word else _keyword(call, spellings)
        for fact in self.named_in(sources or rendering):  # Where the call cannot be told apart, all counts.
            verb = "comes" if self._variables.get(fact.name) == value else "may come"
            raise GatehouseError(f"The option {spellings[0]} {verb} from {fact.name}: {fact}")

    def named_in(self, value: Any, keys: Keys = ()) -> Iterator[Fact]:
        """Yield the facts that may go into a part of an untemplated value, or of a template's tree."""
        if is_template(value):
            yield from self.named_in(parse(value), keys)
        elif isinstance(value, nodes.Name):
            yield from self._in_variable(value.name, keys)
        elif isinstance(value, nodes.Node):
            for source, part in _inputs(value, keys, self._variables):
                yield from self.named_in(source, part)
        elif isinstance(value, Mapping):
            for key in value if not keys or keys[0] is UNKNOWN else value.keys() & keys[:1]:
                yield from self.named_in(value[key], keys[1:])
        elif isinstance(value, (list, tuple)):
            for item in value:
                yield from self.named_in(item, keys)

    def _in_layers(self, layers: list[Any], name: str) -> Iterator[tuple[Any, Fact]]:
        """Go from the strongest layer to the first that is sure to set the name."""
        for layer in layers:
            yield from ((layer, fact) for fact in self.named_in(layer, (name,)))
            may_be_omitted = any(followed == "omit" for followed, _keys in self._followed)
            if isinstance(layer, Mapping) and name in layer and not (may_be_omitted and is_template(layer[name])):
                return

    def _in_variable(self, name: str, keys: Keys) -> Iterator[Fact]:
        if (name, keys) in self._followed or len(keys) > 32:  # A variable may be defined by itself, or by a part of it.
            return
        self._followed.add((name, keys))
        key, rest = keys[0] if keys else UNKNOWN, keys[1:]
        if name == "ansible_facts":
            found = self._listed.keys() | self._listed.get("ansible_facts", {}).keys()
            yield from (Fact(fact) for fact in sorted(found) if key in (fact, UNKNOWN) and not self._is_controller)
        elif name == "vars" and key is UNKNOWN:
            self.is_blind = True
            yield from (Fact(fact) for fact in self._authored if self.holds(fact) and not self._can_hide)
        elif name == "vars":
            yield from self._in_variable(key, rest)
        elif name == "hostvars":
            yield from (fact for other in self._of_hosts(key) for fact in other._in_variable("vars", rest))
        elif self.holds(name):
            yield Fact(name)
        else:
            yield from self.named_in([self._assigned.get(name), self._variables.get(name)], keys)
        yield from (Fact(fact.name, in_loop=True) for fact in self.named_in(self._loop.get(name), keys))

    def _of_hosts(self, wanted: Any) -> Iterator[Facts]:
        """Hosts may refer to each other, so each has one `Facts`, which knows what has been followed."""
        if not (manager := variable_manager(self._variables)):
            return
        inventory = inventory_of(manager)
        names = [name for name in inventory.hosts if cached_facts(manager, name)] if wanted is UNKNOWN else [wanted]
        for host in filter(None, map(inventory.get_host, names)):
            if host.name not in self._of_host:
                self._of_host[host.name] = Facts(manager.get_vars(host=host, include_hostvars=False))
                self._of_host[host.name]._of_host = self._of_host
            yield self._of_host[host.name]

    def holds(self, name: str, *, is_setting: bool = False) -> bool:
        """Tell whether a variable is a fact, and no word of the play's author or of the controller itself."""
        if name in NAMESPACES or name in self._loop:
            return False
        if name not in self._variables or not might_be_fact(self._variables, name):
            return False
        authored = self._authored.get(name, UNKNOWN)
        # A task that localhost delegates returns its facts to localhost, so only those that `setup` gathers count.
        if authored is UNKNOWN and name.startswith("ansible_") and not is_setting and self._is_controller:
            return False
        return not (authored is self._variables[name] or authored == self._variables[name])

    def hidden(self) -> Variables:
        """Return the variables without facts."""
        if not self._listed or self._is_controller:
            return self._variables
        hidden = {*filter(self.holds, self._variables), *NAMESPACES}
        rest = {name: item for name, item in self._variables.items() if name not in hidden}
        return rest | {name: self._authored[name] for name in hidden & self._authored.keys()}

    @functools.cached_property
    def _authored(self) -> Variables:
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
        connection = self._authored.get("ansible_connection", self._task and self._task.get_play().connection)
        return str(connection).rpartition(".")[2] == "local"


def _loop_variables(task: Any) -> Variables:
    """Return what each gets. The task names them, for the variable `ansible_loop_var` could itself be a fact."""
    if not (task and task.loop):
        return {}
    arguments = [task.loop_with or "list", *(task.loop if isinstance(task.loop, list) else [task.loop])]
    query = nodes.Call(nodes.Name("query", "load"), [nodes.Const(each) for each in arguments], [], None, None)
    extended = dict.fromkeys(("allitems", "previtem", "nextitem"), query)
    return {task.loop_control.loop_var: query, task.loop_control.index_var: None, "ansible_loop": extended}


def _being_rendered() -> Iterator[nodes.Node]:
    """Whatever renders a template holds its text, further up the call stack. Of a file, Jinja leaves the name."""
    texts = set()
    for frame, _line in traceback.walk_stack(None):
        texts |= {text for text in frame.f_locals.values() if isinstance(text, str) and "(" in text}
        file = Path(getattr(frame.f_globals.get("__jinja_template__"), "filename", None) or "")
        texts |= {file.read_text(errors="replace")} if file.is_file() else set()
    # A condition is written without braces.
    return (parse(text if re.search(r"\{[{%]", text) else f"{{{{ {text} }}}}") for text in sorted(texts))


def _assignments(tree: nodes.Node) -> Iterator[tuple[nodes.Node, Any]]:
    """Yield the names that a template has besides the play's variables, each with what it gets."""
    yield from ((each.target, each.node) for each in tree.find_all(nodes.Assign))
    yield from ((each.target, each.body) for each in tree.find_all(nodes.AssignBlock))
    yield from ((each.target, each.iter) for each in tree.find_all(nodes.For))
    yield from (pair for each in tree.find_all(nodes.With) for pair in zip(each.targets, each.values))
    for given in (keyword for keyword in tree.find_all(nodes.Keyword) if keyword.key == "template_vars"):
        yield from ((nodes.Name(each.key, "param"), each.value) for each in given.find_all(nodes.Keyword))
        yield from ((nodes.Name(referent(each.key, {}), "param"), each.value) for each in given.find_all(nodes.Pair))
    for macro in tree.find_all(nodes.Macro):
        yield from zip(reversed(macro.args), reversed(macro.defaults))
        for call in (call for call in tree.find_all(nodes.Call) if f"'{macro.name}'" in repr(call.node)):
            yield from zip(macro.args, call.args)
            yield from ((name, _keyword(call, [name.name])) for name in macro.args)


def _keyword(call: nodes.Call, spellings: Sequence[str]) -> list[nodes.Node]:
    spread = [nodes.Getattr(call.dyn_kwargs, name, "load") for name in spellings if call.dyn_kwargs]
    return [*(keyword.value for keyword in call.kwargs if keyword.key in spellings), *spread]


def _word(terms: list[Any], spellings: Sequence[str], variables: Variables) -> list[Any]:
    """Return what makes up a word such as `url=ADDRESS`. If the author wrote none, any part of a term may hold it."""
    expressions = []

    def outline(node: nodes.Node) -> str:
        """Return the author's text, with a mark in place of each expression."""
        if isinstance(node, (nodes.Template, nodes.Output, nodes.Concat, nodes.Add)):
            return "".join(map(outline, node.iter_child_nodes()))
        text = node.data if isinstance(node, nodes.TemplateData) else referent(node, variables)
        if is_template(text) or (isinstance(node, nodes.Const) and "{{" in str(text)):
            return outline(parse(text))
        if isinstance(node, (nodes.Const, nodes.TemplateData)):
            return str(text)
        expressions.append(node)
        return f"<{id(node)}>"

    words = re.findall(rf"\b(?:{'|'.join(spellings)})=\S*", " ".join(map(outline, terms)))
    return [[node for node in expressions if f"<{id(node)}>" in word] for word in words] or terms


def _operation(node: nodes.Node) -> tuple[str, list[Any]]:
    """Return what a node does, and to what: `a.b` and `a[b]` are `get`, `map('f')` is `f`, a lookup is `with_NAME`."""
    if isinstance(node, nodes.Getattr):
        return "get", [node.node, node.attr]
    if isinstance(node, nodes.Getitem):
        return "get", [node.node, node.arg]
    if not isinstance(node, (nodes.Filter, nodes.Call)):
        return type(node).__name__, list(node.iter_child_nodes())
    arguments = [*node.args, *filter(None, [node.dyn_args])]
    named = str(getattr(arguments[0], "value", "")).rpartition(".")[2] if arguments else ""
    if isinstance(node, nodes.Filter):
        name = node.name.removeprefix("ansible.builtin.")
        return (named, [node.node, *arguments[1:]]) if name == "map" and named else (name, [node.node, *arguments])
    if isinstance(node.node, nodes.Getattr):
        return node.node.attr, [node.node.node, *arguments]
    if named and getattr(node.node, "name", None) in ("lookup", "query", "q"):
        return f"with_{named}", arguments[1:]
    return "Call", [node.node, *arguments]


def _inputs(node: nodes.Node, keys: Keys, variables: Variables) -> Iterator[tuple[Any, Keys]]:
    """Yield what goes into a part of a node's value, each with its own part. Of what is not understood, all counts."""
    name, operands = _operation(node)
    first, rest = operands[:1], operands[1:]
    keywords = {keyword.key: keyword.value for keyword in getattr(node, "kwargs", ())}

    def at(container: Any, path: Sequence[Any]) -> Iterator[tuple[Any, Keys]]:
        yield path, ()
        yield from ((container, part) for part in _parts(path, keys, variables))

    yield [keywords, getattr(node, "dyn_kwargs", None)], ()
    if KEEP_KEYS.fullmatch(name):
        yield operands, keys
    elif isinstance(node, nodes.Const):  # Lookups template their terms again.
        yield parse(node.value) if isinstance(node.value, str) and "{{" in node.value else node.value, keys
    elif isinstance(node, nodes.Dict) and all(isinstance(pair.key, nodes.Const) for pair in node.items):
        yield {referent(pair.key, {}): pair.value for pair in node.items}, keys
    elif name == "CondExpr":
        yield from ((first, ()), (rest, keys))
    elif name == "get":
        yield from (*at(first, rest[:1]), (rest[1:], keys))
    elif name == "extract" and rest:
        more = rest[1].items if rest[1:] and isinstance(rest[1], nodes.List) else rest[1:]
        yield from at(rest[0], [*first, *more])
    elif name == "map" and isinstance(attribute := referent(keywords.get("attribute"), {}), str):
        yield from at(first, attribute.split("."))
    elif name in ("subelements", "with_subelements") and rest and isinstance(attribute := referent(rest[0], {}), str):
        yield from ((first, keys), *at(first, attribute.split(".")))
    elif name in ("items", "values", "dictsort"):
        yield operands, (UNKNOWN, *keys)
    elif name in ("dict2items", "with_dict"):  # An item's `key` comes from none of the values.
        yield operands, keys if keys[:1] == ("key",) else (UNKNOWN, *keys[1:])
    elif name == "with_vars":
        yield from at(ANY_VARIABLE, [operands])
    elif name == "with_template":
        yield [operands, *(_template_file(file, variables) for file in _choices(operands, variables))], ()
    elif name in ("Include", "Import", "FromImport", "Extends"):
        yield [operands, ANY_VARIABLE], ()
    else:
        yield operands, ()


def _parts(path: Sequence[Any], keys: Keys, variables: Variables) -> list[Keys]:
    """Return the parts that `keys` may be at the end of a path. A step that may be a list's index is also left out."""
    parts = [keys]
    for step in reversed(path):
        choices = _choices(step, variables)
        may_be_index = any(not isinstance(key, str) or key.isdigit() for key in choices)
        parts = [(key, *part) for key in choices for part in parts] + parts * may_be_index
    return parts


def _choices(written: Any, variables: Variables) -> list[Any]:
    """Return the keys that an expression may stand for, or that a list of them holds."""
    if isinstance(written, list):
        return [key for item in written for key in _choices(item, variables)]
    if isinstance(written, nodes.Filter) and written.name in ("last", "list", "random", "sort"):
        return _choices(written.node, variables)
    if isinstance(written, nodes.Node):
        return _choices(referent(written, variables), variables)
    if isinstance(written, str) and "{" in written:
        return _choices(sole_expression(written), variables)
    return [written if isinstance(written, (str, int)) else UNKNOWN]


def _template_file(name: Any, variables: Variables) -> nodes.Node:
    folders = variables.get("ansible_search_path", ()) if isinstance(name, str) else ()
    files = (Path(folder, below, name) for folder in folders for below in ("templates", ""))
    return next((parse(file.read_text(errors="replace")) for file in files if file.is_file()), ANY_VARIABLE)
