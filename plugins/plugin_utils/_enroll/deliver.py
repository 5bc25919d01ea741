# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Hands a trusted node its secrets and its certificate. They pass from Vault through memory to the node's stdin."""

from __future__ import annotations

import base64
import json
from typing import Any

from .._aws.refusal import printable
from .._errors import GatehouseError
from .._imports.require import require
from .node import Node


def deliver(node: Node, settings: dict[str, Any], identity: dict[str, Any]) -> dict[str, Any]:
    """Nothing is written until everything has been fetched, and the node's request has passed."""
    files = [(_place(secret), _content(node, secret)) for secret in settings["secrets"]]
    changed: list[str] = []
    if wanted := settings["certificate"]:
        changed, certificate = _certificate(node, wanted, identity["certificate_names"])
        files.append((_place(wanted), certificate))
    if files:
        contents = [base64.b64encode(content.encode()).decode() for _where, content in files]
        written = _on_node(node, {"files": [where for where, _text in files], "contents": contents}, secret=True)
        changed += [where["dest"] for where, _text in files if where["dest"] in written.get("files", [])]
    return {"changed": bool(changed), "files": changed}


def _place(wanted: dict[str, Any]) -> dict[str, Any]:
    return {name: wanted[name] for name in ("dest", "owner", "group", "mode")}


def _content(node: Node, secret: dict[str, Any]) -> str:
    value = node.lookup("vault_secret", secret["path"], **({"field": secret["field"]} if secret["field"] else {}))
    if isinstance(value, str):
        return value
    return json.dumps(value, indent=2, sort_keys=True, ensure_ascii=False) + ("" if secret["field"] else "\n")


def _certificate(node: Node, wanted: dict[str, Any], names: list[str]) -> tuple[list[str], str]:
    """Return the key's path if that file changed, and the certificate that the node should have."""
    require("cryptography")
    from . import certificate

    request = {
        "key": _place({**wanted, "dest": wanted["key_dest"], "mode": wanted["key_mode"]}),
        "key_type": wanted["key_type"],
        "common_name": names[0],
        "alternative_names": certificate.alternative_names(names),
        "certificate": wanted["dest"],
    }
    found = _on_node(node, {"request": request})
    changed = [wanted["key_dest"]] if found.get("changed") else []
    # In check mode nothing is made or signed, and an empty text stands for the certificate that would be.
    if node.check_mode and not found.get("csr"):
        return changed, ""
    csr = certificate.checked_request(found.get("csr"), names)
    if certificate.still_serves(found.get("certificate"), csr, names):
        return changed, str(found["certificate"])
    if node.check_mode:
        return changed, ""

    kinds = [name.partition(":") for name in certificate.alternative_names(names)]
    data = {
        "csr": certificate.as_pem(csr),
        "common_name": names[0],
        # Vault would otherwise add a common name that is an address as a DNS name.
        "exclude_cn_from_sans": True,
        "alt_names": ",".join(name for kind, _colon, name in kinds if kind == "DNS"),
        "ip_sans": ",".join(name for kind, _colon, name in kinds if kind == "IP"),
        **({"ttl": wanted["ttl"]} if wanted["ttl"] else {}),
    }
    signed = node.lookup("vault_write", f"{wanted['mount'].strip('/')}/sign/{wanted['role']}", data=data)["data"]
    return changed, "\n".join([signed["certificate"], *signed.get("ca_chain", [signed["issuing_ca"]]), ""])


def _on_node(node: Node, arguments: dict[str, Any], *, secret: bool = False) -> dict[str, Any]:
    result = node.run("_node_files", arguments, secret=secret)
    if result.get("failed"):
        raise GatehouseError(f"Delivery failed on the node: {printable(result.get('msg', ''))}")
    return result
