# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The TLS settings: which CAs to trust, and which client certificate to present."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import os
import re
import ssl

from ..errors import VaultError
from ..names import BUNDLES
from .sources import Sources, read_text

CERTIFICATE = r"(?a)-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----"
# OpenSSL's X509_V_FLAG_PARTIAL_CHAIN, which Python names from 3.10 on: an issuing CA is trusted without its root.
PARTIAL_CHAIN = 0x80000
MOST_FILES = 2000


@dataclasses.dataclass(frozen=True, repr=False)
class Tls:
    """Holds the TLS settings of a connection, and makes SSL contexts from them."""

    verify: bool
    server_name: str
    authorities: str
    """The CA certificates that were named for Vault, as PEM. If empty, the system's and certifi's are trusted."""
    bundles: tuple[str, ...]
    """Files and directories of further CA certificates, which the environment names for every program."""
    client_cert: str
    client_key: str
    client_file_hashes: tuple[int, ...]
    """These make the settings differ once a play has replaced the client certificate or its key."""

    def context(self) -> ssl.SSLContext:
        """Return a new context for connections to Vault."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        # urllib3 then matches the name itself. Its version 1 gives Python no IP address to match.
        context.check_hostname = False
        context.verify_flags |= PARTIAL_CHAIN
        if self.verify:
            self._load_authorities(context)
        else:
            context.verify_mode = ssl.CERT_NONE
        if self.client_cert:
            try:
                # Without a password of ours, OpenSSL would prompt for an encrypted key's.
                context.load_cert_chain(self.client_cert, self.client_key or None, password="")
            except OSError as error:
                raise VaultError(
                    f"TLS: the client certificate {self.client_cert} and its key cannot be loaded ({error}). Both "
                    "must be PEM in ASCII or UTF-8, they must belong together, and the key must not be encrypted."
                ) from None
        return context

    def proxy_context(self) -> ssl.SSLContext:
        """Return a new context for an https proxy, which may be under Vault's CA or under a public one."""
        context = dataclasses.replace(self, client_cert="").context()
        context.load_default_certs()
        return context

    def _load_authorities(self, context: ssl.SSLContext) -> None:
        """Make a context trust the CAs that were named for Vault, or else the usual ones, and also the bundles."""
        if self.authorities:
            try:
                context.load_verify_locations(cadata=self.authorities)
            except OSError as error:
                raise VaultError(
                    f"TLS: the CA certificates cannot be loaded ({error}). Check ca_cert or VAULT_CACERT."
                ) from None
        else:
            import certifi

            context.load_default_certs()
            context.load_verify_locations(certifi.where())
        for path in self.bundles:
            # A play's `environment:` may name a bundle that only its hosts have.
            with contextlib.suppress(VaultError, OSError, ValueError):
                context.load_verify_locations(cadata=_certificates(_read_all(path), path))


def tls_from(sources: Sources, *, logs_in: bool) -> Tls:
    """Read the TLS settings. `logs_in` is true where the client certificate is the login, as with auth_method cert."""
    verify = sources.get("validate_certs")
    if verify is None:
        verify = not sources.flag("SKIP_VERIFY")

    cert, key = sources.path("client_cert", "CLIENT_CERT"), sources.path("client_key", "CLIENT_KEY")
    if logs_in and sources.path("cert_auth_public_key"):
        cert, key = sources.path("cert_auth_public_key"), sources.path("cert_auth_private_key")
    if key and not cert:
        raise VaultError("A client key is set without its certificate. Set client_cert or VAULT_CLIENT_CERT too.")
    files = {"client certificate": cert, "client key": key}
    hashes = tuple(hash(read_text(path, what)) for what, path in files.items() if path)

    name = sources.text("", "TLS_SERVER_NAME")
    if not re.fullmatch(r"(?:[\w:-]{1,63}(?:\.|$))*", name, re.ASCII):
        raise VaultError(f"{sources.name('', 'TLS_SERVER_NAME')} must be a host's name, such as vault.example.com.")
    authorities, bundles = _trusted_authorities(sources) if verify else ("", ())
    return Tls(verify, name, authorities, bundles, cert, key, hashes)


def _trusted_authorities(sources: Sources) -> tuple[str, tuple[str, ...]]:
    """Return the `authorities` and the `bundles` of `Tls`."""
    if path := sources.path("ca_cert") or sources.path("ca_path") or sources.path("", "CACERT", "CAPATH"):
        return _certificates(_read_all(path), path), ()
    variable = sources.variable("CACERT_BYTES")
    bundles = [sources.environment.get(name, "") for name in BUNDLES if name != "SSL_CERT_DIR"]
    bundles += sources.environment.get("SSL_CERT_DIR", "").split(os.pathsep)
    authorities = _certificates(sources.environment[variable], variable) if variable else ""
    return authorities, tuple(filter(None, bundles))


def _read_all(path: str) -> str:
    """Return the text of a file, or of every file in a directory. As for Vault's own client, any name will do."""
    if not os.path.isdir(path):
        return read_text(path, "CA file")
    entries = (os.path.join(folder, name) for folder, folders, names in os.walk(path) for name in folders + names)
    files = list(itertools.islice(entries, MOST_FILES + 1))
    if len(files) > MOST_FILES:
        raise VaultError(
            f"The CA directory {path} has over {MOST_FILES} entries. Name one that holds only certificates."
        )
    return "\n".join(read_text(file, "CA file") for file in sorted(filter(os.path.isfile, files)))


def _certificates(text: str, place: str) -> str:
    """Return the PEM certificates in a text, without the comments around them."""
    if found := re.findall(CERTIFICATE, text):
        return "\n".join(found)
    raise VaultError(f"{place} holds no PEM certificate. Point ca_cert or VAULT_CACERT at the CA that signed Vault's.")
