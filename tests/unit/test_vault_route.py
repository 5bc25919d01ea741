"""A write just after an election, while a standby does not yet forward to the new active node.

A real cluster is in that state for moments only, so a stand-in plays the standbys in front of a real Vault.
"""

import time

import pytest

from tests.rig.proxy import Server

REDIRECT = (307, b"", {"Location": "http://127.0.0.1:1/v1/gone"})
NO_ACTIVE_NODE = (500, {"errors": ["local node not active but active cluster node not found"]})
FORWARDED = None


@pytest.mark.parametrize(
    ("first_sign", "limits_addresses"),
    [(REDIRECT, False), (REDIRECT, True), (NO_ACTIVE_NODE, False)],
    ids=["api_addr is unreachable", "api_addr is not in trusted_urls", "no active node"],
)
def test_a_write_waits_for_a_standby_that_learns_of_the_new_active_node_late(vault, run, first_sign, limits_addresses):
    next_answers = []

    def balance(exchange):
        if exchange.path == "/v1/sys/leader":
            return exchange.reply(200, {"ha_enabled": True, "is_self": False})
        answer = next_answers.pop(0) if next_answers else FORWARDED
        return exchange.reply(*(answer or exchange.ask(vault.url)))

    with Server(balance) as balancer:
        settings = {"url": balancer.url, "trusted_urls": [balancer.url] if limits_addresses else None}
        write = {"path": "secret/data/app", "data": {"data": {"n": 1}}}
        assert run.task("vault_write", write, **settings)["changed"]
        next_answers += [first_sign, FORWARDED, REDIRECT]
        result = run.task("vault_write", write, **settings)

    assert result.get("changed"), result
    assert vault.read("secret/metadata/app")["data"]["current_version"] == 2


def test_a_write_through_vault_proxy_waits_until_the_standby_forwards_again(vault, run):
    """For a second the standby redirects. The proxy follows that, and drops the data of a write."""
    redirects_until = None

    def proxy(exchange):
        nonlocal redirects_until
        if exchange.path == "/v1/sys/leader":
            status, body = 200, {"ha_enabled": True, "is_self": False}
        elif redirects_until is None:
            redirects_until = time.monotonic() + 1.5  # The next probe comes after half a second.
            status, body = NO_ACTIVE_NODE
        elif exchange.command == "POST" and time.monotonic() < redirects_until:
            status, body = 400, {"errors": ["no data provided"]}
        else:
            status, body = exchange.ask(vault.url)
        exchange.reply(status, body, {"X-Cache": "MISS"})

    with Server(proxy) as server:
        result = run.task("vault_write", {"path": "secret/data/app", "data": {"data": {"n": 1}}}, url=server.url)

    assert result.get("changed"), result
    assert vault.get("app") == {"n": 1}
