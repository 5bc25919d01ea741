"""The demo's world: Vault, an emulated AWS, sshd nodes, and a controller that lacks hvac and boto3."""

import contextlib
import dataclasses
import secrets
from pathlib import Path

from tests.rig import controller
from tests.rig.aws import AWS, Ec2Node
from tests.rig.playbook import Ansible
from tests.rig.sshd import Node, sshd
from tests.rig.vault import Vault

PLAYBOOK = Path(__file__).with_name("site.yml")
WITHDRAWAL = Path(__file__).with_name("withdrawal.yml")
HONEST, IMPOSTOR, LATE, PLAIN = ("web1", "web2", "web3"), "web4", "web5", "rack1"
POLICY = {
    "secret/data/app": ["read", "update"],
    "secret/data/demo-nodes/*": ["create", "read", "update"],
    "secret/metadata/demo-nodes/": ["list"],
}
LOGIN = ("auth_method", "role_id", "secret_id")


@dataclasses.dataclass(frozen=True)
class PlainHost:
    """A host that is no EC2 instance."""

    sshd: Node


@dataclasses.dataclass(frozen=True)
class Stage:
    """The running servers and nodes, and the controller that is to enroll them."""

    aws: AWS
    vault: Vault
    ansible: Ansible
    nodes: dict
    inventory: dict
    env: dict
    """The credentials for AWS and Vault, which a run needs besides `ansible.env`."""
    password: str

    def delivered(self, host, name="password"):
        """Return what a play has left on a node, or None."""
        path = self.nodes[host].sshd.home / "app" / name
        return path.read_text() if path.exists() else None

    def add_late_node(self, folder):
        """Add an instance whose sshd is not up yet. Return the context in which it is."""
        instance = self.aws.launch()
        with sshd(folder, instance.address) as stopped:
            self.nodes[LATE] = Ec2Node(instance, stopped)
        self.inventory["web"]["hosts"][LATE] = self.nodes[LATE].variables
        return sshd(folder, instance.address, port=stopped.port, env=instance.env)

    @contextlib.contextmanager
    def plain_host(self, folder):
        """Run a host outside EC2, for which the inventory gives the host key. Every host now uses the registry."""
        with sshd(folder) as server:
            self.nodes[PLAIN] = PlainHost(server)
            self.inventory["web"]["hosts"][PLAIN] = {
                **server.variables,
                "node_enroll_attestor": "host_key",
                "node_enroll_host_key": server.host_key.read_text().strip(),
                "node_enroll_host_key_files": [str(server.host_key)],
            }
            self.inventory["all"] = {"vars": {"node_enroll_registry": "secret/demo-nodes"}}
            yield

    def installed(self):
        """Return those of hvac and boto3 that the controller's Python can find."""
        question = "*filter(__import__('importlib.util').util.find_spec, ['hvac', 'boto3'])"
        return controller.ask(self.ansible.python, question, self.ansible.env).split()


@contextlib.contextmanager
def stage(folder, aws, vault):
    """Set the stage in `folder`, on servers that are already running."""
    password = secrets.token_urlsafe()
    vault.put("app", {"password": password})
    login = vault.approle(token_policies=[vault.policy(POLICY)])
    env = {
        **aws.env,
        "VAULT_ADDR": vault.url,
        **{f"ANSIBLE_HASHI_VAULT_{name}".upper(): login[f"ansible_hashi_vault_{name}"] for name in LOGIN},
    }
    with contextlib.ExitStack() as stack:
        nodes = {host: stack.enter_context(aws.node(folder / host)) for host in (*HONEST, IMPOSTOR)}
        hosts = {host: node.variables for host, node in nodes.items()}
        # The inventory is stale: its instance's address has passed to another, which even has the same role.
        hosts[IMPOSTOR] |= aws.launch().variables

        ansible = stack.enter_context(
            Ansible(folder / "controller", python=controller.with_user_site(folder / "python"))
        )
        yield Stage(aws, vault, ansible, nodes, {"web": {"hosts": hosts}}, env, password)
