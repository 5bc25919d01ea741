"""A real Vault for trying out its engines: it shows its storage, and tasks run in the test's own process."""

import contextlib
import json
import os
from pathlib import Path

import requests
import yaml
from ansible_collections.gatehouse.core.plugins.doc_fragments._vault import ModuleDocFragment
from ansible_collections.gatehouse.core.plugins.plugin_utils._broker.caller import CURRENT, Caller
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault import operations
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.run_state import RunState

from . import downloads
from .process import free_port, listening, serve, wait_until
from .proxy import Server
from .vault import Vault

# Nothing listens on this port of loopback, so an engine that dials it fails at once.
CLOSED = "127.0.0.1:1"
DEFAULT_SETTINGS = {
    name: option["default"]
    for name, option in yaml.safe_load(ModuleDocFragment.DOCUMENTATION)["options"].items()
    if "default" in option
}


class OpenVault(Vault):
    """Serves `sys/raw`, and starts without mounts.

    Its engines are given a proxy that forwards nothing. `outside` holds what they have asked of that proxy.
    """

    def __init__(self, folder, program=None, *, raft=False):
        self.folder, self.program, self._raft = Path(folder), program or downloads.program("vault"), raft
        self._http = requests.Session()
        self._http.trust_env = False
        self.token, self.outside = "", []

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            dead_end = stack.enter_context(DeadEnd(self.outside))
            stack.enter_context(self._serve(dead_end.url))
            keys = self.write("sys/init", secret_shares=1, secret_threshold=1)
            self.token = keys["root_token"]
            self.write("sys/unseal", key=keys["keys"][0])
            wait_until(lambda: self.request("GET", "sys/health").ok, "Vault to be active")
            self._stack = stack.pop_all()
        return self

    def _serve(self, proxy):
        port, cluster = free_port(), f"127.0.0.1:{free_port()}"
        self.url = f"http://127.0.0.1:{port}"
        (self.folder / "plugins").mkdir(parents=True)
        raft = {"raft": {"path": str(self.folder), "performance_multiplier": "1"}}
        configuration = {
            "disable_mlock": True,
            "raw_storage_endpoint": True,
            "plugin_directory": str(self.folder / "plugins"),
            "api_addr": self.url,
            "cluster_addr": f"https://{cluster}",
            "storage": raft if self._raft else {"inmem": {}},
            "listener": [{"tcp": {"address": f"127.0.0.1:{port}", "cluster_address": cluster, "tls_disable": True}}],
        }
        (self.folder / "vault.json").write_text(json.dumps(configuration))
        offline = {"HTTP_PROXY": proxy, "HTTPS_PROXY": proxy, "GCE_METADATA_HOST": CLOSED}
        return serve(
            [self.program, "server", "-config", self.folder / "vault.json"],
            log=self.folder / "vault.log",
            ready=lambda: listening("127.0.0.1", port),
            env={"PATH": os.defpath, "HOME": str(self.folder), "AWS_EC2_METADATA_DISABLED": "true", **offline},
        )

    def mount_afresh(self, mount):
        """Mount an empty engine or auth method, such as `pki` or `auth/jwt`, at the path that is its type."""
        entry = f"sys/{mount}" if mount.startswith("auth/") else f"sys/mounts/{mount}"
        self.request("DELETE", entry)
        if mount == "kv":
            self.mount_kv2(mount)
        else:
            self.write(entry, type=mount.removeprefix("auth/"))

    def data(self, path):
        """Return what a path reads, or None."""
        reply = self.request("GET", path)
        return reply.json()["data"] if reply.status_code == 200 else None

    def storage(self, mount):
        """Return everything that a mount has stored, as a mapping of key to text."""
        is_auth = mount.startswith("auth/")
        entry = self.data("sys/auth" if is_auth else "sys/mounts")[f"{mount.removeprefix('auth/')}/"]
        return dict(self._stored_below(f"sys/raw/{'auth' if is_auth else 'logical'}/{entry['uuid']}/"))

    def _stored_below(self, folder):
        for key in (self.data(f"{folder}?list=true") or {}).get("keys", ()):
            if key.endswith("/"):
                yield from self._stored_below(folder + key)
            else:
                yield folder + key, (self.data(folder + key) or {}).get("value", "")


class DeadEnd(Server):
    """An HTTP proxy that refuses every request, and notes where it was meant to go."""

    def __init__(self, targets):
        def refuse(exchange):
            targets.append(exchange.path)
            exchange.reply(403)

        super().__init__(refuse)


def as_settings(variables):
    """Turn the result of `Vault.approle` or `Vault.variables` into the settings of one task of a `Run`."""
    return {name.removeprefix("ansible_hashi_vault_"): value for name, value in variables.items()}


class Run(RunState):
    """Performs tasks as the broker of one Ansible run does, and notes the paths that they write to."""

    def __init__(self, url, token):
        super().__init__()
        self.writes = []
        self._settings = DEFAULT_SETTINGS | {"url": url, "token": token}

    def notice_write(self, path):
        self.writes.append(path)
        super().notice_write(path)

    def task(self, name, options, *, check=False, caller=None, **settings):
        """Return the task's result, with `warnings`, and with `msg` if it has failed. `settings` are the task's own."""
        item = {"settings": self._settings | settings, "options": options}
        request = {"operation": name, "items": [item], "check_mode": check, "environment": {}}
        worker = CURRENT.set(caller or Caller())
        try:
            outcome = operations.perform(request, self)
        finally:
            CURRENT.reset(worker)
        result = {"msg": outcome["failure"], **outcome["fields"]} if "failure" in outcome else outcome["results"][0]
        return {**result, "warnings": outcome["warnings"]}

    def resource(self, path, data=None, *, check=False, **options):
        """Perform `vault_resource`."""
        defaults = {"state": "present", "update_secrets": "on_create"}
        return self.task("vault_resource", {"path": path, "data": data or {}, **defaults, **options}, check=check)
