# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The operations on Vault's PKI engine: issuing, signing, looking up and revoking certificates."""

from __future__ import annotations

from typing import TypedDict

from ..._util.json_values import Json, given
from ..adapter import Capabilities, Pki
from ..client import Client
from ..errors import with_advice
from ..http.messages import Call, Reply
from ..paths import join

ADVICE = {
    "not allowed by this role": "Add the name to the PKI role's allowed_domains, and see its allow_subdomains.",
    "IP Subject Alternative Names are not allowed": "Set the PKI role's allow_ip_sans.",
    "unknown role": "Check role and mount.",
}
KEPT_KEY = "A key that is already at key_dest is kept, so also rotate it or remove it."
KEY_ADVICE = {
    "role requires a minimum": f"Set key_bits to that size, or let the token read the PKI role. {KEPT_KEY}",
    "role requires": f"Make key_type and the PKI role's key_type agree. {KEPT_KEY}",
}
NOT_OUR_SIGNATURE = "unable to verify signature on presented cert"


class _Lifetime(TypedDict, total=False):
    """Holds the lifetime to ask for. Without it, the PKI role decides."""

    ttl: str | None


class GenerateOptions(_Lifetime):
    """Holds the options of the task vault_pki_generate_certificate."""

    engine_mount_point: str
    role_name: str
    common_name: str
    alt_names: list[str]
    ip_sans: list[str]
    uri_sans: list[str]
    other_sans: list[str]
    format: str
    private_key_format: str
    exclude_cn_from_sans: bool


class RoleOptions(TypedDict):
    """Names a PKI role."""

    mount: str
    role: str


class SignOptions(RoleOptions, _Lifetime):
    """Holds a signing request. Each alternative name has its type in front, as in `DNS:web.example`."""

    csr: str
    common_name: str
    alternative_names: list[str]


class IssuerOptions(TypedDict):
    """Names an issuer."""

    mount: str
    issuer_ref: str


class CertificateOptions(TypedDict):
    """Names a certificate."""

    mount: str
    serial_number: str


class RevokeOptions(CertificateOptions, total=False):
    """Names a certificate to revoke. One that Vault does not store must also be given whole, as `pem`."""

    pem: str | None


class PathsOptions(TypedDict):
    """Names API paths."""

    paths: list[str]


def generate_certificate(client: Client, options: GenerateOptions) -> Json:
    """Have Vault make a private key and a certificate, and return its whole response."""
    fields = {
        **given(options, ("ttl", "format", "private_key_format", "exclude_cn_from_sans")),
        "alt_names": ",".join(options["alt_names"]),
        "ip_sans": ",".join(options["ip_sans"]),
        "uri_sans": ",".join(options["uri_sans"]),
        "other_sans": ",".join(options["other_sans"]),
    }
    mount, role = join(options["engine_mount_point"]), join(options["role_name"])
    with with_advice(ADVICE):
        reply: Reply = Pki(client.adapter()).generate_certificate(role, options["common_name"], fields, mount)
        response = client.accept(reply)
    client.mask_data(response.get("data"))
    return {"changed": True, "data": response}


def sign(client: Client, options: SignOptions) -> Json:
    """Sign a request that the worker has checked. Return the `chain`: the certificate, then its issuers."""
    names = [name.split(":", 1) for name in options["alternative_names"]]
    fields = {
        **given(options, ("ttl",)),
        # Vault would otherwise add a common name that is an address as a DNS name.
        "exclude_cn_from_sans": True,
        "alt_names": ",".join(name for name_type, name in names if name_type != "IP"),
        "ip_sans": ",".join(name for name_type, name in names if name_type == "IP"),
    }
    mount, role = join(options["mount"]), join(options["role"])
    with with_advice(ADVICE | KEY_ADVICE):
        reply: Reply = Pki(client.adapter()).sign_certificate(
            role, options["csr"], options["common_name"], fields, mount
        )
        response = client.accept(reply)
    for warning in response.get("warnings") or ():
        if "TTL" in warning:
            client.warn(f"Vault says of the certificate for {options['common_name']}: {warning}")
    signed = response["data"]
    return {"chain": [signed["certificate"], *(signed.get("ca_chain") or [signed["issuing_ca"]])]}


def role(client: Client, options: RoleOptions) -> Json:
    """Return a role's `key_type`, `key_bits` and `issuer_ref`, or nothing if the role cannot be read."""
    reply: Reply = Pki(client.adapter()).read_role(join(options["role"]), join(options["mount"]))
    if reply.status != 403 and not reply.is_absent:
        client.accept(reply)
    return given(reply.data, ("key_type", "key_bits", "issuer_ref"))


def issuer(client: Client, options: IssuerOptions) -> Json:
    """Return an issuer's `certificate`, which is empty if there is none.

    Both paths here are public. hvac's `read_issuer` uses another, which would need a policy.
    """
    reference = options["issuer_ref"]
    path = "cert/ca" if reference == "default" else join("issuer", reference, "json")
    reply = client.send(Call("GET", join(options["mount"], path)))
    if reply.status not in (400, 403, 404):
        client.accept(reply)
    return {"certificate": reply.data.get("certificate", "")}


def certificate(client: Client, options: CertificateOptions) -> Json:
    """Return the `certificate` with a serial number, and whether it is `revoked`. This needs no policy.

    The certificate is empty if Vault does not store it.
    """
    reply: Reply = Pki(client.adapter()).read_certificate(join(options["serial_number"]), join(options["mount"]))
    if not reply.is_absent:
        client.accept(reply)
    return {"certificate": reply.data.get("certificate", ""), "revoked": bool(reply.data.get("revocation_time"))}


def revoke(client: Client, options: RevokeOptions) -> Json:
    """Revoke a certificate. `revoked` is false only if `pem` was given, and this engine did not issue it."""
    mount = join(options["mount"])
    if pem := options.get("pem"):
        # hvac can revoke only by serial number.
        reply = client.send(Call("POST", join(mount, "revoke"), {"certificate": pem}))
        if NOT_OUR_SIGNATURE in reply.errors:
            return {"revoked": False}
    else:
        reply = Pki(client.adapter()).revoke_certificate(options["serial_number"], mount)
    client.accept(reply)
    return {"revoked": True}


def denied(client: Client, options: PathsOptions) -> Json:
    """Return those of the `paths` that the token may not update. A token that may not ask gets an empty list."""
    paths = [join(path) for path in options["paths"]]
    reply: Reply = Capabilities(client.adapter(is_query=True)).get_capabilities(paths)
    if reply.status == 403:
        return {"paths": []}
    capabilities = client.accept(reply)["data"]
    return {"paths": [path for path in paths if not {"update", "root"} & set(capabilities[path])]}
