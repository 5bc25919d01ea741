"""The `controller` callback: other collections' plugins find new packages, and ours load once and clean up."""

import contextlib
import signal
import subprocess

import pytest

from tests.rig import controller
from tests.rig.playbook import LOCALHOST, Ansible
from tests.rig.process import kill_tree, wait_until

ENABLED = "[defaults]\ncallbacks_enabled = gatehouse.core.controller\n"
KINDS = {
    "lookup": """
        from ansible.plugins.lookup import LookupBase
        class LookupModule(LookupBase):
            def run(self, terms, variables):
                return [FOUND]
        """,
    "filter": """
        class FilterModule:
            def filters(self):
                return {"probe": lambda _: FOUND}
        """,
    "test": """
        class TestModule:
            def tests(self):
                return {"probe": lambda _: FOUND}
        """,
    "action": """
        from ansible.plugins.action import ActionBase
        class ActionModule(ActionBase):
            def run(self, tmp=None, task_vars=None):
                return {"msg": FOUND}
        """,
}
# As most plugins do, these try their import once, as they load.
GUARDED_IMPORT = """
        try:
            import small
            FOUND = True
        except ImportError:
            FOUND = False
"""


@contextlib.contextmanager
def bare_controller(folder):
    with Ansible(folder, python=controller.with_user_site(folder / "python")) as ansible:
        for kind, code in KINDS.items():
            ansible.write(f"collections/ansible_collections/any/other/plugins/{kind}/probe.py", GUARDED_IMPORT + code)
        yield ansible


@pytest.mark.parametrize(("strategy", "enabled"), [("linear", True), ("free", True), ("linear", False)])
def test_only_with_it_do_other_collections_find_a_new_package(tmp_path, vault, strategy, enabled):
    vault.put("imports/callback", {"password": "found"})
    secret = "{{ lookup('community.hashi_vault.vault_kv2_get', 'imports/callback').secret.password }}"
    with bare_controller(tmp_path) as ansible:
        ansible.use_other_collections()
        run = ansible.tasks(
            [
                {"pip": {"name": ["hvac", str(controller.wheel(tmp_path, "small"))], "extra_args": "--user"}},
                {"name": "action", "any.other.probe": {}},
                {"name": "lookup", "debug": {"msg": "{{ lookup('any.other.probe') }}"}},
                {"name": "filter", "debug": {"msg": "{{ 1 | any.other.probe }}"}},
                {"name": "test", "debug": {"msg": "{{ 1 is any.other.probe }}"}},
                {"name": "hashi_vault", "debug": {"msg": secret}, "ignore_errors": True},
            ],
            play={"strategy": strategy},
            cfg=ENABLED if enabled else "",
            env={"VAULT_ADDR": vault.url, "VAULT_TOKEN": vault.token},
        )
    assert {kind: run.ok(kind)["msg"] for kind in KINDS} == dict.fromkeys(KINDS, enabled)
    if enabled:
        assert run.ok("hashi_vault")["msg"] == "found"
    else:
        assert "Failed to import the required Python library (hvac)" in run.failed("hashi_vault")["msg"]


@pytest.mark.parametrize("strategy", ["linear", "free"])
@pytest.mark.parametrize("section", ["post_tasks", "handlers"])
def test_it_refreshes_as_a_task_or_handler_starts(tmp_path, strategy, section):
    controller.unpack(controller.wheel(tmp_path, "small"), controller.user_site(tmp_path / "staged"))
    probe = {"name": "probe", "debug": {"msg": "{{ lookup('any.other.probe') }}"}}
    # No task succeeds after this install, so only the start of the probe can bring the refresh.
    install = {"debug": {"msg": "{{ lookup('pipe', 'mv staged/.local home/ && false') }}"}, "ignore_errors": True}
    notify = [{"debug": {}, "changed_when": True, "notify": "probe"}] if section == "handlers" else []
    with bare_controller(tmp_path) as ansible:
        run = ansible.tasks([*notify, install], play={"strategy": strategy, section: [probe]}, cfg=ENABLED)
    assert run.ok("probe")["msg"] is True


def test_it_prints_nothing_even_when_the_refresh_fails(ansible):
    ansible.write(
        "callback_plugins/sabotage.py",
        """
        import importlib
        from ansible.plugins.callback import CallbackBase
        class CallbackModule(CallbackBase):
            CALLBACK_VERSION, CALLBACK_TYPE, CALLBACK_NEEDS_ENABLED = 2.0, "aggregate", False
            def v2_playbook_on_start(self, playbook):
                importlib.invalidate_caches = lambda: open("sabotaged", "w") / 0
        """,
    )
    without = ansible.tasks([{"debug": {}}])
    assert not (ansible.folder / "sabotaged").exists()
    assert ansible.tasks([{"debug": {}}], cfg=ENABLED).output == without.output
    assert (ansible.folder / "sabotaged").exists()


def test_workers_inherit_a_lookup_once_it_has_been_used_and_no_other(ansible, vault):
    vault.put("imports/callback", {"password": "found"})
    ansible.write(
        "lookup_plugins/inherited.py",
        """
        import sys
        from ansible.plugins.lookup import LookupBase
        class LookupModule(LookupBase):
            def run(self, terms, variables):
                return [name.split(".")[-1] for name in sys.modules if ".gatehouse.core.plugins.lookup." in name]
        """,
    )
    run = ansible.tasks(
        [
            {"name": "before", "debug": {"msg": "{{ query('inherited') }}"}},
            {"debug": {"msg": "{{ indirect }}"}},
            {"name": "after", "debug": {"msg": "{{ query('inherited') }}"}},
            {"name": "again", "debug": {"msg": "{{ indirect.secret.password == 'found' }}"}},
        ],
        variables={"indirect": "{{ lookup('gatehouse.core.vault_kv2_get', 'imports/callback') }}", **vault.approle()},
        cfg=ENABLED,
    )
    assert [run.ok(task)["msg"] for task in ("before", "after", "again")] == [[], ["vault_kv2_get"], True]


@pytest.mark.parametrize("ending", ["normally", "by Ctrl-C"])
def test_ansible_does_not_exit_before_the_broker_has_revoked_its_token(ansible, vault, ending):
    vault.put("imports/callback", {"password": "found"})
    audit = vault.watch()
    tasks = [
        {"gatehouse.core.vault_kv2_get": {"path": "imports/callback"}},
        {"debug": {"msg": "{{ lookup('pipe', 'touch waiting; until [ -e go ]; do sleep 0.05; done') }}"}},
    ]
    ansible.write("ansible.cfg", ENABLED)
    inventory = ansible.write("inventory.yml", {"all": {"hosts": LOCALHOST, "vars": vault.approle()}})
    playbook = ansible.write("playbook.yml", [{"hosts": "all", "gather_facts": False, "tasks": tasks}])
    process = ansible.start("playbook", "-i", inventory, playbook)
    try:
        wait_until(lambda: (ansible.folder / "waiting").exists() or process.poll() is not None, "the play")
        assert process.poll() is None, process.stdout.read()
        [token] = audit.tokens()
        [broker] = ansible.brokers()
        # While the broker cannot run, an Ansible that exits has not waited for it.
        broker.suspend()
        try:
            (ansible.folder / "go").touch() if ending == "normally" else process.send_signal(signal.SIGINT)
            next(line for line in process.stdout if "PLAY RECAP" in line or "interrupted" in line)
            # A terminal would have interrupted the worker too.
            (ansible.folder / "go").touch()
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(1)
        finally:
            broker.resume()
        process.communicate(timeout=60)
        assert not vault.is_valid(token)
    finally:
        kill_tree(process)
