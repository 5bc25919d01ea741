# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Reads a template's syntax. Nothing here evaluates one, so no lookup runs twice."""

from __future__ import annotations

import functools
import os
import re
import traceback
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
from jinja2 import nodes

UNKNOWN: Any = object()
LOOKUP = ("lookup", "query", "q")
# Through these filters, a key of the result comes from the same key of the input or of an argument.
KEEP_KEYS = re.compile(r"combine|d|default|flatten|list|mandatory|(reject|select)(attr)?|reverse|sort|unique")

Keys = tuple[Any, ...]
"""The part of a value that matters, such as ("url",). UNKNOWN stands for any key, and a number for any index."""
ANY_VARIABLE: tuple[nodes.Node, Keys] = (nodes.Name("vars", "load"), ())


@functools.lru_cache(maxsize=1024)
def parse(text: str) -> nodes.Node:
    """Return a template's tree. Of one that plain Jinja cannot read, every word is taken for a variable."""
    parser = jinja2.Environment(extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"], keep_trailing_newline=True)
    try:
        return parser.parse(re.sub(r"\\.", "_", text))  # Ansible allows escapes that Jinja does not.
    except jinja2.TemplateSyntaxError:
        return nodes.Concat([nodes.Name(word, "load") for word in re.findall(r"\w+", text)])


def sole_expression(text: str) -> nodes.Node | None:
    """Return the expression of a template that is nothing else."""
    parts = list(parse(text).iter_child_nodes())
    return (
        parts[0].nodes[0] if len(parts) == 1 and isinstance(parts[0], nodes.Output) and not parts[0].nodes[1:] else None
    )


def referent(node: nodes.Node | None, variables: Mapping[str, Any]) -> Any:
    """Return the untemplated value of a constant or of a path such as `a.b[c]`, or UNKNOWN."""
    if isinstance(node, nodes.Const):
        return node.value
    if isinstance(node, nodes.Name) and node.name != "hostvars":  # To read that one is to evaluate.
        return variables.get(node.name, UNKNOWN)
    if isinstance(node, nodes.Filter) and node.name in ("d", "default") and not (node.args[1:] or node.kwargs):
        return referent(node.node, variables)
    if isinstance(node, nodes.Filter) and node.name == "first":
        return referent(nodes.Getitem(node.node, nodes.Const(0), "load"), variables)
    if isinstance(node, (nodes.Concat, nodes.Add)):
        parts = [_key(part, variables) for part in node.iter_child_nodes()]
        return "".join(parts) if all(isinstance(part, str) for part in parts) else UNKNOWN
    if isinstance(node, (nodes.Getattr, nodes.Getitem)):
        whole = referent(node.node, variables)
        key = node.attr if isinstance(node, nodes.Getattr) else _key(node.arg, variables)
        if isinstance(whole, Mapping):
            return whole.get(key, UNKNOWN)
        if isinstance(whole, list) and isinstance(key, int) and -len(whole) <= key < len(whole):
            return whole[key]
    return UNKNOWN


def _key(node: nodes.Node, variables: Mapping[str, Any]) -> Any:
    key = referent(node, variables)
    return key if isinstance(key, int) or (isinstance(key, str) and "{" not in key) else UNKNOWN


def references(node: nodes.Node, keys: Keys, variables: Mapping[str, Any]) -> Iterator[tuple[str, Keys]]:
    """Yield each variable, with the part of it, that may go into that part of a template's value."""
    if isinstance(node, nodes.Name):
        yield node.name, keys
    for child, part in _inputs(node, keys, variables):
        yield from references(child, part, variables)


def _inputs(node: nodes.Node, keys: Keys, variables: Mapping[str, Any]) -> list[tuple[nodes.Node, Keys]]:
    """Return a node's children, each with the part that counts. Of what is not understood here, all counts."""
    whole: list[tuple[nodes.Node, Keys]] = [(child, ()) for child in node.iter_child_nodes()]
    name = node.name.removeprefix("ansible.builtin.") if isinstance(node, nodes.Filter) else ""
    if isinstance(node, (nodes.Template, nodes.Output, nodes.Or, nodes.Add)) or KEEP_KEYS.fullmatch(name):
        return [(child, keys) for child, _all in whole]
    if name in ("first", "last"):
        return [(whole[0][0], (0, *keys))]
    if isinstance(node, nodes.Filter) and node.args[1:] and node.args[1] == nodes.Name("hostvars", "load"):
        below = (_key(node.args[2], variables),) if node.args[2:] else in_item(keys)
        return [whole[0], (node.args[1], (UNKNOWN, *below))]  # map('extract', hostvars, KEY)
    if isinstance(node, nodes.Filter) and name == "map" and node.kwargs and node.kwargs[0].key == "attribute":
        attribute = _key(node.kwargs[0].value, variables)
        path = attribute.split(".") if isinstance(attribute, str) and not attribute[-1:].isdigit() else None
        return [(whole[0][0], (0, *path, *in_item(keys)) if path else ()), *whole[1:]]
    if isinstance(node, (nodes.Include, nodes.Import, nodes.FromImport, nodes.Extends)):
        return [*whole, ANY_VARIABLE]
    if isinstance(node, nodes.Getattr):
        return [(node.node, (node.attr, *keys))]
    if isinstance(node, nodes.Getitem) and not isinstance(node.arg, nodes.Slice):
        return [(node.node, (_key(node.arg, variables), *keys)), (node.arg, ())]
    if isinstance(node, nodes.CondExpr):
        return [whole[0], *((branch, keys) for branch, _all in whole[1:])]
    if isinstance(node, nodes.List):
        return [(item, in_item(keys)) for item in node.items]
    if isinstance(node, nodes.Dict) and all(isinstance(pair.key, nodes.Const) for pair in node.items):
        return [(pair.value, keys[1:]) for pair in node.items if is_wanted(referent(pair.key, variables), keys)]
    if isinstance(node, nodes.Const) and "{{" in str(node.value):  # Lookups template their terms again.
        return [(parse(node.value), keys)]
    if isinstance(node, nodes.Call) and isinstance(node.node, nodes.Getattr):
        is_get = node.node.attr == "get" and node.args
        return [(node.node.node, (_key(node.args[0], variables), *keys) if is_get else ()), *whole[1:]]
    if isinstance(node, nodes.Call) and _lookup_name(node) == "vars":
        return [*whole, *((nodes.Name("vars", "load"), (_key(term, variables), *keys)) for term in node.args[1:])]
    if isinstance(node, nodes.Call) and _lookup_name(node) == "template":
        return [*whole, *(_in_file(_key(term, variables), variables) for term in node.args[1:])]
    return whole


def _in_file(name: Any, variables: Mapping[str, Any]) -> tuple[nodes.Node, Keys]:
    folders = variables.get("ansible_search_path", ()) if isinstance(name, str) else ()
    files = (Path(folder, below, name) for folder in folders for below in ("templates", ""))
    return next(((parse(file.read_text(errors="replace")), ()) for file in files if file.is_file()), ANY_VARIABLE)


def is_wanted(key: Any, keys: Keys) -> bool:
    return not keys or keys[0] in (key, UNKNOWN)


def in_item(keys: Keys) -> Keys:
    """Return the part of each item, for a part of a list. A key passes through, as it does where lists are merged."""
    return keys if keys and isinstance(keys[0], str) else keys[1:]


def keyword_sources(text: str, lookup: str, spellings: Sequence[str], variables: Mapping[str, Any]) -> list[nodes.Node]:
    """Return the expressions that give an option to a lookup, with what the template assigns to the names in them."""
    tree = parse(text if "{{" in text or "{%" in text else f"{{{{ {text} }}}}")
    found: list[nodes.Node] = []
    for call in tree.find_all(nodes.Call):
        if _lookup_name(call) == lookup:
            found += [keyword.value for keyword in call.kwargs if keyword.key in spellings]
            found += [nodes.Getattr(call.dyn_kwargs, name, "load") for name in spellings if call.dyn_kwargs]
            found += [part for term in call.args[1:] for part in _word(term, spellings, variables)]
    bindings: list[tuple[Sequence[nodes.Node], Sequence[nodes.Node]]] = [
        *(([each.target], [each.node]) for each in tree.find_all(nodes.Assign)),
        *(([each.target], [each.iter]) for each in tree.find_all(nodes.For)),
        *((each.args, _calls_of(each.name, tree)) for each in tree.find_all(nodes.Macro)),
    ]
    while met := [binding for binding in bindings if _names(binding[0]) & _names(found)]:
        bindings = [binding for binding in bindings if binding not in met]
        found += [value for _targets, values in met for value in values]
    return found


def _word(term: nodes.Node, spellings: Sequence[str], variables: Mapping[str, Any]) -> Iterator[nodes.Node]:
    """Yield the parts of a term that make up a word such as `url=ADDRESS`."""
    is_inside = False
    for part in term.nodes if isinstance(term, nodes.Concat) else [term]:
        known = referent(part, variables)
        text = known if isinstance(known, str) else re.sub(r"\s", "", repr(part))
        start = re.search(rf"(?:{'|'.join(spellings)})=(.*)", text, re.DOTALL)
        if start or is_inside:
            yield part
            is_inside = not (isinstance(part, nodes.Const) and " " in (start[1] if start else text))


def files_being_rendered() -> str:
    """Return the text of the template files on the call stack, which Jinja marks for its own tracebacks."""
    paths = set()
    for frame, _line in traceback.walk_stack(None):
        if template := frame.f_globals.get("__jinja_template__"):
            paths |= {str(template.filename), str(frame.f_locals.get("context", {}).get("template_fullpath"))}
    return "".join(Path(path).read_text(errors="replace") for path in paths if os.path.isfile(path))


def _names(expressions: Sequence[nodes.Node]) -> set[str]:
    return {name for node in expressions for name, _keys in references(node, (), {})}


def _calls_of(macro: str, tree: nodes.Node) -> list[nodes.Call]:
    return [call for call in tree.find_all(nodes.Call) if f"'{macro}'" in repr(call.node)]


def _lookup_name(call: nodes.Call) -> str | None:
    is_lookup = isinstance(call.node, nodes.Name) and call.node.name in LOOKUP and call.args
    return str(referent(call.args[0], {})).rpartition(".")[2] if is_lookup else None
