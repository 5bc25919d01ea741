"""Real connection and become plugins other than ssh, described from the options that they declare."""

import pytest

from tests.rig.connection import SPEC, show, some, spec_task

MASK = "********"
WINDOWS = {"ansible_host": "127.0.0.2", "ansible_user": "Admin", "ansible_password": "canary-windows"}
CASES = {
    "docker": (
        {"ansible_connection": "community.docker.docker", "ansible_docker_host": "app", "ansible_docker_user": "www"}
        | {"ansible_docker_timeout": "7", "ansible_host": "loses"},
        {"transport": "community.docker.docker", "remote_addr": "app", "remote_user": "www", "timeout": 7},
    ),
    "short_name": (
        {"ansible_connection": "docker"},
        {"transport": "community.docker.docker", "remote_addr": "short_name", "port": None, "ssh_args": []},
    ),
    "kubectl": (
        {"ansible_connection": "kubernetes.core.kubectl", "ansible_kubectl_pod": "api-0"}
        | {"ansible_kubectl_namespace": "prod", "ansible_kubectl_token": "canary-token"}
        | {"ansible_kubectl_kubeconfig": {"users": [{"token": "canary-inline"}]}}
        | {"ansible_kubectl_extra_args": "--v=2 --password canary-a --token=canary-b"},
        {
            "remote_addr": "api-0",
            "extra_args": f"-n prod --kubeconfig {MASK} --token {MASK} --v=2 --password {MASK} --token={MASK}".split(),
        },
    ),
    "pod_by_name": (
        {"ansible_connection": "kubernetes.core.kubectl"},
        {"remote_addr": "pod_by_name", "extra_args": []},
    ),
    "winrm": (
        {"ansible_connection": "winrm", **WINDOWS, "ansible_winrm_connection_timeout": 40}
        | {"ansible_become": True, "ansible_become_method": "runas", "ansible_become_user": "SYSTEM"},
        {"transport": "winrm", "remote_addr": "127.0.0.2", "remote_user": "Admin", "password": MASK, "port": 5986}
        | {"timeout": 40, "become_method": "runas", "become_user": "SYSTEM", "become_exe": None},
    ),
    "psrp": (
        {"ansible_connection": "ansible.builtin.psrp", **WINDOWS, "ansible_psrp_port": "5985"},
        {"transport": "psrp", "password": MASK, "port": 5985, "timeout": 30},
    ),
    "ssm": (
        {"ansible_connection": "community.aws.aws_ssm", "ansible_aws_ssm_instance_id": "i-0123"}
        | {"ansible_aws_ssm_secret_access_key": "canary-aws"},
        {"transport": "amazon.aws.aws_ssm", "remote_addr": "i-0123", "timeout": 60, "remote_user": None},
    ),
    "doas": (
        {"ansible_become": True, "ansible_become_method": "community.general.doas", "ansible_doas_user": "app"}
        | {"ansible_doas_pass": "canary-doas", "ansible_doas_flags": "-n -C 'a b'"},
        {"become_method": "community.general.doas", "become_user": "app", "become_exe": "doas"}
        | {"become_pass": MASK, "sudo_args": ["-n", "-C", "a b"]},
    ),
}


@pytest.fixture(scope="module")
def run(module_ansible):
    module_ansible.use_other_collections()
    # These plugins look for their program when they are made. A run of one would be an attempt to connect.
    for program in ("docker", "kubectl"):
        module_ansible.write(f"bin/{program}", f"#!/bin/sh\ntouch {module_ansible.folder}/ran\n").chmod(0o755)
    tasks = [spec_task("own", effective=True), show("lookup", f"lookup('{SPEC}')")]
    return module_ansible.tasks(tasks, "-vvvvv", hosts={name: variables for name, (variables, _) in CASES.items()})


@pytest.mark.parametrize("host", CASES)
def test_a_plugins_own_options_fill_the_spec(run, host):
    result, expected = run.ok("own", host), CASES[host][1]
    assert some(result["spec"], expected) == expected
    assert "unknown" not in result["sources"].values()
    assert run.ok("lookup", host)["msg"] == result["spec"]


def test_no_plugin_runs_its_program(run, module_ansible):
    assert not (module_ansible.folder / "ran").exists()


def test_no_plugins_secret_reaches_the_most_verbose_output(run):
    assert "canary" not in run.output


def test_every_installed_plugin_can_be_described_without_its_program_or_library(ansible):
    ansible.use_other_collections()
    hosts = {}
    for kind, variable in (("connection", "ansible_connection"), ("become", "ansible_become_method")):
        listing = ansible.run("doc", "--type", kind, "--list_files").output
        names = [line.split()[0] for line in listing.splitlines() if line.rstrip().endswith(".py")]
        hosts |= {f"{kind}-{name}": {variable: name, "ansible_become": True} for name in names}
    assert len(hosts) > 25

    run = ansible.tasks([show("all", f"query('{SPEC}', groups.all)")], hosts=hosts, play={"hosts": "localhost"})
    specs = run.ok("all")["msg"]
    assert [spec["remote_addr"] for spec in specs] == list(hosts)
    assert len({tuple(spec) for spec in specs}) == 1
