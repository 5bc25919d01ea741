"""Which reads `cache_ttl` may answer from the run's cache."""

import time

import pytest

from tests.rig.engines import as_settings
from tests.rig.proxy import Proxy


@pytest.fixture
def read(vault, run):
    """Return a function that reads a field. It was 1 when the run cached it, and another writer then set it to 2."""

    def read_field(name="cached", **settings):
        return run.task("secret_get", {"path": f"secret/{name}", "field": "n"}, **settings)["value"]

    for name in ("cached", "other"):
        vault.put(name, {"n": 1})
        assert read_field(name, cache_ttl=600) == 1
        vault.put(name, {"n": 2})
    return read_field


def test_every_read_goes_to_vault_unless_cache_ttl_says_otherwise(read):
    assert read(cache_ttl=600) == 1
    assert read() == 2


def test_a_read_by_the_api_path_shares_the_entry(read, run):
    term = {"secret": "secret/data/cached:n", "return_format": "dict"}
    assert run.task("hashi_vault", term, cache_ttl=600)["entries"] == [1]


def test_an_entry_that_is_older_than_cache_ttl_is_not_used(read, skip_time):
    skip_time(1)
    assert read(cache_ttl=1) == 2


def test_a_write_by_any_identity_of_the_run_drops_only_that_secrets_entry(read, vault, run, audit):
    write = {"engine_mount_point": "secret", "path": "cached", "data": {"n": 3}, "read_before_write": False}
    run.task("vault_kv2_write", write, **as_settings(vault.variables()))
    assert (read(cache_ttl=600), read("other", cache_ttl=600)) == (3, 1)
    assert "secret/data/other" not in audit.paths()


def test_a_path_outside_kv_is_never_cached(run, audit):
    for _host in range(3):
        assert run.task("vault_read", {"path": "sys/policies/acl/everything"}, cache_ttl=600)["data"]
    assert audit.paths().count("sys/policies/acl/everything") == 3


def test_a_listing_is_never_cached(vault, run):
    def names():
        return run.task("vault_read", {"path": "kv/listed?list=true"}, cache_ttl=600)["data"]["data"]["keys"]

    vault.write("kv/listed/a", n=1)
    assert names() == ["a"]
    run.task("vault_write", {"path": "kv/listed/b", "data": {"n": 1}})
    assert names() == ["a", "b"]


def test_reads_at_once_share_a_slow_answer_about_the_mount_or_for_the_cache(vault, run, forks):
    def slowly(exchange):
        time.sleep(0.2)
        exchange.reply(*exchange.ask(vault.url))

    def read_secret(_term):
        return run.task("secret_get", {"path": "secret/app"}, url=proxy.url, cache_ttl=600)["value"]

    vault.put("app", {"n": 1})
    paths = ("/mounts/secret/app", "/data/app")
    with Proxy(vault.url, {path: [slowly] for path in paths}) as proxy:
        assert list(forks.map(read_secret, range(4))) == [{"n": 1}] * 4
    assert [proxy.count(path) for path in paths] == [1, 1]
