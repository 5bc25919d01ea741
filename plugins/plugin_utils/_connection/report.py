# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Lays out a host's route and settings as text for a terminal. This does no I/O."""

from __future__ import annotations

import itertools
import os
import re
import shlex
from collections.abc import Sequence
from typing import Any, NamedTuple

from .setting import MASK, Setting

Fields = dict[str, Setting]
Row = tuple[str, str, str]
"""A field, its value and its source."""

VALUE_WIDTH = 44
# The heading shows the first, and the second repeats `timeout`.
_NOT_SHOWN = ("inventory_name", "ansible_ssh_timeout")
# A hop's table leaves out its defaults, except for these.
_ESSENTIAL = ("transport", "remote_addr")
_UNUSED_PASSWORD = "unused without Mitogen: a hop is never offered a password"


class Stop(NamedTuple):
    """Describes one host on the route: its settings, what `ssh -G` makes of them, and its certificates."""

    fields: Fields
    effective: dict[str, Any] | None = None
    certificates: Sequence[tuple[str, str]] = ()

    @property
    def name(self) -> str:
        return str(self.fields["inventory_name"].value)


class Page(NamedTuple):
    """Holds all that the page shows."""

    stops: list[Stop]
    """The hops, and then the host."""
    has_route: bool
    """False for a chain that cannot be followed."""
    shows_ssh: bool
    commands: list[str]
    """The ProxyCommands that follow the route."""
    notes: list[str]
    faults: list[str]


def render(page: Page) -> str:
    """Return the whole page: the route, a table for the host and for each hop, the notes and the errors."""
    *hops, host = page.stops
    effective, commands = host.effective if page.shows_ssh else None, page.commands
    lines = [f"How Ansible reaches {host.name}", "", "  controller", *([] if page.has_route else ["    -> ???"])]
    width = max(len(stop.name) for stop in page.stops)
    lines += [f"    -> {stop.name:{width}}  {_summary(stop)}" for stop in page.stops]
    proxy = effective and (effective["proxy_command"] or effective["jump_hosts"])
    follows_route = [proxy or ""] == commands[-1:]
    if proxy == MASK:
        lines += ["", "  ssh may not take this route: it runs a ProxyCommand that is hidden, as it holds a password."]
    elif proxy and not follows_route:
        lines += ["", "  ssh does not take this route: it goes through the proxy that `ssh -G` shows below."]
    elif effective and not follows_route:
        lines += [
            "",
            "  Only Mitogen follows this route: plain Ansible connects directly. To have it take the hops, set",
            "  ansible_ssh_common_args: \"{{ lookup('gatehouse.core.ssh_jump_args') }}\"",
        ]

    sections = [(host.name, _rows(host.fields, commands[-1:]))]
    ssh_rows = _effective_rows(effective or {}, follows_route=follows_route) + _certificate_rows(host)
    if ssh_rows:
        sections.append(("ssh -G", ssh_rows))
    for number, hop in enumerate(hops, 1):
        chosen = {field: it for field, it in hop.fields.items() if field in _ESSENTIAL or not _is_default(field, it)}
        if (password := hop.fields["password"]).value:
            chosen["password"] = password._replace(source=(*password.source, _UNUSED_PASSWORD))
        sections.append((f"hop {number}: {hop.name}", _rows(chosen, commands) + _certificate_rows(hop)))
    lines += _tables(sections)
    for note in page.notes:
        lines += ["", *(f"  {line}" for line in _with_relative_paths(note).split("\n"))]
    if page.faults:
        lines += ["", "  What is wrong"]
    for fault in page.faults:
        first, *sentences = re.split(r"(?<=\.) (?=[A-Z`])", _with_relative_paths(fault))
        lines += [f"    - {first}", *(f"      {sentence}" for sentence in sentences)]
    return "\n".join(_printable(line.rstrip()) for line in ["", *lines, "", ""])


def _summary(stop: Stop) -> str:
    """Return a stop's line in the route, such as `ssh admin@10.0.0.5, then sudo to root`."""
    fields = stop.fields
    user, address, port = (_shown(fields[name]) for name in ("remote_user", "remote_addr", "port"))
    if found := stop.effective:
        user, address, port = (
            found["user"],
            found["hostname"],
            str(found["port"]) if port or found["port"] != 22 else "",
        )
    words = [_shown(fields["transport"])]
    if words != ["local"]:
        address = f"[{address}]" if port and ":" in address else address
        words.append(f"{user}{'@' if user else ''}{address}{':' if port else ''}{port}")
    become = f", then {_shown(fields['become_method'])} to {_shown(fields['become_user']) or 'root'}"
    return " ".join(words) + (become if fields["become"].value else "")


def _is_default(field: str, setting: Setting) -> bool:
    """Tell whether nobody has chosen a setting, so that a hop's table can leave it out."""
    if field == "become" and not setting.value:
        return len(setting.source) == 1
    return all(phrase.startswith("default") for phrase in setting.source)


def _shown(setting: Setting) -> str:
    if setting.broken:
        return "???"
    if isinstance(setting.value, bool):
        return "yes" if setting.value else "no"
    return "" if setting.value is None else str(setting.value)


def _rows(fields: Fields, commands: list[str]) -> list[Row]:
    """Return the table rows of the settings that have a value."""
    rows: list[Row] = []
    for field, setting in fields.items():
        if field in _NOT_SHOWN or (setting.value in (None, ()) and not setting.broken):
            continue
        for index, part in enumerate(setting.parts or [setting]):
            is_list = isinstance(part.value, tuple) and not part.broken
            values = _argument_lines(part.value, commands) if is_list else [_shown(part)]
            rows += _rows_of("" if index else field, values, [_with_relative_paths(phrase) for phrase in part.source])
    return rows


def _effective_rows(effective: dict[str, Any], *, follows_route: bool) -> list[Row]:
    rows: list[Row] = []
    for field, value in effective.items():
        if value and not (field == "proxy_command" and follows_route):
            rows += _rows_of(field, _fill_lines(value) if isinstance(value, list) else [str(value)], [])
    return rows


def _certificate_rows(stop: Stop) -> list[Row]:
    return [(field, value, "") for field, value in stop.certificates]


def _rows_of(field: str, values: list[str], sources: list[str]) -> list[Row]:
    """Return the rows of one field, whose value and source may each take several lines."""
    return list(itertools.zip_longest([field], values, sources, fillvalue=""))


def _argument_lines(words: tuple[str, ...], commands: list[str]) -> list[str]:
    """Wrap ssh arguments, keeping each flag with its value. Our own ProxyCommand is replaced by a short note."""
    groups: list[str] = []
    for previous, word in zip(("", *words), words):
        is_route = any(word == f"ProxyCommand={command}" for command in commands if command)
        shown = "ProxyCommand=(the route above)" if is_route else shlex.quote(word)
        if previous.startswith("-") and not word.startswith("-"):
            groups[-1] += f" {shown}"
        else:
            groups.append(shown)
    return _fill_lines(groups)


def _fill_lines(groups: list[str]) -> list[str]:
    """Join groups of words into lines that fit the column of values."""
    lines: list[str] = []
    for group in groups:
        if lines and len(lines[-1]) + len(group) < VALUE_WIDTH:
            lines[-1] += f" {group}"
        else:
            lines.append(group)
    return lines


def _tables(sections: list[tuple[str, list[Row]]]) -> list[str]:
    """Lay out all sections with the same columns. After a long value, its source moves to the next line."""
    rows = [row for _title, section in sections for row in section]
    left = max(len(text) for text in (*dict(sections), *(row[0] for row in rows)))
    middle = max(len(text) for text in ("value", *(row[1] for row in rows)) if len(text) <= VALUE_WIDTH)
    lines = []
    for title, section in sections:
        heading = "source" if any(row[2] for row in section) else ""
        lines += ["", f"  {title:{left}}  {'value':{middle}}  {heading}"]
        lines.append(f"  {'-' * left}  {'-' * middle}  {'-' * len(heading)}")
        for field, value, source in section:
            if len(value) > middle and source:
                lines.append(f"  {field:{left}}  {value}")
                field = value = ""
            lines.append(f"  {field:{left}}  {value:{middle}}  {source}")
    return lines


def _with_relative_paths(phrase: str) -> str:
    return re.sub(rf"(?<= ){re.escape(os.getcwd())}/", "", phrase)


def _printable(line: str) -> str:
    """Escape control characters. A value may come from a host, which must not move the cursor or add lines."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in line)
