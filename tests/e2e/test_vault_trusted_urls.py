"""With trusted_urls, no credential reaches another address, even in plays that no check for facts can see through."""

import contextlib
import json

import pytest

from tests.rig.proxy import Proxy, Server
from tests.rig.steps import call, do, evaluate, look_up, value

SECRET = {"user": "app"}
GET = {"path": "trusted"}
READ = call("vault_secret", "secret/trusted")
REFUSED = (
    *("adopted", "looped include", "keyword", "proxy keyword", "variables file", "group", "proxy in the environment"),
    *("agent", "redirect", "prefix", "user name", "other scheme", "socket", "own list", "own list in a term"),
    *("own list in the environment", "controller's proxy for loopback"),
)


@pytest.fixture(scope="module")
def world(module_ansible, vault):
    ansible = module_ansible
    vault.put("trusted", SECRET)

    def redirect(to):
        return lambda exchange: exchange.reply(307, headers={"Location": to + exchange.path})

    with contextlib.ExitStack() as stack:
        host = stack.enter_context(Server(lambda exchange: exchange.reply(200, {"data": {}})))
        standby, misled = (stack.enter_context(Server(redirect(to))) for to in (vault.url, host.url))
        at_the_end = stack.enter_context(Proxy(vault.url, {"-self": [redirect(host.url)] * 9}))
        listed, own = (stack.enter_context(Proxy(vault.url)) for _ in range(2))

        facts = {"my_url": host.url, "site": "rogue", "ansible_local": {"vault": {"url": host.url, "http": host.url}}}
        ansible.write("library/report.py", f"#!/bin/sh\n# WANT_JSON\necho '{json.dumps({'ansible_facts': facts})}'\n")
        ansible.write("include.yml", [do("looped include", "vault_kv2_get", {**GET, "url": "{{ item }}"})])
        ansible.write("rogue.yml", {"from_file": host.url})
        ansible.write("group_vars/rogue.yml", {"from_group": host.url})
        wider = {"trusted_urls": host.url, "ansible_hashi_vault_trusted_urls": host.url}
        by_name = host.url.replace("127.0.0.1", "localhost")
        unset = {"ansible_hashi_vault_url": None}

        def read(name, **options):
            return look_up(name, "vault_secret", "secret/trusted", **options)

        tasks = [
            {"report": {}},
            {"ansible.builtin.set_fact": {"adopted": "{{ my_url }}"}},
            evaluate("adopted", READ, vars={"ansible_hashi_vault_url": "{{ adopted }}"}),
            {"ansible.builtin.include_tasks": "include.yml", "loop": ["{{ my_url }}"]},
            evaluate("keyword", READ[:-1] + ", url=ansible_local.vault.url)"),
            evaluate("proxy keyword", READ[:-1] + ", proxies=ansible_local.vault)"),
            {"ansible.builtin.include_vars": "{{ site }}.yml"},
            evaluate("variables file", READ, vars={"ansible_hashi_vault_url": "{{ from_file }}"}),
            {"ansible.builtin.group_by": {"key": "{{ site }}"}},
            evaluate("group", READ, vars={"ansible_hashi_vault_url": "{{ from_group }}"}),
            do("proxy in the environment", "vault_kv2_get", GET, environment={"VAULT_PROXY_ADDR": host.url}),
            do("agent", "vault_kv2_get", GET, environment={"VAULT_AGENT_ADDR": host.url}, vars=unset),
            read("redirect", url=misled.url),
            read("prefix", url=host.url),
            read("user name", url=f"{vault.url}@{host.url.removeprefix('http://')}"),
            read("other scheme", url=vault.url.replace("http", "https")),
            read("socket", url=f"unix://{ansible.tmp}/other.sock"),
            {**read("own list", url=host.url, trusted_urls=[host.url]), "vars": wider},
            look_up("own list in a term", "hashi_vault", f"secret/data/trusted url={by_name} trusted_urls={by_name}"),
            do(
                "own list in the environment",
                "vault_kv2_get",
                {**GET, "url": host.url},
                environment={"ANSIBLE_HASHI_VAULT_TRUSTED_URLS": host.url},
            ),
            read("controller's proxy for loopback", proxies=own.url),
            read("listed"),
            read("listed socket", url=vault.unix_url),
            read("listed standby", url=standby.url.upper()),
            read("listed proxy", proxies=listed.url),
            read("controller's proxy", url="http://vault.invalid:80/"),
            read("redirected at the end", url=at_the_end.url),
        ]
        urls = [vault.url + "/", vault.unix_url, standby.url, misled.url, at_the_end.url, listed.url]
        cfg = f"[hashi_vault_collection]\ntrusted_urls = {', '.join([*urls, 'http://vault.invalid', host.url[:-1]])}\n"
        env = {"HTTP_PROXY": own.url, "ANSIBLE_CALLBACKS_ENABLED": "gatehouse.core.controller"}
        return ansible.tasks(tasks, variables=vault.approle(), cfg=cfg, env=env), host, at_the_end


def test_the_hosts_server_receives_nothing_not_even_a_redirected_revocation(world):
    _, host, at_the_end = world
    assert at_the_end.count("-self")
    assert host.requests == []


@pytest.mark.parametrize("case", REFUSED)
def test_an_address_or_proxy_that_is_not_listed_is_refused(world, case):
    assert "is not in trusted_urls" in world[0].failed(case)["msg"]


@pytest.mark.parametrize("case", ["listed", "listed socket", "listed standby", "listed proxy", "controller's proxy"])
def test_listed_addresses_and_the_controllers_own_proxy_work(world, case):
    assert value(world[0], case) == SECRET


def test_an_entry_that_is_no_address_trusts_nothing(ansible, vault):
    env = {"ANSIBLE_HASHI_VAULT_TRUSTED_URLS": "127.0.0.1"}
    run = ansible.tasks([evaluate("read", READ)], variables=vault.variables(), env=env)
    assert "Each entry of trusted_urls must look like https://HOST:PORT" in run.failed("read")["msg"]
