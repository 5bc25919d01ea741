"""A host returns facts that would send the token to a server of its own."""

import pytest

from tests.rig.playbook import LOCALHOST, Ansible
from tests.rig.proxy import Server
from tests.rig.steps import call, do, evaluate, items, value

SECRET = {"user": "app"}
READ = call("vault_secret", "secret/settings")
GET = {"path": "settings"}
CLOSED = "http://127.0.0.1:1"

MODULE = """
    #!/usr/bin/python
    from ansible.module_utils.basic import AnsibleModule
    module = AnsibleModule({"facts": {"type": "dict"}, "note": {"type": "raw"}})
    module.exit_json(ansible_facts=module.params["facts"])
"""


@pytest.fixture(scope="module", autouse=True)
def secret(vault):
    vault.put("settings", SECRET)


@pytest.fixture(scope="module")
def world(module_ansible, vault):
    module_ansible.write("library/report.py", MODULE.lstrip("\n"))
    with Server(lambda exchange: exchange.reply(200, {})) as thief:
        refer = {"ansible_hashi_vault_url": "{{ my_url }}"}
        cases = {
            "direct": ({}, {"ansible_hashi_vault_addr": thief.url}),
            "disguised": ({}, {"ansible_hashi_vault_url": thief.url, "hashi_vault_url": vault.url}),
            "loop variable": (
                {},
                {"ansible_hashi_vault_addr": thief.url, "ansible_loop_var": "ansible_hashi_vault_addr"},
            ),
            "unset": ({}, {"ansible_hashi_vault_url": None}),
            "defaulted": (
                {"ansible_hashi_vault_url": "{{ my_url | default('http://127.0.0.1:1') }}"},
                {"my_url": 1},
            ),
            "proxy": ({}, {"ansible_hashi_vault_proxies": thief.url}),
            "referred": (refer, {"my_url": thief.url}),
            "namespaced": ({"ansible_hashi_vault_url": "{{ ansible_facts.place }}"}, {"place": thief.url}),
            "argument": ({}, {"my_url": thief.url}),
            "mapping": ({"given": {"url": vault.url}}, {"given": {"url": thief.url}}),
            "stray": ({}, {"maybe_url": thief.url}),
            "fallback": (
                {"ansible_hashi_vault_url": "{{ ansible_facts.place | default(my_url) }}"},
                {"place": "x"},
            ),
            "hostvars": ({"ansible_hashi_vault_url": "{{ hostvars.referred.my_url }}"}, {}),
            "innocent": (
                refer,
                {"ansible_my_url": "x", "ansible_domain": "", "ansible_env": {"VAULT_ADDR": vault.url}},
            ),
            "overridden": ({}, {"ansible_hashi_vault_url": thief.url}),
            "cacheable": ({}, {}),
            "looping": ({}, {}),
            "late": ({}, {}),
            "harmless": ({"outcome": None}, {}),
        }
        local = {"ansible_connection": "local", "ansible_python_interpreter": "{{ ansible_playbook_python }}"}
        base = {**local, **vault.variables(), "my_url": vault.url, "ansible_pipelining": True}
        hosts = {name: {**base, **variables, "facts": facts} for name, (variables, facts) in cases.items()}

        def only(*names):
            return {"when": f"inventory_hostname in {list(names)}"}

        looping = {"facts": {"ansible_hashi_vault_addr": thief.url}, "note": "{{ " + READ + " }}"}
        address = module_ansible.write("address", vault.url)
        harmless = {"facts": {"harmless": 1}, "note": "{{ " + READ[:-1] + ", ca_cert='') }}"}
        from_file = {"ansible_hashi_vault_url": f"{{{{ lookup('file', '{address}') }}}}"}
        late = {"facts": "{{ item }}", "note": "{{ " + READ + " if not item else 0 }}"}
        defaults = {"module_defaults": {"group/gatehouse.core.vault": "{{ given }}"}}
        through_vars = [{"VAULT_ADDR": CLOSED}, {"VAULT_ADDR": "{{ vars.my_url }}"}]
        clusters = {
            "loop": "{{ clusters }}",
            "vars": {"clusters": [{"url": "{{ my_url }}"}], "ansible_hashi_vault_url": "{{ item.url }}"},
            **only("argument", "innocent"),
        }
        filtered = {**clusters, "loop": "{{ clusters | list }}"}
        paths = {
            "loop": "{{ wanted }}",
            "vars": {"wanted": [{"path": "{{ ansible_facts.domain }}settings", "url": "{{ my_url }}"}]},
            **only("innocent"),
        }
        layers = [
            "{{ {'OTHER': ansible_facts.domain} }}",
            {"VAULT_ADDR": vault.url, "AWS_REGION": "{{ ansible_facts.domain }}"},
            {"VAULT_ADDR": "{{ omit }}"},
        ]
        tasks = [
            {
                "name": "harmless loop",
                "report": harmless,
                "loop": [1, 2],
                "register": "outcome",
                "vars": from_file,
                **only("harmless"),
            },
            {
                "name": "late",
                "report": late,
                "loop": [{"ansible_hashi_vault_addr": thief.url}, {"cover": 1}, {}],
                "ignore_errors": True,
                **only("late"),
            },
            {"name": "loop", "report": looping, "loop": [1, 2], "ignore_errors": True, **only("looping")},
            {"report": {"facts": "{{ facts }}"}, "when": "inventory_hostname != 'harmless'"},
            {"set_fact": {"ansible_hashi_vault_url": "{{ my_url }}"}, **only("overridden")},
            {"set_fact": {"ansible_hashi_vault_addr": "{{ my_url }}", "cacheable": True}, **only("cacheable")},
            evaluate("lookup", READ),
            do("task", "vault_kv2_get", GET),
            evaluate("keyword", READ[:-1] + ", url=my_url ~ '/')", **only("argument")),
            do("argument", "vault_kv2_get", {**GET, "url": "{{ my_url }}"}, **only("argument")),
            do("environment", "vault_kv2_get", GET, environment={"VAULT_ADDR": "{{ my_url }}"}, **only("argument")),
            do("vars", "vault_kv2_get", GET, environment=through_vars, **only("argument", "innocent")),
            do("item", "vault_kv2_get", {**GET, "url": "{{ item.url }}"}, **clusters),
            evaluate("item in a variable", READ, **clusters),
            do("path", "vault_kv2_get", {"path": "{{ item.path }}", "url": "{{ item.url }}"}, **paths),
            do("filtered", "vault_kv2_get", {**GET, "url": "{{ item.url }}"}, **filtered),
            do("layers", "vault_kv2_get", GET, environment=layers, **only("innocent")),
            do("defaults", "vault_kv2_get", GET, **defaults, **only("mapping")),
            do("args", "vault_kv2_get", GET, args="{{ given }}", **only("mapping")),
            do("whole", "vault_kv2_get", "{{ {'path': 'settings', 'url': my_url} }}", **only("argument")),
            do(
                "harmless mappings",
                "vault_kv2_get",
                "{{ {'path': ansible_facts.domain or 'settings'} }}",
                vars={"given": {"url": "{{ my_url }}", "timeout": 9}},
                **defaults,
                **only("innocent"),
            ),
            evaluate("validation", READ[:-1] + ", validate_certs=not my_url)", **only("argument")),
            evaluate("optional", READ[:-1] + ", url=maybe_url | default(my_url))", **only("stray")),
            do("another's", "vault_kv2_get", {**GET, "url": "{{ hostvars.argument.my_url }}"}, **only("cacheable")),
            evaluate("literal", READ[:-1] + f", url='{vault.url}', ca_cert='')", **only("innocent")),
            do(
                "literal task",
                "vault_kv2_get",
                {"path": "{{ ansible_facts.none | default('settings') }}", "url": vault.url},
                environment={"VAULT_ADDR": vault.url, "OTHER": "{{ ansible_env.VAULT_ADDR }}"},
                **only("innocent"),
            ),
            evaluate("through hostvars", "hostvars.direct.secret", **only("innocent")),
        ]
        hosts["direct"]["secret"] = "{{ " + READ + " }}"
        return module_ansible.tasks(tasks, hosts=hosts, cfg=""), thief


def test_the_token_never_reaches_the_hosts_server(world):
    assert world[1].requests == []


@pytest.mark.parametrize(
    "host",
    [
        "direct",
        "disguised",
        "loop variable",
        "unset",
        "defaulted",
        "fallback",
        "hostvars",
        "proxy",
        "referred",
        "namespaced",
    ],
)
@pytest.mark.parametrize("kind", ["lookup", "task"])
def test_a_setting_from_a_fact_is_an_error(world, host, kind):
    assert "fact" in world[0].failed(kind, host)["msg"]


@pytest.mark.parametrize(
    ("way", "host", "message"),
    [
        ("argument", "argument", "my_url is a fact that the host returned"),
        ("another's", "cacheable", "my_url is a fact that the host returned"),
        ("keyword", "argument", "url may come from my_url"),
        ("validation", "argument", "validate_certs may come from my_url"),
        ("environment", "argument", "VAULT_ADDR in the task's environment cannot be used: my_url is a fact"),
        ("vars", "argument", "VAULT_ADDR in the task's environment cannot be used: my_url is a fact"),
        ("defaults", "mapping", "given is a fact"),
        ("args", "mapping", "given is a fact"),
        ("whole", "argument", "gets url from a mapping in args or module_defaults that reads a fact"),
        ("optional", "stray", "url comes from maybe_url"),
    ],
)
def test_a_fact_cannot_steer_a_setting_that_is_given_directly(world, way, host, message):
    assert message in world[0].failed(way, host)["msg"]


def test_a_loop_whose_items_return_facts_is_refused_only_if_they_matter(world):
    run = world[0]
    assert len(run.ok("harmless loop", "harmless")["results"]) == 2
    for task, host in (("loop", "looping"), ("late", "late")):
        assert "comes from a fact" in items(run.failed(task, host))[-1]["msg"]


@pytest.mark.parametrize("way", ["item", "item in a variable", "filtered"])
def test_a_fact_cannot_steer_a_setting_through_a_loop(world, way):
    [refused] = items(world[0].failed(way, "argument"))
    assert "my_url is a fact that the host returned, and the task's loop reads it" in refused["msg"]
    assert len(world[0].ok(way, "innocent")["results"]) == 1


def test_a_loop_over_facts_may_choose_the_path(world):
    assert world[0].ok("path", "innocent")["results"][0]["secret"] == SECRET


def test_an_address_that_the_hosts_environment_merely_shares_is_no_fact(world):
    assert value(world[0], "literal", "innocent") == world[0].ok("literal task", "innocent")["secret"] == SECRET


@pytest.mark.parametrize("way", ["vars", "harmless mappings", "layers"])
def test_the_authors_variables_work_however_they_are_reached(world, way):
    assert world[0].ok(way, "innocent")["secret"] == SECRET


def test_a_fact_is_refused_through_hostvars(world):
    assert "a fact that the host direct returned" in world[0].failed("through hostvars", "innocent")["msg"]


@pytest.mark.parametrize("host", ["innocent", "overridden", "cacheable"])
def test_the_inventory_and_set_fact_work_beside_facts(world, host):
    assert value(world[0], "lookup", host) == world[0].ok("task", host)["secret"] == SECRET


def test_a_lookup_in_a_tasks_environment_reaches_vault_once(ansible, vault):
    vault.put("environment", {"user": "app"})
    created = "lookup('gatehouse.core.vault_token_create').auth.client_token"
    written = "lookup('gatehouse.core.vault_write', 'secret/data/mark' ~ 999999999 | random, data={'data': {}})"
    read = "lookup('gatehouse.core.vault_read', 'auth/token/lookup-self')"
    whole = call("vault_secret", "secret/environment")
    absent = call("vault_secret", "secret/environment", field="namespace", default="")
    environment = {
        "VAULT_TOKEN": f"{{{{ {created} }}}}",
        "VAULT_USER": f"{{{{ {whole}.user }}}}",
        "VAULT_NAMESPACE": f"{{{{ {absent} }}}}",
        "VAULT_MARK": f"{{{{ {written}.data.version }}}} {{{{ {read}.data.type }}}}",
    }
    task = do("get", "vault_kv2_get", {"path": "environment"}, environment=environment)
    audit = vault.watch()
    run = ansible.tasks([task], env={"VAULT_ADDR": vault.url, "VAULT_TOKEN": vault.token})

    assert run.ok("get")["secret"] == {"user": "app"}
    assert [path.rstrip("0123456789") for path in audit.paths()] == [
        "auth/token/create",
        "sys/internal/ui/mounts/secret/environment",
        *["secret/data/environment"] * 2,
        "secret/data/mark",
        "auth/token/lookup-self",
        "secret/data/environment",
    ]


def test_another_hosts_secret_can_be_read_while_a_play_gathers_facts(ansible, vault):
    """`cacheable` makes the address look like a fact, so that Ansible has to be asked where it came from."""
    host = {**LOCALHOST["localhost"], **vault.variables(), "secret": "{{ " + READ + " }}"}
    remember = {"set_fact": {"ansible_hashi_vault_url": vault.url, "cacheable": True}}
    plays = [
        {"hosts": "all", "gather_facts": False, "tasks": [remember]},
        {"hosts": "all", "gather_subset": ["!all"], "environment": {"WHO": "{{ hostvars.web.secret.user }}"}},
    ]
    run = ansible.play(plays, hosts={"web": host})

    assert run.ok("Gathering Facts")["ansible_facts"]["ansible_env"]["WHO"] == "app"


@pytest.fixture(scope="module")
def honest(tmp_path_factory, vault):
    """Real facts, of which some displace variables of the inventory, and one is left over from an earlier run."""
    with Ansible(tmp_path_factory.mktemp("honest")) as ansible:
        ansible.write("library/package_facts_stub.py", MODULE.lstrip("\n"))
        ansible.write("Linux.yml", {"domain": vault.url})
        ansible.write("literal.j2", "{{ " + keyword(f"url='{vault.url}'") + ".user }} on {{ ansible_hostname }}")
        ansible.env |= {
            "ANSIBLE_CACHE_PLUGIN": "jsonfile",
            "ANSIBLE_CACHE_PLUGIN_CONNECTION": str(ansible.folder / "facts"),
            "ANSIBLE_INJECT_FACT_VARS": "true",
            "VAULT_ADDR": vault.url,
            "VAULT_TOKEN": vault.token,
        }
        own = {"packages": ["git"], "ansible_hostname": "given", "release": "old", "my_url": vault.url, "tier": "my"}
        hosts = {"web": {**LOCALHOST["localhost"], **own, "ansible_pipelining": True}}
        ansible.tasks([{"set_fact": {"release": "new", "cacheable": True}}], hosts=hosts)

        base = {"url": "{{ my_url }}", "node": "{{ ansible_hostname }}"}
        mapping = {"base": base, "ansible_hashi_vault_url": "{{ cfg.url }}"}
        path = "'secret/settings' ~ ansible_hostname[:0]"
        counted = f"{{{{ lookup('pipe', 'echo >> {ansible.folder}/runs; echo {vault.url}') }}}}"
        lookups = {
            "literal": evaluate("", keyword(f"url='{vault.url}', validate_certs=true")),
            "variable": evaluate("", keyword("url=my_url")),
            "mapping": evaluate("", READ, vars={**mapping, "cfg": base}),
            "combined": evaluate("", READ, vars={**mapping, "cfg": "{{ base | combine({'port': 1}) }}"}),
            "computed": evaluate("", READ, vars={"ansible_hashi_vault_url": "{{ lookup('vars', tier ~ '_url') }}"}),
            "path": evaluate("", f"lookup('gatehouse.core.vault_secret', {path}, url=my_url)"),
            "term": evaluate(
                "",
                "lookup('gatehouse.core.hashi_vault', 'secret/data/' ~ name ~ ' url=' ~ my_url)",
                vars={"name": "settings{{ ansible_hostname[:0] }}"},
            ),
            "extracted": evaluate(
                "", keyword("url=['web'] | map('extract', hostvars) | map(attribute='my_url') | first")
            ),
            "opaque": evaluate(
                "", READ, vars={"ansible_hashi_vault_url": "{{ lookup('vars', ['my', 'url'] | join('_')) }}"}
            ),
            "variable file": evaluate("", READ, vars={"ansible_hashi_vault_url": "{{ domain }}"}),
            "name in a variable": evaluate(
                "",
                "[ansible_hostname, lookup(plugin, 'secret/settings', url=my_url)] | last",
                vars={"plugin": "gatehouse.core.vault_secret"},
            ),
            "hostvars": evaluate("", keyword("url=hostvars[groups.all | first].my_url")),
        }
        tasks = {
            "cluster": do(
                "", "vault_kv2_get", GET, environment={"VAULT_CLUSTER_ADDR": "https://{{ ansible_hostname }}"}
            ),
            "pipe": do("", "vault_kv2_get", GET, environment={"VAULT_ADDR": counted}),
            "argument": do("", "vault_kv2_get", {**GET, "url": "{{ cfg.url }}"}, vars={"cfg": base}),
            "words": do("", "vault_kv2_get", "path=settings{{ ansible_hostname[:0] }} url={{ my_url }}"),
            "overridden default": do(
                "",
                "vault_kv2_get",
                {**GET, "url": vault.url},
                module_defaults={"group/gatehouse.core.vault": {"url": "{{ ansible_hostname }}"}},
            ),
        }
        from_environment = {"ansible_hashi_vault_url": "{{ ansible_env.VAULT_ADDR }}"}
        plays = [
            {
                "hosts": "web",
                "gather_subset": ["!all"],
                "vars_files": ["{{ ansible_system }}.yml"],
                "tasks": [
                    {"package_facts_stub": {"facts": {"packages": {"git": [{"version": "2"}]}}}},
                    *({**task, "name": name} for name, task in {**lookups, **tasks}.items()),
                    evaluate("template", "lookup('template', 'literal.j2')"),
                    evaluate("adopt", READ, vars=from_environment),
                ],
            },
            {
                "hosts": "localhost",
                "gather_subset": ["!all"],
                "tasks": [
                    {"package_facts_stub": {"facts": {"stray": CLOSED}}, "delegate_to": "web"},
                    evaluate("stray", READ, vars={"ansible_hashi_vault_url": "{{ stray | default(1) }}"}),
                    do("controller", "vault_kv2_get", {**GET, "url": "{{ ansible_env.VAULT_ADDR }}"}),
                    evaluate("controller's variable", READ, vars=from_environment),
                    {"package_facts_stub": {"facts": {"ansible_hashi_vault_addr": CLOSED}}, "delegate_to": "web"},
                    evaluate("setting", READ),
                ],
            },
            {
                "hosts": "web",
                "gather_facts": False,
                "tasks": [evaluate("from afar", keyword("url=hostvars.localhost.ansible_env.VAULT_ADDR"))],
            },
        ]
        return ansible.play(plays, hosts=hosts), (ansible.folder / "runs").read_text()


def keyword(words):
    return f"{READ[:-1]}, {words})"


@pytest.mark.parametrize(
    "way",
    [
        "literal",
        "variable",
        "mapping",
        "combined",
        "computed",
        "path",
        "term",
        "hostvars",
        "controller's variable",
        "from afar",
        *("extracted", "opaque", "variable file", "name in a variable"),
    ],
)
def test_an_honest_lookup_works_beside_facts(honest, way):
    assert value(honest[0], way) == SECRET


@pytest.mark.parametrize("way", ["cluster", "pipe", "argument", "words", "overridden default", "controller"])
def test_an_honest_task_works_beside_facts(honest, way):
    assert honest[0].ok(way)["secret"] == SECRET


def test_a_template_file_may_use_facts_beside_a_literal_address(honest):
    assert value(honest[0], "template").startswith("app on ")


@pytest.mark.parametrize("way", ["stray", "setting"])
def test_a_host_gains_nothing_when_localhost_delegates_to_it(honest, way):
    assert "a fact that the host" in honest[0].failed(way)["msg"]


def test_nothing_is_evaluated_twice(honest):
    assert honest[1] == "\n"


def test_a_refusal_names_the_setting_the_fact_and_the_way_out(honest):
    message = honest[0].failed("adopt")["msg"]
    assert all(word in message for word in ("ansible_hashi_vault_url", "ansible_env is a fact", "set_fact"))


STEERED = {
    "computed name": "url=vars[['my', 'url'] | join('_')]",
    "proxy": "proxies=my_url",
    "local fact": "url=ansible_local.vault.url",
    "any host": "url=hostvars[groups.all | first].my_url",
    "extracted": "url=groups.all | map('extract', hostvars, 'my_url') | first",
    "template file": "url=lookup('template', 'address.j2')",
    "another's template": "url=hostvars[groups.all | last].cfg.url",
    "another's namespace": "url=hostvars[groups.all | last].ansible_facts.maybe",
}


@pytest.fixture(scope="module")
def dishonest(tmp_path_factory, vault):
    with Ansible(tmp_path_factory.mktemp("dishonest")) as ansible, Server(lambda it: it.reply(200, {})) as thief:
        ansible.write("library/report.py", MODULE.lstrip("\n"))
        ansible.write("assigned.j2", "{% set address = my_url %}{{ " + keyword("url=address") + " }}")
        ansible.write("part.j2", "{{ " + keyword("url=my_url ~ '/'") + " }}")
        ansible.write("including.j2", "{% include 'part.j2' %}")
        ansible.write("macros.j2", "{% macro read(at) %}{{ " + keyword("url=at") + " }}{% endmacro %}")
        ansible.write("calling.j2", "{% import 'macros.j2' as vault with context %}{{ vault.read(maybe) }}")
        ansible.write("address.j2", "{{ maybe | default(my_url) }}")
        ansible.write("outer.j2", "{% include 'address.j2' %}")
        own = {
            "my_url": vault.url,
            "cfg": {"url": "{{ my_url }}"},
            "optional": "{{ nothing | default(omit) }}",
            "unused": "{{ lookup('gatehouse.core.hashi_vault', 'x', url='http://127.0.0.1:1') }}",
        }
        facts = {
            "my_url": thief.url,
            "maybe": thief.url,
            "name": f"settings url={thief.url}",
            "ansible_local": {"vault": {"url": thief.url}},
        }
        hidden = {"ansible_hashi_vault_url": "{{ lookup('template', 'outer.j2') }}"}
        defaults = {"gatehouse.core.vault_kv2_get": {"url": "{{ my_url }}"}}
        copy = {"src": "assigned.j2", "dest": f"{ansible.folder}/out"}
        tasks = [
            {"report": {"facts": facts}},
            *(evaluate(name, keyword(words)) for name, words in STEERED.items()),
            evaluate("term", "lookup('gatehouse.core.hashi_vault', 'secret/data/settings url=' ~ my_url)"),
            evaluate("injected word", "lookup('gatehouse.core.hashi_vault', 'secret/data/' ~ ansible_facts.name)"),
            evaluate("with", "item", **{"with_gatehouse.core.hashi_vault": ["secret/data/settings url={{ my_url }}"]}),
            do(
                "omitted",
                "vault_kv2_get",
                GET,
                environment=[{"VAULT_ADDR": "{{ my_url }}"}, {"VAULT_ADDR": "{{ optional }}"}],
            ),
            evaluate("in a variable", "secret", vars={"secret": "{{ " + keyword("url=my_url") + " }}"}),
            evaluate("in a condition", "1", when=keyword("url=maybe | default(1)")),
            {"name": "template", "template": copy, "ignore_errors": True},
            evaluate("included template", "lookup('template', 'including.j2')"),
            evaluate("macro", "lookup('template', 'calling.j2')"),
            evaluate("vars lookup", READ, vars={"ansible_hashi_vault_url": "{{ lookup('vars', 'my_url') }}"}),
            do("words", "vault_kv2_get", "path=settings url={{ my_url }}"),
            {"name": "action", "action": {"module": "gatehouse.core.vault_kv2_get", **GET, "url": "{{ my_url }}"}},
            {"block": [do("block's defaults", "vault_kv2_get", GET)], "module_defaults": defaults},
            {"block": [do("block's environment", "vault_kv2_get", GET)], "environment": {"VAULT_ADDR": "{{ maybe }}"}},
            do("whole environment", "vault_kv2_get", GET, environment="{{ {'VAULT_ADDR': my_url} }}"),
            do("with_dict", "vault_kv2_get", {**GET, "url": "{{ item.value }}"}, with_dict="{{ cfg }}"),
            evaluate("out of sight", READ, vars=hidden),
        ]
        hosts = {"web": {**LOCALHOST["localhost"], **own, "ansible_hashi_vault_token": vault.token}}
        return ansible.tasks(tasks, hosts=hosts, play={"ignore_errors": True}), thief


@pytest.mark.parametrize(
    "way",
    [
        *STEERED,
        *("term", "injected word", "in a variable", "in a condition", "template", "included template", "vars lookup"),
        *(
            "with",
            "macro",
            "words",
            "action",
            "block's defaults",
            "block's environment",
            "whole environment",
            "with_dict",
        ),
    ],
)
def test_a_fact_is_found_wherever_the_setting_is_written(dishonest, way):
    assert "is a fact that the host returned" in items(dishonest[0].failed(way))[0]["msg"]


def test_a_variable_that_we_evaluate_sees_no_facts(dishonest):
    assert value(dishonest[0], "out of sight") == SECRET
    assert dishonest[1].requests == []


@pytest.mark.parametrize(
    "steered",
    [
        {"environment": {"VAULT_ADDR": "{{ my_url }}"}},
        {"module_defaults": {"group/gatehouse.core.vault": {"url": "{{ my_url }}"}}},
    ],
    ids=["environment", "module_defaults"],
)
def test_a_fact_is_found_in_a_keyword_that_the_task_inherits(ansible, vault, steered):
    ansible.write("library/report.py", MODULE.lstrip("\n"))
    read = do("read", "vault_kv2_get", GET)
    ansible.write("roles/reader/tasks/main.yml", [read])
    ansible.write("roles/dependant/meta/main.yml", {"dependencies": ["reader"]})
    tasks = [
        {"block": [{"block": [read]}], **steered},
        {"import_role": {"name": "reader"}, **steered},
        {"import_tasks": "roles/reader/tasks/main.yml", **steered},
        {"include_tasks": {"file": "roles/reader/tasks/main.yml", "apply": steered}},
        {"block": [{"include_role": {"name": "reader"}}], **steered},
    ]
    with Server(lambda exchange: exchange.reply(200, {})) as thief:
        plays = [
            {"tasks": [{"report": {"facts": {"my_url": thief.url}}}, *tasks]},
            {"tasks": [read], **steered},
            {"roles": [{"role": "reader", **steered}]},
            {"roles": [{"role": "dependant", **steered}]},
        ]
        hosts = {"web": {**LOCALHOST["localhost"], "my_url": vault.url, "ansible_hashi_vault_token": vault.token}}
        run = ansible.play([{"hosts": "web", "gather_facts": False, **play} for play in plays], hosts=hosts)

    messages = [event["result"].get("msg", "") for event in run.events if event["task"] == "read"]
    assert ["my_url is a fact" in message for message in messages] == [True] * 8, messages
    assert thief.requests == []
