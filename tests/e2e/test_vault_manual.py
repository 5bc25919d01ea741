"""The recipes and the examples of docs/vault.md."""

import re
import shlex
import subprocess
import urllib.parse
import uuid

import requests
import yaml

from tests.rig import release
from tests.rig.process import free_port, kill_tree
from tests.rig.steps import do, evaluate, local_hosts, value

PAGE = "docs/vault.md"


def test_a_play_uses_the_token_that_an_oidc_login_has_left(ansible, vault):
    """Vault is its own OIDC provider here, and the test plays the browser."""
    name, port = uuid.uuid4().hex, free_port()
    callback = f"http://127.0.0.1:{port}/oidc/callback"
    vault.write(f"identity/oidc/client/{name}", redirect_uris=[callback], assignments=["allow_all"])
    client = vault.read(f"identity/oidc/client/{name}")["data"]
    vault.write(f"identity/oidc/provider/{name}", issuer=vault.url, allowed_client_ids=[client["client_id"]])
    provider = f"identity/oidc/provider/{name}"
    vault.write(f"sys/auth/{name}", type="oidc")
    vault.write(
        f"auth/{name}/config",
        oidc_discovery_url=f"{vault.url}/v1/{provider}",
        oidc_client_id=client["client_id"],
        oidc_client_secret=client["client_secret"],
        default_role="ops",
    )
    vault.write(
        f"auth/{name}/role/ops", user_claim="sub", allowed_redirect_uris=[callback], token_policies="everything"
    )
    role = {key.removeprefix("ansible_hashi_vault_"): item for key, item in vault.approle().items()}
    person = vault.write("auth/approle/login", role_id=role["role_id"], secret_id=role["secret_id"])["auth"]

    [recipe] = [block for block in release.code_blocks(PAGE, "sh") if "oidc" in block]
    here = ["skip_browser=true", f"port={port}", "listenaddress=127.0.0.1", "callbackhost=127.0.0.1"]
    command = [vault.program, *shlex.split(recipe.splitlines()[0])[1:], f"-path={name}", *here]
    env = {"HOME": str(ansible.home), "VAULT_ADDR": vault.url}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as login:
        try:
            link = next(found[0] for line in login.stdout if (found := re.search(r"http\S+/authorize\S+", line)))
            query = urllib.parse.urlsplit(link).query
            granted = vault.request("GET", f"{provider}/authorize?{query}", token=person["client_token"]).json()
            with requests.Session() as browser:
                browser.trust_env = False
                browser.get(callback, params=granted, timeout=60)
            assert login.wait(60) == 0
        finally:
            kill_tree(login)

    run = ansible.tasks([do("who", "vault_read", {"path": "auth/token/lookup-self"})], env={"VAULT_ADDR": vault.url})
    assert run.ok("who")["data"]["data"]["path"] == f"auth/{name}/oidc/callback"


def test_an_address_from_a_fact_is_refused_and_one_from_the_inventory_works(ansible, vault):
    examples = [block for block in release.code_blocks(PAGE, "yaml") if "ansible_hashi_vault_url" in block]
    # The examples' host becomes this Vault: https://vault.DOMAIN:8200 is http://127.0.0.1:PORT.
    port = vault.url.rpartition(":")[2]
    local = [text.replace("https://vault", "http://127").replace("8200", port) for text in examples]
    failing, working = (yaml.safe_load(text.replace("example.com", "0.0.1")) for text in local)
    common = {"ansible_connection": "local", "ansible_python_interpreter": "{{ ansible_playbook_python }}"}
    ansible.write("library/report.sh", """#!/bin/sh\necho '{"ansible_facts": {"ansible_domain": "0.0.1"}}'\n""")
    tasks = [{"report": {}}, evaluate("read", "lookup('gatehouse.core.vault_read', 'sys/seal-status').sealed")]

    run = ansible.tasks(tasks, hosts={"failing": common | failing, "working": common | working})
    assert "ansible_domain is a fact that the host returned" in run.failed("read", "failing")["msg"]
    assert value(run, "read", "working") is False


def test_a_term_that_mixes_a_fact_and_a_setting_is_refused_and_a_keyword_works(ansible, vault):
    [example] = [block for block in release.code_blocks(PAGE, "yaml") if block.startswith("refused:")]
    vault.put("web9", {"user": "app"})
    ansible.write("library/report.sh", """#!/bin/sh\necho '{"ansible_facts": {"ansible_hostname": "web9"}}'\n""")
    tasks = [{"report": {}}, *(evaluate(name, text.strip("{ }")) for name, text in yaml.safe_load(example).items())]

    run = ansible.tasks(tasks, hosts=local_hosts(1), variables=vault.variables() | {"vault_url": vault.url})
    assert "ansible_hostname is a fact" in run.failed("refused", "host0")["msg"]
    assert value(run, "working", "host0") == {"user": "app"}
