"""`vault_lease` across runs, with real database users. Leases are aged by Vault's API, so no test waits for one."""

import json
import re
import types

import pytest

from tests.rig import cores, downloads
from tests.rig.leases import HOUR, Leases
from tests.rig.postgres import postgres
from tests.rig.process import wait_until
from tests.rig.steps import local_hosts, value

VERSION_1 = json.loads((downloads.CHECKOUT / "tests/data/lease-record-1.json").read_text())
AGED = {
    "kept": 1500,
    "renewed": 1100,
    "at-max": 900,
    "previewed": 900,
    "dropped": 900,
    "bad-renewal": 900,
    "mended": 900,
}
ISSUED = [*AGED, "gone", "moved", "revoked", "token-ends", "wrong-path", "stray-accessor"]
NO_RECORDS = {
    "foreign": ({"password": "mine"}, "no record of vault_lease"),
    "foreign-version": ({"version": 1, "path": "x"}, "no record of vault_lease"),
    "newer": ({**VERSION_1, "version": 2}, "has version 2, and this gatehouse.core reads up to version 1"),
    "damaged": ({**VERSION_1, "duration": "long"}, "no valid 'duration'"),
    "damaged-list": ({**VERSION_1, "replaced": [{"lease_id": "a"}]}, "no valid 'replaced'"),
}
MISTAKES = {
    "no-path": ({"path": None}, "needs path"),
    "no-lease": ({"path": "kv/leaseless"}, "issues no lease"),
    "no-role": ({"path": "leases/creds/absent"}, "unknown role: absent"),
    "cubbyhole": ({"store": "cubbyhole/lease"}, "would vanish with the login"),
    "gap": ({"store": "secret/leases//kept", "state": "revoked"}, "has an empty segment"),
    "rotate-and-revoke": ({"rotate": True, "revoke_replaced": True}, "rotate does not go with"),
    "rotate-revoked": ({"rotate": True, "state": "revoked"}, "rotate does not go with"),
    "nothing-stored": ({"path": None, "revoke_replaced": True}, "There is no lease in"),
    "no-orphan": ({"token_role": "child"}, "no renewable orphan"),
}
WEAK_LOGINS = {"batch": {"token_type": "batch"}, "few-uses": {"token_num_uses": 50}}


def login(variables):
    return {"vars": variables}


@pytest.fixture(scope="module")
def leases(vault, tmp_path_factory):
    with postgres(tmp_path_factory.mktemp("postgres")) as database:
        yield Leases(vault, database, "leases")


@pytest.fixture(scope="module")
def first(module_ansible, vault, leases):
    others = ("planned", "v1", "by-role", "short-token", "denied", "entity", "version-1", "elsewhere")
    for case in (*ISSUED, *NO_RECORDS, *MISTAKES, *WEAK_LOGINS, *others):
        leases.role(case)
    for case, (secret, _) in NO_RECORDS.items():
        vault.put(f"leases/{case}", secret)
    vault.write("kv/leaseless", a="b")
    vault.write("auth/token/roles/child", orphan=False)
    vault.write("auth/token/roles/short", orphan=True, token_explicit_max_ttl=900)
    narrow = vault.policy({"leases/creds/by-role": ["read"]})
    vault.write("auth/token/roles/narrow", orphan=True, allowed_policies=[narrow])

    by_entity = vault.approle(token_policies=[])
    credentials = {name: by_entity[f"ansible_hashi_vault_{name}"] for name in ("role_id", "secret_id")}
    entity = vault.write("auth/approle/login", **credentials)["auth"]["entity_id"]
    vault.write(f"identity/entity/id/{entity}", policies=["everything"])

    tasks = [task for case in ISSUED for task in leases.tasks(case)]
    tasks += leases.tasks("planned", keywords={"check_mode": True})
    tasks += leases.tasks("planned", "unmounted", {"check_mode": True}, store="not-yet/lease")
    tasks += leases.tasks("v1", store="kv/leases/v1")
    tasks += leases.tasks("entity", keywords=login(by_entity))[:1]
    tasks += leases.tasks("by-role", token_role="narrow", keywords=login(by_entity))
    tasks += leases.tasks("short-token", token_role="short")
    tasks += leases.tasks("denied", keywords=login(vault.approle(token_policies=[])))[:1]
    tasks += [leases.tasks(case)[0] for case in NO_RECORDS]
    tasks += leases.tasks("foreign", "revoke foreign", state="revoked")[:1]
    # One of these makes a child token, for whose sake its login is not revoked.
    clumsy = login(vault.approle())
    tasks += [leases.tasks(case, keywords=clumsy, **options)[0] for case, (options, _) in MISTAKES.items()]
    tasks += [leases.tasks(case, keywords=login(vault.approle(**role)))[0] for case, role in WEAK_LOGINS.items()]
    audit = vault.watch()
    run = module_ansible.tasks(tasks, "--diff", "-vvv", variables=vault.approle(token_ttl=600))
    made = [entry["response"].get("auth") for entry in audit.entries() if "token/create" in entry["request"]["path"]]
    return types.SimpleNamespace(
        run=run,
        result=lambda case: value(run, f"{case} result"),
        logins=audit.tokens(),
        tokens=[auth["client_token"] for auth in made if auth],
        records={case: leases.record(case) for case in ISSUED},
    )


@pytest.fixture(scope="module")
def second(first, module_ansible, vault, leases):
    for case, seconds in AGED.items():
        leases.age(case, seconds)
    for case in ("bad-renewal", "mended"):
        leases.role(case, renew_statements=["ALTR ROLE"])
    leases.role("at-max", max_ttl=1000, default_ttl=1000)
    leases.database.sql(f'DROP ROLE "{first.result("dropped")["data"]["username"]}"')
    vault.write("sys/leases/revoke", lease_id=first.result("gone")["lease_id"])
    vault.write("auth/token/renew-accessor", accessor=first.records["token-ends"]["token_accessor"], increment=900)
    bystander = vault.write("auth/token/create", policies=["default"], ttl=HOUR)["auth"]
    vault.put("leases/stray-accessor", {**first.records["stray-accessor"], "token_accessor": bystander["accessor"]})

    meta = {"made_by": "gatehouse.core.vault_lease", "path": VERSION_1["path"]}
    token = vault.write("auth/token/create-orphan", policies=["everything"], meta=meta)["auth"]
    lease_id = vault.request("GET", VERSION_1["path"], token=token["client_token"]).json()["lease_id"]
    vault.put("leases/version-1", {**VERSION_1, "lease_id": lease_id, "token_accessor": token["accessor"], "new": 1})

    printed = "\n".join(re.findall(r"^path .*", first.run.failed("denied")["msg"], re.MULTILINE))
    vault.write("sys/policies/acl/printed", policy=printed)
    as_printed = login(vault.approle(token_policies=["printed"], token_no_default_policy=True))
    age = {"path": "sys/leases/renew", "data": {"lease_id": "{{ result.lease_id }}", "increment": 60}}

    cases = ("kept", "renewed", "at-max", "gone", "dropped", "token-ends", "version-1", "bad-renewal")
    tasks = [task for case in cases for task in leases.tasks(case, mask="auto" if case == "kept" else "none")]
    tasks += [{"gatehouse.core.vault_write": {"path": "leases/roles/mended", "data": {"renew_statements": []}}}]
    tasks += leases.tasks("mended")
    tasks += leases.tasks("kept", "misspelt mount", {"check_mode": True}, store="secert/lease", state="revoked")
    tasks += leases.tasks("previewed", keywords={"check_mode": True})
    tasks += leases.tasks("previewed", "preview revoke", {"check_mode": True}, state="revoked")
    tasks += leases.tasks("moved", path="leases/creds/elsewhere")
    tasks += leases.tasks("v1", store="kv/leases/v1")
    tasks += leases.tasks("v1", "revoke v1", store="kv/leases/v1", state="revoked")
    tasks += leases.tasks("revoked", state="revoked", path=None)
    tasks += leases.tasks("revoked", "revoked again", state="revoked")
    tasks += leases.tasks("wrong-path", state="revoked", path="leases/creds/elsewhere")[:1]
    tasks += leases.tasks("stray-accessor", state="revoked")
    tasks += [*leases.tasks("denied", "printed issue", as_printed), {"gatehouse.core.vault_write": age}]
    tasks += leases.tasks("denied", "printed renew", as_printed)
    tasks += leases.tasks("denied", "printed revoke", as_printed, state="revoked")
    run = module_ansible.tasks(tasks, "--diff", "-vvv", variables=vault.approle())
    return types.SimpleNamespace(run=run, result=lambda case: value(run, f"{case} result"), bystander=bystander)


def outcome(result):
    return result["action"], result["changed"]


def test_the_credential_outlives_the_login(first, vault, leases):
    wait_until(lambda: not vault.is_valid(first.logins[0]), "the login's end")
    assert outcome(first.result("kept")) == ("issued", True)
    assert leases.logs_in(first.result("kept"))


def test_the_token_ends_with_its_lease_and_is_neither_stored_nor_shown(first, leases):
    [token] = leases.tokens("wrong-path")
    assert token["orphan"]
    assert 0 <= token["ttl"] - leases.seconds_left("wrong-path") < 60
    everything = json.dumps([first.records, first.run.events, [first.result(case) for case in ISSUED]])
    assert len(first.tokens) > len(ISSUED)
    assert [token for token in first.tokens if token in everything + first.run.output] == []


def test_a_new_record_has_the_fields_of_version_1(first):
    record, result = first.records["kept"], first.result("kept")
    assert record == {
        **VERSION_1,
        "path": "leases/creds/kept",
        "lease_id": result["lease_id"],
        "data": result["data"],
        "token_accessor": record["token_accessor"],
    }


def test_a_version_1_record_is_read(second):
    assert outcome(second.result("version-1")) == ("kept", False)
    assert second.result("version-1")["data"] == VERSION_1["data"]


def test_a_lease_is_kept_before_its_last_third(first, second, leases):
    assert outcome(second.result("kept")) == ("kept", False)
    assert second.result("kept")["data"] == first.result("kept")["data"]
    assert leases.seconds_left("kept") <= second.result("kept")["ttl"] + 1 <= AGED["kept"] + 1


@pytest.mark.parametrize("case", ["renewed", "token-ends"])
def test_a_lease_and_its_token_are_renewed_in_the_last_third_of_either(first, second, leases, case):
    assert outcome(second.result(case)) == ("renewed", True)
    assert leases.record(case) == first.records[case]
    [token] = leases.tokens(case)
    assert HOUR / 2 < leases.seconds_left(case) <= token["ttl"] <= HOUR + 5
    assert leases.logs_in(second.result(case))


@pytest.mark.parametrize(
    ("case", "old_one_works"), [("gone", False), ("dropped", False), ("at-max", True), ("moved", True)]
)
def test_a_lease_that_no_longer_serves_is_replaced_and_left_to_expire(first, second, leases, case, old_one_works):
    assert outcome(second.result(case)) == ("issued", True)
    assert leases.record(case)["lease_id"] == second.result(case)["lease_id"] != first.result(case)["lease_id"]
    assert leases.logs_in(second.result(case))
    assert leases.logs_in(first.result(case)) == old_one_works


def test_a_renewal_that_the_database_refuses_draws_a_warning_with_the_cause(second):
    assert outcome(second.result("bad-renewal")) == ("issued", True)
    [warning] = second.run.ok("bad-renewal")["warnings"]
    assert ('syntax error at or near "ALTR"' in warning, "check the role's renew_statements" in warning) == (True, True)
    assert outcome(second.result("mended")) == ("renewed", True)


def test_the_record_lists_a_replaced_lease_that_is_still_live_whatever_replaced_it(first, second, leases):
    for case in ("at-max", "moved", "bad-renewal"):
        old = {name: first.records[case][name] for name in ("path", "lease_id", "token_accessor")}
        assert leases.record(case)["replaced"] == [old]
    assert "replaced" not in leases.record("gone")


def test_revoking_under_a_misspelt_mount_draws_a_warning_in_check_mode(second):
    assert "Nothing is mounted at the start of 'secert/lease'" in second.run.ok("misspelt mount")["warnings"][0]


def test_a_changed_path_draws_a_warning(second):
    assert "held a lease from 'leases/creds/moved'" in " ".join(second.run.output.split())


def test_revoking_ends_the_user_the_token_and_the_record_once(first, second, leases):
    assert outcome(second.result("revoked")) == ("revoked", True)
    assert outcome(second.result("revoked again")) == ("revoked", False)
    assert second.result("revoked")["data"] == {}
    assert not leases.logs_in(first.result("revoked"))
    assert leases.record("revoked") is None
    wait_until(lambda: not leases.tokens("revoked"), "the token's end")


def test_a_lease_from_another_path_is_not_revoked(first, second, leases):
    assert "comes from 'leases/creds/wrong-path'" in second.run.failed("wrong-path")["msg"]
    assert leases.logs_in(first.result("wrong-path"))


def test_a_record_cannot_end_somebody_elses_token(second, vault):
    assert outcome(second.result("stray-accessor")) == ("revoked", True)
    assert vault.write("auth/token/lookup", token=second.bystander["client_token"])["data"]["ttl"] > HOUR / 2


def test_check_mode_tells_the_action_and_does_nothing(first, second, leases):
    assert (*outcome(first.result("planned")), first.result("planned")["data"]) == ("issued", True, {})
    assert (leases.record("planned"), leases.live("planned"), leases.tokens("planned")) == (None, set(), [])
    assert outcome(first.result("unmounted")) == ("issued", True)
    assert outcome(second.result("previewed")) == ("renewed", True)
    assert second.result("previewed")["data"] == first.result("previewed")["data"]
    assert outcome(second.result("preview revoke")) == ("revoked", True)
    assert 0 < leases.seconds_left("previewed") <= AGED["previewed"]


def test_the_diff_names_the_leases_and_not_the_credential(first, second):
    diff = second.result("gone")["diff"]
    assert first.result("gone")["lease_id"] in diff["before"]
    assert second.result("gone")["lease_id"] in diff["after"]
    assert [text for text in second.result("gone")["data"].values() if text in json.dumps(diff)] == []


@cores.MASKING.needed
def test_the_password_is_masked_when_issued_and_when_kept(first, second):
    assert first.result("kept")["data"]["username"] in second.run.output
    assert first.result("kept")["data"]["password"] not in first.run.output + second.run.output


def test_a_kv_1_store_works_with_a_warning(first, second, vault, leases):
    assert "KV version 1, which has no check-and-set" in " ".join(first.run.output.split())
    assert outcome(second.result("v1")) == ("kept", False)
    assert outcome(second.result("revoke v1")) == ("revoked", True)
    assert (vault.request("GET", "kv/leases/v1").status_code, leases.live("v1")) == (404, set())


@pytest.mark.parametrize("case", NO_RECORDS)
def test_a_secret_that_is_no_readable_record_is_refused_and_left(first, leases, case):
    secret, words = NO_RECORDS[case]
    assert words in first.run.failed(case)["msg"]
    assert "no record" in first.run.failed("revoke foreign")["msg"]
    assert (leases.record(case), leases.live(case)) == (secret, set())


@pytest.mark.parametrize("case", [*MISTAKES, *WEAK_LOGINS])
def test_a_mistake_is_named_and_leaves_nothing(first, leases, case):
    options, words = MISTAKES.get(case, ({}, "token_type=service and token_num_uses=0"))
    assert words in first.run.failed(case)["msg"]
    assert (leases.record(case), leases.live(case), leases.tokens(case, options.get("path"))) == (None, set(), [])


def test_the_policy_that_a_denial_prints_allows_every_action(first, second):
    assert first.run.failed("denied")["reason"] == "denied"
    actions = [second.result(f"printed {step}")["action"] for step in ("issue", "renew", "revoke")]
    assert actions == ["issued", "renewed", "revoked"]


def test_a_token_role_serves_a_login_whose_rights_are_its_entitys(first, leases):
    assert "token_role" in first.run.failed("entity")["msg"]
    assert leases.tokens("entity") == []
    assert leases.logs_in(first.result("by-role"))
    assert "everything" not in leases.tokens("by-role")[0]["policies"]


def test_a_token_that_cannot_last_as_long_as_the_lease_sets_its_duration(first, leases):
    assert "because Vault lets its token last no longer" in " ".join(first.run.output.split())
    assert first.result("short-token")["ttl"] <= leases.record("short-token")["duration"] + 1 <= 901


def test_hosts_that_race_get_one_lease(ansible, vault, leases):
    leases.role("hosts")
    hosts = local_hosts(8)
    run = ansible.tasks(leases.tasks("hosts"), "--forks=8", hosts=hosts, variables=vault.approle())
    results = [value(run, "hosts result", host) for host in hosts]
    assert sorted(result["action"] for result in results) == ["issued", *["kept"] * 7]
    assert {result["lease_id"] for result in results} == leases.live("hosts") == {leases.record("hosts")["lease_id"]}
