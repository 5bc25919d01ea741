# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The ssh engine as a CA for hosts."""

from __future__ import annotations

from ..._util.json_values import Json, given
from ..client import Client
from ..errors import with_advice
from ..http.messages import Call
from ..paths import join


def authority(client: Client, options: Json) -> Json:
    """Return the CA's public `key` in base64, which needs no policy. It is empty if the engine has none."""
    reply = client.send(Call("GET", join(options["mount"], "public_key")))
    if not reply.ok and reply.status not in (400, 404):
        client.accept(reply)
    return {"key": "".join(reply.text.split()[1:2]) if reply.ok else ""}


def sign(client: Client, options: Json) -> Json:
    """Return `certificates`: one for each of the `keys`, all for the one `principal`."""
    return {"certificates": {key: _sign(client, options, key) for key in options["keys"]}}


def _sign(client: Client, options: Json, key: str) -> str:
    kind, domain = key.split()[0], options["principal"].partition(".")[2]
    allow_name = f"Give the Vault role allowed_domains={domain} and allow_subdomains=true, or change domain."
    leave_out = f"leave the {kind} key out of node_enroll_host_key_files."
    advice = {
        "valid_principals": allow_name,
        "allow any principals": allow_name,
        "cert_type": "Give the Vault role allow_host_certificates=true.",
        "key requirements": f"Allow the key in the Vault role's allowed_user_key_lengths, or {leave_out}",
        "failed to parse public_key": f"Vault cannot sign such a key, so {leave_out}",
        "ttl is larger": "Lower ttl, or raise the Vault role's max_ttl.",
        "unknown role": "Check role and mount.",
        "CA certificate": f"Give the engine a CA: vault write {options['mount']}/config/ca generate_signing_key=true",
    }
    body = {
        "public_key": key,
        "cert_type": "host",
        "valid_principals": options["principal"],
        **given(options, ("ttl",)),
    }
    with with_advice(advice):
        response = client.fetch(Call("POST", join(options["mount"], "sign", options["role"]), body))
    return str(response["data"]["signed_key"]).strip()
