# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What some of Vault's built-in paths do that their schemas do not tell. Every other path goes by its schema alone."""

from __future__ import annotations

import base64
from collections.abc import Callable, Collection, Mapping
from typing import Literal, NamedTuple

from ..._util.json_values import Json


class Quirks(NamedTuple):
    """Describes how one kind of path departs from the general rules."""

    use: str = ""
    """The task that manages such a path instead."""

    # Reading
    read_at: Literal["", "parent", "listing"] = ""
    """Where a path that cannot be read shows: as its parent's fields, or as an entry in its parent."""
    read_query: tuple[tuple[str, str], ...] = ()
    """What a read must ask for to be shown every field."""
    read_below: Mapping[str, str] = {}
    """The fields that read only at a path of their own, and that path's last segment."""
    reads_as: Mapping[str, str] = {}
    """The fields that read back under another name."""
    translate: Callable[[Json], Json] | None = None
    """Returns, from what the path reads, some fields as a write takes them."""
    lowercases: tuple[str, ...] = ()
    """The fields that Vault stores in lower case."""
    completes: Mapping[str, Json] = {}
    """The mappings to which Vault adds the keys that are not given, and its values for those keys."""
    hides_fields: bool = False
    """Whether a field that is missing from a read can be set all the same. Elsewhere, it is most likely empty."""

    # Secrets
    write_only: tuple[str, ...] = ()
    """The fields that are treated as secrets are, since Vault takes them at creation and never reads them back."""
    public: tuple[str, ...] = ()
    """The fields that are no secrets, although their names sound like it."""
    shown_by: Mapping[str, str] = {}
    """For a secret, the field that reads as empty until the secret is set."""
    blank: Json | None = None
    """What the path reads before it is configured, and also with nothing but its secret."""
    is_absent_until_written: bool = False
    """Whether the path is surely configured if it can be read, even if it reads as its defaults."""
    keeps_secrets: bool = False
    """Whether an update keeps the credential, although the engine does not tell an update from a creation."""
    forgets: tuple[str, ...] = ()
    """The optional fields that never read back, and that an update drops unless it is sent them. None is rotated."""
    uses_forgotten: Callable[[Json], bool] | None = None
    """Tells from the path's other fields whether those in `forgets` have any effect. Without it, they always have."""
    requires: tuple[str, ...] = ()
    """Like `forgets`, for the secrets that count as set unless the path shows otherwise."""
    regenerates: bool = False
    """Whether every write replaces the path's key."""
    refuses_new_key: bool = False
    """Whether a second write must fail. Vault refuses it, but OpenBao would replace the key."""

    # Updating and removing
    refuses: tuple[str, ...] = ()
    """The fields that an update keeps, and may refuse to be sent as they are read."""
    goes_with: Mapping[str, str] = {}
    """The fields that an update ignores unless it is also sent another."""
    fixed: tuple[str, ...] = ()
    """The fields that cannot change after creation."""
    is_immutable: bool = False
    """Whether no field can."""
    advice: str = "To change it, remove the path first."
    """What to do about a change to a fixed field."""
    removal_needs: str = ""
    """The flag without which Vault refuses to remove the path."""
    removal_note: str = ""
    """What a removal destroys, beside the settings that a diff shows."""

    def hides(self, name: str) -> bool:
        """Tell whether a field can be set although a read does not show it."""
        return self.hides_fields or name in self.forgets


def _azure_delays(current: Json) -> Json:
    """Return the delays in seconds. They read in nanoseconds."""
    return {name: current[name] // 10**9 for name in ("retry_delay", "max_retry_delay") if name in current}


def _speaks_tls(fields: Json) -> bool:
    """Tell whether Vault reaches Consul over TLS."""
    return fields.get("scheme") == "https" or str(fields.get("address")).startswith("https:")


def _log_level(current: Json) -> Json:
    """Return the level of the loggers, which read by their names. It is empty if they differ."""
    levels = set(current.values())
    return {"level": levels.pop() if len(levels) == 1 else ""}


def _ssh_key_settings(current: Json) -> Json:
    """Return the type and the size of an ssh authority's key, which show only in its public key."""
    key_type, _space, rest = current.get("public_key", "").partition(" ")
    if key_type == "ssh-rsa":
        # The key holds its type, its exponent and its modulus, each after four bytes that give its length.
        key = base64.b64decode(rest.split()[0])
        for _part in range(2):
            key = key[4 + int.from_bytes(key[:4], "big") :]
        return {"key_type": key_type, "key_bits": int.from_bytes(key[4:], "big").bit_length()}
    size = key_type.partition("nistp")[2]
    return {"key_type": key_type, **({"key_bits": int(size)} if size.isdigit() else {})}


LDAP = Quirks(lowercases=("url", "userattr"), keeps_secrets=True)
TUNING = Quirks(refuses=("default_lease_ttl", "max_lease_ttl", "token_type"))
RSA_DEFAULTS = {"credential_config": {"format": "pkcs8", "key_bits": 2048}}
MFA_NAME = {"method_name": "name"}
KEY_IS_DESTROYED = "The private key is destroyed, and cannot be restored."

# A row's key is the path below its mount, with `*` for a name, and a field that tells it from other engines' paths.
# Both are the same on every version of Vault and OpenBao, which an `operationId` is not. The first match counts.
QUIRKS: dict[tuple[str, str], Quirks] = {
    # Auth methods
    ("role/*", "local_secret_ids"): Quirks(
        read_below={"role_id": "role-id"}, refuses=("local_secret_ids",), fixed=("local_secret_ids",)
    ),
    ("role/*", "bound_iam_principal_arn"): Quirks(fixed=("auth_type",)),
    ("role/*", "bound_service_accounts"): Quirks(fixed=("type",)),
    ("config", "cf_password"): Quirks(keeps_secrets=True),
    ("config", "gce_alias"): Quirks(shown_by={"credentials": "client_email"}, is_absent_until_written=True),
    ("config", "keytab"): Quirks(public=("service_account",)),
    ("config", "ocsp_cache_size"): Quirks(refuses=("ocsp_cache_size", "role_cache_size")),
    ("config", "oidc_client_secret"): Quirks(forgets=("oidc_client_secret",)),
    ("config", "retry_delay"): Quirks(translate=_azure_delays),
    ("config", "token_reviewer_jwt"): Quirks(requires=("token_reviewer_jwt",)),
    ("users/*/policies", ""): Quirks(read_at="parent"),
    # Active Directory, and then everything else that speaks LDAP
    ("config", "last_rotation_tolerance"): LDAP._replace(hides_fields=True),
    ("config", "bindpass"): LDAP,
    ("config/ldap", "bindpass"): LDAP,
    ("static-role/*", "dn"): Quirks(write_only=("skip_import_rotation",), fixed=("dn", "username")),
    # Secrets engines
    ("*", ""): Quirks(use="vault_secret, or vault_write in a cubbyhole,"),
    ("data/*", "options"): Quirks(use="vault_secret"),
    ("metadata/*", "max_versions"): Quirks(removal_note="Every version of the secret is destroyed, for good."),
    ("config", "scopes"): Quirks(blank={"scopes": ["https://www.googleapis.com/auth/cloudkms"]}),
    ("config", "credentials"): Quirks(is_absent_until_written=True),
    ("config/access", "scheme"): Quirks(
        requires=("token",), forgets=("ca_cert", "client_cert", "client_key"), uses_forgotten=_speaks_tls
    ),
    ("config/*", "root_rotation_statements"): Quirks(
        reads_as={"root_rotation_statements": "root_credentials_rotate_statements"}
    ),
    ("roles/*", "db_name"): Quirks(completes=RSA_DEFAULTS),
    ("static-roles/*", "db_name"): Quirks(
        completes=RSA_DEFAULTS,
        refuses=("rotation_period", "rotation_schedule", "rotation_window", "skip_import_rotation"),
        goes_with={"rotation_window": "rotation_schedule", "rotation_schedule": "rotation_window"},
        fixed=("username",),
        advice="Vault cannot update static account usernames, so remove the role first.",
    ),
    ("key/*", "key_name"): Quirks(removal_note=KEY_IS_DESTROYED),
    ("config/ca", "generate_signing_key"): Quirks(
        translate=_ssh_key_settings, is_immutable=True, refuses_new_key=True, removal_note=KEY_IS_DESTROYED
    ),
    ("keys/*", "qr_size"): Quirks(regenerates=True, removal_note="The key is destroyed, and cannot be restored."),
    ("keys/*", "convergent_encryption"): Quirks(
        write_only=(
            "context",
            "hybrid_key_type_ec",
            "hybrid_key_type_pqc",
            "managed_key_id",
            "managed_key_name",
            "parameter_set",
        ),
        is_immutable=True,
        advice="Set it at the key's path followed by /config, if that has the field. Otherwise create another key.",
        removal_needs="deletion_allowed",
        removal_note="Every version of the key is destroyed. What it has encrypted cannot be decrypted again.",
    ),
    ("keys/*/config", "deletion_allowed"): Quirks(read_at="parent"),
    # identity/
    ("group/id/*", "type"): Quirks(fixed=("type",)),
    ("group/name/*", "type"): Quirks(fixed=("type",)),
    ("mfa/method/duo/*", ""): Quirks(
        reads_as={**MFA_NAME, "push_info": "pushinfo"}, requires=("integration_key", "secret_key")
    ),
    ("mfa/method/okta/*", ""): Quirks(reads_as=MFA_NAME, requires=("api_token",), forgets=("primary_email",)),
    ("mfa/method/pingid/*", ""): Quirks(
        reads_as=MFA_NAME, write_only=("settings_file_base64",), requires=("settings_file_base64",), hides_fields=True
    ),
    ("mfa/method/totp/*", ""): Quirks(reads_as=MFA_NAME),
    ("oidc/client/*", ""): Quirks(fixed=("key", "client_type"), public=("key",)),
    ("oidc/provider/*", ""): Quirks(refuses=("issuer",)),
    ("oidc/role/*", ""): Quirks(public=("key",)),
    # sys/
    ("audit/*", "type"): Quirks(read_at="listing", is_immutable=True),
    ("auth/*", "type"): Quirks(use="vault_auth"),
    ("auth/*/tune", ""): TUNING,
    ("config/cors", ""): Quirks(reads_as={"enable": "enabled"}),
    ("config/ui/headers/*", ""): Quirks(read_query=(("multivalue", "true"),)),
    ("internal/counters/config", ""): Quirks(refuses=("enabled",)),
    ("loggers", "level"): Quirks(translate=_log_level),
    ("loggers/*", "level"): Quirks(translate=_log_level),
    ("mounts/*", "type"): Quirks(use="vault_mount"),
    ("mounts/*/tune", ""): TUNING,
    ("mounts/auth/*/tune", ""): TUNING,
    ("plugins/catalog/*/*", ""): Quirks(forgets=("env",)),
    ("policy/*", "rules"): Quirks(reads_as={"policy": "rules"}),
    ("storage/raft/configuration", ""): Quirks(use="vault_read"),
    ("storage/raft/snapshot", ""): Quirks(use="`vault operator raft snapshot`"),
}

GCP_METADATA = ["project_id", "role", "service_account_email", "service_account_id"]
GCE_METADATA = ["instance_creation_timestamp", "instance_id", "instance_name", "project_number", "zone"]
# The fields for which a schema gives no default, or a wrong one. Until it is set, each reads as empty or as listed.
READS_WHEN_UNSET: dict[str, tuple[object, ...]] = {
    "algorithm_signer": ("default",),
    "clock_skew_leeway": (),
    "eab_policy": ("not-required",),
    "ec2_alias": ("role_id",),
    "ec2_metadata": (["account_id", "auth_type"],),
    "expiration_leeway": (),
    "gce_metadata": (sorted(GCP_METADATA + GCE_METADATA),),
    "iam_alias": ("role_id",),
    "iam_metadata": (["account_id", "auth_type"], GCP_METADATA),
    "identity_token_ttl": (3600,),
    "key_bits": (256, 2048),
    "listing_visibility": ("hidden",),
    "not_before_leeway": (),
    "ocsp_cache_size": (100,),
    "ocsp_expiry": ("12h",),
    "role_cache_size": (200,),
    "root_password_ttl": (15768000,),
    "signature_bits": (256,),
    "token_type": ("default", "default-service"),
    "user_path": ("/",),
}


def quirks_of(route: str, fields: Collection[str]) -> Quirks:
    """Return the quirks of a route below a mount, such as `role/*`, that has these fields."""
    for (its_route, marker), quirks in QUIRKS.items():
        if its_route == route and (not marker or marker in fields):
            return quirks
    return Quirks()
