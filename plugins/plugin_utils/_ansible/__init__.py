# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Plugin base classes, and every use of a private or version-dependent Ansible API.

Each plugin imports this package first, which makes it the place to turn an old core away, and to speed up the rest.
"""

from __future__ import annotations

from ansible.errors import AnsibleError
from ansible.release import __version__

if tuple(map(int, __version__.split(".")[:2])) < (2, 19):
    raise AnsibleError(
        f"gatehouse.core needs ansible-core 2.19 or newer, and this is {__version__}. "
        "Upgrade it, for example with: python3 -m pip install --upgrade 'ansible-core>=2.19'"
    )

from . import bytecode

bytecode.enable()
