# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The PKI engine."""

from __future__ import annotations

from ..._util.json_values import Json, given
from ..client import Client
from ..errors import with_advice
from ..http.messages import Call
from ..paths import join

FIELDS = ("common_name", "ttl", "format", "private_key_format", "exclude_cn_from_sans")
LISTS = ("alt_names", "ip_sans", "uri_sans", "other_sans")
ADVICE = {
    "not allowed by this role": "Add the name to the PKI role's allowed_domains, and see its allow_subdomains.",
    "IP Subject Alternative Names are not allowed": "Set the PKI role's allow_ip_sans.",
    "role requires": "Make key_type and the PKI role's key_type agree. A key at key_dest is kept, so remove it too.",
    "unknown role": "Check role and mount.",
}


def generate_certificate(client: Client, options: Json) -> Json:
    body = given(options, FIELDS) | {name: ",".join(options[name]) for name in LISTS}
    with with_advice(ADVICE):
        response = client.fetch(Call("POST", join(options["engine_mount_point"], "issue", options["role_name"]), body))
    client.mask_data(response.get("data"))
    return {"changed": True, "data": response}


def sign(client: Client, options: Json) -> Json:
    """Return the `chain` for a request that the worker has checked: its certificate, then its issuers."""
    names = [name.split(":", 1) for name in options["alternative_names"]]
    body = given(options, ("csr", "common_name", "ttl")) | {
        # Vault would otherwise add a common name that is an address as a DNS name.
        "exclude_cn_from_sans": True,
        "alt_names": ",".join(name for kind, name in names if kind != "IP"),
        "ip_sans": ",".join(name for kind, name in names if kind == "IP"),
    }
    with with_advice(ADVICE):
        response = client.fetch(Call("POST", join(options["mount"], "sign", options["role"]), body))
    for warning in response.get("warnings") or ():
        if "TTL" in warning:
            client.warn(f"Vault says of the certificate for {options['common_name']}: {warning}")
    signed = response["data"]
    return {"chain": [signed["certificate"], *(signed.get("ca_chain") or [signed["issuing_ca"]])]}


def issuer(client: Client, options: Json) -> Json:
    """Return the `certificate` of the role's issuer, or of the default one if the token may not read the role.

    An issuer's certificate is public, and needs no policy. It is empty if there is none.
    """
    role = client.send(Call("GET", join(options["mount"], "roles", options["role"])))
    reference = role.data.get("issuer_ref", "default")
    path = "cert/ca" if reference == "default" else join("issuer", reference, "json")
    reply = client.send(Call("GET", join(options["mount"], path)))
    if reply.status not in (400, 403, 404):
        client.accept(reply)
    return {"certificate": reply.data.get("certificate", "")}
