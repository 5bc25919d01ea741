"""Seeded mixes of every place that a setting can come from, compared with what Ansible hands to a recording ssh."""

import itertools
import random
import re

import pytest

from tests.rig.connection import handed_to_ssh, install_recording_ssh, some, spec_task

SEEDS, PLAYS, TASKS, HOSTS = range(3, 11), range(3), range(3), ("a", "b")

VARIABLES = {
    "remote_addr": ["ansible_host", "ansible_ssh_host"],
    "remote_user": ["ansible_user", "ansible_ssh_user"],
    "port": ["ansible_port", "ansible_ssh_port"],
    "private_key_file": ["ansible_private_key_file", "ansible_ssh_private_key_file"],
    "timeout": ["ansible_timeout", "ansible_ssh_timeout"],
    "ssh_args": ["ansible_ssh_args", "ansible_ssh_common_args", "ansible_ssh_extra_args"],
    "become": ["ansible_become"],
    "become_method": ["ansible_become_method"],
    "become_user": ["ansible_become_user", "ansible_sudo_user", "ansible_su_user"],
    "become_exe": ["ansible_become_exe", "ansible_sudo_exe"],
    "sudo_args": ["ansible_become_flags", "ansible_sudo_flags"],
}
KEYWORDS = {field: [field] for field in ("remote_user", "port", "become", "become_method", "become_user", "become_exe")}
KEYWORDS["sudo_args"] = ["become_flags"]
OPTIONS = {
    "remote_user": ["--user"],
    "private_key_file": ["--private-key"],
    "timeout": ["--timeout"],
    "ssh_args": ["--ssh-common-args", "--ssh-extra-args"],
    "become_method": ["--become-method"],
    "become_user": ["--become-user"],
}
ENVIRONMENT = {
    "remote_user": ["ANSIBLE_REMOTE_USER"],
    "port": ["ANSIBLE_REMOTE_PORT"],
    "private_key_file": ["ANSIBLE_PRIVATE_KEY_FILE"],
    "timeout": ["ANSIBLE_TIMEOUT", "ANSIBLE_SSH_TIMEOUT"],
    "ssh_args": ["ANSIBLE_SSH_ARGS", "ANSIBLE_SSH_COMMON_ARGS"],
    "become": ["ANSIBLE_BECOME"],
    "become_user": ["ANSIBLE_BECOME_USER", "ANSIBLE_SUDO_USER"],
    "become_exe": ["ANSIBLE_BECOME_EXE"],
}
CONFIGURATION = {
    "remote_user": ["[defaults] remote_user"],
    "port": ["[defaults] remote_port"],
    "private_key_file": ["[defaults] private_key_file"],
    "timeout": ["[defaults] timeout", "[ssh_connection] timeout"],
    "ssh_args": ["[ssh_connection] ssh_args", "[ssh_connection] ssh_extra_args"],
    "become_method": ["[privilege_escalation] become_method"],
    "become_user": ["[privilege_escalation] become_user"],
    "sudo_args": ["[privilege_escalation] become_flags"],
}
FORMS = {
    "remote_addr": "host{}.invalid",
    "remote_user": "user{}",
    "private_key_file": "/keys/{}",
    "ssh_args": "-o 'SendEnv=A{} B'",
    "become_user": "other{}",
    "become_exe": "/opt/{}/exe",
    "sudo_args": "--flag{}",
}


class Draw:
    """Each value holds a number of its own, so the value that ssh gets tells where it was set."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = itertools.count(1000)
        self.sources = {}

    def settings(self, table, chance, label, *, templates=False):
        return {
            name: self.value(field, f"{label}{name}", templates)
            for field, names in table.items()
            for name in names
            if self.random.random() < chance
        }

    def value(self, field, source, templates):
        if field == "become":
            return self.random.choice([True, True, "yes", False, "False"])
        if field == "become_method":
            return self.random.choice(["sudo", "su"])
        number = next(self.numbers)
        self.sources[str(number)] = source
        if templates and self.random.random() < 0.3:
            # Each host has another `digit`, which shows whose variables a template is given.
            return FORMS.get(field, "{}").format(f"{number}{{{{ digit }}}}")
        return FORMS[field].format(number) if field in FORMS else self.random.choice([number, str(number)])

    def variables(self, chance):
        return self.settings(VARIABLES, chance, "variable ", templates=True)

    def keywords(self, chance):
        return self.settings(KEYWORDS, chance, "keyword ", templates=True)

    def source_of(self, value):
        number = re.search(r"\d{4}", str(value))
        return number and self.sources[number[0]]


def configuration(settings):
    sections = {}
    for name, value in settings.items():
        section, key = name.split()
        sections.setdefault(section, []).append(f"{key} = {value}\n")
    return "".join(f"{section}\n{''.join(lines)}" for section, lines in sections.items())


@pytest.mark.parametrize("seed", SEEDS)
def test_the_spec_and_its_sources_match_what_ssh_is_handed(ansible, seed):
    install_recording_ssh(ansible, "ssh")
    draw = Draw(seed)
    hosts = {name: {"digit": digit, **draw.variables(0.12)} for digit, name in enumerate(HOSTS)}
    inventory = {"all": {"hosts": hosts, "vars": {"digit": 9, **draw.variables(0.04)}}}
    arguments = [f"{flag}={value}" for flag, value in draw.settings(OPTIONS, 0.35, "command line ").items()]
    arguments += ["-e", "@" + str(ansible.write("extra.yml", {"unused": 0, **draw.variables(0.03)}))]
    arguments += draw.random.choice([[], ["--become"]])

    plays, delegated = [], set()
    for play in PLAYS:
        tasks = []
        for name in (f"{play}.{task}" for task in TASKS):
            keywords = {"vars": draw.variables(0.04), **draw.keywords(0.2)}
            if draw.random.random() < 0.3:
                keywords["delegate_to"] = draw.random.choice([*HOSTS, "outside.invalid"])
                delegated.add(name)
            tasks += [spec_task(f"own {name}", keywords), {"name": f"real {name}", "raw": "true", **keywords}]
            if name not in delegated:
                tasks.append(spec_task(f"named {name}", keywords, host="{{ 'ba'[digit] }}"))
        block = {"block": tasks, **draw.keywords(0.1)}
        plays.append(
            {
                "hosts": "all",
                "gather_facts": False,
                "vars": draw.variables(0.04),
                **draw.keywords(0.2),
                "tasks": [block],
            }
        )
    env, cfg = draw.settings(ENVIRONMENT, 0.3, "environment "), draw.settings(CONFIGURATION, 0.4, "")
    run = ansible.play(plays, *arguments, inventory=inventory, env=env, cfg=configuration(cfg))

    for play, task, (host, other) in itertools.product(PLAYS, TASKS, itertools.permutations(HOSTS)):
        name = f"{play}.{task}"
        handed, words = handed_to_ssh(run.ok(f"real {name}", host))
        own = run.ok(f"own {name}", host)
        assert some(own["spec"], handed) == handed, (name, host)
        assert [word for word in own["spec"]["ssh_args"] if "SendEnv" in word] == [
            word for word in words if "SendEnv" in word
        ]
        assert "unknown" not in own["sources"].values(), (name, host)
        for field, value in handed.items():
            if source := draw.source_of(value):
                assert own["sources"][field].startswith(source), (name, host, field)
        if name not in delegated:
            assert run.ok(f"named {name}", other)["spec"] == own["spec"]
