# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The seam to Ansible, which knows no domain. Each plugin imports it first, so it is where the rest is sped up."""

from __future__ import annotations

from . import bytecode

bytecode.enable()
