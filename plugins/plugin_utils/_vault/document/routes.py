# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Chooses the paths to export from Vault's description of a mount.

A read can have an effect: at `creds/NAME` it issues a credential, and at `rotate-root` it may rotate one. So only two
shapes are taken for configuration. One is a path named config. The other is an object that can be listed, read,
written and deleted.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from ..._util.json_values import Json

CONFIG = re.compile(r"(\w+-)?config(/[\w-]+)*")
OBJECT = re.compile(r"([\w/-]+)/\{\w+\}")
# What has one of those shapes and is no configuration to write again, by the mount's type.
LEFT_OUT = {
    # Entities and groups have lists of their own. Vault chooses the IDs of the MFA methods.
    "identity": re.compile(r"(alias|entity|group|persona|mfa/method)\b.*"),
    # These name an issuer and a key by ID, and move on with each rotation.
    "pki": re.compile(r"config/(issuers|keys)"),
    # Only the public half of the authority can be read.
    "ssh": re.compile(r"config/ca"),
    "aws": re.compile(r"roletag-.*|config/tidy/.*(black|white)list"),
}


class Route(NamedTuple):
    """Describes one path of a mount, or one folder of objects."""

    path: str
    listed_at: str | None = None
    """For a folder, the path that lists its objects."""

    def below(self, mount_point: str) -> Route:
        return Route(f"{mount_point}/{self.path}", self.listed_at and f"{mount_point}/{self.listed_at}")


# Much below sys/ has those shapes and is no configuration, or belongs to one node. So these are named.
SYSTEM = (
    Route("sys/config/cors"),
    *(
        Route(f"sys/{folder}", f"sys/{folder}")
        for folder in (
            "config/ui/headers",
            "policies/password",
            "policies/egp",
            "policies/rgp",
            "quotas/rate-limit",
            "quotas/lease-count",
        )
    ),
)
# Vault creates these by itself.
BUILT_IN = ("identity/oidc/key/default", "identity/oidc/provider/default", "identity/oidc/assignment/allow_all")


def routes_in(engine: str, openapi: Json) -> list[Route]:
    """Return a mount's routes, in an order in which they can be written: roles need the rest, which needs config."""
    described = {template.strip("/"): methods for template, methods in (openapi.get("paths") or {}).items()}
    listings = {template for template, methods in described.items() if _is_listing(methods)}
    routes = []
    for template, methods in described.items():
        if not methods.keys() >= {"get", "post"} or (engine in LEFT_OUT and LEFT_OUT[engine].fullmatch(template)):
            continue
        if CONFIG.fullmatch(template.removeprefix("oidc/")):
            routes.append(Route(template))
        elif (found := OBJECT.fullmatch(template)) and "delete" in methods:
            folder = found[1]
            if folder in listings:
                routes.append(Route(folder, folder))
            elif folder.startswith("config/") and f"{folder}s" in listings:
                routes.append(Route(folder, f"{folder}s"))
    return sorted(routes, key=lambda route: (_rank(route.path), route.path))


def _is_listing(methods: Json) -> bool:
    return any(parameter.get("name") == "list" for parameter in methods.get("get", {}).get("parameters", ()))


def _rank(path: str) -> int:
    """Return how late a path is written. PKI's ACME needs its cluster, and an OIDC client needs its key."""
    if CONFIG.fullmatch(path):
        return 0 if path in ("config", "config/cluster") else 1
    return 3 if re.search(r"roles?$|client$|provider$", path) else 2
