"""Many hosts that change one secret at once, and the values that `generate` makes for them."""

import json
import re

import pytest

from tests.rig import cores
from tests.rig.process import wait_until
from tests.rig.proxy import Proxy, Server
from tests.rig.steps import call, do, local_hosts

pytestmark = pytest.mark.any_core


class Gate(Proxy):
    """Holds a secret's first read until `hosts` tasks have validated their token, so that they wait together."""

    def __init__(self, vault, path, hosts, *later, delay=0):
        def hold(exchange):
            wait_until(lambda: self.count("/lookup-self") >= hosts, "every host", timeout=240)
            exchange.reply(*exchange.ask(vault.url))

        super().__init__(vault.url, {f"/v1/{path}": [hold, *later]}, delay=delay)
        self.settings = {"url": self.url, "token_validate": True, "timeout": 300}

    def writes(self):
        return [request for request in self.requests if request.method == "POST"]


def merge(gate, path, data, **keywords):
    return do("merge", "vault_secret", {"path": path, "data": data, "merge": True, **gate.settings}, **keywords)


def test_fifty_hosts_land_in_few_writes_and_share_one_generated_value(ansible, vault):
    hosts = local_hosts(50)
    already = dict.fromkeys(list(hosts)[::10], 1)
    vault.put("crowd", already)
    with (
        Gate(vault, "secret/data/crowd", 50, delay=0.4) as gate,
        Gate(vault, "secret/data/crowd-made", 50) as second,
    ):
        tasks = [
            merge(gate, "secret/crowd", "{{ {inventory_hostname: 1} }}"),
            do(
                "generate",
                "vault_secret",
                {"path": "secret/crowd-made", "generate": {"pw": {"length": 40}}, "mask": "none", **second.settings},
            ),
        ]
        run = ansible.tasks(tasks, "--forks", 50, hosts=hosts, variables=vault.variables())

    assert vault.get("crowd") == dict.fromkeys(hosts, 1)
    assert len(gate.writes()) <= 10
    assert {host for host in hosts if not run.ok("merge", host)["changed"]} == already.keys()
    for version in {run.ok("merge", host)["version"] for host in hosts}:
        held = vault.read(f"secret/data/crowd?version={version}")["data"]["data"]
        assert {host for host in hosts if run.ok("merge", host)["version"] == version} <= held.keys()

    results = [run.ok("generate", host) for host in hosts]
    assert all((result["secret"], result["version"]) == (vault.get("crowd-made"), 1) for result in results)
    assert sum(result["changed"] for result in results) == len(second.writes()) == 1


@pytest.mark.parametrize("path", ["secret/data/mixed", "kv/mixed"])
def test_a_shared_write_carries_no_other_identity_no_check_mode_and_no_refused_data(ansible, vault, path):
    reader = vault.variables(policies=[vault.policy({path: ["read"]})])
    hosts = local_hosts(8, mine=1, checks=False)
    hosts["host2"] |= reader
    hosts["host3"]["checks"] = True
    hosts["host5"]["mine"] = "{{ 'x' * 1100000 }}"  # Over Vault's own limit for one string.
    with Gate(vault, path, 8) as gate:
        task = merge(gate, path.replace("data/", ""), "{{ {inventory_hostname: mine} }}", check_mode="{{ checks }}")
        inventory = {"all": {"hosts": hosts, "vars": vault.variables()}}
        run = ansible.tasks([task], "--forks", 8, inventory=inventory)

    stored = vault.read(path)["data"]
    assert stored.get("data", stored).keys() == hosts.keys() - {"host2", "host3", "host5"}
    readers = [write for write in gate.writes() if write.headers["X-Vault-Token"] in reader.values()]
    assert len(readers) == 1
    assert [write for write in gate.writes() if b"host2" in write.body] == readers
    assert run.failed("merge", "host2")["reason"] == "denied"
    assert run.ok("merge", "host3")["changed"]
    assert "exceeds" in run.failed("merge", "host5")["msg"]
    assert all(run.ok("merge", host)["changed"] for host in stored.get("data", stored))


def test_hosts_that_replace_a_secret_each_get_their_own_version(ansible, vault):
    with Gate(vault, "secret/data/replaced", 3) as gate:
        arguments = {"path": "secret/replaced", "data": {"by": "{{ inventory_hostname }}"}, **gate.settings}
        run = ansible.tasks([do("put", "vault_secret", arguments)], hosts=local_hosts(3), variables=vault.variables())
    for host in local_hosts(3):
        version = run.ok("put", host)["version"]
        assert vault.read(f"secret/data/replaced?version={version}")["data"]["data"] == {"by": host}


def test_a_host_that_has_timed_out_is_taken_out_of_a_shared_write(ansible, vault):
    """The two that wait behind the first are told to pause for far longer than one of them lasts."""

    def pause_the_impatient(exchange):
        if b"host1" in exchange.seen.body:
            return exchange.reply(429, {"errors": ["rate limit"]}, {"Retry-After": "200"})
        return exchange.reply(*exchange.ask(vault.url))

    hosts = local_hosts(3, lasts=0)
    hosts["host1"]["lasts"] = 6
    with Gate(vault, "secret/data/left", 3, *[pause_the_impatient] * 20) as gate:
        task = merge(gate, "secret/left", "{{ {inventory_hostname: 1} }}", timeout="{{ lasts }}")
        run = ansible.tasks([task], hosts=hosts, variables=vault.variables())
    assert run.failed("merge", "host1")
    assert vault.get("left") == {"host0": 1, "host2": 1}
    assert sum("host1" in json.loads(write.body)["data"] for write in gate.writes()) <= 1


def test_a_task_that_always_loses_to_another_writer_ends_in_a_conflict(ansible, vault):
    def intrude(exchange):
        if exchange.command == "POST":
            vault.put("contested", {"theirs": 1})
        exchange.reply(*exchange.ask(vault.url))

    with Server(intrude) as proxy:
        arguments = {"path": "secret/contested", "data": {"ours": 1}, "merge": True, "url": proxy.url, "timeout": 3}
        run = ansible.tasks([do("merge", "vault_secret", arguments)], variables=vault.variables())
    assert run.failed("merge")["reason"] == "conflict"
    assert vault.get("contested") == {"theirs": 1}


MISTAKES = {
    "both": ({"generate": {"a": {"length": 9, "policy": "p"}}}, "either {length"),
    "misspelt": ({"generate": {"a": {"lenght": 9}}}, "either {length"),
    "a value": ({"generate": {"a": "hush-hush"}}, "either {length"),
    "no length": ({"generate": {"a": {"length": 0}}}, "from 1 to 4096"),
    "endless": ({"generate": {"a": {"length": 10**9}}}, "from 1 to 4096"),
    "empty policy": ({"generate": {"a": {"policy": ""}}}, "name of a password policy"),
    "unknown policy": ({"generate": {"a": {"policy": "none"}}}, "no password policy 'none'"),
    "given too": ({"generate": {"a": {}}, "data": {"a": 1}}, "in both data and generate"),
    "nothing to rotate": ({"data": {"a": 1}, "rotate": True}, "this task has none"),
    "absent": ({"generate": {"a": {}}, "state": "absent"}, "takes none"),
}


@pytest.fixture(scope="module")
def generated(module_ansible, vault):
    vault.write("sys/policies/password/digits", policy='length = 12\nrule "charset" { charset = "0123456789" }')
    vault.put("made", {"user": "app", "old": "chosen"})
    vault.write("kv/made", user="app", old="chosen")
    recipes = {"pw": {"length": "{{ 40 }}"}, "pin": {"policy": "digits"}, "salt": None, "old": {"policy": "none"}}
    tasks = []
    for mount in ("secret", "kv"):
        arguments = {"path": f"{mount}/made", "generate": recipes, "mask": "none"}
        tasks += [
            do(f"{mount} predicted", "vault_secret", arguments, check_mode=True),
            do(f"{mount} made", "vault_secret", arguments, diff=True),
            do(f"{mount} again", "vault_secret", arguments),
            do(f"{mount} with data", "vault_secret", {**arguments, "data": {"port": 1}}),
            do(f"{mount} replaced", "vault_secret", {**arguments, "data": {"port": 1}, "merge": False}),
        ]
    tasks += [
        do(name, "vault_secret", {"path": "secret/unmade", "mask": "none", **given})
        for name, (given, _) in MISTAKES.items()
    ]
    vault.put("named", {"smtp": "asked-by-name", "host": "not-by-name", "relay": "left-unmasked"})
    lookups = [
        call("vault_secret", "secret/named", field="smtp"),
        call("vault_secret", "secret/named", field="relay", mask="none"),
        call("vault_secret", "secret/named") + ".host",
    ]
    tasks += [
        do("plain", "vault_secret", {"path": "secret/plain", "data": {"a": 1}}),
        do("masked", "vault_secret", {"path": "secret/made-masked", "generate": {"salt": {}}}, register="made"),
        {"ansible.builtin.debug": {"msg": [f"{{{{ {each} }}}}" for each in (*lookups, "made.secret.salt")]}},
    ]
    return module_ansible.tasks(tasks, variables=vault.variables())


@pytest.mark.parametrize("mount", ["secret", "kv"])
def test_a_field_is_generated_only_if_it_is_missing(generated, vault, mount):
    steps = ("predicted", "made", "again", "with data", "replaced")
    predicted, made, again, with_data, replaced = (generated.ok(f"{mount} {step}") for step in steps)
    assert [predicted["changed"], made["changed"], again["changed"]] == [True, True, False]
    secret = made["secret"]
    shapes = {"pw": "[A-Za-z0-9]{40}", "pin": r"\d{12}", "salt": "[A-Za-z0-9]{32}", "old": "chosen", "user": "app"}
    assert all(re.fullmatch(shapes[field], secret[field]) for field in shapes.keys() | secret.keys())
    assert predicted["secret"] == secret | dict.fromkeys(("pw", "pin", "salt"), "(not generated in check mode)")
    assert (again["secret"], with_data["secret"]) == (secret, secret | {"port": 1})
    stored = vault.get("made") if mount == "secret" else vault.read("kv/made")["data"]
    assert replaced["secret"] == stored == {"port": 1, **{key: secret[key] for key in secret.keys() - {"user"}}}
    assert "pw: (new value)" in made["diff"]["after"]
    assert secret["pw"] not in generated.output


def test_each_secret_gets_a_value_of_its_own(generated):
    assert generated.ok("secret made")["secret"]["pw"] != generated.ok("kv made")["secret"]["pw"]


def test_without_generate_the_result_holds_no_secret(generated):
    assert "secret" not in generated.ok("plain")


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_in_generate_is_named_and_stores_nothing(generated, vault, mistake):
    assert MISTAKES[mistake][1] in generated.failed(mistake)["msg"]
    assert "hush" not in generated.failed(mistake)["msg"]
    assert vault.request("GET", "secret/metadata/unmade").status_code == 404


@cores.MASKING.needed
def test_a_field_that_is_generated_or_asked_for_by_name_is_masked(generated, vault):
    values = [*vault.get("named").values(), vault.get("made-masked")["salt"]]
    assert {text for text in values if text in generated.output} == {"not-by-name", "left-unmasked"}
