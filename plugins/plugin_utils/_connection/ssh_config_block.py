# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Writes the lines of a Host block that mean the same as an ssh command line.

The output of `ssh -G` is no valid configuration: it drops quotes, expands only some tokens, and has spellings that ssh
does not read. So we split each value into words, write it anew, and ask ssh to read the lines back.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from .._util.errors import GatehouseError
from .resolve.scope import RUN_DIRECTORY
from .ssh import Keywords, configuration_files, evaluate, one_line, quote, quote_path

Words = list[str]

# A session must not share Ansible's master connection, and a variable for the session may be a secret.
_LEFT_OUT = {"host", "controlmaster", "controlpath", "controlpersist", "setenv"}
# These take the rest of the line as it is.
_WHOLE_LINE = {"proxycommand", "proxyjump", "localcommand", "remotecommand", "knownhostscommand", "versionaddendum"}
# ssh expands the tokens of these when it connects, by which time the name on its command line is the block's.
_LATE_TOKENS = {"proxycommand", "proxyjump", "localcommand", "knownhostscommand", "identityfile", "certificatefile"}
_PATH_LISTS = {"userknownhostsfile", "globalknownhostsfile", "revokedhostkeys"}
_FORWARDS = {"localforward", "remoteforward"}
# Which words of a value are paths on the controller.
_PATHS = {
    **dict.fromkeys((*_PATH_LISTS, "identityfile", "certificatefile", "identityagent", "forwardagent"), slice(None)),
    "localforward": slice(0, 1),
    "remoteforward": slice(1, 2),
}
_PORT = r"(?:\[[^\]]*\]:)?\d+"
_NOT_RELATIVE = re.compile(rf"[/~$]|%d|(none|yes|no|SSH_AUTH_SOCK|{_PORT})$")
# The usual keywords, in the order in which a block lists them.
_SPELLINGS = {
    keyword.lower(): keyword
    for keyword in (
        *("HostName", "User", "Port", "IdentityFile", "IdentitiesOnly", "IdentityAgent", "CertificateFile"),
        *("ProxyJump", "ProxyCommand", "HostKeyAlias", "StrictHostKeyChecking", "UserKnownHostsFile"),
        *("GlobalKnownHostsFile", "UpdateHostKeys", "ConnectTimeout", "Compression", "ForwardAgent"),
        *("ServerAliveInterval", "ServerAliveCountMax"),
    )
}


def _forward(value: str) -> Words:
    """Split the printed value of a LocalForward or RemoteForward into its two ends."""
    found = re.fullmatch(rf"({_PORT}) (.*)", value) or re.fullmatch(r"(.*) (\[[^\]]*\]:\d+)", value)
    words = list(found.groups()) if found else re.split(" " if value.count(" ") == 1 else " (?=/)", value)
    if len(words) != 2:
        raise GatehouseError("`ssh -G` does not show where its first path ends. Use paths without spaces.")
    return words[:1] if words[1] == "[socks]:0" else words


def _escape_character(value: str) -> Words:
    code = int(value[1:], 8) if re.fullmatch(r"\\[0-7]{3}", value) else None
    return [value.removeprefix("\\") if code is None else chr(code) if code >= ord(" ") else f"^{chr(code + 64)}"]


# How to split the printed value of a keyword that is not one word.
_READERS: dict[str, Callable[[str], Words]] = {
    **dict.fromkeys(_FORWARDS, _forward),
    **dict.fromkeys(("addkeystoagent", "canonicaldomains", "canonicalizepermittedcnames", "channeltimeout"), str.split),
    **dict.fromkeys(("ipqos", "logverbose", "permitremoteopen", "rekeylimit"), str.split),
    "compression": lambda value: [value.replace("UNKNOWN", "yes")],  # That is -C to OpenSSH 10.5.
    "escapechar": _escape_character,
    "obscurekeystroketiming": lambda value: [f"interval:{value}" if value.isdigit() else value],
}


class Block:
    """Holds the `keywords` that ssh arrives at for one host, and writes them as lines. A caller may change them."""

    def __init__(self, name: str, executable: str, options: Sequence[str], address: str) -> None:
        self.name, self._executable, self._options, self._address = name, executable, options, address
        self.keywords = _keywords_for_file(executable, options, address)

    def leave_to_default(self, keyword: str) -> None:
        """Leave a keyword out of the block."""
        self.keywords[keyword] = _defaults(self._executable)[keyword]

    def text(self) -> str:
        """Return the lines of the keywords that differ from ssh's defaults, after ssh has read them back.

        Some defaults depend on other keywords. A second attempt adds the lines that the first has missed.
        """
        defaults, rank = _defaults(self._executable), {keyword: index for index, keyword in enumerate(_SPELLINGS)}
        needed = {
            "hostname",
            *(keyword for keyword, values in self.keywords.items() if values != defaults.get(keyword)),
        }
        for _attempt in range(2):
            wanted, lines = dict(self.keywords), []
            for keyword in sorted(needed & wanted.keys(), key=lambda it: (rank.get(it, len(rank)), it)):
                try:
                    values = [self._words(keyword, value) for value in wanted[keyword]]
                    lines += [(keyword, self._line(keyword, words)) for words in values]
                except GatehouseError as error:
                    raise self._refusal(keyword, str(error)) from None
                wanted[keyword] = [" ".join(words) for words in values]
            found = self._read_back(lines)
            wrong = {it for it in {*wanted, *found} if wanted.get(it) not in _both_spellings(it, found.get(it))}
            if not wrong:
                return "".join(line for _keyword, line in lines)
            needed |= wrong
        raise self._refusal(min(wrong), "ssh reads it back as something else. Change it, or leave the host out.")

    def _words(self, keyword: str, value: str) -> Words:
        """Split a printed value into words that mean the same under the block's name and in any directory."""
        if RUN_DIRECTORY in value or RUN_DIRECTORY in value.replace("%%", "%"):
            raise GatehouseError(
                "it names a path in this run's temporary directory, which ends with the run. "
                "Give the task ssh arguments that do without it, or leave the host out."
            )
        folder = os.getcwd()
        if keyword in _LATE_TOKENS:
            name = self._address.rpartition("@")[2].replace("%", "%%")
            tokens = ("%n",) if "hostkeyalias" in self.keywords else ("%n", "%k")
            value = re.sub("%.", lambda token: name if token[0] in tokens else token[0], value)
            folder = folder.replace("%", "%%")
        words = self._paths(keyword, value) if keyword in _PATH_LISTS else _READERS.get(keyword, _whole)(value)
        # Ansible's ssh finds a relative path from Ansible's working directory, and the file's user may be anywhere.
        paths = _PATHS.get(keyword, slice(0))
        words[paths] = [word if _NOT_RELATIVE.match(word) else os.path.join(folder, word) for word in words[paths]]
        return words

    def _paths(self, keyword: str, value: str) -> Words:
        """Split a printed list of paths. A space may lie within a path, and then only the original line can tell."""
        if not re.search(" (?!/)", value):
            return value.split(" ")
        files = configuration_files(self._executable, self._options, self._address)
        lines = [line for file in files for line in Path(file).read_text(errors="surrogateescape").splitlines()]
        for place in (self._options, lines):
            readings = set(_split_as_written(keyword, value, place))
            if len(readings) == 1:
                return list(readings.pop())
        raise GatehouseError("`ssh -G` does not show where its paths end. Use absolute paths without spaces.")

    def _line(self, keyword: str, words: Words) -> str:
        """Return one line of the block, quoted as its keyword needs."""
        expands = any(re.search("[%$]", word) for word in words) and _expands(self._executable, keyword)
        if keyword in _FORWARDS:
            words = [f"[{word}]" if "/" in word and re.search(r"[:\\]", word) else word for word in words]
        if keyword in _WHOLE_LINE:
            words = [word.replace("%", "%%") if expands else word for word in words]
        else:
            words = [quote_path(word) if expands else quote(word) for word in words]
        return f"    {_SPELLINGS.get(keyword, keyword)} {one_line(' '.join(words))}\n"

    def _read_back(self, lines: list[tuple[str, str]]) -> Keywords:
        """Return what ssh makes of our lines."""
        try:
            return _keywords_for_file(
                self._executable, ["-F", "/dev/stdin"], "host", "".join(line for _keyword, line in lines)
            )
        except GatehouseError as error:
            if not (number := re.search(r"/dev/stdin:? line (\d+)", str(error))):
                raise
        raise self._refusal(lines[int(number[1]) - 1][0], "ssh does not read it in a file. Leave the host out.")

    def _refusal(self, keyword: str, cause: str) -> GatehouseError:
        option = _SPELLINGS.get(keyword, keyword)
        return GatehouseError(f"The ssh option {option} of host {self.name!r} cannot be written to a file: {cause}")


def _whole(value: str) -> Words:
    return [value]


def _both_spellings(keyword: str, values: Words | None) -> list[Words | None]:
    """Return a keyword's values as ssh prints them, and as they are written."""
    return [values, values and [" ".join(_READERS.get(keyword, _whole)(value)) for value in values]]


def _split_as_written(keyword: str, value: str, lines: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """Yield the paths in a printed value, for each of the lines that may have set it."""
    for line in lines:
        if written := re.fullmatch(rf"(?:-o)?\s*{keyword}[\s=]+(.*)", line, re.IGNORECASE):
            with contextlib.suppress(ValueError):
                words = itertools.takewhile(lambda word: not word.startswith("#"), shlex.split(written[1]))
                patterns = (".*?".join(map(re.escape, re.split(r"^~[^/]*|%.|\$\{\w+\}|\\", word))) for word in words)
                if found := re.fullmatch(" ".join(f"({pattern})" for pattern in patterns), value):
                    yield found.groups()


def _keywords_for_file(executable: str, options: Sequence[str], address: str, configuration: str = "") -> Keywords:
    """Return those keywords of `ssh -G` that belong in a configuration file."""
    keywords = evaluate(executable, options, address, configuration)
    # ssh lists a local forward that leads to a socket among the dynamic ones too.
    local = keywords.get("localforward", [])
    to_sockets = {words[0] for words in (re.split(" (?=.*/)", value, maxsplit=1) for value in local) if words[1:]}
    dynamic = [it for it in keywords.get("dynamicforward", []) if "/" not in it and it not in to_sockets]
    return {
        it: values for it, values in {**keywords, "dynamicforward": dynamic}.items() if values and it not in _LEFT_OUT
    }


@functools.cache
def _defaults(executable: str) -> Keywords:
    """Return what ssh assumes without any configuration."""
    return _keywords_for_file(executable, ["-F", os.devnull], "host")


@functools.cache
def _expands(executable: str, keyword: str) -> bool:
    """Tell whether `ssh -G` has expanded a keyword's tokens. Newer versions do so for more, such as User."""
    value = "/%% /%%" if keyword in _FORWARDS else "%%"
    with contextlib.suppress(GatehouseError, KeyError):
        return "%%" not in evaluate(executable, ["-F", os.devnull, "-o", f"{keyword}={value}"], "host")[keyword][-1]
    return False
