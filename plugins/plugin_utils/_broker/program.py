# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The broker's program, which `start.py` runs as `program.py LISTENING_DESCRIPTOR ANSIBLE_PID RUN_DIRECTORY`.

As a program, this file is in no package, so it imports nothing of ours at its top.
"""

from __future__ import annotations

import gc
import importlib
import os
import sys
import types

# The name under which the broker imports the folder `plugins`.
PACKAGE = "gatehouse_plugins"


def main() -> None:
    """Import the collection's code as a plain package, without Ansible's loader, and serve."""
    listener, main_pid, run_directory = sys.argv[1:]
    gc.set_threshold(50_000)  # Imports make many objects and no garbage.
    if sys.path[0] == os.path.dirname(os.path.realpath(__file__)):
        del sys.path[0]  # Our files must not pass for top-level modules.
    package = sys.modules[PACKAGE] = types.ModuleType(PACKAGE)
    package.__path__ = [os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))]
    package.DEFAULT_LOCAL_TMP = run_directory  # type: ignore[attr-defined]  # For `plugin_utils/__init__.py`.

    # Python must write no `__pycache__` into the collection. Once our own cache is installed, it sees to that.
    setting, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    importlib.import_module(f"{PACKAGE}.plugin_utils").bytecode.install(PACKAGE)  # This also covers `module_utils`.
    sys.dont_write_bytecode = setting

    importlib.import_module(f"{PACKAGE}.plugin_utils._broker.server").serve(int(listener), int(main_pid))


if __name__ == "__main__":
    main()
