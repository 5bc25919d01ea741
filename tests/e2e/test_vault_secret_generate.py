"""Many hosts that change one secret at once, and the values that `generate` makes for them."""

import json
import re

import pytest

from tests.rig import cores
from tests.rig.process import wait_until
from tests.rig.proxy import Proxy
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
        stored = vault.read(f"secret/data/crowd?version={version}")["data"]["data"]
        assert {host for host in hosts if run.ok("merge", host)["version"] == version} <= stored.keys()

    results = [run.ok("generate", host) for host in hosts]
    assert all((result["secret"], result["version"]) == (vault.get("crowd-made"), 1) for result in results)
    assert sum(result["changed"] for result in results) == len(second.writes()) == 1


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
    vault.put("named", {"smtp": "asked-by-name", "host": "not-by-name", "relay": "left-unmasked"})
    lookups = [
        call("vault_secret", "secret/named", field="smtp"),
        call("vault_secret", "secret/named", field="relay", mask="none"),
        call("vault_secret", "secret/named") + ".host",
    ]
    tasks += [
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


@cores.MASKING.needed
def test_a_field_that_is_generated_or_asked_for_by_name_is_masked(generated, vault):
    values = [*vault.get("named").values(), vault.get("made-masked")["salt"]]
    assert {text for text in values if text in generated.output} == {"not-by-name", "left-unmasked"}
