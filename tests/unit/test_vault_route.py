"""A write through a load balancer whose nodes learn of an election one after the other.

A real cluster is in that state for moments only, so a stand-in plays the standbys in front of a real Vault.
"""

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
