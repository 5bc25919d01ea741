# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    """Declares the options that the database tasks share."""

    DOCUMENTATION = r"""
options:
  engine_mount_point:
    description: Where the database engine is mounted. No variable sets this.
    type: str
    default: database
"""

    CONNECTION = r"""
options:
  connection_name:
    description: The name of the database connection in Vault.
    type: str
    required: true
"""

    ROLE = r"""
options:
  role_name:
    description: The name of the role in Vault.
    type: str
    required: true
"""
