"""A developer's `.rig` outlives a `git pull`, so a cache must notice that its recipe has changed."""

import pytest

from tests.rig import downloads


@pytest.fixture
def cached(tmp_path, monkeypatch):
    """Return a function that lists one cache, whose fill leaves a file of the given name."""
    monkeypatch.setattr(downloads, "CACHE", tmp_path / "cache")

    def ask(name, *recipe):
        return [path.name for path in downloads.once("it", lambda folder: (folder / name).touch(), recipe).iterdir()]

    return ask


def test_a_cache_is_filled_again_only_when_a_word_or_a_file_of_its_recipe_changes(cached, tmp_path):
    pins = tmp_path / "pins.txt"
    pins.write_text("hvac==2.0.0")
    assert cached("first", "hvac", pins) == cached("second", "hvac", pins) == ["first"]
    assert cached("third", "boto3", pins) == ["third"]
    pins.write_text("hvac==2.4.0")
    assert cached("fourth", "boto3", pins) == ["fourth"]


def test_a_fill_that_fails_is_not_taken_for_the_one_before_it(cached):
    cached("first", "old")
    with pytest.raises(FileNotFoundError):
        cached("no/such/folder", "new")
    assert cached("second", "old") == ["second"]
