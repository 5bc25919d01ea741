# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Remembers the mounts and writes that this run has planned. A later plan may need them before Vault has them."""

from __future__ import annotations

from ..._broker.caller import runs_in_broker
from ..client import Client


def expect_mount(client: Client, mount: str) -> None:
    """Note that a plan creates this mount, such as `pki` or `auth/sso`, so that paths below it can be planned too."""
    _expected_mounts(client).add(mount)


def is_mount_expected(client: Client, path: str) -> bool:
    """Tell whether an earlier plan of this run creates the mount that a path lies in."""
    return any(path.startswith(f"{mount}/") for mount in tuple(_expected_mounts(client)))


def _expected_mounts(client: Client) -> set[str]:
    return client.run.get_or_create(("expected mounts", client.settings.server.address.origin), set)


def expect_write(client: Client, path: str) -> None:
    """Note that a plan writes to this path, since that can be what a later plan needs."""
    _expected_writes(client).add(path)


def is_write_expected(client: Client, path: str) -> bool:
    """Tell whether an earlier plan of this run writes to a path."""
    return path in _expected_writes(client)


def _expected_writes(client: Client) -> set[str]:
    return client.run.get_or_create(("expected writes", client.settings.server.address.origin), set)


def may_be_incomplete(client: Client) -> bool:
    """Tell whether an earlier task may have planned what this one cannot see. That is so without the broker."""
    return client.check_mode and not runs_in_broker()
