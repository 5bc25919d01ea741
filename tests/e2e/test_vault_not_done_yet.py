"""Replies that mean "not done yet", and servers that are not ready: faults that a real cluster shows only by chance."""

import base64
import contextlib
import hmac
import struct
import time
import urllib.parse
import uuid

import pytest

from tests.rig import tls
from tests.rig.masking import UNMASKED
from tests.rig.proxy import Proxy, Server, Tunnelling
from tests.rig.steps import do
from tests.rig.vault import Vault

NO_LEADER = (500, {"errors": ["local node not active but active cluster node not found"]})
LEADERSHIP_LOST = (500, {"errors": ["leadership lost while committing log"]})
CONTROL_GROUP = (200, {"data": None, "wrap_info": {"token": "hvs.wrapping-token-1", "accessor": "the-accessor"}})
CLOSED = "http://127.0.0.1:1"


def answer(reply):
    return lambda exchange: exchange.reply(*reply)


def redirect(to):
    return lambda exchange: exchange.reply(307, headers={"Location": to + exchange.path})


def write(name, url, **options):
    return do(name, "vault_write", {"path": f"kv/{name}", "data": {"n": 1}, "url": url, **options})


def read(name, url, **options):
    return do(name, "vault_read", {"path": "kv/election", "url": url, **options})


@pytest.fixture(scope="module")
def world(module_ansible, vault):
    vault.write("kv/election", n=1)
    vault.write("sys/mounts/unapproved", type="kv")

    def hang_up(exchange):
        exchange.close_connection = True

    with contextlib.ExitStack() as stack:
        sealed = stack.enter_context(Server(answer((503, {"errors": ["Vault is sealed"]}))))
        dying = stack.enter_context(Server(hang_up))
        faults = {
            "/kv/election": [answer(LEADERSHIP_LOST), redirect(dying.url)],
            "/kv/waits": [answer(NO_LEADER), redirect(CLOSED), redirect(sealed.url)] * 3,
            "/kv/lost": [answer(LEADERSHIP_LOST)],
            "/kv/cut": [redirect(dying.url)],
            "/kv/no-retries": [answer(NO_LEADER)],
            "/kv/no-leader": [answer(NO_LEADER)] * 9,
            "/kv/sealed-leader": [redirect(sealed.url)] * 9,
            "/kv/dead-leader": [redirect(CLOSED)] * 9,
        }
        standby = stack.enter_context(Proxy(vault.url, faults))
        approving = stack.enter_context(
            Server(lambda it: it.reply(*(it.ask(vault.url) if it.command == "GET" else CONTROL_GROUP)))
        )
        tasks = [
            read("read", standby.url),
            *(write(name, standby.url) for name in ("waits", "lost", "cut")),
            write("no-retries", standby.url, retries=0),
            *(write(name, standby.url, timeout=1) for name in ("no-leader", "sealed-leader", "dead-leader")),
            do("policy", "vault_policy", {"name": "unapproved", "rules": {"*": ["deny"]}, "url": approving.url}),
            do("unmount", "vault_mount", {"path": "unapproved", "state": "absent", "url": approving.url}),
            do("rotate", "vault_write", {"path": "sys/rotate", "url": approving.url}),
            write("asked", vault.url, wrap_ttl="1m", path="auth/token/create", data={}),
            write("by-header", vault.url, headers={"X-Vault-Wrap-TTL": "1m"}, path="auth/token/create", data={}),
            write("rewrap", vault.url, path="sys/wrapping/rewrap", data={"token": wrapping_token(vault)}),
        ]
        return module_ansible.tasks(tasks, variables=vault.variables(), env=UNMASKED), standby


def wrapping_token(vault):
    reply = vault.request("POST", "sys/wrapping/wrap", {"n": 1}, headers={"X-Vault-Wrap-TTL": "10m"})
    return reply.json()["wrap_info"]["token"]


def test_a_write_that_no_node_handled_waits_longer_than_the_count_of_retries(world):
    run, standby = world
    assert len(run.ok("waits")["warnings"]) == 1
    assert standby.count("/kv/waits") == 10


def test_a_read_is_sent_again_if_the_active_node_is_lost_in_the_middle(world):
    assert world[0].ok("read")["data"]["data"] == {"n": 1}


@pytest.mark.parametrize("case", ["lost", "cut"])
def test_a_write_is_not_sent_again_if_the_active_node_is_lost_in_the_middle(world, case):
    run, standby = world
    assert run.failed(case)["reason"] == "unreachable"
    assert "may have been applied, so it was not sent again" in run.failed(case)["msg"]
    assert standby.count(f"/kv/{case}") == 1


def test_retries_0_waits_for_no_election(world):
    run, standby = world
    assert (run.failed("no-retries")["reason"], standby.count("/kv/no-retries")) == ("unreachable", 1)


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("no-leader", "Vault at {} is a standby, and its cluster has no active node"),
        ("sealed-leader", "The standby {} redirected to"),
        ("dead-leader", f"The standby {{}} redirected to {CLOSED} as the active node"),
    ],
)
def test_an_election_that_does_not_end_is_unreachable_and_names_the_standby(world, case, words):
    run, standby = world
    result = run.failed(case)
    assert result["reason"] == "unreachable"
    assert words.format(standby.url) in result["msg"]
    assert "Check the address" not in result["msg"]
    assert "may have been applied" not in result["msg"]


@pytest.mark.parametrize("case", ["policy", "unmount", "rotate"])
def test_a_request_that_waits_for_approval_is_an_error_with_the_accessor(world, case):
    run = world[0]
    assert "the-accessor" in run.failed(case)["msg"]
    assert not run.failed(case)["changed"]
    assert "wrapping-token-1" not in run.output


@pytest.mark.parametrize("case", ["asked", "by-header", "rewrap"])
def test_a_wrapping_token_that_was_asked_for_is_returned(world, case):
    assert world[0].ok(case)["data"]["wrap_info"]["accessor"]


def test_a_new_server_is_asked_initialised_and_unsealed_although_a_login_is_configured(ansible, tmp_path):
    login = {"auth_method": "userpass", "username": "ops", "password": "not-yet", "cache_ttl": 60}
    tasks = [
        do("health", "vault_read", {"path": "sys/health"}),
        do("init", "vault_write", {"path": "sys/init", "data": {"secret_shares": 1, "secret_threshold": 1}}),
        do("status", "vault_read", {"path": "sys/seal-status"}),
        do("unseal", "vault_write", {"path": "sys/unseal", "data": {"key": "{{ init.data['keys'][0] }}"}}),
    ]
    tasks[1]["register"] = "init"
    with Vault(tmp_path / "vault").uninitialised() as server:
        settings = {f"ansible_hashi_vault_{name}": item for name, item in {**login, "url": server.url}.items()}
        run = ansible.tasks(tasks, variables=settings)
    assert run.ok("health")["data"]["initialized"] is False
    assert run.ok("status")["data"]["sealed"] is True
    assert run.ok("unseal")["data"]["sealed"] is False


def test_an_https_proxy_is_trusted_by_vaults_ca_and_is_blamed_for_its_own_certificate(ansible, vault):
    vault.write("kv/election", n=1)
    stranger = tls.issue(ansible.folder, "stranger")
    pairs = {
        "ours": tls.issue(ansible.folder, "ours", vault.ca),
        "foreign": tls.issue(ansible.folder, "foreign", stranger),
        "misnamed": tls.issue(ansible.folder, "misnamed", vault.ca, host="elsewhere.test"),
    }
    both = ansible.write("both.pem", vault.ca.cert.read_text() + stranger.cert.read_text())
    with contextlib.ExitStack() as stack:
        proxies = {name: stack.enter_context(Tunnelling(vault.url, tls_pair=pair)).url for name, pair in pairs.items()}
        tasks = [
            read(f"{name} {url[:5]}", url, proxies=proxy)
            for name, proxy in proxies.items()
            for url in (vault.tls_url, vault.url)
        ]
        tasks.append(read("as advised", vault.tls_url, proxies=proxies["foreign"], ca_cert=str(both)))
        run = ansible.tasks(tasks, variables=vault.variables(), env={"VAULT_CACERT": vault.ca.cert})

    for case in ("ours https", "ours http:", "as advised"):
        assert run.ok(case)["data"]["data"] == {"n": 1}
    for name in ("foreign", "misnamed"):
        for scheme in ("https", "http:"):
            assert f"certificate of the proxy {proxies[name]} is not trusted" in run.failed(f"{name} {scheme}")["msg"]


def totp(url, periods_from_now=0):
    """Return the code of an otpauth:// URL, by RFC 6238."""
    key = base64.b32decode(dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(url).query))["secret"])
    digest = hmac.digest(key, struct.pack(">Q", int(time.time()) // 30 + periods_from_now), "sha1")
    return f"{(struct.unpack_from('>I', digest, digest[-1] & 15)[0] & 0x7FFFFFFF) % 10**6:06}"


def test_a_totp_code_that_was_used_before_is_named_and_a_fresh_one_works(ansible, vault):
    mount = uuid.uuid4().hex
    vault.write("kv/election", n=1)
    vault.write(f"sys/auth/{mount}", type="userpass")
    vault.write(f"auth/{mount}/users/ops", password="right-password", token_policies="everything")
    entity = vault.write(f"auth/{mount}/login/ops", password="right-password")["auth"]["entity_id"]
    method = vault.write("identity/mfa/method/totp", issuer="rig")["data"]["method_id"]
    url = vault.write("identity/mfa/method/totp/admin-generate", method_id=method, entity_id=entity)["data"]["url"]
    vault.write(f"identity/mfa/login-enforcement/{mount}", mfa_method_ids=[method], identity_entity_ids=[entity])
    login = {"auth_method": "userpass", "mount_point": mount, "username": "ops", "password": "right-password"}

    def log_in(code):
        return ansible.tasks([read("read", vault.url, **login)], env={"VAULT_MFA": f"{method}:{code}"})

    log_in(code := totp(url)).ok("read")
    message = log_in(code).failed("read")["msg"]
    assert "put a fresh one in VAULT_MFA" in message
    assert "username and password" not in message
    log_in(next(fresh for fresh in (totp(url), totp(url, 1)) if fresh != code)).ok("read")


def test_openbaos_variable_names_the_token_file_and_names_may_hold_a_percent_sign(ansible, vault):
    mount = f"50%25-{uuid.uuid4().hex}"
    vault.write("kv/election", n=1)
    quoted = urllib.parse.quote(mount)
    vault.write(f"sys/auth/{quoted}", type="userpass")
    vault.write(f"auth/{quoted}/users/ops", password="right-password", token_policies="everything")
    tasks = [
        read("token file", vault.url),
        read(
            "percent", vault.url, auth_method="userpass", mount_point=mount, username="ops", password="right-password"
        ),
    ]
    run = ansible.tasks(tasks, env={"BAO_TOKEN_PATH": ansible.write("bao-token", vault.token)})
    assert run.ok("token file")["data"]["data"] == run.ok("percent")["data"]["data"] == {"n": 1}
