"""Properties of the parsers on the way to Vault: the term string, API paths, and the broker's frames."""

import socket
import urllib.parse

import pytest
from ansible_collections.gatehouse.core.plugins.plugin_utils._broker import protocol
from ansible_collections.gatehouse.core.plugins.plugin_utils._util.errors import GatehouseError
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault import paths, redaction
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.config import sources
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.http import messages
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.worker import term
from hypothesis import given
from hypothesis import strategies as st

WORD = st.text(st.characters(codec="utf-8").filter(lambda character: not character.isspace()))
KEY = st.from_regex(r"[a-z_]{1,12}", fullmatch=True).filter(lambda key: key != "secret")
SEGMENT = st.text(st.characters(codec="utf-8", exclude_characters="/"), min_size=1).filter(
    lambda text: text not in (".", "..")
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=4),
    max_leaves=12,
)


def received(data):
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            theirs.sendall(data)
        return protocol.receive(ours)


@given(WORD, st.dictionaries(KEY, WORD), st.sampled_from([" ", "\t", "\r\n  "]))
def test_a_term_gives_back_its_path_and_options(name, options, gap):
    words = [f"kv/{name}", *(f"{key}={value}" for key, value in options.items())]
    assert term.parse(gap.join(words)) == {"secret": f"kv/{name}", **options}


@given(st.text("ÄÖÜ= "), st.text("ÄÖÜ", min_size=1))
def test_a_term_with_a_bare_word_is_refused_without_being_quoted(options, word):
    with pytest.raises(GatehouseError) as refusal:
        term.parse(f"kv/Ä {options} {word}")
    assert str(refusal.value).isascii()


@given(st.lists(SEGMENT, min_size=1, max_size=4))
def test_a_path_reaches_vault_whole(segments):
    url = urllib.parse.urlsplit(messages.Call("GET", paths.join(*segments)).target)
    assert (urllib.parse.unquote(url.path), url.query, url.fragment) == ("/v1/" + "/".join(segments), "", "")


@given(st.dictionaries(st.text(), JSON, max_size=4))
def test_a_frame_gives_back_its_message(message):
    assert received(protocol.encode(message)) == message


@given(st.dictionaries(st.text(), JSON, max_size=4), st.data())
def test_a_frame_that_is_cut_short_is_never_a_message(message, data):
    frame = protocol.encode(message)
    with pytest.raises(ConnectionError):
        received(frame[: data.draw(st.integers(0, len(frame) - 1))])


@given(st.binary().filter(lambda body: b"{" not in body) | st.just(b"[" * 50_000))
def test_a_frame_of_anything_but_an_object_is_refused(body):
    with pytest.raises(GatehouseError, match="not a JSON object"):
        received(len(body).to_bytes(4, "big") + body)


def test_a_frame_over_the_limit_is_refused_before_it_is_read_or_sent():
    with pytest.raises(GatehouseError, match="limit of 64 MiB"):
        received((protocol.LIMIT + 1).to_bytes(4, "big"))
    with pytest.raises(GatehouseError, match="limit of 64 MiB"):
        protocol.encode({"text": "x" * protocol.LIMIT})


@pytest.mark.parametrize(
    ("text", "mapping"),
    [
        ('{"https": "http://proxy"}', {"https": "http://proxy"}),
        (" {'total': 3}", {"total": 3}),
        ("http=http://a:1, https=http://b:1", {"http": "http://a:1", "https": "http://b:1"}),
        ("http://user:pass=word@proxy", None),
        ("{broken", None),
    ],
)
def test_text_from_the_environment_can_hold_a_mapping(text, mapping):
    assert sources.as_mapping(text) == mapping


def test_auto_masks_by_the_name_of_the_key():
    secret = ["password", "DB_PASS", "password_hash", "apiKey", "private_key", "token2", "secret_id", "aws-credentials"]
    ordinary = ["user", "key_type", "public_key", "publicKey", "token_policies", "bypass", "secret_id_ttl"]
    data = {"nested": [{name: name for name in secret + ordinary}]}
    assert list(redaction.in_data(data, "auto")) == secret


def test_a_file_over_the_limit_is_refused_and_not_cut_short(tmp_path):
    file = tmp_path / "token"
    file.write_text("x" * sources.LARGEST_FILE)
    assert len(sources.read_text(str(file), "token file")) == sources.LARGEST_FILE
    file.write_text("x" * (sources.LARGEST_FILE + 1))
    with pytest.raises(GatehouseError, match="over the limit of 4 MiB"):
        sources.read_text(str(file), "token file")
