# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Loads lookups into Ansible's main process, so that workers inherit them and do not each import them."""

from __future__ import annotations

import os

from ansible.plugins.loader import lookup_loader

from .broker import run_directory

_PREFIX = "ansible_collections.gatehouse.core.plugins.lookup."
_loaded: set[str] = set()


def load_lookups_in_use() -> None:
    """Load those that a worker has run, wherever the call was written: `Lookup` leaves a file for each."""
    for file in os.listdir(run_directory()):
        if file.startswith(_PREFIX) and (name := file.removeprefix(_PREFIX).partition(".")[0]) not in _loaded:
            _loaded.add(name)
            lookup_loader.get(f"gatehouse.core.{name}", class_only=True)
