# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Vault's ssh engine, which signs certificates for logins and for host keys.

Signing does not go through hvac's `sign_ssh_key`. That sends every parameter, also empty ones, so a policy with
`allowed_parameters` would deny it.
"""

from __future__ import annotations

import contextlib
import os
import re
import threading
import time
from typing import TypedDict

from ..._ssh.agent import RSA_BITS, Agent, KeyType
from ..._ssh.certificate import read_certificate
from ..._util.errors import GatehouseError
from ..._util.files import write_atomically
from ..._util.json_values import Json, given
from ..adapter import Ssh
from ..client import Client
from ..config.sources import read_text
from ..errors import VaultError, is_cancellation, with_advice
from ..http.messages import Call, Reply
from ..paths import join

PUBLIC_KEY = re.compile(r"(?:ssh|ecdsa|sk)-[\w@.-]+ +[A-Za-z0-9+/]+=*")
RENEW_AFTER_SHARE_OF_LIFE = 2 / 3
WHY_NEEDED = {
    "permit-pty": "Ansible asks for a terminal unless it pipelines",
    "permit-port-forwarding": "the host is a hop on the way to another, or to Vault",
}
KEY_TYPE_ADVICE = (
    "Set key_type of vault_ssh_args to a type that the role's allowed_user_key_lengths lists: ed25519, "
    f"ecdsa (256 bits) or rsa ({RSA_BITS} bits). For another size, have your own key signed with public_key."
)


class RoleOptions(TypedDict):
    """Names a role of the ssh engine."""

    mount: str
    role: str


class _OptionalForUsers(TypedDict, total=False):
    """Holds the options of `user_certificate` that may be missing."""

    ttl: str
    public_key: str


class UserCertificateOptions(RoleOptions, _OptionalForUsers):
    """Holds the options of the lookup vault_ssh_args, and what it has found out about the host."""

    key_type: KeyType
    principals: list[str]
    extensions: list[str]
    """The extensions that the connection needs."""
    folder: str
    """The run's private folder, for the certificate's file."""


class HostCaOptions(RoleOptions):
    """Holds the options of `host_ca`."""

    signers: list[str]
    """The CAs that have signed the node's present certificates."""


class SignHostKeysOptions(RoleOptions):
    """Holds the options of `sign_host_keys`."""

    keys: list[str]
    principal: str
    ttl: str | None


# Certificates for logins


def user_certificate(client: Client, options: UserCertificateOptions) -> Json:
    """Return the `certificate` file, the `identity` file and the `agent` socket with which ssh logs in.

    All the hosts that ask for the same certificate share one, and its paths stay the same for the run.
    """
    agent: str | None = None
    if own_key := options.get("public_key"):
        public_key, identity = _read_own_key(own_key)
    else:
        agent, public_key, identity = client.run.ssh_process("agent", Agent).key(options["key_type"])
    path = join(options["mount"], "sign", options["role"])
    request = {
        "public_key": public_key,
        "valid_principals": ",".join(sorted(options["principals"])),
        **given(options, ("ttl",)),
    }

    server = client.settings.server
    certificate = client.shared(
        ("user certificate", server.via, server.namespace, client.settings.auth, path, *request.items()),
        lambda: UserCertificate(options["folder"], path, request),
    )
    extensions = options["extensions"]
    client.run.single_flight.run(
        (certificate, *extensions), lambda: certificate.ensure(client, extensions), retry_if=is_cancellation
    )
    return {"certificate": certificate.file, "agent": agent, "identity": identity}


class UserCertificate:
    """Keeps one certificate valid for the rest of the run, in a file that ssh reads at each login.

    A timer renews it, because a single task can outlast it and then log in again without another lookup.
    """

    def __init__(self, folder: str, path: str, request: Json) -> None:
        self.file = os.path.join(folder, f"{os.urandom(8).hex()}-cert.pub")
        self._path = path
        self._request = request
        self._extensions: dict[str, str] = {}
        self._renew_at = 0.0
        self._lock = threading.Lock()

    def ensure(self, client: Client, extensions: list[str]) -> None:
        """Have the key signed, unless the present certificate is fresh and has these extensions."""
        with self._lock:
            if time.time() >= self._renew_at:
                self._sign(client, self._request)
            for extension in extensions:
                if extension not in self._extensions:
                    self._add_extension(client, extension)

    def _add_extension(self, client: Client, extension: str) -> None:
        """Ask for an extension by name, since a role may allow one that it does not give by default."""
        try:
            self._sign(client, {**self._request, "extensions": {**self._extensions, extension: ""}})
        except VaultError as error:
            if error.status != 400:
                raise
        if extension not in self._extensions:
            raise VaultError(
                f"The role at '{self._path}' does not give the extension {extension}, and {WHY_NEEDED[extension]}. "
                "Add it to the role's default_extensions.",
                status=400,
            )

    def _sign(self, client: Client, request: Json) -> None:
        """Replace the certificate with a new one, and start the timer that repeats this request."""
        reply = client.send(Call("POST", self._path, request))
        if reply.status == 400 and "valid_principals" in reply.errors:
            raise VaultError(
                f"The role at '{self._path}' does not allow the user {request['valid_principals']}. Add that to its "
                "allowed_users, or choose another remote user or principals.",
                status=reply.status,
            )
        with with_advice({"key requirements": KEY_TYPE_ADVICE}):
            client.accept(reply)
        signed = str(reply.data.get("signed_key") or "")
        try:
            certificate = read_certificate(signed, for_key=request["public_key"])
        except ValueError:
            raise VaultError(f"'{self._path}' gave no ssh certificate. Give the mount of an ssh engine.") from None
        write_atomically(self.file, signed.encode())

        seconds_left = certificate.valid_before - time.time()
        delay = min(max(seconds_left * RENEW_AFTER_SHARE_OF_LIFE, 1), threading.TIMEOUT_MAX)
        self._request, self._extensions, self._renew_at = request, certificate.extensions, time.time() + delay
        timer = threading.Timer(delay, self._renew, (client.for_cleanup(), self._renew_at))
        timer.daemon = True
        timer.start()

    def _renew(self, client: Client, due_at: float) -> None:
        """Sign again, unless that has happened since the timer was set. The next lookup reports a failure."""
        with self._lock, contextlib.suppress(GatehouseError, OSError):
            if self._renew_at == due_at:
                self._sign(client, self._request)


def _read_own_key(option: str) -> tuple[str, str | None]:
    """Return the key that the option `public_key` holds or names, and the file to give ssh as its identity, if any."""
    path = os.path.abspath(os.path.expanduser(option))
    is_text = " " in option and not os.path.exists(path)
    key = PUBLIC_KEY.match(option.strip() if is_text else read_text(path, "public key"))
    if not key:
        raise VaultError("public_key must be an OpenSSH public key, or the .pub file that holds it.")
    if is_text:
        return key[0], None
    # Given only the public file, ssh looks for the private half in the user's agent.
    private_file = path.removesuffix(".pub")
    return key[0], private_file if os.path.exists(private_file) else path


# Certificates for hosts


def host_ca(client: Client, options: HostCaOptions) -> Json:
    """Return the public `key` of the CA with which a role signs, in base64. It is empty if the engine has none.

    That is the engine's default CA, which needs no policy to read. On OpenBao a role can name another, with
    `issuer_ref`. So if another CA has signed for the node, the role is read too, where the policy allows that.
    """
    key = _ca_key(client, join(options["mount"], "public_key"))
    if set(options["signers"]) <= {key}:
        return {"key": key}
    role: Reply = Ssh(client.adapter()).read_role(join(options["role"]), mount_point=join(options["mount"]))
    if issuer := role.data.get("issuer_ref"):
        key = _ca_key(client, join(options["mount"], "issuer", str(issuer), "public_key"))
    return {"key": key}


def _ca_key(client: Client, path: str) -> str:
    """Return the base64 of the public key that a path serves. It is empty if Vault has no key there."""
    reply = client.send(Call("GET", path))
    if reply.ok:
        words = reply.text.split()
        return words[1] if len(words) > 1 else ""
    if reply.status not in (400, 404) and not reply.is_absent:
        client.accept(reply)
    return ""


def sign_host_keys(client: Client, options: SignHostKeysOptions) -> Json:
    """Return `certificates`: one for each of the `keys`, all for the one `principal`."""
    path = join(options["mount"], "sign", options["role"])
    request = {"cert_type": "host", "valid_principals": options["principal"], **given(options, ("ttl",))}
    certificates = {}
    for key in options["keys"]:
        with with_advice(_host_key_advice(options, key)):
            response = client.fetch(Call("POST", path, {"public_key": key, **request}))
        certificates[key] = str(response["data"]["signed_key"]).strip()
    return {"certificates": certificates}


def _host_key_advice(options: SignHostKeysOptions, key: str) -> dict[str, str]:
    """Return the remedy for each way in which Vault refuses to sign a host key, by words of its error."""
    domain = options["principal"].partition(".")[2]
    allow_name = f"Give the Vault role allowed_domains={domain} and allow_subdomains=true, or change domain."
    leave_out = f"leave the {key.split()[0]} key out of node_enroll_host_key_files."
    return {
        "valid_principals": allow_name,
        "allow any principals": allow_name,
        "cert_type": "Give the Vault role allow_host_certificates=true.",
        "key requirements": f"Allow the key in the Vault role's allowed_user_key_lengths, or {leave_out}",
        "failed to parse public_key": f"Vault cannot sign such a key, so {leave_out}",
        "ttl is larger": "Lower ttl, or raise the Vault role's max_ttl.",
        "unknown role": "Check role and mount.",
        "CA certificate": f"Give the engine a CA: vault write {options['mount']}/config/ca generate_signing_key=true",
    }
