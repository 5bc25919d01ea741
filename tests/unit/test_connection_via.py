"""The parser of `[[method:]user@]host`."""

import pytest
from ansible_collections.gatehouse.core.plugins.plugin_utils._connection.resolve.chain import Via, parse_via
from hypothesis import given
from hypothesis import strategies as st


def parts(without):
    return st.text(st.characters(exclude_characters=without), min_size=1).filter(lambda text: text == text.strip())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", None),
        (" ", None),
        ("web", Via("web")),
        (" sudo: app @web\r", Via("web", "app", "sudo")),
        ("su:@web", Via("web", None, "su")),
        ("me@corp@web", Via("web", "me@corp")),
        ("root@fd00::1", Via("fd00::1", "root")),
    ],
)
def test_it_splits_at_the_last_at_sign_and_then_at_the_last_colon(text, expected):
    assert parse_via(text) == expected


@given(host=parts("@"), user=st.none() | parts(":"), method=st.none() | parts(""))
def test_what_is_written_is_read_back(host, user, method):
    prefix = f"{method}:{user or ''}@" if method else f"{user}@" if user else ""
    assert parse_via(prefix + host) == Via(host, user, method)


@given(st.text("ab:@ "))
def test_any_text_yields_only_its_own_pieces_and_the_host_is_its_end(text):
    via = parse_via(text)
    assert (via is None) == (not text.strip())
    if via:
        assert "@" not in via.host
        assert text.rstrip().endswith(via.host)
        assert all(piece in text for piece in via if piece)
