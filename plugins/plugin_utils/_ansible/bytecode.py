# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Has Python's own loader import our private code, because it keeps bytecode in `__pycache__`.

Ansible's loader compiles a collection from source again in every worker, which would be most of a lookup's cost.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib.machinery import FileFinder, ModuleSpec, SourceFileLoader

PREFIX = __name__.removesuffix("_ansible.bytecode")


class Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if path and name.startswith(PREFIX):
            return FileFinder(path[0], (SourceFileLoader, [".py"])).find_spec(name)
        return None


def enable() -> None:
    sys.meta_path.insert(0, Finder())
