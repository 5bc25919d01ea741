# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Builds a host's connection spec: one flat set of fields, which is the same for every connection plugin."""

from __future__ import annotations

import functools
import os
import re
import shlex
from typing import Any

from . import passwords
from .resolve.settings import HostSettings
from .setting import MASK, UNSET, Setting

# Plugins have their own names for the same thing. The first option that a plugin declares supplies the field.
ADDRESS = ("remote_addr", "host", "kubectl_pod", "instance_id")
USER = ("remote_user", "user")
TIMEOUT = ("timeout", "container_timeout", "connection_timeout", "ssm_timeout", "persistent_connect_timeout")
SSH_ARGUMENTS = ("ssh_args", "ssh_common_args", "ssh_extra_args")

MITOGEN_TOOLS = ("buildah", "docker", "incus", "kubectl", "lxc", "lxc_attach", "lxc_info", "machinectl", "podman")
MITOGEN_TYPES = {
    "mitogen_via": "str",
    "mitogen_kind": "str",
    "mitogen_mask_remote_name": "bool",
    **{f"mitogen_{tool}_path": "str" for tool in MITOGEN_TOOLS},
    "mitogen_ssh_compression": "bool",
    "mitogen_ssh_debug_level": "int",
    "mitogen_ssh_keepalive_count": "int",
    "mitogen_ssh_keepalive_interval": "int",
}

_NO_BECOME = {
    **dict.fromkeys(("become_method", "become_user", "become_pass", "become_exe"), UNSET),
    "sudo_args": Setting(()),
}
_SECRET_FLAGS = ("--password", "--token")


def describe(host: HostSettings, *, reveal_secrets: bool = False) -> dict[str, Setting]:
    """Return every field of the host's spec."""
    user, timeout = login_user(host), _number(host, host.option(*TIMEOUT))
    return {
        "transport": host.transport,
        "inventory_name": Setting(host.name, ("inventory",)),
        "remote_addr": address(host),
        "remote_user": user,
        "password": host.secret(*passwords.OPTIONS, reveal=reveal_secrets),
        "port": port(host),
        "private_key_file": key_file(host),
        "timeout": timeout,
        "ansible_ssh_timeout": timeout,
        "ssh_executable": _text(host.option("ssh_executable")),
        "ssh_args": _ssh_arguments(host, reveal_secrets),
        "python_path": _python(host),
        **_become(host, user.value, reveal_secrets),
        "extra_args": _kubectl_flags(host, reveal_secrets),
        **{name: host.variable(name, kind) if name in host.declared else UNSET for name, kind in MITOGEN_TYPES.items()},
    }


def values(fields: dict[str, Setting]) -> dict[str, Any]:
    """Return the spec as a play gets it."""
    return {
        name: list(field.value) if isinstance(field.value, tuple) else field.value for name, field in fields.items()
    }


def sources(fields: dict[str, Setting]) -> dict[str, str]:
    """Return, for each field that has a value, where that came from."""
    return {name: "; ".join(field.source) for name, field in fields.items() if field.value not in (None, ())}


def address(host: HostSettings) -> Setting:
    """Return the address that the connection plugin would use."""
    declared = _text(host.option(*ADDRESS))
    return declared if declared.value or declared.broken else _text(host.fallback_address())


def login_user(host: HostSettings) -> Setting:
    return _text(host.option(*USER))


def port(host: HostSettings) -> Setting:
    return _number(host, host.option("port"))


def key_file(host: HostSettings) -> Setting:
    """Return the private key file that the connection plugin would use."""
    if host.secret("private_key", reveal=False).value:
        return UNSET  # The ssh plugin then passes the key through its agent, and ignores the file.
    path = _text(host.option("private_key_file"))
    return path.with_value(os.path.expanduser(path.value)) if path.value else path


def arguments(host: HostSettings, *options: str) -> Setting:
    """Return the words of these options, one after the other."""
    return _joined([_words(host, host.option(option)) for option in options])


def _ssh_arguments(host: HostSettings, reveal: bool) -> Setting:
    given = arguments(host, *SSH_ARGUMENTS)
    if reveal:
        return given
    return _joined(
        [part.with_value(tuple(passwords.masked(host, word) for word in part.value)) for part in given.parts]
    )


def _joined(parts: list[Setting]) -> Setting:
    """Return one list of arguments from several, each of which stays known as a part with its own source."""
    given = tuple(part for part in parts if part.value or part.broken)
    words, source = sum((part.value for part in given), ()), sum((part.source for part in given), ())
    return Setting(words, source, any(part.broken for part in given), given)


def become(host: HostSettings, user: str | None) -> Setting:
    """Return whether commands run through a become plugin, for that login user."""
    wanted = host.become
    if wanted.value and user and not host.may_become_self and user == host.option("become_user", of="become").value:
        return Setting(False, (*wanted.source, f"skipped, because {user} is already the login user"))
    return wanted


def _become(host: HostSettings, user: str | None, reveal: bool) -> dict[str, Setting]:
    enabled = become(host, user)
    if not enabled.value:
        return {"become": enabled, **_NO_BECOME}
    return {
        "become": enabled,
        "become_method": host.become_method,
        "become_user": _text(host.option("become_user", of="become")),
        "become_pass": host.secret("become_pass", of="become", reveal=reveal),
        "become_exe": _text(host.option("become_exe", of="become")),
        "sudo_args": _words(host, host.option("become_flags", of="become")),
    }


def _python(host: HostSettings) -> Setting:
    """Return the words of the Python interpreter, or None if Ansible discovers it."""
    interpreter = _text(host.interpreter())
    if not interpreter.value or re.fullmatch(r"auto(_legacy)?(_silent)?", interpreter.value):
        return interpreter.with_value(None)
    return _words(host, interpreter)


def _kubectl_flags(host: HostSettings, reveal: bool) -> Setting:
    """Return the flags that the kubectl connection plugin would pass."""
    flags = host.flags()
    if not flags:
        return Setting(())
    parts = []
    for option, flag in flags.items():
        setting = host.secret(option, reveal=reveal) if flag in _SECRET_FLAGS else host.option(option)
        if setting.value:
            # A kubeconfig may be given inline, credentials and all.
            hidden = isinstance(setting.value, dict) and not reveal
            parts.append(setting.with_value((flag, MASK if hidden else str(setting.value))))
    extra = _words(host, host.option("kubectl_extra_args"))
    masked = extra.with_value(tuple(map(_masked, ("", *extra.value), extra.value)))
    return _joined([*parts, extra if reveal else masked])


def _masked(previous: str, word: str) -> str:
    """Hide a word that is the value of a secret flag."""
    flag, equals, _value = word.partition("=")
    if previous in _SECRET_FLAGS:
        return MASK
    return f"{flag}={MASK}" if equals and flag in _SECRET_FLAGS else word


def _text(setting: Setting) -> Setting:
    """Return a setting as text. An empty one becomes None, which is how plugins treat it."""
    return setting if setting.value is None else setting.with_value(str(setting.value) or None)


def _number(host: HostSettings, setting: Setting) -> Setting:
    try:
        return setting if setting.value is None else setting.with_value(int(setting.value))
    except (TypeError, ValueError):
        return host.fault(setting.source, f"is {setting.value!r}. Give it a whole number.")


def _words(host: HostSettings, setting: Setting) -> Setting:
    """Return a setting split into words, as a shell would split it."""
    try:
        return setting.with_value(_split(str(setting.value or "")))
    except ValueError as error:
        # A variable's text may have been put together from a password.
        is_plain = setting.source[0].startswith(("[", "environment")) and not passwords.SSHPASS.search(setting.value)
        shown = f"is {setting.value!r}, which " if is_plain else ""
        return host.fault(setting.source, f"{shown}cannot be split into words: {error}. Check its quotes.").with_value(
            ()
        )


@functools.lru_cache(maxsize=256)
def _split(text: str) -> tuple[str, ...]:
    return tuple(word.strip() for word in shlex.split(text) if word.strip())
