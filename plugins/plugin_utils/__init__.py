# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Has Python's own loader import the code below this package, because it keeps bytecode in `__pycache__`.

Ansible's loader compiles a collection from source again in every worker, which would be most of a lookup's cost.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location


class Finder:
    def find_spec(self, name: str, path: list[str] | None, target: object = None) -> ModuleSpec | None:
        if path and name.startswith(f"{__name__}."):
            stem = os.path.join(path[0], name.rpartition(".")[2])
            for file in (f"{stem}.py", f"{stem}/__init__.py"):
                if os.path.isfile(file):
                    return spec_from_file_location(name, file)
        return None


sys.meta_path.insert(0, Finder())  # type: ignore[arg-type]
