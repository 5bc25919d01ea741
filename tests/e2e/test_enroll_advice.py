"""Each mistake in an enrolment gets advice. One run makes all the mistakes, and a second follows the advice."""

from __future__ import annotations

import contextlib
import dataclasses
import uuid

import pytest

from tests.rig.host_keys import fingerprint_of, public_key_of
from tests.rig.sshd import sshd
from tests.rig.steps import do

ENROLL = "Enroll the node"
NAME = uuid.uuid4().hex
REGISTRY = f"secret/{NAME}"
# Two servers stand for all hosts. By default a host is the new one, and has its key in the inventory.
OLD_SERVER = {"server": "old", "host_key": "{{ old_key }}"}
FIRST_USE = {"attestor": "first_use", "host_key": None}
TLS = {"mount": f"{NAME}-pki", "role": "any", "key_type": "ec"}
CERTIFICATE = {**TLS, "dest": "~/{{ inventory_hostname }}.crt", "key_dest": "~/{{ inventory_hostname }}.key"}
LOGIN = {**TLS, "dest": "~/{{ inventory_hostname }}/login.crt", "key_dest": "~/{{ inventory_hostname }}/login.key"}


@dataclasses.dataclass(frozen=True)
class Case:
    """A host's variables, without `node_enroll_`. `followed` is what the advice changes in them."""

    mistake: dict
    advice: str
    followed: dict
    earlier: dict | None = None
    """A host that has enrolled under the same ID before."""


CASES = {
    "no-attestor": Case({"attestor": None}, "set node_enroll_attestor to host_key", {"attestor": "host_key"}),
    "unpinned": Case({"pin": False}, "leave node_enroll_pin on", {"pin": True}),
    "local": Case({"ansible_connection": "local"}, "Reach the host by ssh", {"ansible_connection": "ssh"}),
    "Capital": Case({}, "Set node_enroll_id to one", {"id": "capital"}),
    "keyless": Case({"host_key": None}, "Give the line in the host's", {"host_key": "{{ new_line }}"}),
    "cut-short": Case({"host_key": "{{ new_key[:-8] }}"}, "SHA256: fingerprint that", {"host_key": "{{ new_hash }}"}),
    "private": Case({"host_key": "-----BEGIN PRIVATE KEY"}, "Give the line", {"host_key": "{{ new_line }}"}),
    "wrong-key": Case({"host_key": "{{ old_key }}"}, "put that in node_enroll_host_key", {"host_key": "{{ new_key }}"}),
    "own-socket": Case(
        {"ansible_ssh_common_args": "-S ~/socket"}, "Remove what sets that", {"ansible_ssh_common_args": ""}
    ),
    "forgetful": Case({**FIRST_USE, "registry": None}, "Set node_enroll_registry", {"registry": REGISTRY}),
    "unchecked": Case({"attestor": "first_use"}, "Set node_enroll_attestor to host_key", {"attestor": "host_key"}),
    "empty-registry": Case({"registry": ""}, "or false for none", {"registry": False}),
    "empty-segment": Case({"registry": "secret//nodes"}, "Give a folder in a KV version 2", {"registry": REGISTRY}),
    "commented": Case({"registry": f"{REGISTRY}  # all"}, "comment on a line of its own", {"registry": REGISTRY}),
    "version-1": Case({"registry": "kv/nodes"}, "Give a folder in a KV version 2", {"registry": REGISTRY}),
    "login": Case({"login": LOGIN, "registry": None}, "Set node_enroll_registry", {"registry": REGISTRY}),
    "one-role": Case(
        {"login": LOGIN, "certificate": CERTIFICATE},
        "Give node_enroll_login a mount",
        {"login": {**LOGIN, "mount": f"{NAME}-logins"}},
    ),
    "key-bits": Case(
        {"certificate": {**CERTIFICATE, "key_bits": 4096}},
        "ec takes 256, 384, 521",
        {"certificate": {**CERTIFICATE, "key_bits": 521}},
    ),
    "twin": Case({}, "a node_enroll_id of its own", {"id": "second-twin"}, earlier=OLD_SERVER),
    "pinned-twin": Case(
        {"registry": None}, "a node_enroll_id of its own", {"id": "own"}, earlier={**OLD_SERVER, "registry": None}
    ),
    "attestor": Case({}, "Set node_enroll_attestor to first_use", FIRST_USE, earlier=FIRST_USE),
    "attestor-id": Case({}, "another node_enroll_id", {"id": "another"}, earlier=FIRST_USE),
    # For these, the plays below also withdraw or readmit the ID.
    "replacement": Case({}, "withdraw the ID and readmit it", {}, earlier=OLD_SERVER),
    "rebuilt": Case(FIRST_USE, "and then again with readmit: true", {}, earlier={**FIRST_USE, "server": "old"}),
    "withdrawn": Case({}, "run node_withdraw with readmit: true", {}, earlier=OLD_SERVER),
    "old-key": Case(OLD_SERVER, "Rebuild the host", {"server": "new", "host_key": "{{ new_key }}"}, earlier=OLD_SERVER),
    "readmitted": Case({"registry": None}, "Set node_enroll_registry", {"registry": REGISTRY}, earlier=OLD_SERVER),
}


def enrolling(group):
    return {"hosts": group, "gather_facts": False, "roles": ["gatehouse.core.node_enroll"]}


def withdrawing(withdrawn, readmitted):
    tasks = [
        do("withdraw", "node_withdraw", {"ids": withdrawn, "registry": REGISTRY}, ignore_errors=False),
        do("readmit", "node_withdraw", {"ids": readmitted, "registry": REGISTRY, "readmit": True}, ignore_errors=False),
    ]
    return {"hosts": "localhost", "gather_facts": False, "tasks": tasks}


@pytest.fixture(scope="module")
def runs(module_ansible, vault):
    """Return the run with the mistakes, and the run that follows the advice."""
    vault.mount_pki(f"{NAME}-pki")
    vault.mount_pki(f"{NAME}-logins")
    with contextlib.ExitStack() as stack:
        servers = {
            name: stack.enter_context(sshd(module_ansible.folder / name, config="PerSourcePenalties no"))
            for name in ("old", "new")
        }
        common = {
            **vault.variables(),
            **{f"{name}_key": public_key_of(server.host_key) for name, server in servers.items()},
            "new_line": servers["new"].host_key.read_text(),
            "new_hash": fingerprint_of(servers["new"].host_key),
        }

        def host(changes):
            settings = {"attestor": "host_key", "host_key": "{{ new_key }}", "registry": REGISTRY, **changes}
            server = servers[settings.pop("server", "new")]
            named = {name if "ansible_" in name else f"node_enroll_{name}": it for name, it in settings.items()}
            return {**server.variables, **named}

        def run(plays, **groups):
            inventory = {"all": {"vars": common}, **{name: {"hosts": hosts} for name, hosts in groups.items()}}
            return module_ansible.play(plays, inventory=inventory, check=False)

        mistaken = run(
            [
                enrolling("earlier"),
                withdrawing(["withdrawn", "old-key", "readmitted"], ["old-key", "readmitted"]),
                enrolling("cases"),
            ],
            earlier={f"{name}.0": host({**it.earlier, "id": name}) for name, it in CASES.items() if it.earlier},
            cases={name: host(case.mistake) for name, case in CASES.items()},
        )
        advised = run(
            [
                withdrawing(["replacement", "rebuilt"], ["replacement", "rebuilt", "withdrawn"]),
                enrolling("cases"),
            ],
            cases={name: host({**case.mistake, **case.followed}) for name, case in CASES.items()},
        )
    return mistaken, advised


@pytest.mark.parametrize("host", CASES)
def test_following_the_advice_enrolls_the_host(runs, host):
    mistaken, advised = runs
    assert CASES[host].advice in mistaken.failed(ENROLL, host)["msg"]
    assert advised.ok(ENROLL, host)["node"]
