"""`rotate` and `revoke_replaced`: once in a run, and never at the cost of a credential that is in use."""

import re
import types

import pytest

from tests.rig.engines import Run
from tests.rig.leases import Leases
from tests.rig.postgres import postgres
from tests.rig.process import wait_until
from tests.rig.proxy import Proxy, forward
from tests.rig.steps import do, local_hosts, value

HOSTS = local_hosts(3)
OLD = {"user": "app", "password": "old-password", "pin": "old-pin"}
ONCE = {"run_once": True}
CHECK = {**ONCE, "check_mode": True}


def rotate(name, path, fields=("password", "pin"), keywords=None, **options):
    arguments = {"path": path, "generate": dict.fromkeys(fields), "rotate": "{{ rotate }}", "mask": "none", **options}
    return do(name, "vault_secret", arguments, **keywords or {})


@pytest.fixture(scope="module")
def secrets(module_ansible, vault):
    for name in ("rotated", "by-field", "lost", "undone"):
        vault.put(name, OLD)
    vault.write("kv/rotated", **OLD)

    def lose_reply(exchange):
        exchange.ask(vault.url)
        exchange.close_connection = True

    with Proxy(vault.url, {"/data/lost": [forward, lose_reply]}) as proxy:
        tasks = [
            rotate("not asked", "secret/rotated", keywords=ONCE, rotate=False),
            rotate("predicted", "secret/rotated", keywords=CHECK),
            rotate("secret", "secret/rotated", keywords={"diff": True}),
            rotate("again", "/secret/rotated", keywords=ONCE),
            rotate("other address", "secret/rotated", keywords=ONCE, url=proxy.url),
            rotate("predicted again", "secret/rotated", keywords=CHECK),
            rotate("kv", "kv/rotated"),
            rotate("new", "secret/newly-rotated"),
            rotate("one field", "secret/by-field", ["password"], ONCE),
            rotate("both fields", "secret/by-field", keywords=ONCE),
            *(rotate(f"lost {turn}", "secret/lost", keywords=ONCE, url=proxy.url) for turn in (1, 2)),
            rotate("to undo", "secret/undone", keywords=ONCE),
            do("undo", "vault_secret", {"path": "secret/undone", "data": OLD}, **ONCE),
            rotate("after undoing", "secret/undone", keywords=ONCE),
        ]
        return module_ansible.tasks(tasks, "-e", "rotate=true", hosts=HOSTS, variables=vault.variables())


def test_the_generated_fields_get_new_values_in_one_version(secrets, vault):
    stored = vault.read("secret/data/rotated")["data"]
    assert stored["metadata"]["version"] == 2
    assert {field for field in OLD if stored["data"][field] == OLD[field]} == {"user"}
    assert stored["data"]["password"] not in secrets.output


@pytest.mark.parametrize(("step", "path"), [("secret", "secret/data/rotated"), ("kv", "kv/rotated")])
def test_many_hosts_rotate_once_and_get_the_same_values(secrets, vault, step, path):
    results, stored = [secrets.ok(step, host) for host in HOSTS], vault.read(path)["data"]
    assert sum(result["changed"] for result in results) == 1
    assert all(result["secret"] == stored.get("data", stored) != OLD for result in results)


def test_later_tasks_of_the_run_do_not_rotate_again(secrets, vault):
    steps = ("not asked", "again", "other address", "predicted again", "after undoing")
    assert [step for step in steps if secrets.ok(step)["changed"]] == []
    assert vault.get("undone") == OLD
    assert {secrets.ok("new", host)["version"] for host in HOSTS} == {1}


def test_check_mode_predicts_a_rotation_and_does_not_use_it_up(secrets):
    assert secrets.ok("predicted")["changed"]
    assert secrets.ok("predicted")["secret"]["password"] == "(not generated in check mode)"


def test_each_field_is_rotated_once_whichever_task_names_it(secrets):
    first, second = (secrets.ok(step)["secret"] for step in ("one field", "both fields"))
    assert OLD["password"] != first["password"] == second["password"]
    assert OLD["pin"] == first["pin"] != second["pin"]


def test_a_rotation_whose_reply_was_lost_is_not_repeated(secrets):
    secrets.failed("lost 1")
    assert (secrets.ok("lost 2")["changed"], secrets.ok("lost 2")["version"]) == (False, 2)


def test_without_the_broker_rotate_is_an_error(ansible, vault):
    vault.put("no-broker", OLD)
    tasks = [
        rotate("secret", "secret/no-broker", rotate=True),
        do("lease", "vault_lease", {"path": "database/creds/a", "store": "secret/a", "rotate": True}),
        rotate("not asked", "secret/no-broker", rotate=False),
    ]
    run = ansible.tasks(tasks, variables=vault.variables(), env={"GATEHOUSE_BROKER": "false"})
    assert all("rotate needs the broker" in run.failed(step)["msg"] for step in ("secret", "lease"))
    assert run.ok("not asked")["secret"] == vault.get("no-broker") == OLD


@pytest.fixture(scope="module")
def leases(vault, tmp_path_factory):
    with postgres(tmp_path_factory.mktemp("postgres")) as database:
        yield Leases(vault, database, "rotating")


@pytest.fixture(scope="module")
def first(module_ansible, vault, leases):
    """Leaves each case with one replaced credential."""
    cases = ("twice", "cleaned", "revoked", "pruned", "at-max", "moved")
    for case in (*cases, "elsewhere"):
        leases.role(case)
    tasks = [task for case in cases for task in leases.tasks(case, f"{case} old", ONCE)]
    tasks += leases.tasks("twice", "predicted", CHECK, rotate=True)
    tasks += leases.tasks("twice", rotate=True)
    tasks += leases.tasks("twice", "again", ONCE, rotate=True)
    tasks += [task for case in cases[1:-1] for task in leases.tasks(case, keywords=ONCE, rotate=True)]
    tasks += leases.tasks("moved", keywords=ONCE, path="rotating/creds/elsewhere")
    run = module_ansible.tasks(tasks, hosts=HOSTS, variables=vault.approle())
    return types.SimpleNamespace(result=lambda step, host="host0": value(run, f"{step} result", host))


@pytest.fixture(scope="module")
def second(first, module_ansible, vault, leases):
    vault.write("sys/leases/revoke", lease_id=first.result("pruned old")["lease_id"])
    leases.age("at-max", 900)
    leases.role("at-max", max_ttl=1000, default_ttl=1000)
    no_revoking = vault.policy({"sys/leases/revoke/*": ["deny"]})
    denied = {**ONCE, "vars": vault.approle(token_policies=["everything", no_revoking])}
    tasks = [
        *leases.tasks("twice", keywords=ONCE, rotate=True),
        *leases.tasks("twice", "predicted", CHECK, revoke_replaced=True),
        *leases.tasks("pruned", keywords=ONCE, rotate=True),
        *leases.tasks("cleaned", revoke_replaced=True, path=None),
        *leases.tasks("at-max", revoke_replaced=True),
        *leases.tasks("revoked", keywords=ONCE, state="revoked"),
        *leases.tasks("moved", keywords=denied, path=None, revoke_replaced=True)[:1],
    ]
    run = module_ansible.tasks(tasks, "--diff", hosts=HOSTS, variables=vault.approle())
    return types.SimpleNamespace(run=run, result=lambda step, host="host0": value(run, f"{step} result", host))


def replaced(leases, case):
    return [entry["lease_id"] for entry in leases.record(case).get("replaced", [])]


def test_many_hosts_and_tasks_rotate_a_lease_once(first):
    results = [*(first.result("twice", host) for host in HOSTS), first.result("again")]
    assert sorted(result["action"] for result in results) == ["issued", "kept", "kept", "kept"]
    [lease_id] = {result["lease_id"] for result in results}
    assert lease_id != first.result("twice old")["lease_id"]
    assert (first.result("predicted")["action"], first.result("predicted")["data"]) == ("issued", {})


def overtaken(vault, api_path, task, options, fast_url=None):
    """Return the results of two hosts. The fast one does its whole task while the slow one awaits its read."""
    results = {}

    def overtake(exchange):
        reply = exchange.ask(vault.url)
        results["fast"] = run.task(task, options, url=fast_url or proxy.url)
        exchange.reply(*reply)

    with Proxy(vault.url, {api_path: [overtake]}) as proxy:
        run = Run(proxy.url, vault.token)
        results["slow"] = run.task(task, options)
        run.close()
    return results["fast"], results["slow"]


def test_a_host_that_is_overtaken_by_the_rotation_gets_the_new_lease(ansible, vault, leases):
    options = {"path": leases.role("overtaken"), "store": "secret/rotating/overtaken"}
    ansible.tasks([do("old", "vault_lease", options)], variables=vault.variables()).ok("old")
    options |= {"state": "present", "rotate": True, "revoke_replaced": False}
    fast, slow = overtaken(vault, "secret/data/rotating/overtaken", "vault_lease", options)
    assert (fast["action"], slow["action"]) == ("issued", "kept")
    assert slow["lease_id"] == fast["lease_id"]


def test_a_host_that_is_overtaken_by_the_rotation_gets_the_new_secret(vault):
    vault.put("overtaken", OLD)
    options = {"path": "secret/overtaken", "generate": {"password": None}, "state": "present", "rotate": True}
    # At the same address, the fast host would wait in the secret's queue. At another, the slow host learns of the
    # rotation only by finding a value that this run has proposed.
    fast, slow = overtaken(vault, "secret/data/overtaken", "vault_secret", options, fast_url=vault.url)
    assert (fast["changed"], slow["changed"]) == (True, False)
    assert slow["secret"] == fast["secret"] == vault.get("overtaken") != OLD


def test_after_two_rotations_every_credential_works_and_the_record_names_the_old_ones(first, second, leases):
    results = [first.result("twice old"), first.result("twice"), second.result("twice")]
    assert all(map(leases.logs_in, results))
    assert replaced(leases, "twice") == [result["lease_id"] for result in results[:2]]
    assert (leases.record("twice")["version"], len(leases.live("twice"))) == (1, 3)
    assert results[0]["data"]["password"] not in str(leases.record("twice"))


def test_a_lease_that_has_ended_leaves_the_record(first, second, leases):
    assert replaced(leases, "pruned") == [first.result("pruned")["lease_id"]]


def test_check_mode_shows_what_revoke_replaced_would_revoke(second, leases):
    result = second.result("predicted")
    assert result["changed"]
    assert re.findall("replaced: (.*)", result["diff"]["before"]) == replaced(leases, "twice")
    assert "replaced" not in result["diff"]["after"]


def test_revoke_replaced_ends_the_old_credential_and_its_token_once(first, second, leases):
    results = [second.result("cleaned", host) for host in HOSTS]
    assert sum(result["changed"] for result in results) == 1
    assert all((result["action"], result["data"]) == ("kept", first.result("cleaned")["data"]) for result in results)
    assert (leases.logs_in(first.result("cleaned old")), leases.logs_in(first.result("cleaned"))) == (False, True)
    assert "replaced" not in leases.record("cleaned")
    wait_until(lambda: len(leases.tokens("cleaned")) == 1, "the old token's end")


def test_revoke_replaced_spares_the_credential_that_it_has_to_replace_itself(first, second, leases):
    assert sorted(second.result("at-max", host)["action"] for host in HOSTS) == ["issued", "kept", "kept"]
    assert (leases.logs_in(first.result("at-max old")), leases.logs_in(first.result("at-max"))) == (False, True)
    assert replaced(leases, "at-max") == [first.result("at-max")["lease_id"]]
    assert "the old one is not revoked in this run" in " ".join(second.run.output.split())


def test_state_revoked_ends_the_replaced_credentials_too(second, leases):
    assert (leases.live("revoked"), leases.record("revoked")) == (set(), None)


def test_a_denied_revocation_stays_in_the_record_and_prints_a_policy_that_works(first, second, ansible, vault, leases):
    assert replaced(leases, "moved") == [first.result("moved old")["lease_id"]]
    printed = re.findall(r"^path .*", second.run.failed("moved")["msg"], re.MULTILINE)
    vault.write("sys/policies/acl/rotating", policy="\n".join(printed))
    login = vault.approle(token_policies=["rotating"], token_no_default_policy=True)
    ansible.tasks(leases.tasks("moved", path=None, revoke_replaced=True)[:1], variables=login).ok("moved")
    assert (leases.live("moved"), len(leases.live("elsewhere"))) == (set(), 1)
