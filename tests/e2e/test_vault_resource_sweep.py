"""`vault_resource` takes every kind of path in Vault's built-in engines through its whole life.

For each kind it creates, repeats, undoes a change by hand, changes one field and removes, with and without check
mode. Then it changes each of the kind's flags, numbers and durations. No kind may report a wrong `ok`, or lose or
alter anything. The tasks run in this process, since a play for each step would take an hour.
"""

import base64
import contextlib
import json
import re
import struct
import uuid

import pytest
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.resource import schema

from tests.rig import ldap, tls
from tests.rig.engines import OpenVault, Run
from tests.rig.missing import skip_or_fail
from tests.rig.postgres import ADMIN_PASSWORD, postgres
from tests.rig.proxy import Server
from tests.rig.resource_kinds import KINDS, LEFT_OUT, PING_ID, SECRET

pytestmark = pytest.mark.any_core

BUILT_IN = ("sys", "identity", "auth/token")
# What any write moves.
CLOCKS = re.compile(r"_(time|index)$|^last_")
# Vault itself changes these along with the field that is given.
FOLLOWS = {
    ("auth/cert/certs/x", "lease"): ["ttl"],
    ("consul/roles/x", "lease"): ["ttl"],
    ("consul/roles/x", "ttl"): ["lease"],
    ("database/static-roles/x", "rotation_period"): ["rotation_schedule", "rotation_window"],
    ("identity/mfa/method/duo/<duo method>", "push_info"): ["pushinfo"],
    ("identity/mfa/method/pingid/<pingid method>", "method_name"): ["name"],
    ("pki/roles/x", "no_store"): ["generate_lease"],
    ("sys/config/auditing/request-headers/x", "hmac"): ["x"],
    ("sys/policy/y", "policy"): ["rules"],
}
# The kinds that cannot do some step, and words of the error that says so.
FAIL_CLEARLY = {
    "auth/approle/role/x/bound-cidr-list": "did not take every field",
    "identity/mfa/method/okta/<okta method>": "would drop primary_email",  # Its first write is an update already.
    "sys/config/ui/headers/x": "has no field 'value'",
    "terraform/config": "write it once with vault_write",  # Vault's own handler crashes on an absent config.
}
# An update must give these, if only as empty, since Vault would drop them and never reads them back.
NEVER_READ = {"ca_cert": "", "client_cert": "", "client_key": "", "env": [], "primary_email": False}
# Vault itself allows no change to these.
IMMUTABLE = ("ssh/config/ca", "sys/audit/x", "transit/keys/x")
# Only a write can tell that these are as desired. So check mode reports a change where the run then reports none.
DOUBTED = ("auth/cert/crls/x", "pki/config/keys")


def mount_of(path):
    return "/".join(path.split("/")[: 2 if path.startswith("auth/") else 1])


class Placeholders:
    """Fills in the text in angle brackets. An object is created when a kind first names it."""

    def __init__(self, vault, texts):
        self._vault, self._texts = vault, dict(texts)

    def fill(self, value):
        return json.loads(re.sub(r"<([a-z ]+)>", lambda name: json.dumps(self._text(name[1]))[1:-1], json.dumps(value)))

    def _text(self, name):
        if name not in self._texts:
            self._texts[name] = self._create(name)
        return self._texts[name]

    def _create(self, name):
        if name == "ldap":
            skip_or_fail("slapd is not installed")
        alias = {"name": uuid.uuid4().hex, "mount_accessor": self._vault.data("sys/auth")["token/"]["accessor"]}
        path, body = {
            "entity": ("entity", {"name": uuid.uuid4().hex}),
            "group": ("group", {"type": "external"}),
            "entity alias": ("entity-alias", {**alias, "canonical_id": "<entity>"}),
            "group alias": ("group-alias", {**alias, "canonical_id": "<group>"}),
            "totp method": ("mfa/method/totp", {"issuer": "a"}),
            "duo method": ("mfa/method/duo", {"secret_key": "a", "integration_key": "a", "api_hostname": "localhost"}),
            "okta method": ("mfa/method/okta", {"org_name": "a", "api_token": "a", "base_url": "localhost"}),
            "pingid method": ("mfa/method/pingid", {"settings_file_base64": PING_ID}),
        }[name]
        created = self._vault.write(f"identity/{path}", **self.fill(body))["data"]
        return created.get("id") or created["method_id"]


def keytab():
    """Return a Kerberos keytab with one key."""
    entry = struct.pack(">HH1sH1sIIBHH16s", 1, 1, b"R", 1, b"a", 1, 0, 1, 17, 16, b"k" * 16)
    return base64.b64encode(b"\x05\x02" + struct.pack(">I", len(entry)) + entry).decode()


@pytest.fixture(scope="module")
def vault(tmp_path_factory):
    with OpenVault(tmp_path_factory.mktemp("vault")) as server:
        server.mount_afresh("totp")
        yield server


@pytest.fixture(scope="module")
def texts(vault, tmp_path_factory):
    """The text for each placeholder that stands for a server or a file."""

    def cloud_foundry(exchange):
        links = {name: {"href": api.url} for name in ("login", "uaa", "self")}
        answer = {"links": links, "access_token": "a", "token_type": "bearer", "expires_in": 3600}
        answer |= {"authorization_endpoint": api.url, "token_endpoint": api.url, "api_version": "2.0.0"}
        exchange.reply(200, answer, {"Content-Type": "application/json"})

    folder = tmp_path_factory.mktemp("servers")
    (vault.folder / "plugins/plugin").touch()
    vault.mount_pki("crl")
    with contextlib.ExitStack() as stack:
        database, api = stack.enter_context(postgres(folder / "postgres")), stack.enter_context(Server(cloud_foundry))
        database.add_user("static", "first")
        found = {"postgres": database.connection_url, "cloud foundry": api.url, "keytab": keytab(), "plugin": "plugin"}
        found |= {"ca": tls.issue(folder, "ca").cert.read_text(), "crl": vault.request("GET", "crl/crl/pem").text}
        if ldap.root():
            found |= {"ldap": stack.enter_context(ldap.slapd(folder / "ldap", "app", "first")), "bindpass": "first"}
        yield found


class Failed(Exception):
    """A task has failed where it should have worked."""


class Life:
    """Takes one path through its steps, and checks each against what Vault then reads and stores."""

    def __init__(self, vault, kind, path, data):
        self.kind = kind
        self.vault, self.path, self.data, self.mount = vault, path, data, mount_of(path)
        self.run = Run(vault.url, vault.token)
        self.secrets = [secret for secret in (SECRET, ADMIN_PASSWORD) if secret in json.dumps(data)]

    def state(self):
        if self.path.startswith("sys/audit/"):
            found = self.vault.data("sys/audit").get("x/")
        elif self.path.startswith("sys/config/ui/"):
            found = self.vault.data(f"{self.path}?multivalue=true")
        elif self.path.startswith("sys/loggers"):
            found = {"level": sorted(set(self.vault.data(self.path).values()))}
        else:
            found = self.vault.data(re.sub(r"(?<=s/x)/(config|policies)$", "", self.path))
        return found and {name: value for name, value in found.items() if not CLOCKS.search(name)}

    def storage(self):
        return {} if self.mount in BUILT_IN else self.vault.storage(self.mount)

    def task(self, data=None, **options):
        """Run a task in check mode and then for real, and return both results. Check mode must not be too hopeful."""
        before = self.state()
        self.run.writes.clear()
        planned = self.run.resource(self.path, data, check=True, **options)
        assert not self.run.writes
        done = self.run.resource(self.path, data, **options)
        if planned.get("changed") is False and "msg" not in planned:
            assert not self.run.writes, f"check mode said ok for {data}"
        if done.get("changed") is False:
            assert self.state() == before, f"the run said ok for {data}: {done}"
        assert not any(secret in json.dumps([planned, done]) for secret in self.secrets)
        return planned, done

    def expect(self, changed, data=None, **options):
        results = self.task(data, **options)
        if "msg" in results[1]:
            raise Failed(results[1]["msg"])
        assert results[1]["changed"] == changed, (data, results)
        assert results[0].get("changed") == changed or (self.path in DOUBTED and results[0]["changed"]), (data, results)

    def assert_secrets_are_stored(self):
        stored = "".join(self.storage().values()) if self.secrets else ""
        assert [secret for secret in self.secrets if secret not in stored] == [], "a secret is lost"

    def assert_only_changed(self, names, before):
        after = self.state()
        altered = {name for name in {*before, *after} if (before.get(name) or None) != (after.get(name) or None)}
        meant = {name.removeprefix("token_") for name in names} | {*FOLLOWS.get((self.kind, *names), ())}
        unmeant = {name for name in altered if name.removeprefix("token_") not in meant}
        assert not unmeant, f"{names} altered { {name: (before.get(name), after.get(name)) for name in unmeant} }"
        self.assert_secrets_are_stored()

    def create(self):
        self.expect(True, self.data)
        self.assert_secrets_are_stored()
        self.expect(False, self.data)

    def give_as_it_reads(self):
        self.expect(False, self.vault.data(self.path) or {})

    def change(self, change):
        """Change one field. Where the task asks for the secret, follow its advice."""
        before = self.state()
        try:
            self.expect(True, change)
        except Failed as failure:
            self.assert_only_changed(change, before)
            if not re.search("update_secrets|in data", str(failure)):
                raise
            empty = {name: value for name, value in NEVER_READ.items() if name in str(failure)}
            self.expect(True, {**self.data, **change, **empty}, update_secrets="always", create_only=list(empty))
        self.assert_only_changed(change, before)
        self.expect(False, change)

    def refuse_change(self, change):
        """Check mode and the run fail alike, and without a write."""
        planned, done = self.task(change)
        assert "fixed at creation" in planned["msg"]
        assert (done["msg"], self.run.writes) == (planned["msg"], [])

    def undo_change_by_hand(self, change):
        """The first declaration is written by hand, and the task must put the change back."""
        expected = self.state()
        self.vault.request("POST", self.path, {**dict.fromkeys(change, ""), **self.data})
        if self.state() != expected:
            self.change(change)

    def vary(self, name, spec):
        """Give one flag, number or duration another value. Vault may refuse it, but nothing else may change."""
        before, stored = self.state(), self.storage()
        value = before.get(name)
        if spec["type"] == "boolean":
            value = not (spec.get("default") if value is None else value)
        else:
            value = (value if isinstance(value, int) and 0 < value < 10**9 else 3600) + 1
        planned, done = self.task({name: value})
        if name in before and "msg" not in planned:
            assert planned["changed"], f"check mode said ok for {name}"
        if done.get("changed") is False and "msg" not in done:
            assert self.storage() == stored, f"the run said ok for {name}, and changed what is stored"
        self.assert_only_changed([name], before)

    def remove(self):
        if self.path == "transit/keys/x":
            assert all("until deletion_allowed is true" in result["msg"] for result in self.task(state="absent"))
            self.vault.write(f"{self.path}/config", deletion_allowed=True)
        before = self.state()
        self.expect(True, state="absent")
        assert self.state() != before
        assert not any(secret in "".join(self.storage().values()) for secret in self.secrets)
        # Nothing shows whether gcpkms/config still has its secret.
        assert self.task(state="absent")[1]["changed"] is (self.path == "gcpkms/config")


def description(vault, path):
    """Return the methods of a path and its writable fields, from Vault's own OpenAPI."""
    openapi = vault.read(f"{path}?help=1")["openapi"]
    described = max((each for each in openapi["paths"].items() if "post" in each[1]), key=lambda each: len(each[0]))[1]
    body = described["post"].get("requestBody", {}).get("content", {}).get("application/json", {})
    name = body.get("schema", {}).get("$ref", "").rpartition("/")[2]
    return described, openapi["components"]["schemas"].get(name, {}).get("properties", {})


@pytest.mark.parametrize("name", KINDS)
def test_a_kind_is_managed_through_its_whole_life(vault, texts, name, tmp_path):
    with contextlib.ExitStack() as stack:
        if "/raft/" in name:
            vault = stack.enter_context(OpenVault(tmp_path, raft=True))
        if mount_of(name) not in BUILT_IN:
            vault.mount_afresh(mount_of(name))
        path, (data, change, needs, leave) = Placeholders(vault, texts).fill([name, KINDS[name]])
        for needed, body in needs.items():
            vault.write(needed, **body)
        methods, fields = description(vault, path)
        life, failures = Life(vault, name, path, data), []

        def step(action, *arguments):
            try:
                action(*arguments)
            except Failed as failure:
                failures.append(str(failure))

        step(life.create)
        if life.state():
            step(life.give_as_it_reads)
            if path in IMMUTABLE:
                life.refuse_change(change)
            elif change:
                step(life.change, change)
                step(life.undo_change_by_hand, change)
            for field, spec in fields.items():
                is_scalar = spec.get("type") in ("boolean", "integer") or spec.get("format") == "duration"
                if is_scalar and field not in leave:
                    step(life.vary, field, spec)
            if "delete" in methods and not path.endswith("bound-cidr-list"):
                step(life.remove)

    assert vault.outside == []
    assert bool(failures) == (name in FAIL_CLEARLY), failures
    assert all(FAIL_CLEARLY[name] in failure for failure in failures), failures


def test_every_path_that_holds_state_is_swept_or_left_out_for_a_reason(tmp_path):
    with OpenVault(tmp_path, raft=True) as vault:
        catalog = vault.data("sys/plugins/catalog")
        mounts = [*catalog["secret"], "database", *(f"auth/{method}" for method in catalog["auth"])]
        for mount in mounts:
            vault.mount_afresh(mount)
        missing = []
        for mount in (*mounts, *BUILT_IN):
            openapi = vault.read(f"{mount}/?help=1")["openapi"]
            for template, methods in openapi["paths"].items():
                found, path = schema.from_template(openapi, template, mount), mount + template
                # Without the names of operations, as on an old Vault, an action must not pass for state.
                name = methods.get("post", {}).pop("operationId", "")
                assert found.is_state or not schema.from_template(openapi, template, mount).is_state, path
                is_swept = any(re.fullmatch(re.sub(r"\{\w+\}", ".+", path), kind) for kind in KINDS)
                is_left_out = name.startswith("enterprise-stub") or any(re.match(each, path) for each in LEFT_OUT)
                if found.is_state and not (found.quirks.use or is_swept or is_left_out):
                    missing.append(path)
    assert (missing, vault.outside) == ([], [])
