"""The raw API tasks: `default`, `creates`, `vault_delete`, and answers that are no envelope."""

import json
import os

import pytest

from tests.rig import downloads
from tests.rig.process import free_port, listening, serve
from tests.rig.proxy import Proxy
from tests.rig.steps import do, local_hosts, look_up, value

ABSENT = [
    *("secret/data/api-none", "secret/data/api-deleted", "kv/api-none", "auth/approle/role/none"),
    *("sys/mounts/none", "sys/auth/none", "api-ssh/config/ca", "api-bare/cert/ca", "api-bare/ca/pem"),
    "api-bare/issuer/default",
]
NOT_ABSENT = {
    "nowhere/app": "No such mount",
    "secret/api-here": "lacks /data/",
    "secret/data/api-here?version=9": "No such version",
    "api-bare/no/such/endpoint": "unsupported path",
}
STANDBY = {"initialized": True, "sealed": False, "standby": True, "version": "2.0.1"}
ALWAYS_ANSWER = ("sys/health", "sys/seal-status", "sys/mounts", "api-bare/config/crl")
URLS = {"path": "api-bare/config/urls", "data": {"ocsp_servers": ["http://a.test"]}, "creates": "api-bare/config/urls"}
CHECK = {"check_mode": True}


def root(mount):
    data = {"common_name": "Once", "key_type": "ec"}
    return {"path": f"{mount}/root/generate/internal", "data": data, "creates": f"{mount}/cert/ca"}


@pytest.fixture(scope="module")
def run(module_ansible, vault):
    for path in ("api-here", "api-deleted", "api-blind"):
        vault.put(path, {"a": 1})
    vault.request("DELETE", "secret/data/api-deleted")
    for mount, kind in {"api-bare": "pki", "api-ca": "pki", "api-ssh": "ssh", "api-old": "transit"}.items():
        vault.write(f"sys/mounts/{mount}", type=kind)
    vault.write("kv/api-doomed", password="hush-hush")
    vault.write("kv/api/config", enabled=False)
    vault.write("sys/config/cors", allowed_origins="https://a.test")
    blind = vault.variables(policies=[vault.policy({"secret/metadata/api-blind": ["delete"]})])
    cubbyhole = {"request_id": "1", "data": {"path": "cubbyhole/", "type": "ns_cubbyhole", "options": None}}
    faults = {
        "/sys/health": [lambda exchange: exchange.reply(429, STANDBY)],
        "/mounts/cubbyhole/a": [lambda exchange: exchange.reply(200, cubbyhole)],
    }
    with Proxy(vault.url, faults) as proxy:
        tasks = [
            *(do(path, "vault_read", {"path": path, "default": "none"}) for path in (*ABSENT, *NOT_ABSENT)),
            do("no default", "vault_read", {"path": "sys/mounts/none"}),
            do("null", "vault_read", {"path": "kv/api-none", "default": None}),
            do("omitted", "vault_read", {"path": "kv/api-none", "default": "{{ omit }}"}),
            do("denied", "vault_read", {"path": "kv/api-none", "default": 1}, vars=blind),
            do("list", "vault_list", {"path": "kv/api-none", "default": []}),
            do("list denied", "vault_list", {"path": "kv/api-none", "default": []}, vars=blind),
            do("list unmounted", "vault_list", {"path": "nowhere/roles", "default": []}),
            look_up("lookup", "vault_read", "sys/auth/none", "secret/data/api-here", default=None),
            look_up("list lookup", "vault_list", "api-bare/roles", "sys/policies/acl", default=False),
            do("predicted", "vault_write", root("api-ca"), **CHECK, diff=True),
            do("created", "vault_write", root("api-ca")),
            do("kept", "vault_write", root("api-ca")),
            do("kept in check mode", "vault_write", {**root("api-ca"), "creates": "api-ca/ca/pem"}, **CHECK),
            do("proof denied", "vault_write", {**root("api-ca"), "creates": "api-ca/issuer/default"}, vars=blind),
            *(do(f"creates {path}", "vault_write", {**root("api-bare"), "creates": path}) for path in ALWAYS_ANSWER),
            *(do(f"defaults {turn}", "vault_write", URLS) for turn in (1, 2)),
            do("blank secret", "vault_write", {**root("api-bare"), "creates": "kv/api/config"}),
            do("a mount exists", "vault_write", {**root("api-bare"), "creates": "sys/mounts/api-bare"}),
            do("pem", "vault_read", {"path": "api-ca/ca/pem"}),
            look_up("pem lookup", "vault_read", "api-ca/ca/pem"),
            do("der", "vault_read", {"path": "api-ca/ca"}),
            do("health", "vault_read", {"path": "sys/health", "url": proxy.url}),
            do("cubbyhole", "vault_secret", {"path": "cubbyhole/a", "data": {"a": 1}, "url": proxy.url}),
            do("delete predicted", "vault_delete", {"path": "kv/api-doomed", "mask": "none"}, **CHECK, diff=True),
            do("destroy raw", "vault_delete", {"path": "secret/metadata/api-here"}, **CHECK, diff=True),
            do("destroy", "vault_secret", {"path": "secret/api-deleted", "state": "destroyed"}, **CHECK, diff=True),
            do("absent unmounted", "vault_secret", {"path": "nowhere/a", "state": "absent"}, **CHECK),
            do("kv2 unmounted", "vault_kv2_delete", {"engine_mount_point": "nowhere", "path": "a"}, **CHECK),
            do("delete blind", "vault_delete", {"path": "secret/metadata/api-blind"}, vars=blind),
            do("delete without /data/", "vault_delete", {"path": "secret/api-here"}),
            do("delete unmounted", "vault_delete", {"path": "nowhere/roles/a"}),
            *(
                do(f"delete {path} {turn}", "vault_delete", {"path": path})
                for path in ("kv/api-doomed", "sys/mounts/api-old", "sys/config/cors")
                for turn in (1, 2)
            ),
            {
                "block": [
                    do("early write", "vault_write", root("later")),
                    do("early read", "vault_read", {"path": "later/cert/ca", "default": "none"}),
                    do("early list", "vault_list", {"path": "later/roles", "default": "none"}),
                    do("early secret", "vault_secret", {"path": "later/a", "generate": {"pw": {"policy": "later"}}}),
                    do(
                        "early kv2",
                        "vault_kv2_write",
                        {"engine_mount_point": "later", "path": "a", "data": {"a": 1}, "read_before_write": True},
                    ),
                    look_up("early lookup", "vault_secret", "later/a", default="none"),
                    do("early and denied", "vault_secret", {"path": "later/a", "data": {"a": 1}}, vars=blind),
                ],
                **CHECK,
            },
        ]
        return module_ansible.tasks(tasks, variables=vault.variables())


@pytest.mark.parametrize("path", ABSENT)
def test_the_default_stands_in_however_vault_says_that_a_path_is_absent(run, path):
    assert run.ok(path)["data"] == "none"


@pytest.mark.parametrize("path", NOT_ABSENT)
def test_the_default_hides_no_mistake(run, path):
    assert NOT_ABSENT[path] in run.failed(path)["msg"]


def test_the_default_hides_no_denial_and_no_missing_mount(run):
    assert [run.failed(name)["reason"] for name in ("denied", "list denied", "proof denied")] == ["denied"] * 3
    assert "No such mount" in run.failed("list unmounted")["msg"]


def test_the_default_can_be_anything(run):
    assert (run.ok("null")["data"], run.ok("list")["data"]) == (None, [])
    (absent, present), (nothing, policies) = value(run, "lookup"), value(run, "list lookup")
    assert (absent, present["data"]["data"], nothing) == (None, {"a": 1}, False)
    assert "default" in policies["data"]["keys"]


def test_without_a_default_absence_is_an_error_of_that_reason(run):
    for name, status in {"no default": 400, "omitted": 404}.items():
        result = run.failed(name)
        assert (result["reason"], result["status"]) == ("not_found", status)
        assert "doesn't seem to exist" in result["msg"]


def test_creates_makes_a_write_happen_once(run, vault):
    steps = ("predicted", "created", "kept", "kept in check mode")
    assert [run.ok(step)["changed"] for step in steps] == [True, True, False, False]
    assert run.ok("predicted")["diff"]["after"] == "common_name: (new value)\nkey_type: (new value)\n"
    assert run.ok("kept")["data"] == {}
    assert len(vault.read("api-ca/issuers?list=true")["data"]["keys"]) == 1


@pytest.mark.parametrize("path", ALWAYS_ANSWER)
def test_creates_refuses_a_path_that_always_answers(run, path):
    assert "always answers" in run.failed(f"creates {path}")["msg"]
    assert not run.ok("a mount exists")["changed"]


def test_settings_exist_once_they_are_written_and_a_secret_whatever_it_holds(run):
    assert [run.ok(step)["changed"] for step in ("defaults 1", "defaults 2", "blank secret")] == [True, False, False]


def test_creates_initialises_a_new_vault_once(ansible, tmp_path):
    port = free_port()
    config = {
        "disable_mlock": True,
        "storage": {"inmem": {}},
        "listener": {"tcp": {"address": f"127.0.0.1:{port}", "tls_disable": True}},
    }
    (tmp_path / "vault.json").write_text(json.dumps(config))
    init = {"path": "sys/init", "data": {"secret_shares": 1, "secret_threshold": 1}, "creates": "sys/init"}
    with serve(
        [downloads.program("vault"), "server", "-config", tmp_path / "vault.json"],
        log=tmp_path / "vault.log",
        ready=lambda: listening("127.0.0.1", port),
        env={"PATH": os.defpath, "HOME": str(tmp_path), "AWS_EC2_METADATA_DISABLED": "true"},
    ):
        tasks = [do("predicted", "vault_write", init, **CHECK), *(do(name, "vault_write", init) for name in "12")]
        run = ansible.tasks(tasks, variables={"ansible_hashi_vault_url": f"http://127.0.0.1:{port}"})
    assert [run.ok(step)["changed"] for step in ("predicted", "1", "2")] == [True, True, False]
    assert len(run.ok("1")["data"]["keys"]) == 1


def test_of_hosts_that_race_to_create_only_one_writes(ansible, vault):
    vault.write("sys/mounts/api-raced", type="pki")
    with Proxy(vault.url, delay=0.3) as slow:
        task = do("race", "vault_write", {**root("api-raced"), "url": slow.url})
        run = ansible.tasks([task], hosts=local_hosts(3), variables=vault.variables())
    assert sum(run.ok("race", host)["changed"] for host in local_hosts(3)) == slow.count("/internal") == 1


def test_a_path_that_serves_a_file_gives_its_text(run):
    certificate = run.ok("created")["data"]["data"]["certificate"]
    assert run.ok("pem")["data"].strip() == value(run, "pem lookup").strip() == certificate
    assert "pkix-cert" in run.failed("der")["msg"]


def test_a_standby_tells_its_health(run):
    assert (run.ok("health")["data"], run.ok("health")["warnings"]) == (STANDBY, [])


def test_a_namespaces_cubbyhole_holds_secrets(run):
    assert run.ok("cubbyhole")["changed"]


@pytest.mark.parametrize("path", ["kv/api-doomed", "sys/mounts/api-old", "sys/config/cors"])
def test_only_the_first_deletion_is_a_change(run, path):
    assert [run.ok(f"delete {path} {turn}")["changed"] for turn in (1, 2)] == [True, False]


def test_a_deletion_is_predicted_with_keys_and_no_values(run, vault):
    result = run.ok("delete predicted")
    assert (result["changed"], result["diff"]["before"]) == (True, "password: (old value)\n")
    assert "hush" not in run.output
    assert vault.request("GET", "kv/api-doomed").status_code == 404


def test_deleting_needs_no_right_to_read(run, vault):
    assert run.ok("delete blind")["changed"]
    assert vault.request("GET", "secret/metadata/api-blind").status_code == 404


def test_a_deletion_tells_a_wrong_path_from_a_mount_that_is_gone(run):
    assert "lacks /data/" in run.failed("delete without /data/")["msg"]
    assert not run.ok("delete unmounted")["changed"]


@pytest.mark.parametrize("step", ["delete", "absent", "kv2"])
def test_a_removal_under_a_missing_mount_draws_a_warning(run, step):
    assert "Nothing is mounted at the start of 'nowhere/" in run.ok(f"{step} unmounted")["warnings"][0]
    assert not run.ok("delete sys/mounts/api-old 2")["warnings"]


def test_the_diff_says_when_every_version_is_destroyed(run):
    assert all("every version is destroyed" in run.ok(step)["diff"]["prepared"] for step in ("destroy", "destroy raw"))
    assert "prepared" not in run.ok("delete predicted")["diff"]


def test_check_mode_goes_on_where_the_mount_is_not_there_yet(run):
    assert all(run.ok(f"early {step}")["changed"] for step in ("write", "secret", "kv2"))
    assert run.ok("early read")["data"] == run.ok("early list")["data"] == value(run, "early lookup") == "none"
    assert run.failed("early and denied")["reason"] == "denied"
