"""The demo's play as AWX runs it: two slices at once, each through ansible-runner's transmit, worker and process.

The slices share a home and a temporary directory, which is harder on the broker than a container each.
"""

import base64
import dataclasses
import json
import shlex
import subprocess

import jinja2
import psutil
import pytest
import yaml

from demo.stage import HONEST, IMPOSTOR, PLAYBOOK, stage
from tests.rig import release
from tests.rig.process import kill_tree, wait_until

SLICES = 2
PLAIN_LOOKUP = """
    from ansible.plugins.lookup import LookupBase

    class LookupModule(LookupBase):
        def run(self, terms, variables=None, **kwargs):
            import hvac

            return [hvac.__name__]
"""
JOB = """
    - ansible.builtin.import_playbook: site.yml
    - hosts: localhost
      gather_facts: false
      tasks:
        - name: Use a lookup that needs the callback to find hvac
          ansible.builtin.debug:
            msg: "{{ lookup('plain') }}"
        - name: Arrive
          ansible.builtin.copy: {content: "", dest: "{{ job }}/arrived"}
        - name: Wait for the other slice
          ansible.builtin.wait_for: {path: "{{ job }}/../go", sleep: 1}
"""


@dataclasses.dataclass(frozen=True)
class Outcome:
    scene: object
    events: list
    """Each slice's job events."""
    brokers_of_each: list
    """How many brokers each slice had while both ran."""
    tokens: list
    valid_during: list
    valid_after: list
    left_behind: list


def from_page(language, word):
    [block] = [block for block in release.code_blocks("docs/awx.md", language) if word in block]
    return block


def prepare(scene, number):
    """Write a slice's private data directory as AWX does, with the page's ansible.cfg and credential type."""
    ansible, job = scene.ansible, scene.ansible.folder / f"slice{number}"
    hosts = dict(list(scene.inventory["web"]["hosts"].items())[number::SLICES])
    fields = {name: scene.env[f"ANSIBLE_HASHI_VAULT_{name.upper()}"] for name in ("role_id", "secret_id")}
    injected = {
        name: jinja2.Template(template).render(fields, url=scene.vault.url)
        for name, template in yaml.safe_load(from_page("yaml", "injectors"))["injectors"]["extra_vars"].items()
    }
    # Each slice installs hvac and boto3 for itself.
    env = {**scene.aws.env, "PYTHONUSERBASE": str(job / "python")}
    for name, content in {
        "env/envvars": env,
        "env/extravars": {**injected, "job": str(job)},
        "inventory/hosts.yml": {"web": {"hosts": hosts}},
        "project/ansible.cfg": from_page("ini", "callbacks_enabled"),
        "project/job.yml": JOB,
        "project/lookup_plugins/plain.py": PLAIN_LOOKUP,
        "project/site.yml": PLAYBOOK.read_text(),
    }.items():
        ansible.write(job / "sent" / name, content)
    return job


def start(ansible, job):
    runner = shlex.quote(str(release.TOOLS / "ansible-runner"))
    pipeline = f"{runner} transmit sent -p job.yml -vvv | {runner} worker | {runner} process received"
    env = {name: value for name, value in ansible.env.items() if name != "ANSIBLE_CONFIG"}
    with open(job / "output", "w") as output:
        return subprocess.Popen(
            pipeline, shell=True, cwd=job, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )


def processes(job):
    """Return the command lines of a slice's processes, orphans too, but for the ssh masters that Ansible leaves."""
    return [
        " ".join(each.info["cmdline"] or ())
        for each in psutil.process_iter(["environ", "cmdline", "name"])
        if (each.info["environ"] or {}).get("PYTHONUSERBASE") == str(job / "python") and each.info["name"] != "ssh"
    ]


@pytest.fixture(scope="module")
def outcome(tmp_path_factory, aws, vault):
    with stage(tmp_path_factory.mktemp("awx"), aws, vault) as scene:
        ansible, audit = scene.ansible, vault.watch()
        program = f'#!/bin/sh\nexec {shlex.quote(str(ansible.python))} -m ansible playbook "$@"\n'
        ansible.write("bin/ansible-playbook", program).chmod(0o755)
        jobs = [prepare(scene, number) for number in range(SLICES)]
        pipelines = [start(ansible, job) for job in jobs]
        try:
            for job, pipeline in zip(jobs, pipelines):
                arrived = job / "arrived"
                wait_until(lambda: arrived.exists() or pipeline.poll() is not None, job.name, 300)  # noqa: B023
                assert arrived.exists(), (job / "output").read_text()
            brokers = [sum("program.py" in line for line in processes(job)) for job in jobs]
            tokens = audit.tokens()
            valid_during = list(map(vault.is_valid, tokens))
            ansible.write("go", "")
            for pipeline in pipelines:
                pipeline.wait(300)
        finally:
            for pipeline in pipelines:
                kill_tree(pipeline)

        left = [
            *(line for job in jobs for line in processes(job)),
            *ansible.tmp.glob("gatehouse*"),
            *ansible.home.glob(".ansible/tmp/ansible-local*"),
        ]
        events = [[json.loads(path.read_text()) for path in job.glob("received/**/job_events/*.json")] for job in jobs]
        yield Outcome(scene, events, brokers, tokens, valid_during, list(map(vault.is_valid, tokens)), left)


def data(events, kind):
    return [event["event_data"] for event in events if event["event"] == kind]


def test_each_slice_serves_its_own_hosts_and_the_impostor_gets_nothing(outcome):
    scene = outcome.scene
    recaps = [data(events, "playbook_on_stats")[0] for events in outcome.events]
    assert [sorted(recap["ok"].keys() - {"localhost"}) for recap in recaps] == [["web1", "web3"], ["web2", "web4"]]
    assert [recap["failures"] for recap in recaps] == [{}, {}]
    assert [scene.delivered(host) for host in (*HONEST, IMPOSTOR)] == [*[scene.password] * len(HONEST), None]
    refused = [(each["host"], each["res"]["reason"]) for each in data(outcome.events[1], "runner_on_failed")]
    assert refused == [(IMPOSTOR, "host_mismatch")]


def test_each_slice_has_its_own_broker_and_one_login(outcome):
    assert outcome.brokers_of_each == [1, 1]
    assert len(set(outcome.tokens)) == len(outcome.tokens) == SLICES


def test_a_finished_slice_leaves_no_process_socket_or_token(outcome):
    assert outcome.left_behind == []
    assert (outcome.valid_during, outcome.valid_after) == ([True, True], [False, False])


def test_no_credential_reaches_the_job_events(outcome):
    scene, text = outcome.scene, json.dumps(outcome.events)
    of_nodes = [node.instance.credentials for node in scene.nodes.values()]
    credentials = [
        scene.password,
        base64.b64encode(scene.password.encode()).decode(),
        scene.env["ANSIBLE_HASHI_VAULT_SECRET_ID"],
        scene.aws.controller.secret_key,
        *outcome.tokens,
        *(each.secret_key for each in of_nodes),
        *(each.session_token for each in of_nodes),
        "x-aws-sts ",
    ]
    assert "ESTABLISH SSH CONNECTION" in text
    assert [credential for credential in credentials if credential in text] == []


def test_the_callback_works_beside_the_runners_own(outcome):
    for events in outcome.events:
        assert "hvac" in [each["res"].get("msg") for each in data(events, "runner_on_ok")]
