# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The user's own token, from where the `vault` command takes it."""

from __future__ import annotations

import json
import os
import re
import threading

from ..errors import VaultError
from ..http.messages import fits_a_header
from .sources import PADDING, Sources, read_text

DEFAULT_FILE = ".vault-token"
CONFIGURATIONS = {"VAULT_CONFIG_PATH": "~/.vault", "BAO_CONFIG_PATH": "~/.bao"}
# The configuration is HCL or JSON with this one key. Comments match too, so that what they hold is passed over.
HELPER = re.compile(r'#[^\n]*|//[^\n]*|/\*.*?\*/|\btoken_helper"?\s*[=:]\s*("(?:[^"\\\n]|\\["\\])*")', re.DOTALL)
HELPER_PATIENCE = 60

_helper_lock = threading.Lock()
# A helper may ask a keychain or its user, so it runs once for an address, until Vault refuses what it gave.
helpers_tokens: dict[tuple[str, str, str], str] = {}


def find(sources: Sources, url: str) -> tuple[str, str]:
    """Return the token, or else why there is none. An agent may yet add one, so that is no error so far."""
    token, place = sources.text("token", "TOKEN"), "The token that is set"
    if sources.get("token", "TOKEN") is None:
        folder, name = sources.path("token_path"), sources.text("token_file")
        if not folder and name == DEFAULT_FILE and (helper := _helper()):
            token = _ask(helper, url, sources.text("namespace", "NAMESPACE"))
            place = f"The answer of the token helper {helper}"
        elif os.path.exists(path := os.path.join(folder or os.path.expanduser("~"), _expanded(sources, name))):
            token, place = read_text(path, "token file"), f"The token file {path}"
        else:
            return "", (
                f"There is no Vault token: VAULT_TOKEN and the option token are unset, and {path} does not exist. "
                "Run `vault login`, set one of them, or choose another auth_method."
            )
    if not fits_a_header(token):
        raise VaultError(
            f"{place} holds a line break or a character that no Vault token has. It must be the token alone.",
            reason="bad_token",
        )
    lack = "" if token else f"{place} is empty. Run `vault login`, or set VAULT_TOKEN or the option token to a token."
    if lack and sources.get("token") is not None:
        raise VaultError(lack, reason="bad_token")
    return token, lack


def _expanded(sources: Sources, name: str) -> str:
    return sources.path("token_file") if name.startswith("~") else name


def _helper() -> str:
    for variable, default in CONFIGURATIONS.items():
        if os.path.isfile(path := os.path.expanduser(os.environ.get(variable) or default)):
            found = filter(None, HELPER.findall(read_text(path, "configuration file")))
            if helper := json.loads(next(found, '""'), strict=False):
                return os.path.abspath(str(helper))
    return ""


def _ask(helper: str, url: str, namespace: str) -> str:
    with _helper_lock:
        key = (helper, url, namespace)
        token = helpers_tokens[key] = helpers_tokens.get(key) or _run(*key)
        return token


def _run(helper: str, url: str, namespace: str) -> str:
    import subprocess

    # Helpers file tokens under the address as it was spelt at `vault login`.
    spelt = os.environ.get("VAULT_ADDR", "")
    address = spelt if spelt.rstrip("/") == url else url
    environment = {**os.environ, "VAULT_ADDR": address, "BAO_ADDR": address, "VAULT_NAMESPACE": namespace}
    try:
        answer = subprocess.run(
            [helper, "get"],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=HELPER_PATIENCE,
            check=True,
        )
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        # What it printed stays out of the message, since that could be a token.
        raise VaultError(
            f"The token helper {helper} failed ({error}). Run `{helper} get` to see why, or set VAULT_TOKEN.",
            reason="bad_token",
        ) from None
    return answer.stdout.decode(errors="replace").strip(PADDING)
