# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Has the code below this package imported through a bytecode cache, which `_ansible/internals/bytecode.py` keeps.

Ansible compiles this file again in every worker, so it does the least that it can. The cache cannot hold its own code.
Python's loader keeps that in the run's temporary directory, and outside a run it keeps it nowhere.
"""

import sys
from importlib.machinery import SourceFileLoader
from types import ModuleType

# The broker does not import Ansible, so `_broker/program.py` sets DEFAULT_LOCAL_TMP on our parent package instead.
_constants = sys.modules.get("ansible.constants") or sys.modules.get(__name__.rpartition(".")[0])
_prefix = sys.pycache_prefix
sys.pycache_prefix = getattr(_constants, "DEFAULT_LOCAL_TMP", "/dev/null")
try:
    _code = SourceFileLoader("bytecode", f"{__path__[0]}/_ansible/internals/bytecode.py").get_code("bytecode")
finally:
    sys.pycache_prefix = _prefix
bytecode = ModuleType("bytecode")
exec(_code, vars(bytecode))  # type: ignore[arg-type]
bytecode.install(__name__)
