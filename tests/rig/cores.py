"""The features that some supported ansible-core lacks, which are the only reason for a test to differ by core."""

import dataclasses
from importlib import metadata

import pytest
from packaging.version import Version

VERSION = Version(metadata.version("ansible-core"))


@dataclasses.dataclass(frozen=True)
class Feature:
    """True if the core under test has it. `@feature.needed` skips a test, or a `pytest.param`, on the others."""

    name: str
    since: str = "2.15"
    broken_in: str = ""

    def __bool__(self):
        return Version(self.since) <= VERSION and self.broken_in != f"{VERSION.major}.{VERSION.minor}"

    @property
    def needed(self):
        return pytest.mark.skipif(not self, reason=f"ansible-core {VERSION} lacks {self.name}")


DATA_TAGGING = Feature("data tagging", since="2.19")
MASKING = Feature("the masking of secrets", since="2.22")
QUIET_ROLE_CHECK = Feature("a check of a role's arguments that draws no warning", broken_in="2.16")


def warnings_in(output):
    """Return the first line of each warning that is not the core's about itself."""
    found = [line for line in output.splitlines() if "WARNING" in line]
    return [line for line in found if QUIET_ROLE_CHECK or "Using a mapping for `action`" not in line]
