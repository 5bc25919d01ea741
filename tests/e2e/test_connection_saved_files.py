"""Inventories and variable files as people save them give the spec of the clean ones."""

import pytest

from tests.rig.connection import SPEC, show, some, spec_task

EXPECTED = {
    "remote_addr": "127.0.0.3",
    "remote_user": "deploy",
    "port": 2202,
    "timeout": 30,
    "become": True,
    "mitogen_via": "edge",
    "mitogen_ssh_compression": False,
    "mitogen_ssh_keepalive_count": 3,
}
INI = """\
edge
{host} ansible_host=127.0.0.3 ansible_port={port} mitogen_via=edge ansible_become={yes}
[{host}_group]
{host}
[{host}_group:vars]
ansible_user{space}={space}deploy{space}
ansible_timeout{space}={space}30{space}
mitogen_ssh_compression={no}
mitogen_ssh_keepalive_count=3
"""
YAML = """\
ansible_host: 127.0.0.3
ansible_user: {space}deploy{space}
ansible_port: {port}
ansible_timeout: "30"
ansible_become: {yes}
mitogen_via: edge{space}
mitogen_ssh_compression: {no}
mitogen_ssh_keepalive_count: '3'
"""
CLEAN = {"port": "2202", "yes": "true", "no": "false", "space": ""}
FORMS = {
    "clean": {},
    "crlf": {},
    "quoted": {"port": '" 2202"', "yes": '"True"', "no": '"False"'},
    "words": {"yes": "yes", "no": "no"},
    "digits": {"yes": "1", "no": "0"},
    "spaces": {"space": "  "},
}
HOSTS = [f"{kind}_{form}" for kind in ("ini", "yaml") for form in FORMS] + ["yaml_bom"]


@pytest.fixture(scope="module")
def run(module_ansible):
    folder = module_ansible.write("inventory/yaml_hosts", "\n".join(HOSTS[len(FORMS) :])).parent
    (folder / "host_vars").mkdir()
    for form, changes in FORMS.items():
        values, newline = CLEAN | changes, "\r\n" if form == "crlf" else "\n"
        (folder / form).write_text(INI.format(host=f"ini_{form}", **values).replace("\n", newline))
        (folder / f"host_vars/yaml_{form}.yml").write_text(YAML.format(**values).replace("\n", newline))
    (folder / "host_vars/yaml_bom.yml").write_text(YAML.format(**CLEAN), encoding="utf-8-sig")
    tasks = [spec_task("own"), show("lookup", f"lookup('{SPEC}')")]
    return module_ansible.tasks(tasks, inventory=folder, play={"hosts": HOSTS})


@pytest.mark.parametrize("host", HOSTS)
def test_the_values_have_their_types_however_they_are_written(run, host):
    result = run.ok("own", host)
    assert some(result["spec"], EXPECTED) == EXPECTED
    assert [hop["inventory_name"] for hop in result["hops"]] == ["edge"]
    assert run.ok("lookup", host)["msg"] == result["spec"]


def test_sources_have_the_right_line_in_each_kind_of_file(run):
    assert run.ok("own", "ini_crlf")["sources"]["remote_user"].endswith("inventory/crlf:6")
    assert run.ok("own", "ini_crlf")["sources"]["port"].endswith("inventory/crlf:2")
    assert run.ok("own", "yaml_bom")["sources"]["port"].endswith("host_vars/yaml_bom.yml:3")
