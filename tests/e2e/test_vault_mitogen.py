"""Mitogen's strategy runs each task through a subclass of its action, which it makes anew each time."""

from tests.rig import mitogen
from tests.rig.steps import do, local_hosts, look_up, value

SECRET = {"user": "app"}


def test_tasks_keep_their_own_options_and_defaults_under_mitogen(ansible, vault):
    vault.put("mitogen", SECRET)
    tasks = [
        do("default mount", "vault_kv2_get", {"path": "mitogen"}),
        do("another task", "vault_secret", {"path": "secret/mitogen", "data": SECRET}),
        do("the first again", "vault_kv2_get", {"path": "mitogen"}),
        look_up("lookup", "vault_secret", "secret/mitogen"),
    ]
    play = {"strategy": "mitogen_linear"}
    run = ansible.tasks(tasks, hosts=local_hosts(1), play=play, variables=vault.approle(), env=mitogen.ENVIRONMENT)
    assert run.ok("default mount")["secret"] == run.ok("the first again")["secret"] == value(run, "lookup") == SECRET
    assert not run.ok("another task")["changed"]
