# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Ends a node's own Vault login, which it makes with a client certificate.

That takes two steps, in this order. `block` refuses new logins with a certificate, which revoking it in the PKI does
not. `end` deletes the node's entity, and with that every token of it is refused for good.
"""

from __future__ import annotations

import datetime
from typing import Literal, TypedDict

from ..._imports.require import require
from ..._util.json_values import Json
from .. import mounts
from ..adapter import Identity
from ..client import Client
from ..errors import VaultError
from ..http.messages import Call, Reply
from ..paths import join


class BlockOptions(TypedDict):
    """Holds the options of `block`. `reason` starts the list's name, so that a policy can allow just one of the two."""

    auth: str
    serial_number: str
    reason: Literal["rotated", "withdrawn"]


class EndOptions(TypedDict):
    """Holds the options of `end`. `name` is the common name with which the node logs in."""

    auth: str
    name: str


def block(client: Client, options: BlockOptions) -> Json:
    """Make a `cert` auth method refuse one certificate, by giving it a revocation list with that serial number.

    We do not copy the PKI's list. That one can be out of date or switched off, each issuer has its own, and of two
    racing runs the slower would store an older copy. A list for one certificate never has to change.
    """
    digits = options["serial_number"].replace(":", "")
    path = join("auth", options["auth"], "crls", f"{options['reason']}-{digits}")
    client.fetch(Call("POST", path, {"crl": _revocation_list(int(digits, 16))}))
    return {"changed": True}


def end(client: Client, options: EndOptions) -> Json:
    """Delete the entity that a name has at an auth method. There is none if it has not logged in."""
    mount = client.fetch(Call("GET", join(mounts.ENDPOINT, "auth", options["auth"])))
    if not (accessor := (mount.get("data") or {}).get("accessor")):
        raise VaultError(
            f"The description of auth/{options['auth']} has no accessor, although Vault always gives one. "
            "If a proxy stands in between, run the task against Vault's own address."
        )
    reply: Reply = Identity(client.adapter(is_query=True)).lookup_entity(
        alias_name=options["name"], alias_mount_accessor=accessor
    )
    if reply.status == 204:
        return {"changed": False}
    entity_id = client.accept(reply)["data"]["id"]
    client.accept(Identity(client.adapter()).delete_entity(join(entity_id)))
    return {"changed": True}


def _revocation_list(serial_number: int) -> str:
    """Return a revocation list in PEM, signed with a throwaway key.

    The auth method takes only the serial numbers from a list. It ignores the issuer, the signature and the dates.
    """
    require("cryptography")
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    now = datetime.datetime.now(datetime.timezone.utc)
    entry = x509.RevokedCertificateBuilder().serial_number(serial_number).revocation_date(now).build()
    builder = (
        x509.CertificateRevocationListBuilder()
        .issuer_name(x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "gatehouse.core")]))
        .last_update(now)
        .next_update(now + datetime.timedelta(days=100 * 365))
        .add_revoked_certificate(entry)
    )
    signed = builder.sign(ec.generate_private_key(ec.SECP256R1()), hashes.SHA256())
    return signed.public_bytes(serialization.Encoding.PEM).decode()
