# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Turns a bad reply into an error that says why Vault refused, and what would work.

Vault itself answers many different mistakes with a bare 403 or 404, so a diagnosis may ask it further questions.
"""

from __future__ import annotations

import contextlib
import re
from typing import Protocol

from . import mounts, redaction
from .config.credentials import METHODS
from .config.settings import Settings
from .errors import AbsentError, LoginRejectedError, Reason, VaultError
from .http.messages import Call, Reply
from .mounts import Mount

KV2_ENDPOINTS = ("data", "metadata", "delete", "undelete", "destroy", "config", "subkeys", "detailed-metadata")
CAPABILITIES = {"read": "read", "list": "list", "delete": "delete", "patch": "patch", "write": "create or update"}
CONFLICT = r"check-and-set|already (in use|exists|configured)"
# These paths exist to return a wrapping token, whether or not the call asks for one.
ALWAYS_WRAPPED = r"(^|/)sys/(wrapping/(re)?wrap|replication/.*/secondary-token)$"
SUDO = r"sys/(auth/|audit|plugins/catalog|leases/(lookup/|revoke-)|remount|raw|rotate|seal$)|auth/token/accessors"
# Plays that were written for community.hashi_vault look for these words in a message.
MISSING = "(Invalid or missing path: it doesn't seem to exist.)"
DENIED = "(Forbidden: Permission Denied.)"
INVALID = "(Invalid Vault Token Specified: Permission Denied.)"


class Asker(Protocol):
    """Describes the part of the client that a diagnosis needs for its further questions."""

    settings: Settings

    def send(self, call: Call) -> Reply: ...

    def mount_of(self, path: str) -> Mount | Reply: ...


def explain(client: Asker, reply: Reply, kv_version: int | None = None) -> VaultError:
    """Return the error for a bad reply. `kv_version` is the version that the caller took the KV mount for."""
    if trouble := server_trouble(client.settings, reply):
        return trouble
    error = _refusal(client, reply, kv_version)
    if reply.status in (204, 404):
        return type(error)(f"{error} {MISSING}", reason="not_found", status=reply.status)
    if reply.status == 403:
        return VaultError(f"{error} {DENIED}", reason="denied", status=403)
    is_conflict = reply.status in (409, 412) or re.search(CONFLICT, reply.errors)
    return VaultError(str(error), reason="conflict" if is_conflict else "rejected", status=reply.status)


def _refusal(client: Asker, reply: Reply, kv_version: int | None) -> VaultError:
    """Return the cause of a refusal that concerns the path. `explain` adds its reason and status."""
    call = reply.call
    is_built_in = call.path.startswith(("auth/", "sys/", "identity/"))
    if "no handler for route" in reply.errors:
        advice = " `vault auth list` shows the auth mounts." if call.path.startswith("auth/") else kv_mounts(client)
        return VaultError(f"No such mount: nothing is mounted at the start of '{call.path}'.{advice}")
    if reply.lease_was_revoked:
        return VaultError(
            f"Vault revoked what '{call.path}' issued, because the token had one use left and its leases end with it. "
            "Use a token with more uses, or raise the token_num_uses of the login's role."
        )
    if reply.status not in (204, 403, 404):
        return VaultError(f"Vault refused to {call.verb} '{call.path}': {_quoted_errors(client.settings, reply)}")

    if reply.status == 403 and client.settings.auth.method == "none":
        return VaultError(
            f"Permission denied on '{call.path}': auth_method none sends no token, and nothing on the way added one "
            "that is allowed there. Choose another method, or check the Vault agent's auto-auth."
        )
    if reply.status == 403 and "permission denied" not in reply.errors:
        return VaultError(f"Permission denied on '{call.path}': {_quoted_errors(client.settings, reply)}")

    mount = None
    with contextlib.suppress(VaultError):
        mount = None if is_built_in else client.mount_of(call.path)
    if isinstance(mount, Mount) and (mistake := wrong_version(mount, call, kv_version)):
        return mistake
    if reply.status == 403:
        mount_is_known = is_built_in or isinstance(mount, Mount)
        return VaultError(
            f"Permission denied on '{call.path}'. The token needs a policy with {CAPABILITIES[call.verb]} on that path"
            + (", and sudo where Vault protects it." if re.match(SUDO, call.path) else ".")
            + ("" if mount_is_known else f" If it should have that, check the mount's name.{kv_mounts(client)}")
        )
    if reply.errors or call.writes:
        return VaultError(
            f"Vault has nothing to {call.verb} at '{call.path}': {_quoted_errors(client.settings, reply)}"
        )
    return _absence(client, reply, mount if isinstance(mount, Mount) else None)


def wrong_version(mount: Mount, call: Call, assumed: int | None) -> VaultError | None:
    """Return the error of using a KV mount as the other version, if that is what the call does."""
    endpoint, _slash, name = mount.below(call.path).partition("/")
    if mount.kv_version == 1 and assumed == 2:
        return VaultError(
            f"'{mount.path}' is a KV version 1 mount, not version 2. The path that works is '{mount.path}/{name}', "
            "with vault_secret or vault_kv1_get."
        )
    if mount.kv_version != 2:
        return None
    if assumed == 1:
        return VaultError(
            f"'{mount.path}' is a KV version 2 mount, not version 1. Use vault_kv2_get, or vault_secret with "
            f"'{call.path}'; the API path is '{mount.path}/data/{mount.below(call.path)}'."
        )
    wanted = "metadata" if call.verb == "list" else "data"
    if endpoint not in KV2_ENDPOINTS or (wanted, endpoint) == ("metadata", "data"):
        name = name if endpoint == "data" else mount.below(call.path)
        return VaultError(
            f"'{call.path}' lacks /{wanted}/, which the API of a KV version 2 mount needs. "
            f"The path that works is '{mount.path}/{wanted}/{name}'."
        )
    return None


def _absence(client: Asker, reply: Reply, mount: Mount | None) -> VaultError:
    """Say what is missing: the secret, or only the version that was asked for."""
    call = reply.call
    version = dict(call.query).get("version", "0")
    if metadata := reply.data.get("metadata"):
        # A secret whose latest version is gone does not exist; a version that was asked for by number should.
        kind = AbsentError if version == "0" else VaultError
        subject = f"Version {metadata.get('version')} of '{call.path}'"
        if metadata.get("destroyed"):
            return kind(f"{subject} is destroyed, and cannot be restored. Read another version, or write a new one.")
        return kind(f"{subject} is deleted. Restore it with `vault kv undelete`, or read another version.")
    if version != "0":
        reply = client.send(Call("GET", call.path))
        if latest := reply.data.get("metadata"):
            return VaultError(
                f"No such version: '{call.path}' has no version {version}. Its latest is {latest['version']}."
            )
        if not reply.is_not_found:
            raise explain(client, reply)
    if call.verb == "list":
        return AbsentError(f"There is nothing to list at '{call.path}'. Check the path.")
    advice = "Check the path, or write the secret first."
    return AbsentError(f"No such secret: '{call.path}'. {repeated_segment_advice(call.path, mount) or advice}")


def repeated_segment_advice(path: str, mount: Mount | None) -> str | None:
    """Return advice if an API path looks as though a part of it was given twice."""
    if mount and mount.kv_version:
        name = mount.below(path).removeprefix("data/" if mount.kv_version == 2 else "")
        if name.startswith("data/") and mount.kv_version == 1:
            return f"KV version 1 has no /data/, so you may mean '{mount.path}/{name.removeprefix('data/')}'."
        if name.startswith("data/"):
            return "The plugin adds data/ by itself, so leave that out."
        if name.startswith(f"{mount.path}/"):
            return f"The path is taken below the mount, so leave out '{mount.path}/'."
    return None


def kv_mounts(client: Asker) -> str:
    """Return a sentence that lists the KV mounts that the token can see, with a leading space."""
    try:
        found = [f"{mount.path} (KV v{mount.kv_version})" for mount in mounts.visible(client.send) if mount.kv_version]
    except VaultError:
        return ""
    return f" The KV mounts that this token can see: {', '.join(found[:20]) or 'none'}."


def bad_token(settings: Settings) -> VaultError:
    """Return the error for a token that Vault does not know, or for a request that had none."""
    if settings.auth.missing_token:
        message = settings.auth.missing_token
    elif settings.auth.token:
        message = (
            f"Bad token: Vault at {settings.server.url} does not know it. It has expired, was revoked, or belongs to "
            "another Vault or namespace. Run `vault login`, or set a new one in VAULT_TOKEN or the option token."
        )
    else:
        message = (
            f"Bad token: Vault refuses the one that the {settings.auth.method} login has just given. "
            "Check the role's token_bound_cidrs and token_ttl, and the namespace."
        )
    return VaultError(f"{message} {INVALID}", reason="bad_token", status=403)


def refuse_misleading(settings: Settings, reply: Reply) -> None:
    """Raise for a reply that its operation would take for something that it is not: absence, or success."""
    if settings.server.address.target.endswith("/v1") and reply.status in (400, 403, 404) and reply.errors:
        raise VaultError(
            f"Vault's address {settings.server.url} ends in /v1, which every request adds by itself. Leave that out.",
            status=reply.status,
        )
    if (wrapping := (reply.body or {}).get("wrap_info")) and not _asked_for_wrapping(settings, reply.call):
        raise VaultError(
            f"Vault answered the {reply.call.verb} of '{reply.call.path}' with a wrapping token that was not asked "
            "for. A control group does that while the request waits for approval, so it may not have been carried out. "
            f"The token's accessor is {str(wrapping.get('accessor'))[:100]}. A play cannot wait for an approval: use a "
            "login whose policy has no control group on that path.",
            status=reply.status,
        )


def unfinished_warning(reply: Reply) -> str | None:
    """Return a warning if a reply says that Vault has only begun a write, and carries on with it in the background."""
    path = reply.call.path
    if not (reply.ok and reply.call.writes):
        return None
    if path == "sys/remount" and (migration := reply.data.get("migration_id")):
        return (
            "Vault has only begun to move the mount, and the move may yet fail. Before the play uses the new path, "
            f"read 'sys/remount/status/{migration}' until migration_info.status is success."
        )
    if reply.status == 202:
        return f"Vault has accepted '{path}', and carries on in the background. Its log says how that ends."
    return None


def _asked_for_wrapping(settings: Settings, call: Call) -> bool:
    has_header = "X-Vault-Wrap-Ttl" in dict(settings.server.headers)
    return bool(call.wrap_ttl or has_header or re.search(ALWAYS_WRAPPED, call.path))


def failed_login(settings: Settings, reply: Reply) -> VaultError:
    """Return the error for a login that gave no token."""
    if trouble := server_trouble(settings, reply):
        return trouble
    kind = LoginRejectedError if reply.refuses_credentials else VaultError
    return kind(
        f"The {settings.auth.method} login at '{reply.call.path}' failed: {_quoted_errors(settings, reply)} "
        + _login_advice(settings, reply),
        reason="login_failed",
        status=reply.status,
    )


def _login_advice(settings: Settings, reply: Reply) -> str:
    """Return what the user should check after a failed login."""
    auth = settings.auth
    if not reply.refuses_credentials:
        return "That is a fault of Vault or of the service that it asks. See Vault's log."
    advice = METHODS[auth.method].advice
    if reply.status == 403 and "X-Vault-Mfa" in dict(settings.server.headers):
        # Vault answers a wrong password with 400, and a wrong MFA code with a bare 403.
        advice = "MFA may have refused it. A TOTP code works only once, so put a fresh one in VAULT_MFA."
    if reply.status in (403, 404) or "missing client token" in reply.errors:
        mount = f"'{auth.mount}'" if auth.method == "generic" else f"mount_point '{auth.mount}'"
        advice += f" Vault also says this for a locked account, or if {mount} is no auth mount."
    return advice


def server_trouble(settings: Settings, reply: Reply) -> VaultError | None:
    """Return the error for a reply that concerns the server or the way to it, and says nothing about the path."""
    call, url = reply.call, settings.server.url
    doubt = ""
    if call.writes and not reply.was_not_processed:
        doubt = " The write may have been applied, so it was not sent again."
    reason: Reason = "unreachable"
    if "HTTP request to an HTTPS server" in reply.text:
        message = f"TLS: {url} expects it. Use an https:// address."
    elif reply.status == 429:
        wait = f", and asks for a pause of {reply.retry_after[:40]} seconds" if reply.retry_after else ""
        message = f"Vault at {url} is limiting requests (429){wait}. Raise retries and timeout, or lower forks."
        reason = "rejected"
    elif reply.status == 400 and not call.path.isprintable():
        message = (
            f"Vault takes no line break or control character in a path, and {call.path!r} has one. "
            "Check the variable that it is built from."
        )
        reason = "rejected"
    elif reply.body is None and reply.status != 204:
        advice = "Check the address, and any proxy or load balancer in front of Vault."
        if reply.ok and reply.content_type.startswith("application/") and reply.text and not call.writes:
            advice = f"If the path serves a binary file, ask for PEM, or fetch it with ansible.builtin.uri. {advice}"
        message = (
            f"{url} answered '{call.path}' with status {reply.status} and {reply.content_type[:60] or 'content'} "
            f"that is not Vault's JSON. {advice}{doubt}"
        )
    elif reply.is_sealed and reply.redirected_to:
        message = (
            f"The standby {url} redirected to {reply.redirected_to} as the active node, and that node is sealed. "
            "No other node has taken over. Unseal it with `vault operator unseal`."
        )
    elif reply.is_proxy_failure:
        message = (
            f"The Vault Proxy or Vault Agent at {url} got no answer from Vault: {_quoted_errors(settings, reply)} "
            f"Check that Vault is running at that address. A slow election needs a higher timeout.{doubt}"
        )
    elif reply.has_no_active_node:
        message = (
            f"Vault at {url} is a standby, and its cluster has no active node: {_quoted_errors(settings, reply)} "
            "Check that most of its nodes are running and unsealed. A slow election needs a higher timeout."
        )
    elif reply.is_sealed:
        reason, message = "sealed", f"Vault at {url} is sealed. Unseal it with `vault operator unseal`."
    elif reply.status > 500 or (reply.status == 500 and not call.is_login):
        reason = "rejected" if reply.status == 500 and not reply.lost_leadership else "unreachable"
        message = (
            f"Vault failed to {'log in at' if call.is_login else call.verb} '{call.path}' ({reply.status}): "
            f"{_quoted_errors(settings, reply)}{doubt}"
        )
    else:
        return None
    return VaultError(message, reason=reason, status=reply.status)


def without_secrets(settings: Settings, call: Call, text: str) -> str:
    """Return Vault's words about a call, without the secrets that they may quote from it."""
    return redaction.without(text, [*settings.credentials, *redaction.in_request(call.body)])


def _quoted_errors(settings: Settings, reply: Reply) -> str:
    """Return Vault's errors as a sentence that holds no secret."""
    text = without_secrets(settings, reply.call, reply.errors)[:500]
    return f"{text.rstrip('.') or f'status {reply.status}'}."
