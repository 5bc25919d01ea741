# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

from ..own import OwnConnection, own_connection

__all__ = ["OwnConnection", "own_connection"]
