"""What some supported ansible-core lacks or gets wrong, which is the only reason for a test to differ by core."""

import dataclasses
from importlib import metadata

import pytest
from packaging.version import Version

VERSION = Version(metadata.version("ansible-core"))


@dataclasses.dataclass(frozen=True)
class Feature:
    """True if the core under test has it. `@feature.needed` skips a test, or a `pytest.param`, on the others."""

    name: str
    since: str

    def __bool__(self):
        return Version(self.since) <= VERSION

    @property
    def needed(self):
        return pytest.mark.skipif(not self, reason=f"ansible-core lacks {self.name} before {self.since}")


DATA_TAGGING = Feature("data tagging", since="2.19")
MASKING = Feature("the masking of secrets", since="2.22")


def warnings_in(output):
    """Return each warning's first line, but not what ansible-core 2.16 says of its own check of a role's arguments."""
    found = [line for line in output.splitlines() if "WARNING" in line]
    return [line for line in found if VERSION.minor != 16 or "Using a mapping for `action`" not in line]
