# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Parses a template, and finds what a plain path refers to. Nothing here evaluates one, so no lookup runs twice."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping
from typing import Any

import jinja2
from jinja2 import nodes

UNKNOWN: Any = object()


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
