# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Delivers a host's secrets and certificates, for the role node_enroll and for the task vault_certificate.

A delivery has five steps, and no file on the host changes before the fourth:

1. Fetch the secrets. They pass from Vault through memory to the module's standard input.
2. Survey the node's certificates, check its signing requests, and have Vault sign what is due.
3. Write to the registry what the node is about to get.
4. Install all the files together.
5. Revoke the certificates that a rotation has replaced.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .._ansible.options import load_lookup
from .._imports.require import require
from .._util.errors import GatehouseError
from .._vault.worker.request import Ask, asking, resolve
from . import revocation, rotation
from .files import Place, check_places, place
from .keys import check_key_bits
from .names import Names, names_of, names_of_task
from .node import Node
from .node_files import NodeFiles
from .recorder import Entry, Recorder

# Each worker pays for what it imports, so a kind of certificate is imported only where it is wanted.
if TYPE_CHECKING:
    from .host_certificate import HostCertificates
    from .tls import TlsCertificate

Json = dict[str, Any]

# Delivery has the settings of a lookup. Ansible imports an action in its main process, so workers inherit this one.
_VAULT_LOOKUP = load_lookup("vault_read", templar=None)._load_name


@dataclasses.dataclass(frozen=True)
class _Secret:
    """Holds a secret that has been fetched. Its `entry` for the registry holds no value."""

    place: Place
    content: str = dataclasses.field(repr=False)
    entry: Entry


def check_settings(settings: Mapping[str, Any]) -> None:
    """Raise an error for a mistake in the role's variables for delivery, before the host is contacted."""
    certificate, login = settings["certificate"], settings["login"]
    check_places("node_enroll", settings["secrets"], certificate, login)
    for options in filter(None, (certificate, login)):
        check_key_bits("node_enroll", options)
    if login and not settings["registry"]:
        raise GatehouseError(
            "node_enroll_login needs the registry, without which the login could never be withdrawn. "
            "Set node_enroll_registry to a folder in KV version 2, such as secret/nodes."
        )
    if (
        login
        and certificate
        and all(login[name].strip("/") == certificate[name].strip("/") for name in ("mount", "role"))
    ):
        raise GatehouseError(
            "node_enroll_certificate and node_enroll_login have the same PKI role, so the TLS certificate could log in "
            "to Vault. Give node_enroll_login a mount whose CA signs nothing but logins."
        )


def deliver(node: Node, settings: Json, identity: Json, recorder: Recorder | None = None) -> Json:
    """Deliver what the role's variables ask for to a verified node. Return `changed`, and the `files` that changed."""
    vault = functools.partial(_ask_vault, node)
    secrets = [_fetch(vault, secret) for secret in settings["secrets"]]

    names: dict[str, Names] = {}
    if settings["certificate"]:
        names["certificate"] = names_of(*identity["certificate_names"])
    if settings["login"]:
        # Vault names the node's entity after the common name. A login needs no other name.
        names["login"] = Names(identity["id"])
    tls = {
        name: _tls_certificate(node, vault, {**settings[name], "rotate": settings["rotate"]}, names[name], recorder)
        for name in names
    }

    ssh = None
    if settings["host_certificate"]:
        from .host_certificate import HostCertificates

        ssh = HostCertificates(vault, settings, identity)
    return _deliver(node, vault, secrets, tls, ssh, recorder)


def certify(node: Node, vault: Ask, options: Json) -> Json:
    """Perform the task vault_certificate, and return its result."""
    check_places("vault_certificate", [], options)
    check_key_bits("vault_certificate", options)
    names = names_of_task(options["common_name"], options["alt_names"], options["ip_sans"])
    tls = _tls_certificate(node, vault, options, names, recorder=None)
    with rotation.one_at_a_time(node.name, options["key_dest"]) if options["rotate"] else contextlib.nullcontext():
        result = _deliver(node, vault, secrets=[], tls={"certificate": tls}, ssh=None, recorder=None)
    return result | (tls.chosen.describe() if tls.chosen else {})


def _deliver(
    node: Node,
    vault: Ask,
    secrets: Sequence[_Secret],
    tls: Mapping[str, TlsCertificate],
    ssh: HostCertificates | None,
    recorder: Recorder | None,
) -> Json:
    """Take the steps from the survey on."""
    files = NodeFiles(node)
    try:
        found = files.survey({name: each.question for name, each in tls.items()}, ssh.question if ssh else None)
        # All requests are checked first, so that nothing at all is signed for a host that forges one.
        for name, each in tls.items():
            each.examine(found["tls"][name], ask_again=functools.partial(files.survey_one, name))
        to_revoke = [entry for each in tls.values() for entry in each.to_revoke]
        revocation.check_permitted(vault, to_revoke)
        tls_due = {name: due for name, each in tls.items() if (due := each.due())}
        ssh_due = ssh.due(found, check_mode=node.check_mode) if ssh else None

        recorded = False
        if recorder:
            certificates = [entry for each in tls.values() for entry in each.entries()]
            certificates += ssh.entries() if ssh else []
            recorded = recorder.add(secrets=[secret.entry for secret in secrets], certificates=certificates)
        changed = files.install([(secret.place, secret.content) for secret in secrets], tls_due, ssh_due)
    except GatehouseError:
        files.discard()
        raise

    result = {"changed": bool(recorded or changed or to_revoke), "files": changed}
    try:
        revocation.revoke(vault, to_revoke, recorder)
    except GatehouseError as error:
        error.fields |= result
        raise
    return result


def _tls_certificate(node: Node, vault: Ask, options: Json, names: Names, recorder: Recorder | None) -> TlsCertificate:
    require("cryptography")
    from .tls import TlsCertificate

    return TlsCertificate(vault, options, names, check_mode=node.check_mode, recorder=recorder)


def _ask_vault(node: Node, operation: str, options: Json) -> Json:
    """Perform an operation with the node's Vault settings.

    They are evaluated anew each time, as for a lookup, because a template may make a credential that works only once.
    """
    return asking(resolve(node.options_of(_VAULT_LOOKUP)), check_mode=node.check_mode)(operation, options)


def _fetch(vault: Ask, secret: Json) -> _Secret:
    """Read one of node_enroll_secrets. A value that is not a string is delivered as JSON."""
    found = vault("secret_get", {name: secret[name] for name in ("path", "field") if secret[name] is not None})
    content = found["value"]
    if not isinstance(content, str):
        content = json.dumps(content, indent=2, sort_keys=True, ensure_ascii=False) + ("" if secret["field"] else "\n")
    entry = {
        "path": secret["path"],
        "field": secret["field"],
        "version": found["version"],
        "created_time": found["created_time"],
    }
    return _Secret(place(secret), content, entry)
