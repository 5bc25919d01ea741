# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The PKI engine."""

from __future__ import annotations

from ..client.calls import Call, Json, given, join
from ..client.client import Client

FIELDS = ("common_name", "ttl", "format", "private_key_format", "exclude_cn_from_sans")
LISTS = ("alt_names", "ip_sans", "uri_sans", "other_sans")


def generate_certificate(client: Client, options: Json) -> Json:
    body = given(options, FIELDS) | {name: ",".join(options[name]) for name in LISTS}
    response = client.fetch(Call("POST", join(options["engine_mount_point"], "issue", options["role_name"]), body))
    client.mask(response.get("data"))
    return {"changed": True, "data": response}
