"""A real Vault server, with its audit log as the count of what it was asked."""

import contextlib
import json
import os
import re
import tempfile
import uuid
from pathlib import Path

import requests

from . import downloads, tls
from .process import free_port, listening, serve, wait_until

EVERYTHING = 'path "*" { capabilities = ["create", "read", "update", "patch", "delete", "list", "sudo"] }'


class Vault:
    """KV v2 at `secret`, KV v1 at `kv` and AppRole, served at `url`, `tls_url`, `mutual_tls_url` and `unix_url`."""

    def __init__(self, folder, program=None):
        self.folder = Path(folder)
        self.program = program or downloads.program("vault")
        self.folder.mkdir(parents=True, exist_ok=True)
        self.ca = tls.issue(self.folder, "ca")
        self.client_cert = tls.issue(self.folder, "client", self.ca)
        self._audit_log = self.folder / "audit.log"
        self._http = requests.Session()
        self._http.trust_env = False
        self._stack = contextlib.ExitStack()
        self._server = contextlib.ExitStack()
        self.token = ""

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            stack.enter_context(self.uninitialised())
            keys = self.write("sys/init", secret_shares=1, secret_threshold=1)
            self._unseal_key, self.token = keys["keys"][0], keys["root_token"]
            self.unseal()
            self.write("sys/mounts/kv", type="kv")
            self.mount_kv2("secret")
            self.write("sys/auth/approle", type="approle")
            self.write("sys/policies/acl/everything", policy=EVERYTHING)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    @contextlib.contextmanager
    def uninitialised(self):
        """Run the server as it is after its first start."""
        with tempfile.TemporaryDirectory(prefix="rig") as sockets, self._server:
            self._configure(Path(sockets, "vault.sock"))
            self._start()
            yield self

    def _configure(self, socket):
        self._port, tls_port, mutual_port = free_port(), free_port(), free_port()
        self.url = f"http://127.0.0.1:{self._port}"
        self.tls_url = f"https://127.0.0.1:{tls_port}"
        self.mutual_tls_url = f"https://127.0.0.1:{mutual_port}"
        self.unix_url = f"unix://{socket}"
        server = tls.issue(self.folder, "server", self.ca)
        pair = f'tls_cert_file = "{server.cert}"\ntls_key_file = "{server.key}"'
        (self.folder / "vault.hcl").write_text(
            f"""
            disable_mlock = true
            disable_clustering = true
            storage "file" {{ path = "{self.folder}/data" }}
            listener "tcp" {{
              address = "127.0.0.1:{self._port}"
              tls_disable = true
            }}
            listener "tcp" {{
              address = "127.0.0.1:{tls_port}"
              {pair}
            }}
            listener "tcp" {{
              address = "127.0.0.1:{mutual_port}"
              {pair}
              tls_require_and_verify_client_cert = true
              tls_client_ca_file = "{self.ca.cert}"
            }}
            listener "unix" {{ address = "{socket}" }}
            """
        )

    def _start(self):
        self.process = self._server.enter_context(
            serve(
                [self.program, "server", "-config", self.folder / "vault.hcl"],
                log=self.folder / "vault.log",
                ready=lambda: listening("127.0.0.1", self._port),
                env={"PATH": os.defpath, "HOME": str(self.folder), "AWS_EC2_METADATA_DISABLED": "true"},
            )
        )

    def unseal(self):
        self.write("sys/unseal", key=self._unseal_key)
        wait_until(lambda: self.request("GET", "sys/health").ok, "Vault to be active")
        if not self._audit_log.exists():
            self.audit(True)

    def audit(self, on):
        """The log is what `watch` reads. Writing it is most of what a read costs Vault."""
        options = {"file_path": str(self._audit_log), "log_raw": "true"}
        self._json("POST" if on else "DELETE", "sys/audit/file", {"type": "file", "options": options})

    def restart(self):
        self._server.close()
        self._start()
        self.unseal()

    def request(self, method, path, body=None, token=None, headers=None):
        headers = {"X-Vault-Token": token or self.token, "User-Agent": "rig", **(headers or {})}
        return self._http.request(method, f"{self.url}/v1/{path}", json=body, headers=headers, timeout=60)

    def _json(self, method, path, body=None):
        response = self.request(method, path, body)
        assert response.ok, f"{method} {path}: {response.text}"
        return response.json() if response.content else {}

    def read(self, path):
        return self._json("GET", path)

    def write(self, path, /, **body):
        return self._json("POST", path, body)

    def mount_kv2(self, mount):
        self.write(f"sys/mounts/{mount}", type="kv", options={"version": "2"})
        wait_until(lambda: self.request("POST", f"{mount}/config", {}).ok, "the KV engine")

    def put(self, path, data):
        """Store a secret in the KV v2 mount `secret`."""
        self.write(f"secret/data/{path}", data=data)

    def get(self, path):
        return self.read(f"secret/data/{path}")["data"]["data"]

    def policy(self, rules):
        """Return the name of a new policy, from a mapping of path to capabilities."""
        name = uuid.uuid4().hex
        text = json.dumps({"path": {path: {"capabilities": allowed} for path, allowed in rules.items()}})
        self.write(f"sys/policies/acl/{name}", policy=text)
        return name

    def approle(self, **role):
        """Return the Ansible variables that log in as a new AppRole. By default it may do everything."""
        path = f"auth/approle/role/{uuid.uuid4().hex}"
        self.write(path, **{"token_policies": ["everything"], **role})
        return {
            "ansible_hashi_vault_url": self.url,
            "ansible_hashi_vault_auth_method": "approle",
            "ansible_hashi_vault_role_id": self.read(f"{path}/role-id")["data"]["role_id"],
            "ansible_hashi_vault_secret_id": self.write(f"{path}/secret-id")["data"]["secret_id"],
        }

    def variables(self, **token):
        """Return the Ansible variables that use a new token. By default it may do everything."""
        created = self.write("auth/token/create", **{"policies": ["everything"], **token})
        return {"ansible_hashi_vault_url": self.url, "ansible_hashi_vault_token": created["auth"]["client_token"]}

    def mount_pki(self, mount, **role):
        """Mount a certificate authority with the role `any`."""
        self.write(f"sys/mounts/{mount}", type="pki", config={"max_lease_ttl": "8760h"})
        self.write(f"{mount}/root/generate/internal", common_name="Rig CA", key_type="ec", ttl="8760h")
        self.write(f"{mount}/roles/any", **{"allow_any_name": True, "key_type": "ec", "ttl": "1h", **role})

    @contextlib.contextmanager
    def middleman(self, command, *, own_token=None, cache=False):
        """Run `vault proxy` or `vault agent`, and yield its address and token. `own_token` is `use_auto_auth_token`."""
        role, folder, port = self.approle(), Path(tempfile.mkdtemp(dir=self.folder)), free_port()
        for name in ("role_id", "secret_id"):
            (folder / name).write_text(role[f"ansible_hashi_vault_{name}"])
        files = {f"{name}_file_path": str(folder / name) for name in ("role_id", "secret_id")}
        sink = {"type": "file", "config": {"path": str(folder / "token")}}
        configuration = {
            "vault": {"address": self.url},
            "listener": [{"tcp": {"address": f"127.0.0.1:{port}", "tls_disable": True}}],
            "auto_auth": {"method": [{"type": "approle", "config": files}], "sinks": [{"sink": sink}]},
            "api_proxy": {"use_auto_auth_token": own_token or False},
            **({"cache": {}} if cache else {}),
        }
        (folder / "config.json").write_text(json.dumps(configuration))
        with serve(
            [self.program, command, "-config", folder / "config.json"],
            log=folder / "log",
            ready=lambda: (folder / "token").exists() and listening("127.0.0.1", port),
            env={"PATH": os.defpath, "HOME": str(folder), "AWS_EC2_METADATA_DISABLED": "true"},
        ):
            yield f"http://127.0.0.1:{port}", (folder / "token").read_text()

    def is_valid(self, token):
        return self.request("POST", "auth/token/lookup", {"token": token}).ok

    def watch(self):
        """Return a view of the requests that Vault answers from now on."""
        return Audit(self._audit_log)


class Audit:
    def __init__(self, log):
        self._log, self._start = log, log.stat().st_size

    def entries(self):
        with self._log.open("rb") as log:
            log.seek(self._start)
            entries = [json.loads(line) for line in log if line.endswith(b"\n")]
        return [entry for entry in entries if entry["type"] == "response"]

    def paths(self):
        return [entry["request"]["path"] for entry in self.entries()]

    def logins(self):
        return [entry for entry in self.entries() if re.match(r"auth/[^/]+/login", entry["request"]["path"])]

    def tokens(self):
        """Return the tokens that logins were given."""
        return [entry["auth"]["client_token"] for entry in self.logins() if not entry.get("error")]
