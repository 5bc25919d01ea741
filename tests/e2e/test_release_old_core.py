"""On a real ansible-core 2.18, each way into the collection ends in one error that names the fix."""

import re

import pytest

from tests.rig import release
from tests.rig.playbook import Ansible

ERROR = "gatehouse.core needs ansible-core 2.19 or newer, and this is 2.18."
FIX = "pip install --upgrade 'ansible-core>=2.19'"
PLAYBOOKS = sorted(path.stem for path in release.CHECKOUT.glob("playbooks/*.yml"))


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    folder = tmp_path_factory.mktemp("old")
    with Ansible(folder, python=release.new_venv(folder / "venv", "ansible-core<2.19")) as ansible:
        ansible.write("roles.yml", {"node_enroll_roles": ["web-node"]})
        yield ansible


def assert_one_clear_error(run):
    # Ansible wraps its messages.
    output = " ".join(run.output.split())
    assert run.returncode != 0, run.output
    assert (output.count(ERROR), output.count(FIX)) == (1, 1), run.output
    assert re.search(f'(ERROR! |"msg": "){ERROR}', output), run.output
    assert not any(word in output for word in ("Traceback", "ImportError", "exception", "unexpected")), run.output


def debug(expression):
    return {"ansible.builtin.debug": {"msg": f"{{{{ {expression} }}}}"}}


@pytest.mark.parametrize(
    "task",
    [
        pytest.param(debug("lookup('gatehouse.core.vault_secret', 'secret/app')"), id="lookup"),
        pytest.param(debug("{} | gatehouse.core.vault_login_token"), id="filter"),
        pytest.param({"gatehouse.core.connection_spec": {}}, id="action"),
        *(
            pytest.param({"ansible.builtin.import_role": {"name": f"gatehouse.core.{role}"}}, id=role)
            for role in release.roles()
        ),
    ],
)
def test_a_task_gets_one_clear_error(old, task):
    assert_one_clear_error(old.tasks([task], "-e", "@roles.yml", record=False, check=False))


def test_the_callback_gets_one_clear_error(old):
    env = {"ANSIBLE_CALLBACKS_ENABLED": "gatehouse.core.controller"}
    assert_one_clear_error(old.tasks([debug("1")], env=env, record=False, check=False))


@pytest.mark.parametrize("name", PLAYBOOKS)
def test_a_playbook_gets_one_clear_error(old, name):
    arguments = ["-i", "localhost,", "-c", "local", "-e", "@roles.yml", f"gatehouse.core.{name}"]
    assert_one_clear_error(old.run("playbook", *arguments, record=False, check=False))


def test_no_plugin_trips_over_a_newer_api_before_the_check(old):
    names = [f"{kind}.{name}" for kind in ("action", "callback", "lookup") for name in release.plugins(kind)]
    script = old.write(
        "load.py",
        """
        import importlib, sys
        from ansible.plugins.loader import init_plugin_loader

        init_plugin_loader()
        for name in sys.argv[1:]:
            try:
                importlib.import_module(f"ansible_collections.gatehouse.core.plugins.{name}")
            except Exception as error:
                print(name, error)
        """,
    )
    lines = release.call(old.python, script, *names, cwd=old.folder, env=old.env).splitlines()
    assert [line.partition(f" {ERROR}")[0] for line in lines] == names
