"""The Vault plugins find an hvac that the same play installs, with no configuration and no second run."""

import pytest

from tests.rig import controller, downloads
from tests.rig.playbook import Ansible

SECRET = {"password": "installed mid-play"}
PLAIN_LOOKUP = """
    from ansible.plugins.lookup import LookupBase
    class LookupModule(LookupBase):
        def run(self, terms, variables):
            import hvac
            return [hvac.__file__]
    """
# The link to the broker's socket, whose directory is new for each broker.
BROKER = "{{ lookup('pipe', 'readlink home/.ansible/tmp/*/gatehouse-broker || true') }}"
READS = [(plugin, auth) for plugin in ("vault_kv1_get", "vault_kv2_get") for auth in ("token", "approle")]


def attempt(name, template):
    return {"name": name, "debug": {"msg": template}, "ignore_errors": True}


def is_the_secret(result):
    """The play compares, because newer cores mask a secret in what they report."""
    return f"{{{{ {result}.secret == {SECRET} }}}}"


def read(plugin="vault_kv2_get"):
    return is_the_secret(f"lookup('gatehouse.core.{plugin}', 'imports/midplay')")


@pytest.fixture(scope="module")
def credentials(vault):
    vault.put("imports/midplay", SECRET)
    vault.write("kv/imports/midplay", **SECRET)
    return {
        "token": {"ansible_hashi_vault_url": vault.url, "ansible_hashi_vault_token": vault.token},
        "approle": vault.approle(),
    }


@pytest.fixture(scope="module", params=["with a broker", "without a broker"])
def mode(request):
    return request.param


@pytest.fixture(scope="module")
def run(mode, credentials, tmp_path_factory):
    folder = tmp_path_factory.mktemp("midplay")
    with Ansible(folder, python=controller.with_user_site(folder / "python")) as ansible:
        assert not (ansible.home / ".local").exists()
        ansible.write("lookup_plugins/plain.py", PLAIN_LOOKUP)
        tasks = [
            {**attempt("before", read()), "vars": credentials["token"]},
            attempt("broker before", BROKER),
            {"pip": {"name": "hvac", "extra_args": "--user"}},
        ]
        for plugin, auth in READS:
            task = {f"gatehouse.core.{plugin}": {"path": "imports/midplay"}}
            tasks += [
                {**task, "vars": credentials[auth], "register": "result"},
                attempt(f"task {plugin} {auth}", is_the_secret("result")),
                {**attempt(f"lookup {plugin} {auth}", read(plugin)), "vars": credentials[auth]},
            ]
        tasks += [attempt("broker after", BROKER), attempt("plain", "{{ lookup('plain') }}")]
        return ansible.tasks(tasks, env={"GATEHOUSE_BROKER": None if mode == "with a broker" else "false"})


def test_before_the_install_the_error_gives_the_command(run):
    assert "/python/bin/python -m pip install --user 'hvac>=2.0.0'" in run.failed("before")["msg"]


@pytest.mark.parametrize(("plugin", "auth"), READS)
def test_after_the_install_task_and_lookup_return_the_secret(run, plugin, auth):
    assert run.ok(f"task {plugin} {auth}")["msg"] is True
    assert run.ok(f"lookup {plugin} {auth}")["msg"] is True


def test_the_broker_that_answers_is_the_one_from_before_the_install(run, mode):
    assert run.ok("broker before")["msg"] == run.ok("broker after")["msg"]
    assert bool(run.ok("broker before")["msg"]) == (mode == "with a broker")


def test_a_plain_lookup_in_the_same_play_still_fails(run):
    assert "No module named 'hvac'" in run.failed("plain")["msg"]


def test_a_too_old_hvac_can_be_upgraded_mid_play(mode, credentials, tmp_path):
    python = controller.with_user_site(tmp_path / "python")
    [old] = downloads.old_hvac_wheels().iterdir()
    controller.unpack(old, controller.site_packages(python))
    with Ansible(tmp_path, python=python) as ansible:
        run = ansible.tasks(
            [
                attempt("before", read()),
                {"pip": {"name": "hvac>=2", "extra_args": "--user"}},
                attempt("after", read()),
            ],
            variables=credentials["approle"],
            env={"GATEHOUSE_BROKER": mode == "with a broker"},
        )
    assert f"is needed, but the controller's Python ({python}) has version 1.2.1" in run.failed("before")["msg"]
    assert run.ok("after")["msg"] is True


def test_a_lookup_runs_the_hvac_that_the_play_installs_and_a_broken_one_is_a_clear_error(mode, credentials, tmp_path):
    python = controller.with_user_site(tmp_path / "python")
    broken = controller.wheel(tmp_path, "hvac", {"hvac/__init__.py": "raise OSError('bad disk')"}, version="2.0.0")
    controller.unpack(broken, controller.site_packages(python))
    # The play edits the copy that it has installed, so that its login leaves a file behind.
    source = controller.user_site(tmp_path / "home") / "hvac/api/auth_methods/approle.py"
    marker = tmp_path / "logged in through hvac"
    edit = f"AppRole.login = lambda *a, login=AppRole.login, **k: open({str(marker)!r}, 'w') and login(*a, **k)"
    with Ansible(tmp_path, python=python) as ansible:
        run = ansible.tasks(
            [
                attempt("broken", read()),
                {"pip": {"name": "hvac>=2.0.0", "extra_args": "--user --force-reinstall"}},
                {"lineinfile": {"path": str(source), "line": edit}},
                attempt("edited", read()),
            ],
            variables=credentials["approle"],
            env={"GATEHOUSE_BROKER": mode == "with a broker"},
        )
    message = run.failed("broken")["msg"]
    assert "fails to import it: OSError: bad disk" in message
    assert "--force-reinstall 'hvac>=2.0.0'" in message
    assert run.ok("edited")["msg"] is True
    assert marker.exists()
