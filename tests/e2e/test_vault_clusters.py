"""Clusters and OpenBao. A proxy in front of Vault plays each behaviour, as their documentation describes it."""

import base64
import contextlib
import threading
import urllib.parse

import pytest

from tests.rig.proxy import Proxy, Server
from tests.rig.steps import do, look_up, value

SECRET = {"user": "app"}
KEYS = sorted([*(f"k{number:02}" for number in range(60)), "k30/"])
HEALTH = {"initialized": True, "sealed": False, "standby": True}


def standby(vault):
    """OpenBao's, which never catches up: a read is stale unless it asks to be forwarded with the latest index."""
    indexes, first_is_stored, second_is_answered = [], threading.Event(), threading.Event()

    def answer(exchange):
        asked = (exchange.headers["X-Vault-Index"], exchange.headers["X-Vault-Inconsistent"])
        del exchange.headers["X-Vault-Inconsistent"]
        if exchange.command == "GET":
            is_current = not indexes or asked == (indexes[-1], "forward-active-node")
            exchange.reply(*(exchange.ask(vault.url) if is_current else (404, {"errors": []})))
            return
        if exchange.path.endswith("/overtaking"):
            first_is_stored.wait(60)
            threading.Timer(1, second_is_answered.set).start()
        outcome = exchange.ask(vault.url)
        indexes.append(index := base64.b64encode(f"v1:cluster:{len(indexes) + 9}:0:ab".encode()).decode())
        if exchange.path.endswith("/overtaken"):
            first_is_stored.set()
            second_is_answered.wait(60)
        exchange.reply(*outcome, {"X-Vault-Index": index})

    return Server(answer)


def paginating(exchange):
    """OpenBao under a policy with `pagination_limit = 5`."""
    path, _, query = exchange.path.partition("?")
    after = dict(urllib.parse.parse_qsl(query)).get("after", "")
    keys = [key for key in KEYS if key > after][:5]
    if path.endswith("/denied") and after > "k10":
        return exchange.reply(403, {"errors": ["permission denied"]})
    data = {"keys": keys, "key_info": {key: {} for key in keys}}
    return exchange.reply(*((200, {"data": data}) if keys else (404, {"errors": []})))


@pytest.fixture(scope="module")
def world(module_ansible, vault):
    vault.put("cluster", SECRET)
    vault.write("kv/listed-once/a", n=1)
    vault.write("cubbyhole/cluster", **SECRET)

    def answer(status, body=b""):
        return lambda exchange: exchange.reply(status, body)

    def in_a_namespace(exchange):
        status, body = exchange.ask(vault.url)
        exchange.reply(status, body.replace(b'"type":"cubbyhole"', b'"type":"ns_cubbyhole"'))

    behind = answer(412, {"errors": ["required index state not present"]})
    upgrading = answer(400, {"errors": ["Upgrading from non-versioned to versioned data. This backend will be ..."]})
    faults = {
        "/data/cluster": [behind],
        "/kv/behind": [behind],
        "/kv/upgrading": [upgrading],
        "/sys/health": [answer(429, HEALTH), answer(473, HEALTH), answer(503, {**HEALTH, "sealed": True})],
        "/mounts/cubbyhole/cluster": [in_a_namespace],
        "/userpass/login/ops": [answer(500, {"errors": ["invalid username or password"]})] * 9,
        "/ldap/login/ops": [answer(204)] * 9,
    }
    with contextlib.ExitStack() as stack:
        proxy, pages = stack.enter_context(Proxy(vault.url, faults)), stack.enter_context(Server(paginating))
        cluster = {**vault.approle(), "ansible_hashi_vault_url": stack.enter_context(standby(vault)).url}
        # Vault itself refuses to forward, as its listener does by default.
        indexing = stack.enter_context(Server(lambda it: it.reply(*it.ask(vault.url), {"X-Vault-Index": "MQ=="})))
        other = {"auth_method": "token", "token": vault.token}
        wrong = {"username": "ops", "password": "wrong", "retries": 2, "url": proxy.url}
        tasks = [
            look_up("after the login", "vault_secret", "secret/cluster", default="stale") | {"vars": cluster},
            do("write", "vault_write", {"path": "kv/own-write", "data": SECRET}, vars=cluster),
            look_up("after a write", "vault_secret", "kv/own-write", default="stale", **other) | {"vars": cluster},
            look_up("no forwarding", "vault_secret", "secret/cluster", url=indexing.url) | {"vars": cluster},
            look_up("412", "vault_secret", "secret/cluster", url=proxy.url),
            *(
                do(name, "vault_write", {"path": f"kv/{name}", "data": SECRET, "url": proxy.url})
                for name in ("behind", "upgrading")
            ),
            *(do(name, "vault_read", {"path": "sys/health", "url": proxy.url}) for name in ("429", "473", "503")),
            look_up("cubbyhole", "vault_secret", "cubbyhole/cluster", url=proxy.url, **other),
            *(
                do(f"{method} {turn}", "vault_kv2_get", {"path": "cluster", "auth_method": method, **wrong})
                for method in ("userpass", "ldap")
                for turn in (1, 2)
            ),
            *(do(name, "vault_list", {"path": f"kv/{name}", "url": pages.url}) for name in ("pages", "denied")),
            do("limit", "vault_list", {"path": "kv/pages?limit=5", "url": pages.url}),
            do("Vault", "vault_list", {"path": "kv/listed-once"}),
            do("one use", "vault_list", {"path": "kv/listed-once"}, vars=vault.variables(num_uses=1)),
        ]
        return module_ansible.tasks(tasks, variables=vault.variables()), proxy


@pytest.mark.parametrize("case", ["after the login", "after a write", "no forwarding", "412", "cubbyhole"])
def test_a_run_reads_what_is_stored(world, case):
    assert value(world[0], case) == SECRET


def test_the_latest_of_two_writes_counts_although_its_reply_comes_first(ansible, vault):
    hosts = {name: {"ansible_connection": "local"} for name in ("overtaken", "overtaking")}
    write = do("write", "vault_write", {"path": "kv/{{ inventory_hostname }}", "data": SECRET})
    read = look_up("read", "vault_secret", "kv/overtaking", default="stale") | {"run_once": True}
    with standby(vault) as server:
        variables = {**vault.variables(), "ansible_hashi_vault_url": server.url}
        assert value(ansible.tasks([write, read], hosts=hosts, variables=variables), "read") == SECRET


@pytest.mark.parametrize("case", ["behind", "upgrading"])
def test_a_write_that_came_too_early_is_sent_again(world, vault, case):
    world[0].ok(case)
    assert vault.read(f"kv/{case}")["data"] == SECRET


def test_a_standbys_health_is_an_answer_and_a_seal_is_an_error(world):
    run, proxy = world
    assert run.ok("429")["data"] == run.ok("473")["data"] == HEALTH
    assert run.failed("503")["reason"] == "sealed"
    assert proxy.count("/sys/health") == 3


@pytest.mark.parametrize("method", ["userpass", "ldap"])
def test_a_wrong_password_is_tried_once_however_an_old_vault_refuses_it(world, method):
    run, proxy = world
    assert run.failed(f"{method} 2")["reason"] == "login_failed"
    assert proxy.count(f"/{method}/login/ops") == 1


def test_a_listing_has_every_page_or_fails(world):
    run = world[0]
    data = run.ok("pages")["data"]["data"]
    assert data["keys"] == sorted(data["key_info"]) == KEYS
    assert run.failed("denied")["status"] == 403
    assert run.ok("limit")["data"]["data"]["keys"] == KEYS[:5]


@pytest.mark.parametrize(("case", "warnings"), [("Vault", 0), ("one use", 1)])
def test_vault_which_has_no_pages_lists_each_key_once(world, case, warnings):
    result = world[0].ok(case)
    assert (result["data"]["data"], len(result["warnings"])) == ({"keys": ["a"]}, warnings)
