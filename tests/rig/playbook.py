"""Runs of the real `ansible-playbook`, in a home and an environment that hold nothing of the user's."""

import dataclasses
import json
import os
import shlex
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import psutil
import yaml

from . import downloads
from .process import kill_tree

LOCALHOST = {
    "localhost": {"ansible_connection": "local", "ansible_python_interpreter": "{{ ansible_playbook_python }}"}
}


@dataclasses.dataclass(frozen=True)
class Run:
    returncode: int
    output: str
    events: list

    def event(self, task, host=None):
        """Return the one event of the task with that name: a dict of `task`, `host`, `status` and `result`."""
        found = [event for event in self.events if event["task"] == task and host in (None, event["host"])]
        assert len(found) == 1, f"{len(found)} results of {task!r}:\n{self.output}"
        return found[0]

    def ok(self, task, host=None):
        """Return the result of a task that succeeded."""
        event = self.event(task, host)
        assert event["status"] == "ok", event
        return event["result"]

    def failed(self, task, host=None):
        """Return the result of a task that failed, or whose host was unreachable."""
        event = self.event(task, host)
        assert event["status"] in ("failed", "unreachable"), event
        return event["result"]


class Ansible:
    """A controller that lives in `folder`. `env` is added to each run's scrubbed environment."""

    def __init__(self, folder, *, python=sys.executable, env=None):
        self.folder = Path(folder)
        self.python = python
        self.home = self.folder / "home"
        self.ssh_config = self.home / ".ssh/config"
        self.known_hosts = self.home / ".ssh/known_hosts"
        self.ssh_config.parent.mkdir(parents=True, exist_ok=True)
        self.ssh_config.write_text(
            f'UserKnownHostsFile "{self.known_hosts}"\nGlobalKnownHostsFile /dev/null\nIdentityAgent none\n'
        )
        # Sockets live here, and their paths are limited to about 100 bytes.
        self._scratch = tempfile.TemporaryDirectory(prefix="rig")
        self.tmp = Path(self._scratch.name)
        self.env = {
            "PATH": os.pathsep.join([str(self._ssh_programs()), str(Path(python).parent), os.defpath]),
            "HOME": str(self.home),
            "TMPDIR": str(self.tmp),
            "LANG": "C.UTF-8",
            "XDG_CACHE_HOME": str(downloads.CACHE / "user-cache"),
            "AWS_EC2_METADATA_DISABLED": "true",
            "ANSIBLE_CONFIG": str(self.folder / "ansible.cfg"),
            "ANSIBLE_COLLECTIONS_PATH": str(downloads.this_collection()),
            "ANSIBLE_SSH_CONTROL_PATH_DIR": str(self.tmp / "cp"),
            "ANSIBLE_LOCAL_TEMP": str(self.home / ".ansible/tmp"),
            "ANSIBLE_REMOTE_TEMP": str(self.tmp / "remote"),
            "ANSIBLE_NOCOLOR": "1",
            **(env or {}),
        }
        self.write("ansible.cfg", "")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._scratch.cleanup()

    def _ssh_programs(self):
        """OpenSSH ignores $HOME, so these wrappers point it at this controller's configuration."""
        folder = self.folder / "bin"
        for name in ("ssh", "scp", "sftp"):
            words = shlex.join([str(downloads.program(name)), "-F", str(self.ssh_config)])
            self.write(folder / name, f'#!/bin/sh\nexec {words} "$@"\n').chmod(0o755)
        return folder

    def write(self, name, content):
        """Write text (dedented), or anything else as YAML, below the controller's folder."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(
            textwrap.dedent(content) if isinstance(content, str) else yaml.safe_dump(content, sort_keys=False)
        )
        return path

    def trust(self, *nodes):
        with self.known_hosts.open("a") as file:
            file.writelines(node.known_hosts_line for node in nodes)

    def use_other_collections(self):
        self.env["ANSIBLE_COLLECTIONS_PATH"] += os.pathsep + str(downloads.other_collections())
        self.env["ANSIBLE_COLLECTIONS_ON_ANSIBLE_VERSION_MISMATCH"] = "ignore"

    def processes(self):
        """Return the live processes that this controller has started, orphans too."""
        found = psutil.process_iter(["environ", "cmdline"])
        return [
            each for each in found if (each.info["environ"] or {}).get("ANSIBLE_CONFIG") == self.env["ANSIBLE_CONFIG"]
        ]

    def brokers(self):
        return [
            each for each in self.processes() if any(word.endswith("program.py") for word in each.info["cmdline"] or ())
        ]

    def start(self, tool, *arguments, env=None):
        """Start `ansible-TOOL`, with its output on a pipe. In `env`, None unsets a variable."""
        return subprocess.Popen(
            [self.python, "-m", "ansible", tool, *map(str, arguments)],
            cwd=self.folder,
            env={name: str(value) for name, value in {**self.env, **(env or {})}.items() if value is not None},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run(self, tool, *arguments, env=None, check=True, record=True, timeout=300):
        """Run `ansible-TOOL` to its end. With `record`, the run has an event for each task on each host."""
        log = self.folder / "events.jsonl"
        log.write_text("")
        recorder = {"ANSIBLE_CALLBACK_PLUGINS": Path(__file__).with_name("callbacks"), "RIG_EVENTS": log}
        process = self.start(tool, *arguments, env={**(recorder if record else {}), **(env or {})})
        try:
            output, _ = process.communicate(timeout=timeout)
        finally:
            kill_tree(process)
        assert not check or process.returncode == 0, output
        return Run(process.returncode, output, [json.loads(line) for line in log.read_text().splitlines()])

    def play(self, playbook, *arguments, hosts=None, inventory=None, cfg=None, **options):
        """Run a playbook: a list of plays, YAML text, or a `Path`.

        `hosts` maps names to variables; `inventory` is a whole YAML inventory, or a `Path`. The default is localhost.
        """
        if cfg is not None:
            self.write("ansible.cfg", cfg)
        if not isinstance(playbook, Path):
            playbook = self.write("playbook.yml", playbook)
        if not isinstance(inventory, Path):
            inventory = self.write("inventory.yml", inventory or {"all": {"hosts": hosts or LOCALHOST}})
        return self.run("playbook", "-i", inventory, playbook, *arguments, **options)

    def tasks(self, tasks, *arguments, variables=None, play=None, **options):
        """Run tasks (a list, or YAML text) as one play on all hosts. `play` holds further play keywords."""
        if isinstance(tasks, str):
            tasks = yaml.safe_load(textwrap.dedent(tasks))
        play = {"hosts": "all", "gather_facts": False, "vars": variables or {}, **(play or {}), "tasks": tasks}
        return self.play([play], *arguments, **options)
