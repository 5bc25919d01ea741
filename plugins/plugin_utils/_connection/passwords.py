# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Finds and hides passwords inside ssh options, as in `ProxyCommand=sshpass -p ...`."""

from __future__ import annotations

import contextlib
import re
import shlex
from collections.abc import Iterator

from .._util.errors import GatehouseError
from .resolve.chain import chain
from .resolve.settings import HostSettings
from .setting import MASK

OPTIONS = ("password", "remote_password")
SSHPASS = re.compile(r"""sshpass['"]?(\s+(-v|-P\s*('[^']*'|"[^"]*"|\S+)))*\s+-v?p|\bSSHPASS=""")
_FREE_TEXT = re.compile(r"command[=\s]+(?!none\b)|setenv[=\s]", re.IGNORECASE)
# Each level of what ssh_jump_args writes has this once.
_GENERATED = "KbdInteractiveAuthentication=no -W"


def holds_password(host: HostSettings, option: str) -> bool:
    """Tell whether an ssh option contains a password.

    The host's passwords are evaluated only for a hand-written command or SetEnv, because each may cost a Vault request.
    """
    if SSHPASS.search(option):
        return True
    if len(_FREE_TEXT.findall(option)) <= option.count(_GENERATED):
        return False
    # In `ssh pi@host` it is a user, even if the password is the same.
    return any(
        re.search(rf"(?<!\w){re.escape(form)}(?![\w@])|:{re.escape(form)}@", option)
        for password in _passwords(host)
        for form in (password, shlex.quote(password), "".join(re.split("['\"]", password)) or password)
    )


def masked(host: HostSettings, option: str) -> str:
    """Return an ssh option with its whole value hidden if that holds a password, since quoting can split one up."""
    if not holds_password(host, option):
        return option
    keyword = re.match(r"[\w-]+[= ]", option)
    return (keyword[0] if keyword else "") + MASK


def _passwords(host: HostSettings) -> Iterator[str]:
    """Yield the login and become passwords of the host and of its hops."""
    stops = [host]
    with contextlib.suppress(GatehouseError):
        stops += chain(host.hosts, host)
    for stop in stops:
        for names, kind in ((OPTIONS, "connection"), (("become_pass",), "become")):
            with contextlib.suppress(GatehouseError):
                if password := stop.secret(*names, of=kind, reveal=True).value:
                    yield password
