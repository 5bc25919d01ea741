# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The broker's entry point. It imports the collection's code as a plain package, without Ansible's loader."""

from __future__ import annotations

import gc
import importlib
import os
import sys
import types

PACKAGE = "gatehouse_plugins"


def main() -> None:
    if sys.path[0] == os.path.dirname(os.path.realpath(__file__)):
        del sys.path[0]  # Our files must not pass for top-level modules.
    gc.set_threshold(50_000)  # Imports make many objects and no garbage.
    package = sys.modules[PACKAGE] = types.ModuleType(PACKAGE)
    package.__path__ = [os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))]
    # Python must write no `__pycache__` into the collection. Once our finder is there, it sees to that.
    setting, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    library = importlib.import_module(f"{PACKAGE}.plugin_utils")
    sys.meta_path.insert(0, library.Finder(PACKAGE))  # This one also covers `module_utils`.
    sys.dont_write_bytecode = setting
    listener, owner = map(int, sys.argv[1:])
    importlib.import_module(f"{PACKAGE}.plugin_utils._broker.server").serve(listener, owner)


if __name__ == "__main__":
    main()
