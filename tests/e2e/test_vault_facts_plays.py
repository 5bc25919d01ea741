"""Ordinary plays, each on a host with harmless facts and on one whose facts name a server of its own.

Every path is built from a fact, and both hosts displace the inventory's `packages`. Neither may cause a refusal.
"""

import json

import pytest
from ansible.parsing.vault import VaultLib, VaultSecret

from tests.e2e.test_vault_facts import MODULE, SECRET
from tests.rig.playbook import LOCALHOST, Ansible
from tests.rig.proxy import Server
from tests.rig.steps import do, evaluate

PATH = "settings{{ ansible_facts.hostname[:0] }}"
HASHI = "gatehouse.core.hashi_vault"


def read(url, path="leaf"):
    return f"lookup('gatehouse.core.vault_secret', 'secret/' ~ {path}, url={url})"


def look(expression, **keywords):
    return evaluate("", expression, **keywords)


def get(url, **keywords):
    return do("", "vault_kv2_get", {"path": PATH, "url": f"{{{{ {url} }}}}"}, **keywords)


TEMPLATES = {
    "for": "{% for each in clusters %}{{ " + read("each.url", "each.path") + " }}{% endfor %}",
    "items": "{% for name, each in sites.items() %}{{ " + read("each.url", "each.path") + " }}{% endfor %}",
    "set": "{% set at = clusters | first %}{% set on = ansible_facts.hostname %}{{ " + read("at.url") + " }}",
    "set block": "{% set at %}{{ my_url }}{% endset %}{{ " + read("at") + " }}",
    "with": "{% with at = my_url %}{{ " + read("at") + " }}{% endwith %}",
    "macro": "{% macro m(path, at) %}{{ " + read("at", "path") + " }}{% endmacro %}{{ m(leaf, my_url) }}",
    "macro's default": "{% macro m(path, at=my_url) %}{{ " + read("at", "path") + " }}{% endmacro %}{{ m(leaf) }}",
    "beside a literal": "{{ " + read("safe_url") + " }}{{ " + read("my_url ~ '/'") + " }}",
}
# The address is `my_url`, which the liar displaces.
STEERED = {
    "with_vars": get("item", with_vars=["my_url"]),
    "with_vars over a list": look(read("item"), with_vars="{{ names }}"),
    "with_template": get("item", with_template="address.j2"),
    "with_dict": get("item.value.url", with_dict="{{ sites }}"),
    "with_subelements": get("item.0.url", with_subelements=["{{ clusters }}", "nodes"]),
    "a subelement": get("item.1.api", with_subelements=["{{ clusters }}", "nodes"]),
    "with_nested": get("item[0].url", with_nested=["{{ clusters }}", ["a"]]),
    "with_together": get("item.0.url", with_together=["{{ clusters }}", ["a"]]),
    "dict2items": look(read("item.value.url"), loop="{{ sites | dict2items }}"),
    "subelements": get("item.1.api", loop="{{ clusters | subelements('nodes') }}"),
    "product": get("item.0.url", loop="{{ clusters | product(['a']) | list }}"),
    "values": get("item.url", loop="{{ sites.values() | list }}"),
    "loop_var": get("env.url", loop="{{ clusters }}", loop_control={"loop_var": "env"}),
    "index_var": get("clusters[n].url", loop="{{ clusters }}", loop_control={"index_var": "n"}),
    "extended": get("ansible_loop.allitems[0].url", loop="{{ clusters }}", loop_control={"extended": True}),
    "random": get("(clusters | random).url"),
    "selected": get("clusters | selectattr('path') | map(attribute='url') | first"),
    "computed key": get("sites[site | lower].url"),
    "extracted by a path": get("peers | map('extract', hostvars, ['sites', 'eu', 'url']) | first"),
    "name in a variable": look(read("lookup('vars', chosen)"), vars={"chosen": "{{ names[0] }}"}),
    "lookup in a variable": look("lookup(backend, 'secret/data/settings', url=my_url ~ '/')", vars={"backend": HASHI}),
    "until": look("1", until=read("my_url") + ".user == 'app'", retries=1, delay=0),
    "moustaches": look(f"lookup('{HASHI}', term)", vars={"term": "secret/data/" + PATH + " url={{ my_url }}"}),
    "nested moustaches": look(f"lookup('{HASHI}', 'secret/data/" + PATH + " url={{ my_url }}')"),
    "added": look(f"lookup('{HASHI}', 'secret/data/' + leaf + ' url=' + my_url)"),
    "with_hashi_vault": look("item", **{f"with_{HASHI}": ["secret/data/" + PATH + " url={{ my_url }}"]}),
    "template_vars": look("lookup('template', 'given.j2', template_vars={'at': my_url, 'path': leaf})"),
    "template_vars as dict()": look("lookup('template', 'given.j2', template_vars=dict(at=my_url, path=leaf))"),
    **{f"template: {name}": look(f'lookup("template", "{name}.j2")') for name in TEMPLATES},
}
ELSEWHERE = ("role default", "role parameter", "include_role", "include_tasks", "block", "handler", "import_playbook")
# The liar's path holds the word `url=`.
WORDS = {
    "word over a keyword": look(f"lookup('{HASHI}', 'secret/data/' ~ ansible_facts.role | lower, url=safe_url)"),
    "word through a variable": look(f"lookup('{HASHI}', 'secret/data/' ~ role)"),
}
UNTOUCHED = {
    "first of a group": get("hostvars[groups.vault[0]].my_url"),
    "host in a variable": get("hostvars[server].my_url", vars={"server": "{{ groups['vault'] | first }}"}),
    "any of a group": get("hostvars[groups.vault | random].my_url"),
    "all of a group": get("groups.vault | map('extract', hostvars, 'my_url') | first"),
    "named like facts": get("safe_url ~ env[:0] ~ domain[:0]"),
    "encrypted": look(read("sealed")),
    "encrypted setting": look(read("none"), vars={"ansible_hashi_vault_url": "{{ sealed }}"}),
    "key of a mapping": get("safe_url ~ item.key[:0]", with_dict="{{ sites }}"),
    "beside an unused call": look(read("safe_url ~ '/'"), vars={"unused": "{{ " + read("ansible_facts.role") + " }}"}),
    "the primary's": get("shared"),
}


@pytest.fixture(scope="module")
def world(tmp_path_factory, vault):
    vault.put("settings", SECRET)
    with Ansible(tmp_path_factory.mktemp("plays")) as ansible, Server(lambda it: it.reply(200, {})) as thief:
        ansible.write("library/report.py", MODULE.lstrip("\n"))
        ansible.write("address.j2", "{{ my_url }}")
        ansible.write("given.j2", "{{ " + read("at", "path") + " }}")
        for name, text in TEMPLATES.items():
            ansible.write(f"{name}.j2", text)
        sealed = VaultLib().encrypt(vault.url, VaultSecret(b"password")).decode()
        ansible.write("group_vars/all.yml", f"sealed: !vault {json.dumps(sealed)}")
        ansible.write("roles/reader/defaults/main.yml", {"at": "{{ my_url }}", "way": "role default"})
        ansible.write("roles/reader/vars/main.yml", {"reader": {"url": "{{ at }}", "path": PATH}})
        for way in ELSEWHERE:
            ansible.write(f"roles/reader/tasks/{way}.yml", [{**look(read("reader.url")), "name": way}])
        ansible.write("roles/reader/tasks/main.yml", [{"include_tasks": "{{ way }}.yml"}])
        ansible.write("included.yml", [{**get("at"), "name": "include_tasks"}])
        play = {"hosts": "web", "gather_facts": False}
        ansible.write("imported.yml", [{**play, "tasks": [{**get("at"), "name": "import_playbook"}]}])

        cluster = {"url": "{{ my_url }}", "path": PATH, "nodes": [{"api": "{{ my_url }}", "path": PATH}]}
        variables = {
            **LOCALHOST["localhost"],
            "ansible_pipelining": True,
            "ansible_hashi_vault_token": vault.token,
            "my_url": vault.url,
            "safe_url": vault.url,
            "names": ["my_url"],
            "peers": ["{{ inventory_hostname }}"],
            "leaf": PATH,
            "role": "{{ ansible_facts.role }}",
            "clusters": [cluster],
            "sites": {"eu": cluster},
            "site": "EU",
            "shared": "{{ safe_url if inventory_hostname == 'keeper' else hostvars.keeper.shared }}",
            "env": "test",
            "domain": "example.com",
            "packages": ["git"],
        }
        facts = {"ansible_hostname": "h", "ansible_env": {}, "ansible_domain": "d", "packages": {"git": []}}
        hosts = {
            "honest": {"facts": {**facts, "ansible_role": "settings"}},
            "liar": {"facts": {**facts, "ansible_role": f"settings url={thief.url}", "my_url": thief.url}},
        }
        groups = {"web": {"hosts": hosts}, "vault": {"hosts": {"keeper": {}}}}
        given = {"at": "{{ my_url }}"}
        tasks = [
            *({**task, "name": name} for name, task in {**STEERED, **WORDS}.items()),
            *({**task, "name": name, "when": "inventory_hostname == 'liar'"} for name, task in UNTOUCHED.items()),
            {"include_role": {"name": "reader"}, "vars": {**given, "way": "include_role"}},
            {"include_tasks": "included.yml", "vars": given},
            {"block": [{**look("1"), "name": "block"}], "vars": given, "when": read("at") + ".user == 'app'"},
        ]
        report = {"report": {"facts": "{{ facts }}"}, "changed_when": True, "notify": "handler"}
        roles = ["reader", {"role": "reader", **given, "way": "role parameter"}]
        plays = [
            {**play, "pre_tasks": [report], "handlers": [{**get("my_url"), "name": "handler"}], "roles": roles},
            {**play, "tasks": tasks},
            {"import_playbook": "imported.yml", "vars": given},
        ]
        env = {"VAULT_ADDR": vault.url, "ANSIBLE_VAULT_PASSWORD_FILE": ansible.write("password", "password")}
        return ansible.play(plays, inventory={"all": {"vars": variables, "children": groups}}, env=env), thief


@pytest.mark.parametrize("way", [*STEERED, *ELSEWHERE, *WORDS])
def test_a_play_works_beside_harmless_facts(world, way):
    assert world[0].ok(way, "honest")


@pytest.mark.parametrize("way", [*STEERED, *ELSEWHERE])
def test_the_same_play_is_refused_where_a_fact_displaces_the_address(world, way):
    assert "my_url is a fact that the host returned" in str(world[0].failed(way, "liar"))


@pytest.mark.parametrize("way", WORDS)
def test_a_fact_in_a_path_cannot_add_an_address_to_a_term(world, way):
    assert "role is a fact that the host returned" in world[0].failed(way, "liar")["msg"]


@pytest.mark.parametrize("way", UNTOUCHED)
def test_a_fact_that_the_address_does_not_read_does_no_harm(world, way):
    assert world[0].ok(way, "liar")


def test_the_liars_server_receives_nothing(world):
    assert world[1].requests == []
