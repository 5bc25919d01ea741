"""A real Vault cluster of three nodes with raft storage."""

import contextlib
import json
import os

from .process import free_port, listening, serve, wait_until
from .vault import EVERYTHING, Vault


class Node(Vault):
    """One node. It has the methods of `Vault`, and sends them to its own address."""

    def __init__(self, folder, api_addr=None):
        super().__init__(folder)
        self._port, self._cluster_port = free_port(), free_port()
        self.url = f"http://127.0.0.1:{self._port}"
        self._api_addr = api_addr or self.url

    def start(self):
        (self.folder / "data").mkdir(exist_ok=True)
        listener = {"address": f"127.0.0.1:{self._port}", "cluster_address": f"127.0.0.1:{self._cluster_port}"}
        configuration = {
            "disable_mlock": True,
            "api_addr": self._api_addr,
            "cluster_addr": f"https://127.0.0.1:{self._cluster_port}",
            # The multiplier shortens an election from about twelve seconds to about three.
            "storage": {"raft": {"path": str(self.folder / "data"), "performance_multiplier": "2"}},
            "listener": [{"tcp": {**listener, "tls_disable": True}}],
        }
        (self.folder / "vault.json").write_text(json.dumps(configuration))
        self.process = self._server.enter_context(
            serve(
                [self.program, "server", "-config", self.folder / "vault.json"],
                log=self.folder / "vault.log",
                ready=lambda: listening("127.0.0.1", self._port),
                env={"PATH": os.defpath, "HOME": str(self.folder), "AWS_EC2_METADATA_DISABLED": "true"},
            )
        )

    def kill(self):
        """End the node with SIGKILL."""
        self._server.close()

    @contextlib.contextmanager
    def behind(self, command, settings=""):
        """Run `vault proxy` or `vault agent` in front of this node, and yield its address.

        `settings` is HCL for its `vault` block.
        """
        port = free_port()
        configuration = self.folder / f"{command}{port}.hcl"
        configuration.write_text(
            f"""
            vault {{
              address = "{self.url}"
              {settings}
            }}
            api_proxy {{}}
            listener "tcp" {{
              address = "127.0.0.1:{port}"
              tls_disable = true
            }}
            """
        )
        with serve(
            [self.program, command, "-config", configuration],
            log=configuration.with_suffix(".log"),
            ready=lambda: listening("127.0.0.1", port),
            env={"PATH": os.defpath, "HOME": str(self.folder), "AWS_EC2_METADATA_DISABLED": "true"},
        ):
            yield f"http://127.0.0.1:{port}"

    @property
    def health(self):
        """200 for the active node, 429 for a standby, 503 while sealed, and None if it is not running."""
        return self.request("GET", "sys/health").status_code if self.process.poll() is None else None

    @property
    def serves(self):
        """Whether the node answers a request, itself or by forwarding it."""
        headers = {"X-Vault-Token": self.token}
        reply = self._http.get(f"{self.url}/v1/sys/mounts", headers=headers, allow_redirects=False, timeout=60)
        return reply.status_code == 200


class Cluster:
    """KV v2 at `secret`, KV v1 at `kv`, and AppRole. Any one of the nodes can be lost.

    With `api_addr`, standbys redirect to that address in place of the active node's own.
    """

    def __init__(self, folder, api_addr=None):
        self.nodes = [Node(folder / f"node{number}", api_addr) for number in range(3)]

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            for node in self.nodes:
                stack.callback(node.kill)
                node.start()
            self._form()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _form(self):
        first, *others = self.nodes
        keys = first.write("sys/init", secret_shares=1, secret_threshold=1)
        self._unseal_key = keys["keys"][0]
        for node in self.nodes:
            node.token = keys["root_token"]
        first.write("sys/unseal", key=self._unseal_key)
        self.leader().write("sys/storage/raft/autopilot/configuration", server_stabilization_time="1s")
        for node in others:
            node.write("sys/storage/raft/join", leader_api_addr=first.url)
            node.write("sys/unseal", key=self._unseal_key)
        first.write("sys/mounts/kv", type="kv")
        first.mount_kv2("secret")
        first.write("sys/auth/approle", type="approle")
        first.write("sys/policies/acl/everything", policy=EVERYTHING)
        wait_until(lambda: all(server["voter"] for server in self._servers()), "every node to vote", timeout=120)

    def _servers(self):
        return self.leader().read("sys/storage/raft/configuration")["data"]["config"]["servers"]

    def leader(self):
        return wait_until(lambda: next((node for node in self.nodes if node.health == 200), None), "an active node")

    def standbys(self):
        leader = self.leader()
        return [node for node in self.nodes if node is not leader]

    def heal(self):
        """Restart and unseal what a test has killed or sealed, and wait until every node serves requests."""
        for node in self.nodes:
            if node.health is None:
                node.start()
            if node.health == 503:
                node.write("sys/unseal", key=self._unseal_key)
        wait_until(lambda: all(node.serves for node in self.nodes), "every node to serve")
