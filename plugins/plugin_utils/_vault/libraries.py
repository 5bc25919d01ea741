# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Imports what we use of hvac, and of the two packages that it brings, behind one guard.

Ansible's tools import every file of a collection without third-party packages, and that must not fail. No request ever
meets the placeholders: `service.py` first requires hvac, and explains how to install it if it is missing.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

__all__ = [
    "Capabilities", "Database", "HTTPError", "HvacAdapter", "Identity", "KvV1", "KvV2", "LeaseApi", "Pki", "Retry",
    "Ssh", "TokenApi", "auth_methods", "get_environ_proxies", "urllib3",
]  # fmt: skip

try:
    import urllib3
    from hvac.adapters import Adapter as HvacAdapter
    from hvac.api import auth_methods
    from hvac.api.auth_methods import Token as TokenApi
    from hvac.api.secrets_engines import Database, Identity, KvV1, KvV2, Pki, Ssh
    from hvac.api.system_backend import Capabilities
    from hvac.api.system_backend import Lease as LeaseApi
    from requests.utils import get_environ_proxies
    from urllib3 import Retry
    from urllib3.exceptions import HTTPError
except ImportError:
    if not TYPE_CHECKING:
        globals().update(dict.fromkeys(__all__, object))
