# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Parses a template, and finds the value that a simple expression refers to.

Nothing here evaluates a template, so no lookup in it runs twice.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping
from typing import Any

import jinja2
from jinja2 import nodes

# Stands for a value that only an evaluation could tell.
UNKNOWN: Any = object()
LOOKUP_FUNCTIONS = ("lookup", "query", "q")


@functools.lru_cache(maxsize=1024)
def parse(text: str) -> nodes.Node:
    """Return a template's syntax tree. If plain Jinja cannot read it, every word in it is taken for a variable."""
    parser = jinja2.Environment(extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"], keep_trailing_newline=True)
    try:
        return parser.parse(re.sub(r"\\.", "_", text))  # Ansible allows escapes that Jinja does not.
    except jinja2.TemplateSyntaxError:
        return nodes.Concat([nodes.Name(word, "load") for word in re.findall(r"\w+", text)])


def sole_expression(text: str) -> nodes.Node | None:
    """Return the expression of a template such as `{{ a.b }}`, or None if the template holds anything else too."""
    parts = list(parse(text).iter_child_nodes())
    if len(parts) == 1 and isinstance(parts[0], nodes.Output) and len(parts[0].nodes) == 1:
        return parts[0].nodes[0]
    return None


def referent(node: nodes.Node | None, variables: Mapping[str, Any]) -> Any:
    """Return the untemplated value of a constant or of a path such as `a.b[c]`, or UNKNOWN."""
    if isinstance(node, nodes.Const):
        return node.value
    if isinstance(node, nodes.Name) and node.name != "hostvars":  # Reading from `hostvars` evaluates templates.
        return variables.get(node.name, UNKNOWN)
    if isinstance(node, nodes.Filter) and node.name in ("d", "default") and not (node.args[1:] or node.kwargs):
        return referent(node.node, variables)
    if isinstance(node, nodes.Filter) and node.name == "first":
        return item_of(referent(node.node, variables), 0)
    if isinstance(node, (nodes.Concat, nodes.Add)):
        parts = [_literal(part, variables) for part in node.iter_child_nodes()]
        return "".join(parts) if all(isinstance(part, str) for part in parts) else UNKNOWN
    if isinstance(node, nodes.Getattr):
        return item_of(referent(node.node, variables), node.attr)
    if isinstance(node, nodes.Getitem):
        return item_of(referent(node.node, variables), _literal(node.arg, variables))
    return UNKNOWN


def item_of(container: Any, key: Any) -> Any:
    """Return an item of a mapping or a list, or UNKNOWN if there is none."""
    if isinstance(container, Mapping):
        return container.get(key, UNKNOWN) if isinstance(key, (str, int)) else UNKNOWN
    if isinstance(container, list) and isinstance(key, int) and -len(container) <= key < len(container):
        return container[key]
    return UNKNOWN


def _literal(node: nodes.Node, variables: Mapping[str, Any]) -> Any:
    """Return the number or the plain text that an expression refers to, or UNKNOWN."""
    value = referent(node, variables)
    return value if isinstance(value, int) or (isinstance(value, str) and "{" not in value) else UNKNOWN
