# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Judges whether a successful read shows that something exists, for the option `creates`.

Most paths answer 404 until something is created there. Some always answer: with a flag, with defaults, or with a
report. Taking that answer for existence would skip the write for ever, and report `ok`.
"""

from __future__ import annotations

import re

from ..._util.json_values import Json, leaves

# These paths tell by one field whether the thing has happened.
FLAGS = {
    "sys/init": "initialized",
    "sys/generate-root": "started",
    "sys/generate-root/attempt": "started",
    "sys/rekey/init": "started",
}
# These read as empty values until something is written. So does sys/audit until a device is enabled.
SETTINGS = re.compile(r"(^|/)(cache-)?config(/[\w-]+)?$|^sys/audit$")
EMPTY = (None, False, 0, "", "0s")
# An LDAP configuration reads as defaults that are not empty. A real one says where its users are.
LDAP_USERS = ("userdn", "binddn", "upndomain")
# These are reports, or settings whose defaults cannot be told from what somebody has written.
ALWAYS_ANSWERS = re.compile(
    r"^sys/(?!audit$)[\w-]+$"
    r"|^sys/(billing/|config/state/|internal/|replication/|storage/raft/(configuration|autopilot/))"
    r"|^sys/(config/auditing/request-headers|plugins/(catalog|pins|runtimes/catalog))$"
    r"|^auth/token/lookup(-self)?$|^identity/oidc/\.well-known/"
    r"|^(?!sys/|auth/|identity/).+(?<!/roles)(?<!/keys)/(config/(acme|auto-tidy|crl)|tidy-status|wrapping_key)$"
)


def shows_existence(path: str, fields: Json) -> bool | None:
    """Judge the fields that a path answered with. None means that it cannot tell. It must not be a KV secret's."""
    if path in FLAGS:
        return bool(fields.get(FLAGS[path]))
    if ALWAYS_ANSWERS.search(path):
        return None
    if not SETTINGS.search(path):
        return True
    if all(name in fields for name in LDAP_USERS):
        return any(fields[name] for name in LDAP_USERS)
    return any(leaf not in EMPTY for leaf in leaves(fields))
