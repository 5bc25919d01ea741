# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Works out from a template's text which variables can flow into its value, and which parts of them.

Only the part that matters is followed: `cfg.url` reads the key `url` of `cfg`, and nothing of `cfg.path`. Where an
operation is not understood, the whole of each operand counts. This file knows nothing of facts.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2 import nodes

from ..internals.versions import is_template
from ..templates import LOOKUP_FUNCTIONS, UNKNOWN, parse, referent, sole_expression

Variables = Mapping[str, Any]
Keys = tuple[Any, ...]
"""A part of a value, as the keys that lead to it, such as ("url",). UNKNOWN stands for any key.

The keys of a list are those of each of its items, so an index is no step.
"""
Flow = tuple[Any, Keys]
"""A value or a syntax tree, and the part of it that flows on."""

WHOLE: Keys = ()
ANY_VARIABLE = nodes.Name("vars", "load")
# Through these operations, each key of the result comes from the same key of an operand.
KEEP_KEYS = {
    *("Template", "Output", "Or", "Add", "List", "Tuple"),
    *("combine", "d", "default", "mandatory", "ternary"),
    *("first", "last", "random", "list", "flatten", "product", "zip", "reverse", "sort", "union", "unique"),
    *("reject", "rejectattr", "select", "selectattr"),
    *("with_flattened", "with_items", "with_list", "with_nested", "with_together"),
}


def variables_read(value: Any, keys: Keys, variables: Variables) -> Iterator[tuple[str, Keys]]:
    """Yield each variable that a part of an untemplated value or a syntax tree reads, with the part that is read.

    The values of those variables are not followed in turn. `variables` only serve to resolve keys, as in `a[b]`.
    """
    if isinstance(value, nodes.Name):
        yield value.name, keys
        return
    for source, part in _sources(value, keys, variables):
        yield from variables_read(source, part, variables)


def lookup_names(call: nodes.Call, variables: Variables) -> list[Any]:
    """Return the short names of the lookups that a call may run, with UNKNOWN for a name that is computed.

    The list is empty if the call is not one of `lookup`, `query` or `q`.
    """
    if not (isinstance(call.node, nodes.Name) and call.node.name in LOOKUP_FUNCTIONS):
        return []
    names = _possible_keys(call.args[0], variables) if call.args else [UNKNOWN]
    return [name.rpartition(".")[2] if isinstance(name, str) else UNKNOWN for name in names] or [UNKNOWN]


def lookup_terms(call: nodes.Call) -> list[nodes.Node]:
    """Return the positional arguments that follow a lookup's name."""
    return [*call.args[1:], *filter(None, [call.dyn_args])]


def _sources(value: Any, keys: Keys, variables: Variables) -> Iterator[Flow]:
    """Yield what flows directly into a part of a value."""
    if is_template(value):
        yield parse(value), keys
    elif isinstance(value, nodes.Node):
        yield from _sources_of_node(value, keys, variables)
    elif isinstance(value, Mapping):
        wanted = value.keys() if not keys or keys[0] is UNKNOWN else value.keys() & {keys[0]}
        yield from ((value[key], keys[1:]) for key in wanted)
    elif isinstance(value, (list, tuple)):
        yield from ((item, keys) for item in value)


def _sources_of_node(node: nodes.Node, keys: Keys, variables: Variables) -> Iterator[Flow]:
    """Yield the parts of a Jinja expression that its value comes from, each with the keys that are read of it."""
    keywords = {keyword.key: keyword.value for keyword in getattr(node, "kwargs", ())}
    yield [keywords, getattr(node, "dyn_kwargs", None)], WHOLE

    if isinstance(node, nodes.Const):
        # A lookup templates its terms once more, so a constant can be a template.
        has_template = isinstance(node.value, str) and "{{" in node.value
        yield (parse(node.value) if has_template else node.value), keys
    elif isinstance(node, nodes.Dict) and all(isinstance(pair.key, nodes.Const) for pair in node.items):
        yield {referent(pair.key, {}): pair.value for pair in node.items}, keys
    elif isinstance(node, nodes.CondExpr):
        yield node.test, WHOLE
        yield [node.expr1, node.expr2], keys
    elif isinstance(node, (nodes.Include, nodes.Import, nodes.FromImport, nodes.Extends)):
        yield [*node.iter_child_nodes(), ANY_VARIABLE], WHOLE
    elif isinstance(node, nodes.Call) and (lookups := lookup_names(node, variables)):
        yield node.args[:1], WHOLE  # Whoever chooses the lookup also chooses its result.
        for lookup in lookups:
            yield from _sources_of_lookup(lookup, lookup_terms(node), keys, variables)
    else:
        name, operands = _operation(node)
        yield from _sources_of_operation(name, operands, referent(keywords.get("attribute"), {}), keys, variables)


def _operation(node: nodes.Node) -> tuple[str, list[Any]]:
    """Return what a node does, and to what. `a.b` and `a[b]` are both `get`, and `map('f')` is `f`."""
    if isinstance(node, nodes.Getattr):
        return "get", [node.node, node.attr]
    if isinstance(node, nodes.Getitem):
        return "get", [node.node, node.arg]
    if not isinstance(node, (nodes.Filter, nodes.Call)):
        return type(node).__name__, list(node.iter_child_nodes())
    arguments = [*node.args, *filter(None, [node.dyn_args])]
    if isinstance(node, nodes.Filter):
        name = node.name.removeprefix("ansible.builtin.")
        if name == "map" and arguments and isinstance(arguments[0], nodes.Const):
            return str(arguments[0].value).rpartition(".")[2], [node.node, *arguments[1:]]
        return name, [node.node, *arguments]
    if isinstance(node.node, nodes.Getattr):  # It calls a method, as in `a.items()`.
        return node.node.attr, [node.node.node, *arguments]
    return "Call", [node.node, *arguments]


def _sources_of_lookup(name: Any, terms: list[Any], keys: Keys, variables: Variables) -> Iterator[Flow]:
    """Yield what flows into a lookup's result. Two lookups read variables that their terms do not show."""
    if name == "vars":
        yield from _at_path(ANY_VARIABLE, [terms], keys, variables)
    elif name == "template":
        files = [_template_file(file, variables) or ANY_VARIABLE for file in _possible_keys(terms, variables)]
        yield [terms, files], WHOLE
    elif name is UNKNOWN:  # It may be either of the two, if a term names a variable or a template.
        literals = [term for term in _possible_keys(terms, variables) if isinstance(term, str)]
        yield from ((ANY_VARIABLE, (term,)) for term in literals)
        yield [terms, [_template_file(term, variables) for term in literals]], WHOLE
    else:
        yield from _sources_of_operation(f"with_{name}", terms, UNKNOWN, keys, variables)


def _sources_of_operation(
    name: str, operands: list[Any], attribute: Any, keys: Keys, variables: Variables
) -> Iterator[Flow]:
    """Yield what flows into the result of a filter, a method or a lookup. `attribute` is the keyword of `map`."""
    subject, arguments = operands[:1], operands[1:]
    if name in KEEP_KEYS:
        yield operands, keys
    elif name == "get":
        yield from _at_path(subject, arguments[:1], keys, variables)
        yield arguments[1:], keys  # This is the default of `a.get(b, default)`.
    elif name == "extract" and arguments:
        container, further = arguments[0], arguments[1:]
        if further and isinstance(further[0], nodes.List):
            further = further[0].items
        yield from _at_path(container, [*subject, *further], keys, variables)
    elif name == "map" and isinstance(attribute, str):
        yield from _at_path(subject, attribute.split("."), keys, variables)
    elif name in ("subelements", "with_subelements") and arguments and isinstance(referent(arguments[0], {}), str):
        yield subject, keys
        yield from _at_path(subject, referent(arguments[0], {}).split("."), keys, variables)
    elif name in ("items", "values", "dictsort"):
        yield operands, (UNKNOWN, *keys)
    elif name in ("dict2items", "with_dict"):
        # An item's `key` comes from none of the values, and its `value` from any of them.
        yield operands, (keys if keys[:1] == ("key",) else (UNKNOWN, *keys[1:]))
    else:
        yield operands, WHOLE


def _at_path(container: Any, path: Sequence[Any], keys: Keys, variables: Variables) -> Iterator[Flow]:
    """Yield what flows into a part of `container[a][b]`, where `path` holds the expressions `a` and `b`."""
    yield path, WHOLE
    parts = [keys]
    for step in reversed(path):
        choices = _possible_keys(step, variables)
        deeper = [(key, *part) for key in choices for part in parts]
        may_be_index = any(not isinstance(key, str) or key.isdigit() for key in choices)
        parts = deeper + parts if may_be_index else deeper
    yield from ((container, part) for part in parts)


def _possible_keys(written: Any, variables: Variables, depth: int = 0) -> list[Any]:
    """Return the keys that an expression, or a list of expressions, may stand for. Any of them may be UNKNOWN."""
    if depth > 32:  # A variable may be defined by itself.
        return [UNKNOWN]
    if isinstance(written, list):
        return [key for item in written for key in _possible_keys(item, variables, depth + 1)]
    if isinstance(written, nodes.Filter) and written.name in ("last", "list", "random", "sort"):
        return _possible_keys(written.node, variables, depth + 1)
    if isinstance(written, nodes.Node):
        return _possible_keys(referent(written, variables), variables, depth + 1)
    if isinstance(written, str) and "{" in written:
        return _possible_keys(sole_expression(written), variables, depth + 1)
    return [written if isinstance(written, (str, int)) else UNKNOWN]


def _template_file(name: Any, variables: Variables) -> nodes.Node | None:
    """Return the syntax tree of the file that the `template` lookup would read, or None if it is not found."""
    if not isinstance(name, str):
        return None
    for folder in variables.get("ansible_search_path", ()):
        for file in (Path(folder, "templates", name), Path(folder, name)):
            if os.path.isfile(file):
                return parse(file.read_text(errors="replace"))
    return None
