# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Finds the expression that a template wrote for one of a lookup's options.

Ansible hands a lookup only the values of its arguments, and a value does not show whether it came from a fact. But
whatever renders a template holds its text, further up the call stack. No public interface gives that text.
"""

from __future__ import annotations

import collections
import re
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from jinja2 import nodes

from ..internals.versions import is_template
from ..templates import UNKNOWN, parse, referent
from .dataflow import Variables, lookup_names, lookup_terms


def templates_being_rendered() -> list[nodes.Node]:
    """Return the syntax tree of every text on the call stack that could hold the running lookup's call."""
    texts: set[str] = set()
    for frame, _line in traceback.walk_stack(None):
        texts.update(text for text in frame.f_locals.values() if isinstance(text, str) and "(" in text)
        # Of a file that another has included, Jinja keeps only the name.
        file = Path(getattr(frame.f_globals.get("__jinja_template__"), "filename", None) or "")
        if file.is_file():
            texts.add(file.read_text(errors="replace"))
    # A condition, as in `when`, is written without braces.
    return [parse(text if re.search(r"\{[{%]", text) else f"{{{{ {text} }}}}") for text in sorted(texts)]


def local_variables(tree: nodes.Node) -> dict[str, list[Any]]:
    """Return the variables that a template defines for itself, each with every expression that it may be given."""
    found: dict[str, list[Any]] = {}
    for target, source in _assignments(tree):
        for name in target.items if isinstance(target, nodes.Tuple) else [target]:
            found.setdefault(getattr(name, "name", ""), []).append(source)
    return found


def option_expressions(
    tree: nodes.Node, lookup: str, spellings: Sequence[str], variables: Variables, *, in_term: bool
) -> list[Any]:
    """Return what each call that may be of `lookup` has written for the option with these spellings.

    With `in_term`, the option is a word such as `url=ADDRESS` in a term. Otherwise it is a keyword argument.
    """
    # A lookup's name may be a variable, and the template's own variables hide the play's.
    visible = collections.ChainMap(dict.fromkeys(local_variables(tree), UNKNOWN), variables)  # type: ignore[arg-type]
    found: list[Any] = []
    for call in tree.find_all(nodes.Call):
        if {lookup.rpartition(".")[2], UNKNOWN}.intersection(lookup_names(call, visible)):
            found += _in_words(lookup_terms(call), spellings, variables) if in_term else _in_keywords(call, spellings)
    return found


def _assignments(tree: nodes.Node) -> Iterator[tuple[nodes.Node, Any]]:
    """Yield the target and the source of everything in a template that binds a name."""
    yield from ((each.target, each.node) for each in tree.find_all(nodes.Assign))
    yield from ((each.target, each.body) for each in tree.find_all(nodes.AssignBlock))
    yield from ((each.target, each.iter) for each in tree.find_all(nodes.For))
    yield from (pair for each in tree.find_all(nodes.With) for pair in zip(each.targets, each.values))
    for keyword in tree.find_all(nodes.Keyword):
        if keyword.key == "template_vars":  # The `template` lookup takes it as `dict(a=b)` or as `{'a': b}`.
            for argument in keyword.find_all(nodes.Keyword):
                yield nodes.Name(argument.key, "param"), argument.value
            for pair in keyword.find_all(nodes.Pair):
                yield nodes.Name(referent(pair.key, {}), "param"), pair.value
    for macro in tree.find_all(nodes.Macro):
        yield from zip(reversed(macro.args), reversed(macro.defaults))
        for call in tree.find_all(nodes.Call):
            if f"'{macro.name}'" in repr(call.node):  # An imported macro is called as `module.name()`.
                yield from zip(macro.args, call.args)
                yield from ((name, _in_keywords(call, [name.name])) for name in macro.args)


def _in_keywords(call: nodes.Call, spellings: Sequence[str]) -> list[nodes.Node]:
    """Return the expressions that a call passes under one of these keywords, directly or through `**mapping`."""
    found: list[nodes.Node] = [keyword.value for keyword in call.kwargs if keyword.key in spellings]
    if call.dyn_kwargs:
        found += [nodes.Getattr(call.dyn_kwargs, name, "load") for name in spellings]
    return found


def _in_words(terms: list[Any], spellings: Sequence[str], variables: Variables) -> list[Any]:
    """Return the expressions within a word such as `url=ADDRESS`.

    If the playbook wrote no such word, an expression has brought it along, so all of the terms are returned.
    """
    expressions = []

    def outline(node: nodes.Node) -> str:
        """Return the text that the playbook wrote, with a placeholder for each expression."""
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
