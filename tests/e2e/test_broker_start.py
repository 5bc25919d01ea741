"""A run's first read waits for the broker to start, so the broker loads only what that read needs."""

from tests.rig.playbook import LOCALHOST
from tests.rig.steps import do, look_up, value

RECORD_IMPORTS = """
import sys

if "program.py" in open("/proc/self/cmdline").read():
    log = open({log!r}, "a", buffering=1)
    sys.addaudithook(lambda event, details: event == "import" and print(details[0], file=log))
"""
LOADED_ON_DEMAND = {
    "decimal",
    "subprocess",
    "_ssh.agent",
    "_ssh.tunnel",
    "_vault.document.task",
    "_vault.engines.raw",
    "_vault.kv.write_batch",
    "_vault.lease.lease",
    "_vault.resource.plan",
}


def imported_by_the_broker(ansible, vault, task):
    log = ansible.folder / "imports"
    ansible.write("site/sitecustomize.py", RECORD_IMPORTS.format(log=str(log)))
    hosts = {"localhost": {**LOCALHOST["localhost"], **vault.variables()}}
    run = ansible.tasks([task], hosts=hosts, env={"PYTHONPATH": "site"})
    return run, {name.removeprefix("gatehouse_plugins.plugin_utils.") for name in log.read_text().split()}


def test_a_kv_read_loads_no_code_for_ssh_or_for_other_features(ansible, vault):
    vault.put("start", {"user": "app"})
    run, imported = imported_by_the_broker(ansible, vault, look_up("read", "vault_kv2_get", "start"))
    assert value(run, "read")["secret"] == {"user": "app"}
    assert "_vault.kv.compat" in imported
    assert imported & LOADED_ON_DEMAND == set()


def test_another_task_loads_that_code(ansible, vault):
    run, imported = imported_by_the_broker(ansible, vault, do("list", "vault_list", {"path": "sys/policies/acl"}))
    run.ok("list")
    # The first is for large numbers, and the second for `via`.
    assert LOADED_ON_DEMAND - imported == {"decimal", "_ssh.tunnel"}
