# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Parses the Amazon Resource Names (ARNs) of IAM and STS."""

from __future__ import annotations

import re
from typing import NamedTuple

NAME = r"[\w+=,.@-]+"
_ARN = re.compile(rf"arn:(aws[a-z-]*):(iam|sts)::(\d{{12}}):([a-z-]+)(?:/(?:([!-~]+)/)?({NAME}))?", re.ASCII)


class Arn(NamedTuple):
    """Holds the parts of `arn:PARTITION:SERVICE::ACCOUNT:KIND/PATH/NAME`.

    For an assumed role, `path` is the role's name and `name` is the session's.
    """

    partition: str
    service: str
    account: str
    kind: str
    path: str
    name: str

    def __str__(self) -> str:
        resource = "/".join(filter(None, (self.kind, self.path, self.name)))
        return f"arn:{self.partition}:{self.service}::{self.account}:{resource}"


def parse_arn(text: str) -> Arn:
    """Return an ARN's parts, or raise ValueError."""
    if not (match := _ARN.fullmatch(text)):
        raise ValueError("not an ARN of IAM or STS")
    return Arn(*match.groups(""))
