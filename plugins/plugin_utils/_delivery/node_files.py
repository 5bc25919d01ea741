# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Runs the steps of the module `_node_files` on a node: survey, install and discard."""

from __future__ import annotations

import base64
import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

from ansible.errors import AnsibleError

from .._util.errors import GatehouseError
from .._util.refusal import printable
from .files import Place
from .node import Node

Json = dict[str, Any]


class NodeFiles:
    """Makes one delivery's exchanges with the node.

    It tracks what its surveys leave there, so that it can undo them.
    """

    def __init__(self, node: Node) -> None:
        self._node = node
        self._pending: Json = {}
        self._made_folders: list[str] = []

    def survey(self, tls: Mapping[str, Json], ssh: Json | None = None) -> Json:
        """Return the node's present certificates and its CSRs. The result's `tls` has a mapping for each question."""
        if not tls and not ssh:
            return {"tls": {}}
        found = self._run({"step": "survey", "tls": tls, "ssh": ssh})
        answers = {name: _mapping(_mapping(found.get("tls")).get(name)) for name in tls}
        self._pending |= {name: tls[name] for name in tls if answers[name].get("key_is_pending")}
        self._made_folders += _strings(found.get("made_folders"))
        return {**found, "tls": answers}

    def survey_one(self, name: str, question: Json) -> Json:
        """Return the node's answer about one TLS certificate."""
        answer: Json = self.survey({name: question})["tls"][name]
        return answer

    def install(self, secrets: Sequence[tuple[Place, str]], tls: Mapping[str, Json], ssh: Json | None) -> list[str]:
        """Write all the files or none, and return those that changed."""
        if not secrets and not tls and not ssh:
            return []
        arguments = {
            "step": "install",
            "files": [place for place, _text in secrets],
            "contents": [base64.b64encode(text.encode()).decode() for _place, text in secrets],
            "tls": tls,
            "ssh": ssh,
        }
        return [printable(dest) for dest in _strings(self._run(arguments, secret=bool(secrets)).get("files"))]

    def discard(self) -> None:
        """Remove the pending keys after a failure.

        If this fails too, a later run removes them. Its error must not hide the first, which may block the host.
        """
        if self._pending:
            with contextlib.suppress(GatehouseError, AnsibleError):
                self._run({"step": "discard", "tls": self._pending, "made_folders": self._made_folders})

    def _run(self, arguments: Json, *, secret: bool = False) -> Json:
        result = self._node.run("_node_files", arguments, secret=secret)
        if result.get("failed"):
            raise GatehouseError(f"Delivery failed on the node: {printable(result.get('msg', ''), 800)}")
        return result


def _mapping(answer: Any) -> Json:
    """Return a part of the node's answer, or nothing if it has another type than it should."""
    return answer if isinstance(answer, dict) else {}


def _strings(answer: Any) -> list[str]:
    return [str(item) for item in answer] if isinstance(answer, list) else []
