"""The one rule for a test whose server cannot run on this machine."""

import os

import pytest


def skip_or_fail(reason):
    """Skip the test, or fail it in CI, where a skip would hide a missing install step."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)
