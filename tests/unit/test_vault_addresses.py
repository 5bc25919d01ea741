"""Which addresses and namespaces name the same Vault. Their spelling makes no difference, and a gateway's path does."""

import threading

import pytest
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault import client

from tests.rig.engines import as_settings
from tests.rig.proxy import Proxy, Server
from tests.rig.vault import Vault

ROTATE = {"path": "secret/app", "generate": {"password": None}, "state": "present", "rotate": True}


def merge(path, data):
    return "vault_secret", {"path": path, "data": data, "merge": True, "state": "present", "rotate": False}


def spellings(url):
    return [url, url.replace("http", "HTTP")]


@pytest.fixture(scope="module")
def other_vault(tmp_path_factory):
    with Vault(tmp_path_factory.mktemp("other")) as server:
        yield server


def test_hosts_that_spell_the_address_differently_lose_no_key_on_kv_version_1(vault, run, forks):
    with Proxy(vault.url, delay=0.2) as proxy:
        tasks = [
            forks.submit(run.task, *merge("kv/app", {host: 1}), url=url)
            for host, url in zip("ab", spellings(proxy.url))
        ]
        assert all(task.result()["changed"] for task in tasks)
    assert vault.read("kv/app")["data"] == {"a": 1, "b": 1}


def test_hosts_that_spell_the_address_differently_share_a_secret_id_that_works_once(vault, run):
    vault.put("app", {"user": "app"})
    login = as_settings(vault.approle(secret_id_num_uses=1))
    for url in spellings(vault.url):
        assert run.task("secret_get", {"path": "secret/app"}, **login | {"url": url}).get("value") == {"user": "app"}


def test_hosts_that_spell_the_namespace_differently_share_a_secret_id_that_works_once(vault, run):
    vault.put("app", {"user": "app"})
    login = as_settings(vault.approle(secret_id_num_uses=1))
    for namespace in ("admin", "admin/", "/admin/"):
        read = run.task("secret_get", {"path": "secret/app"}, **login, namespace=namespace)
        assert read.get("value") == {"user": "app"}


def test_a_rotation_reaches_both_vaults_behind_one_gateway(vault, other_vault, run):
    vaults = {"a": vault, "b": other_vault}
    with Server(lambda exchange: exchange.reply(*exchange.ask(vaults[exchange.path[1]].url))) as gateway:
        for name, each in vaults.items():
            each.put("app", {"password": "old"})
            assert run.task("vault_secret", ROTATE, url=f"{gateway.url}/{name}", token=each.token)["changed"]
            assert each.get("app") != {"password": "old"}


def test_a_stalled_vault_holds_up_no_write_to_another_behind_the_same_gateway(vault, run, forks):
    is_stalled, may_go_on = threading.Event(), threading.Event()

    def answer(exchange):
        if exchange.path == "/a/v1/secret/data/app":
            is_stalled.set()
            may_go_on.wait(60)
        exchange.reply(*exchange.ask(vault.url))

    with Server(answer) as gateway:
        stalled = forks.submit(run.task, *merge("secret/app", {"a": 1}), url=f"{gateway.url}/a")
        assert is_stalled.wait(60)
        healthy = run.task(*merge("secret/app", {"b": 1}), url=f"{gateway.url}/b", timeout=10)
        may_go_on.set()
        assert stalled.result()["changed"]
    assert healthy.get("changed"), healthy


def test_a_mount_that_is_planned_in_one_namespace_is_not_expected_in_another(run, monkeypatch):
    monkeypatch.setattr(client, "runs_in_broker", lambda: True)

    def plan_role(namespace):
        options = {"path": "planned/roles/web", "data": {"ttl": "1h"}, "state": "present", "update_secrets": "always"}
        return run.task("vault_resource", options, check=True, namespace=namespace)

    run.task("vault_write", {"path": "sys/mounts/planned", "data": {"type": "pki"}}, check=True, namespace="a")
    assert plan_role("a/")["changed"]
    assert "No earlier task of this run plans that mount" in plan_role("b")["msg"]
