# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Hands a host its secrets and its certificates. They pass from Vault through memory to the host's stdin.

One module run asks what certificates there are, and one writes. Each is left out if it has nothing to do.
"""

from __future__ import annotations

import base64
import json
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from .._ansible.options import load_lookup
from .._imports.require import require
from .._util.errors import GatehouseError
from .._util.refusal import printable
from .._vault.worker.request import Ask, asking, resolve
from .files import Place, check_places, place
from .node import Node

# Delivery has the settings of a lookup. Ansible imports an action in its main process, so workers inherit this one.
_VAULT_LOOKUP = load_lookup("vault_read", templar=None)._load_name


class Certificates(Protocol):
    question: dict[str, Any]

    def due(self, found: Mapping[str, Any], *, check_mode: bool) -> dict[str, Any] | None: ...


def deliver(node: Node, settings: dict[str, Any], identity: dict[str, Any]) -> dict[str, Any]:
    secrets = [(place(secret), _content(_vault(node), secret)) for secret in settings["secrets"]]
    kinds: dict[str, Certificates] = {}
    # Each worker compiles what it imports, so a kind of certificate is imported only where it is wanted.
    if settings["certificate"]:
        require("cryptography")
        from .tls import TlsCertificate

        kinds["tls"] = TlsCertificate(_vault(node), settings["certificate"], identity["certificate_names"])
    # This kind comes second, so that nothing is signed for a host that forges its request.
    if settings["host_certificate"]:
        from .host_certificate import HostCertificates

        kinds["ssh"] = HostCertificates(_vault(node), settings, identity)
    return _install(node, kinds, secrets)


def certify(node: Node, vault: Ask, wanted: dict[str, Any]) -> dict[str, Any]:
    """Return the result of the task vault_certificate."""
    require("cryptography")
    from .certificate import describe, requested_names
    from .tls import TlsCertificate

    check_places("vault_certificate", [], wanted)
    tls = TlsCertificate(vault, wanted, requested_names(wanted["common_name"], wanted["alt_names"], wanted["ip_sans"]))
    result = _install(node, {"tls": tls})
    return result | (describe(tls.chain) if tls.chain else {})


def _install(
    node: Node, kinds: Mapping[str, Certificates], secrets: Sequence[tuple[Place, str]] = ()
) -> dict[str, Any]:
    """Nothing is written until everything has been fetched, and the host's request has passed."""
    questions = {name: kind.question for name, kind in kinds.items()}
    found = _on_node(node, {"step": "survey", **questions}) if kinds else {}
    changed = [questions["tls"]["key"]["dest"]] if "tls" in kinds and found.get("changed") else []

    due = {name: kind.due(found, check_mode=node.check_mode) for name, kind in kinds.items()}
    if secrets or any(due.values()):
        files = {
            "files": [where for where, _text in secrets],
            "contents": [base64.b64encode(text.encode()).decode() for _where, text in secrets],
        }
        written = _on_node(node, {"step": "install", **files, **due}, secret=bool(secrets)).get("files")
        changed += map(printable, written if isinstance(written, list) else [])
    return {"changed": bool(changed), "files": list(dict.fromkeys(changed))}


def _vault(node: Node) -> Ask:
    """Settings are evaluated anew each time, as for a lookup: a template may make a credential that is good once."""
    return asking(resolve(node.options_of(_VAULT_LOOKUP)), check_mode=node.check_mode)


def _content(vault: Ask, secret: dict[str, Any]) -> str:
    value = vault("secret_get", {name: secret[name] for name in ("path", "field") if secret[name] is not None})["value"]
    if isinstance(value, str):
        return value
    return json.dumps(value, indent=2, sort_keys=True, ensure_ascii=False) + ("" if secret["field"] else "\n")


def _on_node(node: Node, arguments: dict[str, Any], *, secret: bool = False) -> dict[str, Any]:
    result = node.run("_node_files", arguments, secret=secret)
    if result.get("failed"):
        raise GatehouseError(f"Delivery failed on the node: {printable(result.get('msg', ''), 800)}")
    return result
