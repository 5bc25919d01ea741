"""A future ansible-core renames one of its private names. A callback plays that core, by hiding the name from us."""

import pytest

from tests.rig import cores
from tests.rig.playbook import LOCALHOST
from tests.rig.steps import call, do, evaluate, value

# Ansible's own modules have imported the name by now, and keep it.
RENAMING = """
    import importlib, sys, types
    from ansible.plugins.callback import CallbackBase

    class Renamed(types.ModuleType):
        def __getattribute__(self, name):
            if name == {name!r} and "gatehouse" in sys._getframe(1).f_globals["__name__"]:
                raise AttributeError(name)
            return super().__getattribute__(name)

    importlib.import_module({module!r}).__class__ = Renamed

    class CallbackModule(CallbackBase):
        CALLBACK_VERSION, CALLBACK_TYPE, CALLBACK_NAME = 2.0, "aggregate", "renaming"
"""
RENAMING_THE_FACT_CACHE = """
    import sys
    from ansible.plugins.callback import CallbackBase
    from ansible.vars.manager import VariableManager

    def read(manager):
        if "gatehouse" in sys._getframe(1).f_globals["__name__"]:
            raise AttributeError("_fact_cache")
        return vars(manager)["_fact_cache"]

    VariableManager._fact_cache = property(read, lambda manager, cache: vars(manager).update(_fact_cache=cache))

    class CallbackModule(CallbackBase):
        CALLBACK_VERSION, CALLBACK_TYPE, CALLBACK_NAME = 2.0, "aggregate", "renaming"
"""
READ = call("vault_secret", "secret/renames", field="word")
ADVICE = "Upgrade gatehouse.core, or use a version of ansible-core from 2.15 to 2.22."
TASKS = [
    evaluate("package", call("python_package", "yaml") + ".found"),
    evaluate("lookup", READ),
    do("task", "vault_kv2_get", {"path": "renames"}),
    do("connection", "connection_spec"),
    evaluate("omit", READ[:-1] + ", namespace=omit)"),
    {"set_fact": {"ansible_hashi_vault_addr": "{{ ansible_hashi_vault_url }}", "cacheable": True}},
    evaluate("beside a fact", READ),
]


def failures(ansible, vault, callback):
    """Return the message of each task that fails on the core which the callback plays."""
    vault.put("renames", {"word": "still here"})
    ansible.write("callback_plugins/renaming.py", callback)
    settings = {"ansible_hashi_vault_url": vault.url, "ansible_hashi_vault_token": vault.token}
    run = ansible.tasks(TASKS, hosts={"web": {**LOCALHOST["localhost"], **settings}})
    assert value(run, "package") is True
    return {event["task"]: event["result"]["msg"] for event in run.events if event["status"] != "ok"}


@cores.DATA_TAGGING.needed
@pytest.mark.parametrize(
    ("module", "name", "failing"),
    [
        ("ansible._internal._datatag._tags", "Origin", {"connection"}),
        ("ansible._internal._templating._utils", "Omit", {"omit"}),
        ("ansible._internal._task", "TaskContext", {"task", "connection", "beside a fact"}),
    ],
)
def test_a_renamed_import_fails_only_the_features_that_need_it(ansible, vault, module, name, failing):
    found = failures(ansible, vault, RENAMING.format(module=module, name=name))
    assert found.keys() == failing
    assert all(f"has no {module}.{name}, which" in message and ADVICE in message for message in found.values())


def test_a_renamed_fact_cache_fails_the_check_for_facts_and_does_not_let_facts_through(ansible, vault):
    found = failures(ansible, vault, RENAMING_THE_FACT_CACHE)
    assert found.keys() == {"beside a fact"}
    assert "has no VariableManager._fact_cache, which" in found["beside a fact"]
