"""The manual's playbook that initialises and unseals a new server, as printed."""

import json
import os
import stat

import requests

from tests.rig import cores, downloads, release
from tests.rig.masking import UNMASKED
from tests.rig.process import free_port, listening, serve

[PLAYBOOK] = release.playbooks("docs/vault-init.md")


def test_a_new_server_is_initialised_once_and_unsealed_whenever_it_is_sealed(ansible, tmp_path):
    port, keys, log = free_port(), tmp_path / "keys.json", tmp_path / "audit.log"
    url = f"http://127.0.0.1:{port}"
    configuration = {
        "disable_mlock": True,
        "storage": {"inmem": {}},
        "listener": {"tcp": {"address": f"127.0.0.1:{port}", "tls_disable": True}},
    }
    ansible.write("vault.json", json.dumps(configuration))

    def play(check=True):
        files = ["-e", f"keys_file={keys}", "-e", f"audit_file={log}"]
        return ansible.play(PLAYBOOK, "--diff", "-v", *files, env={"VAULT_ADDR": url, **UNMASKED}, check=check)

    def changed(run):
        return [event["task"] for event in run.events if event["result"].get("changed")]

    with (
        requests.Session() as http,
        serve(
            [downloads.program("vault"), "server", "-config", tmp_path / "vault.json"],
            log=tmp_path / "vault.log",
            ready=lambda: listening("127.0.0.1", port),
            env={"PATH": os.defpath, "HOME": str(tmp_path), "AWS_EC2_METADATA_DISABLED": "true"},
        ),
    ):
        http.trust_env = False
        keys.write_text("the keys of another server")
        assert play(check=False).failed("Create the file for the keys")
        assert not http.get(f"{url}/v1/sys/init").json()["initialized"]
        keys.unlink()

        first = play()
        saved = json.loads(keys.read_text())
        assert http.post(f"{url}/v1/sys/seal", headers={"X-Vault-Token": saved["root_token"]}).ok
        assert changed(play()) == ["Unseal"]
        assert http.get(f"{url}/v1/sys/health").ok
    assert "sys/seal" in log.read_text()
    assert stat.S_IMODE(keys.stat().st_mode) == 0o600
    assert [secret for secret in (saved["root_token"], *saved["keys_base64"]) if secret in first.output] == []
    assert cores.warnings_in(first.output) == []
