"""Where `vault kv get` works with an environment and a home, so do we, and where it distrusts a server, so do we."""

import contextlib
import json
import os
import select
import socket
import socketserver
import subprocess
import threading

import pytest

from tests.rig import downloads, tls
from tests.rig.playbook import Ansible
from tests.rig.process import free_port
from tests.rig.proxy import Proxy, Server
from tests.rig.steps import do, look_up, value

pytestmark = pytest.mark.any_core

SECRET = {"user": "app"}
GET = {"path": "command"}
WORKING = (
    *("VAULT_ADDR", "socket", "VAULT_AGENT_ADDR", "agent's token", "VAULT_NAMESPACE", "empty variables"),
    *("VAULT_CACERT", "VAULT_CAPATH", "VAULT_CACERT_BYTES", "issuing CA", "SSL_CERT_FILE", "SSL_CERT_DIR"),
    *("VAULT_SKIP_VERIFY", "VAULT_TLS_SERVER_NAME", "VAULT_CLIENT_CERT", "VAULT_PROXY_ADDR", "VAULT_HTTP_PROXY"),
    *("socks", "VAULT_HEADERS", "VAULT_MFA", "VAULT_MAX_RETRIES", "VAULT_CLIENT_TIMEOUT", "redirect"),
)
FAILING = (
    *("unknown authority", "VAULT_CACERT beside SSL_CERT_FILE", "other name", "wrong VAULT_TLS_SERVER_NAME"),
    *("VAULT_DISABLE_REDIRECTS", "short VAULT_CLIENT_TIMEOUT", "no token"),
)


def command(environment):
    """Return the secret as the real command reads it, or None."""
    words = [downloads.program("vault"), "kv", "get", "-format=json", "secret/command"]
    environment = {"PATH": os.defpath, "AWS_EC2_METADATA_DISABLED": "true", **environment}
    done = subprocess.run(words, env=environment, capture_output=True, stdin=subprocess.DEVNULL, check=False)
    return None if done.returncode else json.loads(done.stdout)["data"]["data"]


@contextlib.contextmanager
def socks_proxy(port):
    """A SOCKS 5 server that takes any host's name for this port of loopback."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            for answer in (b"\5\0", b"\5\0\0\1" + bytes(6)):
                self.request.recv(300)
                self.request.sendall(answer)
            with socket.create_connection(("127.0.0.1", port)) as upstream:
                other = {upstream: self.request, self.request: upstream}
                while data := (source := select.select(other, [], [])[0][0]).recv(65536):
                    other[source].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"socks5h://127.0.0.1:{server.server_address[1]}"
        server.shutdown()


@pytest.fixture(scope="module", autouse=True)
def secret(vault):
    vault.put("command", SECRET)


@pytest.fixture(scope="module")
def world(module_ansible, vault):
    """Each environment is given to the command, and to a task of one play."""
    ansible, folder, ca = module_ansible, module_ansible.folder, str(vault.ca.cert)
    ansible.write("authorities/any name", vault.ca.cert.read_text())
    issuing = tls.issue(folder, "issuing", vault.ca, is_authority=True)
    stranger = str(tls.issue(folder, "stranger").cert)
    failures = set()

    def demand(header, wanted):
        return lambda exchange: exchange.reply(
            *(
                exchange.ask(vault.url)
                if exchange.headers.get(header, "").rstrip("/") == wanted
                else (400, {"errors": [header]})
            )
        )

    def fail_every_other(exchange):
        failures.symmetric_difference_update([exchange.path])
        exchange.reply(*((502, b"") if exchange.path in failures else exchange.ask(vault.url)))

    with contextlib.ExitStack() as stack:

        def url(server):
            return stack.enter_context(server).url

        named = url(Proxy(vault.url, tls_pair=tls.issue(folder, "named", vault.ca, host="vault.test")))
        standby = url(Server(lambda exchange: exchange.reply(307, headers={"Location": vault.url + exchange.path})))
        agent, proxy = stack.enter_context(vault.middleman("agent", own_token=True))[0], url(Proxy(vault.url))
        secure, far = {"VAULT_ADDR": vault.tls_url}, {"VAULT_ADDR": "http://vault.invalid"}
        empty = dict.fromkeys(("VAULT_CACERT", "VAULT_CLIENT_TIMEOUT", "VAULT_MAX_RETRIES", "VAULT_PROXY_ADDR"), "")
        pair = {"VAULT_CLIENT_CERT": str(vault.client_cert.cert), "VAULT_CLIENT_KEY": str(vault.client_cert.key)}
        compared = {
            "VAULT_ADDR": {"VAULT_ADDR": vault.url + "/"},
            "socket": {"VAULT_ADDR": vault.unix_url},
            "VAULT_AGENT_ADDR": {"VAULT_ADDR": "", "VAULT_AGENT_ADDR": agent},
            "agent's token": {"VAULT_ADDR": agent, "VAULT_TOKEN": ""},
            "VAULT_NAMESPACE": {
                "VAULT_ADDR": url(Server(demand("X-Vault-Namespace", "ops"))),
                "VAULT_NAMESPACE": "ops",
            },
            "empty variables": {**secure, **empty, "VAULT_CAPATH": str(folder / "authorities")},
            "VAULT_CACERT": {**secure, "VAULT_CACERT": ca},
            "VAULT_CAPATH": {**secure, "VAULT_CAPATH": str(folder / "authorities")},
            "VAULT_CACERT_BYTES": {**secure, "VAULT_CACERT_BYTES": vault.ca.cert.read_text()},
            "issuing CA": {
                "VAULT_ADDR": url(Proxy(vault.url, tls_pair=tls.issue(folder, "issued", issuing))),
                "VAULT_CACERT": str(issuing.cert),
            },
            "SSL_CERT_FILE": {**secure, "SSL_CERT_FILE": ca, "REQUESTS_CA_BUNDLE": stranger},
            "SSL_CERT_DIR": {**secure, "SSL_CERT_DIR": f"{folder}/missing:{folder}/authorities"},
            "VAULT_SKIP_VERIFY": {**secure, "VAULT_SKIP_VERIFY": "T"},
            "VAULT_TLS_SERVER_NAME": {"VAULT_ADDR": named, "VAULT_CACERT": ca, "VAULT_TLS_SERVER_NAME": "vault.test"},
            "VAULT_CLIENT_CERT": {"VAULT_ADDR": vault.mutual_tls_url, "VAULT_CACERT": ca, **pair},
            "VAULT_PROXY_ADDR": {**far, "VAULT_PROXY_ADDR": proxy},
            "VAULT_HTTP_PROXY": {**far, "VAULT_HTTP_PROXY": proxy},
            "socks": {**far, "VAULT_PROXY_ADDR": stack.enter_context(socks_proxy(int(vault.url.rpartition(":")[2])))},
            "VAULT_HEADERS": {
                "VAULT_ADDR": url(Server(demand("X-Door", "a b"))),
                "VAULT_HEADERS": ' {"x-door": "a b"}',
            },
            "VAULT_MFA": {"VAULT_ADDR": url(Server(demand("X-Vault-MFA", "totp:1"))), "VAULT_MFA": "totp:1"},
            "VAULT_MAX_RETRIES": {"VAULT_ADDR": url(Server(fail_every_other)), "VAULT_MAX_RETRIES": "1"},
            "VAULT_CLIENT_TIMEOUT": {"VAULT_CLIENT_TIMEOUT": "1m30s"},
            "redirect": {"VAULT_ADDR": standby},
            "unknown authority": secure,
            "VAULT_CACERT beside SSL_CERT_FILE": {**secure, "VAULT_CACERT": stranger, "SSL_CERT_FILE": ca},
            "other name": {"VAULT_ADDR": named, "VAULT_CACERT": ca},
            "wrong VAULT_TLS_SERVER_NAME": {**secure, "VAULT_CACERT": ca, "VAULT_TLS_SERVER_NAME": "vault.test"},
            "VAULT_DISABLE_REDIRECTS": {"VAULT_ADDR": standby, "VAULT_DISABLE_REDIRECTS": "true"},
            "short VAULT_CLIENT_TIMEOUT": {"VAULT_ADDR": url(Proxy(vault.url, delay=4)), "VAULT_CLIENT_TIMEOUT": "1s"},
            "no token": {"VAULT_TOKEN": ""},
        }
        closed, without = f"http://127.0.0.1:{free_port()}", {"VAULT_ADDR": "", "VAULT_TOKEN": ""}
        ours = {
            "REQUESTS_CA_BUNDLE": {**secure, "REQUESTS_CA_BUNDLE": ca},
            "VAULT_ADDR above VAULT_AGENT_ADDR": {"VAULT_AGENT_ADDR": closed},
            "BAO": {**without, "BAO_ADDR": vault.tls_url, "BAO_TOKEN": vault.token, "BAO_CACERT": ca},
            "VAULT above BAO": {"BAO_ADDR": vault.url + "/", "BAO_TOKEN": "other"},
            "two addresses": {"BAO_ADDR": closed},
            "token of the other address": {"VAULT_TOKEN": "", "BAO_ADDR": closed, "BAO_TOKEN": vault.token},
        }
        usual = {"VAULT_ADDR": vault.url, "VAULT_TOKEN": vault.token}
        theirs = {name: command({"HOME": str(ansible.home), **usual, **env}) for name, env in compared.items()}
        tasks = [do(name, "vault_kv2_get", GET, environment=env) for name, env in (compared | ours).items()]
        return ansible.tasks(tasks, env=usual), theirs


@pytest.mark.parametrize("case", WORKING)
def test_both_read_the_secret(world, case):
    run, theirs = world
    assert run.ok(case)["secret"] == theirs[case] == SECRET


@pytest.mark.parametrize("case", FAILING)
def test_both_fail(world, case):
    run, theirs = world
    assert theirs[case] is None
    assert run.failed(case)["reason"] == ("bad_token" if case == "no token" else "unreachable")


@pytest.mark.parametrize("case", ["REQUESTS_CA_BUNDLE", "VAULT_ADDR above VAULT_AGENT_ADDR", "BAO", "VAULT above BAO"])
def test_further_variables_work_below_those_of_vault(world, case):
    result = world[0].ok(case)
    assert (result["secret"], result["warnings"]) == (SECRET, [])


def test_where_openbaos_address_differs_there_is_a_warning_and_its_token_is_not_sent(world):
    assert "VAULT_ADDR and BAO_ADDR differ" in world[0].ok("two addresses")["warnings"][0]
    assert "There is no Vault token" in world[0].failed("token of the other address")["msg"]


@pytest.mark.parametrize("case", ["token helper", "VAULT_CONFIG_PATH", "token file"])
def test_a_lookup_takes_the_token_and_the_route_that_the_command_takes(tmp_path, vault, case):
    with Ansible(tmp_path) as ansible, Server(lambda exchange: exchange.reply(502)) as proxy:
        env = {"VAULT_ADDR": vault.tls_url, "SSL_CERT_FILE": str(vault.ca.cert), "VAULT_TOKEN": ""}
        if case == "token file":
            env |= {"VAULT_ADDR": vault.url, "HTTP_PROXY": proxy.url}
        script = (
            f'#!/bin/sh\necho >>{tmp_path}/runs\n[ "$1 $VAULT_ADDR" = "get {vault.tls_url}" ] && printf {vault.token}'
        )
        helper = ansible.write("my helper", script)
        helper.chmod(0o755)
        ansible.write("home/.vault-token", vault.token if case == "token file" else "stale")
        if case == "token helper":
            ansible.write("home/.vault", f'# token_helper = "/old"\ntoken_helper = "{helper}"\n')
        if case == "VAULT_CONFIG_PATH":
            env[case] = str(ansible.write("vault.json", json.dumps({"token_helper": str(helper)})))

        run = ansible.tasks([look_up(name, "vault_secret", "secret/command") for name in "ab"], env=env)
        assert case == "token file" or (tmp_path / "runs").read_text() == "\n"
        assert value(run, "a") == value(run, "b") == command({"HOME": str(ansible.home), **env}) == SECRET
        assert proxy.requests == []


def test_a_token_helper_that_fails_and_a_missing_pysocks_are_named(ansible, vault):
    helper = ansible.write("helper", "#!/bin/sh\necho hush-hush; exit 3\n")
    helper.chmod(0o755)
    ansible.write("home/.vault", f'token_helper = "{helper}"')
    ansible.write("site/socks.py", "raise ImportError('not here')")
    socks = {"proxies": f"socks5h://127.0.0.1:{free_port()}", "token": vault.token}
    tasks = [do("helper", "vault_kv2_get", GET), do("socks", "vault_kv2_get", {**GET, **socks})]
    run = ansible.tasks(tasks, env={"VAULT_ADDR": vault.url, "PYTHONPATH": ansible.folder / "site"})
    assert f"The token helper {helper} failed" in run.failed("helper")["msg"]
    assert "hush" not in run.output
    assert "PySocks" in run.failed("socks")["msg"]
