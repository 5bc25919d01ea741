# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The attestors, under the names that node_enroll_attestor takes."""

from __future__ import annotations

from .aws import AwsAttestor
from .base import Attestor
from .first_use import FirstUseAttestor
from .host_key import HostKeyAttestor

ATTESTORS: dict[str, type[Attestor]] = {
    "aws": AwsAttestor,
    "first_use": FirstUseAttestor,
    "host_key": HostKeyAttestor,
}
