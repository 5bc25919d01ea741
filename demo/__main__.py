"""Runs the play, and exits 0 only if the honest nodes got the secret and the impostor was refused."""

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

from .stage import IMPOSTOR, LATE, PLAYBOOK, stage

ROUTE, VERIFY = "Show the route", "Enroll the node"
DISPLAY = {
    "ANSIBLE_CALLBACK_RESULT_FORMAT": "yaml",
    "ANSIBLE_DISPLAY_SKIPPED_HOSTS": "false",
    "PYTHONUNBUFFERED": "1",
    # ansible-core's own import of cryptography warns of this.
    "PYTHONWARNINGS": "ignore:DSA is deprecated",
}


def play(scene, late_sshd):
    """Run the playbook with its output on ours. The late node boots once the play says that it waits for it."""
    ansible = scene.ansible
    events = ansible.write("events.jsonl", "")
    recorder = {"ANSIBLE_CALLBACK_PLUGINS": Path(playbook.__file__).with_name("callbacks"), "RIG_EVENTS": events}
    inventory = ansible.write("inventory.yml", scene.inventory)
    process = ansible.start("playbook", "-i", inventory, PLAYBOOK, env={**scene.env, **DISPLAY, **recorder})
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
    results = {
        (each["task"], each["host"]): each["result"] for each in map(json.loads, events.read_text().splitlines())
    }
    return process.returncode, waited, results


def findings(scene, lacked_packages, waited, results):
    """Yield each thing that should have happened: whether it did, and what was seen."""
    yield (
        lacked_packages and scene.installed() == ["hvac", "boto3"],
        "controller  started without hvac and boto3, installed them, and used them in the same run",
    )
    for host, node in scene.nodes.items():
        route, verdict = results.get((ROUTE, host), {}).get("msg", "no route"), results.get((VERIFY, host), {})
        proved, reason = verdict.get("node", {}).get("instance_id"), verdict.get("reason")
        has_secret = scene.delivered(host) == scene.password
        as_it_should = (
            (proved, has_secret) == (node.instance.id, True)
            if host != IMPOSTOR
            else (reason, scene.delivered(host)) == ("host_mismatch", None)
        )
        judged = f"proved to be {proved}" if proved else f"was refused ({reason})"
        if host == LATE and waited:
            judged = f"booted late, {judged}"
        yield (
            as_it_should and route.endswith(f"{node.sshd.address}:{node.sshd.port}"),
            f"{host:<10}  {route}, {judged}, and got {'the secret' if has_secret else 'nothing'}",
        )


def main():
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    print("Starting Vault, an emulated AWS and five ssh servers, all on loopback.", flush=True)
    with tempfile.TemporaryDirectory(prefix="demo") as name:
        folder = Path(name)
        with AWS() as aws, Vault(folder / "vault") as vault, stage(folder, aws, vault) as scene:
            lacked_packages = not scene.installed()
            status, waited, results = play(scene, scene.add_late_node(folder / LATE))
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
    print(f"the machine there is {actual}. The playbook is demo/site.yml.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
