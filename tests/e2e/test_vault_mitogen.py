"""Mitogen's strategy runs each task through a subclass of its action, which it makes anew each time."""

from tests.rig import mitogen
from tests.rig.steps import do, local_hosts, look_up, value

SECRET = {"user": "app"}


def test_tasks_keep_their_own_options_and_defaults_under_mitogen(ansible, vault):
    vault.put("mitogen", SECRET)
    vault.mount_pki("pki-mitogen", key_type="any")
    wanted = {"mount": "pki-mitogen", "role": "any", "common_name": "web.example"}
    files = {"dest": str(ansible.folder / "crt"), "key_dest": str(ansible.folder / "key")}
    tasks = [
        do("default mount", "vault_kv2_get", {"path": "mitogen"}),
        do("another task", "vault_secret", {"path": "secret/mitogen", "data": SECRET}),
        do("the first again", "vault_kv2_get", {"path": "mitogen"}),
        do("certificate", "vault_certificate", wanted | files),
        look_up("lookup", "vault_secret", "secret/mitogen"),
    ]
    play = {"strategy": "mitogen_linear"}
    hosts = local_hosts(1, ansible_python_interpreter="{{ ansible_playbook_python }}")
    run = ansible.tasks(tasks, hosts=hosts, play=play, variables=vault.variables(), env=mitogen.ENVIRONMENT)
    assert run.ok("default mount")["secret"] == run.ok("the first again")["secret"] == value(run, "lookup") == SECRET
    assert run.ok("certificate")["changed"]
    assert "BEGIN CERTIFICATE" in (ansible.folder / "crt").read_text()
    assert not run.ok("another task")["changed"]
