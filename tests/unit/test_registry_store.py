"""The store and the steps of a withdrawal against a real Vault, with the broker's service in this process."""

import concurrent.futures
import json
import re
import shlex
import subprocess
import time
import uuid

import pytest
import requests
import yaml
from ansible_collections.gatehouse.core.plugins.doc_fragments._vault import ModuleDocFragment
from ansible_collections.gatehouse.core.plugins.plugin_utils._registry import audit, store
from ansible_collections.gatehouse.core.plugins.plugin_utils._registry.changes import Claim, withdrawn
from ansible_collections.gatehouse.core.plugins.plugin_utils._registry.exposure import find_exposures
from ansible_collections.gatehouse.core.plugins.plugin_utils._registry.store import Registry
from ansible_collections.gatehouse.core.plugins.plugin_utils._registry.withdraw import Withdrawals
from ansible_collections.gatehouse.core.plugins.plugin_utils._util.errors import GatehouseError
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.service import Service

from tests.rig import downloads

OPTIONS = yaml.safe_load(ModuleDocFragment.DOCUMENTATION)["options"]
DEFAULTS = {name: option["default"] for name, option in OPTIONS.items() if "default" in option}


class Nodes:
    """A registry of its own, with folders for secrets beside it."""

    def __init__(self, vault):
        self.vault, self.name = vault, uuid.uuid4().hex
        self.folder = f"secret/{self.name}/nodes"
        self.replies, self.warnings = [], []

    def run(self, rules=None, *, check_mode=False, before=None):
        """Return the registry as a new run sees it. `before` is called with each operation's name."""
        service = Service()
        token = self.vault.variables(**({"policies": [self.vault.policy(rules)]} if rules else {}))
        settings = {**DEFAULTS, "url": self.vault.url, "token": token["ansible_hashi_vault_token"]}

        def ask(operation, options):
            if before:
                before(operation)
            items = [{"settings": settings, "options": options}]
            reply = service.handle(
                {"operation": operation, "items": items, "check_mode": check_mode, "environment": {}}
            )
            self.replies.append(reply)
            if "failure" in reply:
                raise GatehouseError(reply["failure"], **reply["fields"])
            return reply["results"][0]

        return Registry(ask, self.folder, check_mode=check_mode)

    def enroll(self, node_id="web1", key="AAAA", registry=None):
        registry = registry or self.run()
        return registry.enroll(Claim(node_id, node_id, "host_key", [f"ssh-ed25519 {key}"]), registry.read(node_id))

    def put(self, name, data, field="password"):
        """Write a secret, and return the record's entry for it."""
        made = self.vault.write(f"secret/data/{self.name}/{name}", data=data)["data"]
        path = f"secret/{self.name}/{name}"
        return {"path": path, "field": field, "version": made["version"], "created_time": made["created_time"]}

    def task(self, registry=None):
        return Withdrawals(registry or self.run(), lambda _record: False, self.warnings.append)

    def withdraw(self, *ids, registry=None, rotated=(), force=False):
        task = self.task(registry)
        task.withdraw(ids or ["web1"], "id", None, force=force)
        return task.finish(rotated)

    def readmit(self, registry=None):
        task = self.task(registry)
        task.readmit(["web1"])
        return task.finish(())

    def follow(self, message, number=0):
        """Run one of the `vault` commands that a message quotes."""
        words = shlex.split(re.findall(r"`vault (.*?)`", message)[number])
        env = {"VAULT_ADDR": self.vault.url, "VAULT_TOKEN": self.vault.token, "HOME": str(self.vault.folder)}
        subprocess.run([downloads.program("vault"), *words], env=env, check=True)

    def version(self, node_id="web1"):
        return self.vault.read(f"secret/metadata/{self.name}/nodes/{node_id}")["data"]["current_version"]


@pytest.fixture
def nodes(vault):
    return Nodes(vault)


def test_runs_that_race_lose_no_entry(nodes):
    enrolments = [nodes.enroll() for _ in range(6)]
    secrets = [{"path": f"secret/{number}", "field": None, "version": 1} for number in range(6)]
    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        assert all(pool.map(lambda enrolment, secret: enrolment.add([secret]), enrolments, secrets))
    assert {secret.path for secret in nodes.run().read("web1").secrets} == {secret["path"] for secret in secrets}
    assert not nodes.enroll().add(secrets)
    assert nodes.version() == 7


def once_before(operation, action):
    pending = [action]
    return lambda name: pending.pop()() if name == operation and pending else None


def test_a_withdrawal_between_an_enrolments_read_and_its_write_wins(nodes):
    nodes.enroll()
    enrolment = nodes.enroll(registry=nodes.run(before=once_before("registry_write", nodes.withdraw)))
    with pytest.raises(GatehouseError, match="is withdrawn"):
        enrolment.add([nodes.put("app", {"password": "new"})])
    record = nodes.run().read("web1")
    assert (record.state, record.secrets) == ("withdrawn", ())


def test_a_delivery_between_a_withdrawals_read_and_its_write_is_exposed(nodes):
    enrolment, secret = nodes.enroll(), nodes.put("app", {"password": "old"})
    registry = nodes.run(before=once_before("registry_write", lambda: enrolment.add([secret])))
    assert nodes.withdraw(registry=registry)["exposed"] == [secret["path"]]


def test_a_cached_record_is_read_once_until_the_run_writes_it_or_reads_it_afresh(nodes, vault):
    nodes.enroll(), nodes.enroll("web2")
    registry, log = nodes.run(), vault.watch()
    assert [registry.read(name, cached=True).state for name in ("web1", "web2", "web1")] == ["enrolled"] * 3
    assert sum("/data/" in path for path in log.paths()) == 2
    nodes.withdraw("web1", registry=registry), nodes.withdraw("web2")
    assert [registry.read(name, cached=True).state for name in ("web1", "web2")] == ["withdrawn", "enrolled"]
    assert registry.read("web2").state == registry.read("web2", cached=True).state == "withdrawn"


@pytest.mark.parametrize(("advice", "state"), [(0, "withdrawn"), (1, None)])
def test_a_deleted_record_is_no_free_name_and_the_advice_works(nodes, vault, advice, state):
    nodes.enroll(), nodes.withdraw()
    vault.request("DELETE", f"secret/data/{nodes.name}/nodes/web1")
    assert nodes.run().read_all() == ([], ["web1"])
    with pytest.raises(GatehouseError, match="is deleted") as error:
        nodes.enroll(key="BBBB")
    nodes.follow(str(error.value), advice)
    assert getattr(nodes.run().read("web1"), "state", None) == state


def test_another_secret_in_the_folder_is_left_alone_even_by_force(nodes, vault):
    nodes.put("nodes/web1", {"password": "precious"})
    with pytest.raises(GatehouseError, match="is not a node's record"):
        nodes.withdraw(force=True)
    assert nodes.version() == 1


def test_a_secret_that_is_no_record_can_be_moved_out_or_left_to_its_folder(nodes, vault):
    nodes.put("nodes/web1", {"password": "precious"})
    with pytest.raises(GatehouseError, match="Move it out of the registry's folder, or give the registry a folder"):
        nodes.enroll()
    assert nodes.enroll(registry=Registry(nodes.run().vault, f"{nodes.folder}-own")).changed
    vault.request("DELETE", f"secret/metadata/{nodes.name}/nodes/web1")
    assert nodes.enroll().changed


def test_a_damaged_record_is_restored_by_the_command_in_its_error(nodes, vault):
    nodes.enroll()
    path = f"{nodes.name}/nodes/web1"
    vault.put(path, {**vault.get(path), "state": "edited by hand"})
    with pytest.raises(GatehouseError, match="is damaged") as error:
        nodes.enroll()
    nodes.follow(str(error.value).replace("VERSION", "1"))
    assert not nodes.enroll().changed


def test_running_again_works_after_too_many_conflicts(nodes, vault, monkeypatch):
    nodes.enroll()
    path = f"{nodes.name}/nodes/web1"
    monkeypatch.setattr(store, "LONGEST_PAUSE", 0)
    overtaken = nodes.run(before=lambda operation: operation == "registry_write" and vault.put(path, vault.get(path)))
    with pytest.raises(GatehouseError, match=r"was not withdrawn: .* 20 times in a row.* Run this again"):
        nodes.withdraw(registry=overtaken)
    assert nodes.withdraw()["withdrawn"] == ["web1"]


def test_running_again_works_after_the_record_was_removed(nodes, vault):
    enrolment, secret = nodes.enroll(), nodes.put("app", {"password": "old"})
    vault.request("DELETE", f"secret/metadata/{nodes.name}/nodes/web1")
    with pytest.raises(GatehouseError, match=r"removed meanwhile\. Run this again"):
        enrolment.add([secret])
    assert nodes.enroll().add([secret])


def test_a_pin_that_cannot_be_removed_fails_the_withdrawal_which_still_holds(nodes):
    def unwritable(_record):
        raise GatehouseError("Cannot keep pinned host keys.")

    nodes.enroll()
    task = Withdrawals(nodes.run(), unwritable, pytest.fail)
    task.withdraw(["web1"], "id", None)
    with pytest.raises(GatehouseError, match="this controller may still reach it: Cannot keep"):
        task.finish(())
    record = nodes.run().read("web1")
    assert (record.is_banned, record.is_fully_withdrawn) == (True, False)
    nodes.withdraw()
    assert nodes.run().read("web1").is_fully_withdrawn


def test_a_registry_in_kv_version_1_is_refused(nodes):
    nodes.folder = "kv/nodes"
    with pytest.raises(GatehouseError, match="Give a folder in a KV version 2 mount"):
        nodes.enroll()


def test_an_expired_certificate_leaves_at_the_next_write_and_causes_none(nodes, vault):
    nodes.enroll()
    path = f"{nodes.name}/nodes/web1"
    expired = {"kind": "tls", "mount": "pki", "serial_number": "01", "not_before": 0, "expiration": 1}
    vault.put(path, {**vault.get(path), "certificates": [expired]})
    assert not nodes.enroll().add()
    nodes.enroll().add([nodes.put("app", {"password": "old"})])
    assert vault.get(path)["certificates"] == []


def test_exposed_holds_what_is_the_same_or_cannot_be_compared(nodes, vault):
    old, new = {"user": "app", "password": "leaked-value"}, {"user": "app", "password": "fresh-value"}
    cases = {
        # The field that was delivered, the versions written afterwards, and what the reason says.
        "same": ("password", [], "still the one"),
        "other-field": ("password", [{**old, "user": "other"}], "still the one"),
        "rolled-back": ("password", [new, old], "still the one"),
        "rotated": ("password", [new], None),
        "whole-same": (None, [{**old, "added": 1}], "still the one"),
        "whole-partly": (None, [new], "have not changed: user."),
        "whole-rotated": (None, [{**new, "user": "other"}], None),
        "renamed": ("password", [{"pass": "leaked-value"}], "are removed"),
        "too-old": ("password", [new] * 10, "no longer has version 1"),
        "deleted": ("password", [], "is deleted"),
        "recreated": ("password", [], "no longer has version 1"),
        "denied": ("password", [new], "ermission denied"),
    }
    legacy = {"path": f"kv/{nodes.name}", "field": None, "version": None}
    vault.write(legacy["path"], **old)
    nodes.enroll().add([legacy, *(nodes.put(name, old, field) for name, (field, _, _) in cases.items())])
    vault.request("DELETE", f"secret/data/{nodes.name}/deleted")
    vault.request("DELETE", f"secret/metadata/{nodes.name}/recreated")
    for name, (_, versions, _) in [*cases.items(), ("recreated", (None, [new, old], None))]:
        for data in versions:
            nodes.put(name, data)
    rules = {"*": ["read", "update"], f"secret/data/{nodes.name}/denied": ["deny"]}

    result = nodes.withdraw(registry=nodes.run(rules))
    expected = {f"secret/{nodes.name}/{name}": said for name, (_, _, said) in cases.items() if said}
    expected[legacy["path"]] = "KV version 1"
    assert result["exposed"] == sorted(expected)
    assert [path for path, said in expected.items() if said not in result["exposed_reasons"][path]] == []
    assert "-value" not in json.dumps(nodes.replies)

    certain = sorted(path for path, said in expected.items() if said == "still the one")
    assert nodes.withdraw(registry=nodes.run(rules), rotated=expected)["exposed"] == certain
    assert len(nodes.warnings) == len(certain)
    assert nodes.withdraw(registry=nodes.run(rules)) | {"exposed_reasons": None} == {
        "changed": False,
        "withdrawn": ["web1"],
        "revoked": [],
        "exposed": certain,
        "exposed_reasons": None,
    }
    assert nodes.readmit(nodes.run(rules))["exposed"] == certain


def test_a_rotated_path_that_no_node_knew_is_an_error(nodes):
    secret = nodes.put("app", {"password": "old"})
    nodes.enroll().add([secret])
    nodes.put("app", {"password": "new"})
    with pytest.raises(GatehouseError, match="rotated names 'secret/typo'"):
        nodes.withdraw(rotated=["secret/typo"])
    assert nodes.withdraw(rotated=[secret["path"]])["exposed"] == []


def test_the_audit_is_clean_once_its_advice_is_followed(nodes):
    def findings():
        registry = nodes.run()
        records = registry.read_all().records
        return audit.report(records, find_exposures(registry.vault, records), time.time()).lines[len(records) + 1 :]

    now = int(time.time())
    overdue = {"kind": "tls", "mount": "pki", "serial_number": "01", "not_before": 0, "expiration": now + 60}
    nodes.enroll("web2").add(certificates=[overdue])
    nodes.enroll().add([nodes.put("app", {"password": "old"})])
    nodes.run().update("web1", lambda record: withdrawn(record, "id", None, now))
    for advice in ("Rotate them", "Enroll these nodes again", "Run node_withdraw for these again"):
        assert advice in "".join(findings())

    nodes.put("app", {"password": "new"})
    nodes.enroll("web2").add(certificates=[overdue | {"serial_number": "02", "not_before": now}])
    nodes.withdraw()
    assert findings() == ["", audit.SCOPE]


class Logins:
    """A CA whose certificates log in at a cert auth method. The PKI's own list is switched off, as it may be."""

    def __init__(self, nodes, folder):
        self.vault, self.mount, self.folder = nodes.vault, f"pki-{nodes.name}", folder
        self.auth = f"cert-{nodes.name}"
        self.vault.mount_pki(self.mount)
        self.vault.write(f"{self.mount}/config/crl", disable=True)
        self.vault.write(f"sys/auth/{self.auth}", type="cert")
        authority = self.vault.read(f"{self.mount}/cert/ca")["data"]["certificate"]
        self.vault.write(f"auth/{self.auth}/certs/node", certificate=authority)

    def issue(self, enrolment):
        made = self.vault.write(f"{self.mount}/issue/any", common_name=enrolment.record.id)["data"]
        (self.folder / made["serial_number"]).write_text(f"{made['certificate']}\n{made['private_key']}")
        entry = {"kind": "login", "mount": self.mount, "auth": self.auth, "not_before": int(time.time())}
        enrolment.add(certificates=[entry | {name: made[name] for name in ("serial_number", "expiration")}])
        return made["serial_number"]

    def token(self, serial):
        with requests.Session() as session:
            session.trust_env = False
            url = f"{self.vault.tls_url}/v1/auth/{self.auth}/login"
            reply = session.post(url, cert=str(self.folder / serial), verify=str(self.vault.ca.cert))
        return reply.json()["auth"]["client_token"] if reply.ok else None

    def works(self, token):
        return self.vault.request("GET", "cubbyhole/any", token=token).status_code == 404

    def is_revoked(self, serial):
        return self.vault.read(f"{self.mount}/cert/{serial}")["data"]["revocation_time"] > 0


@pytest.fixture
def logins(nodes, tmp_path):
    return Logins(nodes, tmp_path)


def test_racing_withdrawals_end_every_earlier_certificate_and_token_for_good(nodes, logins):
    web1 = nodes.enroll()
    rotated, replaced, current = (logins.issue(web1) for _ in range(3))
    web1.mark_revoked([rotated])
    never_used, neighbour = logins.issue(nodes.enroll("web2")), logins.issue(nodes.enroll("web3"))
    tokens, neighbours_token = [logins.token(each) for each in (rotated, replaced, current)], logins.token(neighbour)
    assert all(map(logins.works, tokens))

    assert nodes.withdraw(registry=nodes.run(check_mode=True))["revoked"] == [replaced, current]
    assert logins.token(current)
    assert logins.works(tokens[0])
    assert not logins.is_revoked(current)

    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        assert [result["revoked"] for result in pool.map(nodes.withdraw, ["web1", "web2"])] == [
            [replaced, current],
            [never_used],
        ]
    assert not any(map(logins.works, tokens))
    assert not any(map(logins.token, (rotated, replaced, current, never_used)))
    assert not nodes.withdraw()["changed"]

    nodes.readmit()
    assert logins.works(logins.token(logins.issue(nodes.enroll(key="BBBB"))))
    assert not any(map(logins.works, tokens))
    assert not any(map(logins.token, (rotated, replaced, current)))
    assert logins.works(neighbours_token)
    assert logins.token(neighbour)


@pytest.mark.parametrize(
    ("denied", "consequence"),
    [("identity/*", "its tokens from auth/.* may still work"), ("{mount}/revoke", "was not revoked")],
)
def test_a_step_that_the_policy_forbids_is_named_and_done_once_it_is_allowed(nodes, logins, denied, consequence):
    serial = logins.issue(nodes.enroll())
    token = logins.token(serial)
    rules = {"*": ["create", "read", "update", "delete"], denied.format(mount=logins.mount): ["deny"]}
    with pytest.raises(GatehouseError, match=consequence):
        nodes.withdraw(registry=nodes.run(rules))
    assert not nodes.run().read("web1").is_fully_withdrawn
    nodes.withdraw()
    assert (logins.works(token), logins.is_revoked(serial)) == (False, True)


def test_a_token_ends_though_its_certificate_has_left_the_record(nodes, logins, vault):
    token, path = logins.token(logins.issue(nodes.enroll())), f"{nodes.name}/nodes/web1"
    vault.put(path, {**vault.get(path), "certificates": []})
    nodes.withdraw()
    assert not logins.works(token)


def test_a_login_that_ends_during_the_withdrawal_gets_no_lasting_token(nodes, logins, vault):
    logins.issue(nodes.enroll())
    # A certificate that is not blocked stands in for a login which had passed the check of the list.
    made = vault.write(f"{logins.mount}/issue/any", common_name="web1")["data"]
    (logins.folder / "late").write_text(f"{made['certificate']}\n{made['private_key']}")
    tokens = []
    nodes.withdraw(registry=nodes.run(before=once_before("pki_revoke", lambda: tokens.append(logins.token("late")))))
    assert tokens[0]
    assert not logins.works(tokens[0])


def test_a_failed_step_is_reported_after_the_others_and_keeps_the_id_closed_until_it_is_done(nodes, logins):
    serial = logins.issue(nodes.enroll())
    token = logins.token(serial)
    rules = {"*": ["create", "read", "update", "delete"], f"auth/{logins.auth}/crls/*": ["deny"]}
    with pytest.raises(GatehouseError, match="web1 is withdrawn, but can still log in") as error:
        nodes.withdraw(registry=nodes.run(rules))
    assert [error.value.fields[name] for name in ("reason", "changed", "revoked")] == ["denied", True, [serial]]
    assert logins.is_revoked(serial)
    assert not logins.works(token)
    token = logins.token(serial)

    with pytest.raises(GatehouseError, match="can still log in"):
        nodes.readmit(nodes.run(rules))
    record = nodes.run().read("web1")
    assert record.is_banned
    assert not record.is_fully_withdrawn

    assert nodes.withdraw()["changed"]
    assert nodes.run().read("web1").is_fully_withdrawn
    assert not logins.token(serial)
    assert not logins.works(token)


def test_a_certificate_whose_issuer_is_gone_keeps_the_withdrawal_unfinished_until_it_expires(nodes, vault, monkeypatch):
    vault.mount_pki(nodes.name, no_store=True)
    issued = vault.write(f"{nodes.name}/issue/any", common_name="web1")["data"]
    entry = {"kind": "tls", "mount": nodes.name, "not_before": 0, "pem": issued["certificate"]}
    nodes.enroll().add(certificates=[entry | {name: issued[name] for name in ("serial_number", "expiration")}])
    assert vault.request("DELETE", f"sys/mounts/{nodes.name}").ok
    vault.mount_pki(nodes.name)
    with pytest.raises(GatehouseError, match="no longer has its issuer"):
        nodes.withdraw()
    assert not nodes.run().read("web1").is_fully_withdrawn

    monkeypatch.setattr(time, "time", lambda: issued["expiration"] + 1)
    nodes.withdraw()
    assert nodes.run().read("web1").is_fully_withdrawn
