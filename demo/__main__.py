"""Runs the demo's plays, and exits 0 only if each host was served, refused or withdrawn as it should be."""

import contextlib
import json
import signal
import sys
import tempfile
from pathlib import Path

from tests.rig import playbook
from tests.rig.aws import AWS
from tests.rig.process import kill_tree
from tests.rig.vault import Vault

from .stage import IMPOSTOR, LATE, PLAIN, PLAYBOOK, WITHDRAWAL, stage

ROUTE, VERIFY, WITHDRAW = "Show the route", "Enroll the node", "Withdraw the host"
REFUSED_AGAIN, AUDIT = (
    "Show why a node gets nothing new",
    "Read the records, and compare the secrets of withdrawn nodes",
)
DISPLAY = {
    "ANSIBLE_CALLBACK_RESULT_FORMAT": "yaml",
    "ANSIBLE_DISPLAY_SKIPPED_HOSTS": "false",
    "PYTHONUNBUFFERED": "1",
    # ansible-core's own import of cryptography warns of this.
    "PYTHONWARNINGS": "ignore:DSA is deprecated",
}


def play(scene, late_sshd):
    """Run the playbooks, and print their output. The late node boots once the play says that it waits for it."""
    ansible = scene.ansible
    events = ansible.write("events.jsonl", "")
    recorder = {"ANSIBLE_CALLBACK_PLUGINS": Path(playbook.__file__).with_name("callbacks"), "RIG_EVENTS": events}
    inventory = ansible.write("inventory.yml", scene.inventory)
    env = {**scene.env, **DISPLAY, **recorder}
    process = ansible.start("playbook", "-i", inventory, PLAYBOOK, WITHDRAWAL, env=env)
    booted, waited = contextlib.ExitStack(), False
    try:
        for line in process.stdout:
            print(line, end="", flush=True)
            if line.startswith(f"waiting: [{LATE}]") and not waited:
                booted.enter_context(late_sshd)
                waited = True
        process.wait()
    finally:
        kill_tree(process)
        booted.close()
    results = {}
    for event in map(json.loads, events.read_text().splitlines()):
        results.setdefault((event["task"], event["host"]), event["result"])  # The first enrolment is the one to report.
    return process.returncode, waited, results


def findings(scene, lacked_packages, waited, results):
    """Yield each thing that should have happened: whether it did, and what was seen."""
    yield (
        lacked_packages and scene.installed() == ["hvac", "boto3"],
        "controller  started without hvac and boto3, installed them, and used them in the same run",
    )
    for host, node in scene.nodes.items():
        route, verdict = results.get((ROUTE, host), {}).get("msg", "no route"), results.get((VERIFY, host), {})
        proved, reason = verdict.get("node", {}).get("id"), verdict.get("reason")
        has_secret = scene.delivered(host) == scene.password
        if host == IMPOSTOR:
            as_it_should = (reason, scene.delivered(host)) == ("host_mismatch", None)
        else:
            as_it_should = has_secret and proved == (PLAIN if host == PLAIN else node.instance.id)
        judged = f"proved to be {proved}" if proved else f"was refused ({reason})"
        if host == PLAIN and proved:
            judged = "is outside EC2, showed its given host key"
        if host == LATE and waited:
            judged = f"booted late, {judged}"
        yield (
            as_it_should and route.endswith(f"{node.sshd.address}:{node.sshd.port}"),
            f"{host:<10}  {route}, {judged}, and got {'the secret' if has_secret else 'nothing'}",
        )

    exposed = results.get((WITHDRAW, "localhost"), {}).get("exposed", [])
    yield exposed == ["secret/app"], f"{PLAIN:<10}  was withdrawn, and knew {', '.join(exposed) or 'nothing'}"
    rotated = scene.vault.get("app")["password"]
    reason = results.get((REFUSED_AGAIN, PLAIN), {}).get("msg")
    yield (
        rotated != scene.password
        and [scene.delivered(host, "new-password") for host in ("web1", PLAIN)] == [rotated, None]
        and reason == "withdrawn",
        f"secret/app  was rotated and rolled out: web1 got it, and {PLAIN} was refused ({reason})",
    )
    yield results.get((AUDIT, "localhost"), {}).get("problems") == [], "audit       finds nothing left to rotate"


def main():
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    print("Starting Vault, an emulated AWS and six ssh servers, all on loopback.", flush=True)
    with tempfile.TemporaryDirectory(prefix="demo") as name:
        folder = Path(name)
        with AWS() as aws, Vault(folder / "vault") as vault, stage(folder, aws, vault) as scene:
            lacked_packages = not scene.installed()
            late_sshd = scene.add_late_node(folder / LATE)
            with scene.plain_host(folder / PLAIN):
                status, waited, results = play(scene, late_sshd)
            found = list(findings(scene, lacked_packages, waited, results))
            expected = scene.inventory["web"]["hosts"][IMPOSTOR]["instance_id"]
            actual = scene.nodes[IMPOSTOR].instance.id

    print("What happened\n")
    for good, text in found:
        print(f"  {'ok   ' if good else 'WRONG'} {text}")
    if status or not all(good for good, _ in found):
        print("\nThat is not what should have happened. The play's output above says why.")
        return 1
    print(f"\n{IMPOSTOR} is the impostor. The inventory expects {expected} at its address, but AWS says that")
    print(f"the machine there is {actual}. The playbooks are demo/site.yml and demo/withdrawal.yml.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
