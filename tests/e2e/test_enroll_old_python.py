"""A node with Python 3.6, which Red Hat 8 has. ansible-core runs modules there up to its version 2.16."""

import subprocess
from importlib.metadata import version

import pytest

from tests.rig import downloads
from tests.rig.downloads import CHECKOUT
from tests.rig.steps import do

CORE = tuple(int(part) for part in version("ansible-core").split(".")[:2])


@pytest.mark.any_core
def test_all_that_runs_on_a_node_compiles_on_python_3_6():
    modules = [CHECKOUT / f"plugins/modules/{name}.py" for name in ("aws_node_proof", "_node_files")]
    script = "import sys\nfor path in sys.argv[1:]: compile(open(path, 'rb').read(), path, 'exec')"
    files = [*modules, *CHECKOUT.glob("plugins/module_utils/*.py")]
    done = subprocess.run([downloads.python("3.6"), "-c", script, *files], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.skipif(CORE > (2, 16), reason="this ansible-core needs a newer Python on a node")
def test_a_node_with_python_3_6_is_enrolled_and_gets_its_secret_and_certificates(ansible, aws, vault):
    vault.put("old-python", {"password": "grüße"})
    vault.mount_pki("old-python-pki")
    vault.write("sys/mounts/old-python-ssh", type="ssh")
    vault.write("old-python-ssh/config/ca", key_type="ed25519")
    names = {"allowed_domains": "nodes.example", "allow_subdomains": True}
    vault.write("old-python-ssh/roles/node", key_type="ca", allow_host_certificates=True, **names)
    pki = {"mount": "old-python-pki", "role": "any", "key_type": "ec"}
    variables = {
        **vault.variables(),
        "node_enroll_roles": ["web-node"],
        "node_enroll_secrets": [{"path": "secret/old-python", "field": "password", "dest": "~/app/password"}],
        "node_enroll_certificate": {**pki, "dest": "~/app/node.crt", "key_dest": "~/app/node.key"},
        "node_enroll_host_certificate": {"mount": "old-python-ssh", "role": "node", "domain": "nodes.example"},
    }
    wanted = {**pki, "common_name": "old.example.com", "dest": "~/app/tls.crt", "key_dest": "~/app/tls.key"}
    tasks = [{"import_role": {"name": "gatehouse.core.node_enroll"}}, do("certify", "vault_certificate", wanted)]

    with aws.node(ansible.folder / "node") as node:
        hosts = {"web": {**node.variables, "ansible_python_interpreter": str(downloads.python("3.6"))}}
        run = ansible.tasks(tasks * 2, hosts=hosts, variables=variables, env=aws.env)

    assert [(event["status"], event["result"]["changed"]) for event in run.events] == [
        ("ok", True),
        ("ok", True),
        ("ok", False),
        ("ok", False),
    ]
    app = node.sshd.home / "app"
    assert sorted(path.name for path in app.iterdir()) == ["node.crt", "node.key", "password", "tls.crt", "tls.key"]
    assert (app / "password").read_text() == "grüße"
    assert "HostCertificate" in (node.sshd.folder / "sshd_config").read_text()
