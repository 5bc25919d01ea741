"""docs/architecture.md is a newcomer's map, so a file that moves must move there too."""

import re

import pytest

from tests.rig.downloads import CHECKOUT

pytestmark = pytest.mark.any_core


def test_every_file_that_the_page_names_exists():
    page = (CHECKOUT / "docs/architecture.md").read_text()
    named = {name for name in re.findall(r"[\w/]+\.py\b", page) if "NAME" not in name}
    files = [str(path) for folder in ("plugins", "tests") for path in (CHECKOUT / folder).rglob("*.py")]
    assert len(named) > 40
    assert [name for name in sorted(named) if not any(file.endswith(f"/{name}") for file in files)] == []
