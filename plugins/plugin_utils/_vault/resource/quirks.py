# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What a few of Vault's own paths do that their schemas do not tell. Every other path goes by its schema alone."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, NamedTuple


class Quirks(NamedTuple):
    use: str = ""
    """The task that keeps such a path instead."""
    read_at: Literal["", "parent", "listing"] = ""
    """Where a path that cannot be read shows: as its parent's fields, or as an entry in its parent."""
    read_query: tuple[tuple[str, str], ...] = ()
    """What a read must ask for to be shown every field."""
    reads_as: Mapping[str, str] = {}
    """The fields that read back under another name."""
    write_only: tuple[str, ...] = ()
    """The fields that are no secrets, and that Vault never reads back. Any other may be left out only while empty."""
    refuses: tuple[str, ...] = ()
    """The fields that an update keeps, and may refuse to be sent as they are read."""
    forgets: tuple[str, ...] = ()
    """The secrets that an update drops unless it is sent them. Vault rotates none of these."""


TUNING = Quirks(refuses=("default_lease_ttl", "max_lease_ttl"))

# By the operationId of the path's POST, which is the same wherever its engine is mounted.
QUIRKS = {
    "app-role-write-role": Quirks(refuses=("local_secret_ids",)),
    "auditing-enable-device": Quirks(read_at="listing"),
    "auth-enable-method": Quirks(use="vault_auth"),
    "auth-tune-configuration-parameters": TUNING,
    "cert-configure": Quirks(refuses=("ocsp_cache_size", "role_cache_size")),
    "consul-configure-access": Quirks(forgets=("token", "client_cert", "client_key")),
    "cors-configure": Quirks(reads_as={"enable": "enabled"}),
    "cubbyhole-write": Quirks(use="vault_write"),
    "database-configure-connection": Quirks(
        reads_as={"root_rotation_statements": "root_credentials_rotate_statements"}
    ),
    "database-write-static-role": Quirks(
        refuses=("rotation_period", "rotation_schedule", "rotation_window", "skip_import_rotation")
    ),
    "jwt-configure": Quirks(forgets=("oidc_client_secret",)),
    "kubernetes-configure-auth": Quirks(forgets=("token_reviewer_jwt",)),
    "kv-v1-write": Quirks(use="vault_secret"),
    "kv-v2-write": Quirks(use="vault_secret"),
    "mounts-enable-secrets-engine": Quirks(use="vault_mount"),
    "mounts-tune-configuration-parameters": TUNING,
    "oidc-write-provider": Quirks(refuses=("issuer",)),
    "policies-write-acl-policy2": Quirks(reads_as={"policy": "rules"}),
    "transit-configure-key": Quirks(read_at="parent"),
    "transit-create-key": Quirks(
        write_only=(
            "context",
            "hybrid_key_type_ec",
            "hybrid_key_type_pqc",
            "managed_key_id",
            "managed_key_name",
            "parameter_set",
        )
    ),
    "ui-headers-configure": Quirks(read_query=(("multivalue", "true"),)),
    "userpass-update-policies": Quirks(read_at="parent"),
}
