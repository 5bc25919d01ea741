"""How requests travel: TLS, proxies, sockets, redirects and retries, and a Vault that misbehaves."""

import codecs
import contextlib
import json
import time

import pytest

from tests.rig import tls
from tests.rig.proxy import Proxy, Server
from tests.rig.steps import do, look_up, value

SECRET = {"user": "app"}
CLOSED = "http://127.0.0.1:1"


def read(name, path="wire", **options):
    return look_up(name, "hashi_vault", f"kv/{path}", **options)


def get(name, environment, **arguments):
    return do(name, "vault_kv1_get", {"path": "wire", **arguments}, environment=environment)


@pytest.fixture(scope="module")
def world(module_ansible, vault):
    ansible = module_ansible
    vault.write("kv/wire", **SECRET)
    stranger = tls.issue(ansible.folder, "stranger")
    ansible.write("authorities/any name.pem", vault.ca.cert.read_text())
    ansible.write("authorities/README", "not a certificate")
    windows = {}
    for name, file in {
        "ca_cert": vault.ca.cert,
        "client_cert": vault.client_cert.cert,
        "client_key": vault.client_cert.key,
    }.items():
        (ansible.home / name).write_bytes(codecs.BOM_UTF8 + file.read_bytes().replace(b"\n", b"\r\n"))
        windows[name] = f"~/{name}"
    ca, pair = str(vault.ca.cert), tls.issue(ansible.folder, "standby", vault.ca)
    client = {"VAULT_CLIENT_CERT": str(vault.client_cert.cert), "VAULT_CLIENT_KEY": str(vault.client_cert.key)}

    def redirect(to):
        return lambda exchange: exchange.reply(307, headers={"Location": to + exchange.path})

    with contextlib.ExitStack() as stack:
        servers = {
            "plain": Proxy(vault.url),
            "proxy": Proxy(vault.url),
            "standby": Server(redirect(vault.tls_url), pair),
            "loop": Server(redirect("")),
            "insecure": Server(lambda exchange: exchange.reply(200, {})),
        }
        servers["downgrade"] = Server(redirect(servers["insecure"].url), pair)
        urls = {name: stack.enter_context(server).url for name, server in servers.items()}
        tasks = [
            read("ca_cert", url=vault.tls_url, ca_cert=ca),
            get("VAULT_CACERT", {"VAULT_CACERT": ca}, url=vault.tls_url),
            get("VAULT_CAPATH", {"VAULT_CAPATH": str(ansible.folder / "authorities")}, url=vault.tls_url),
            get("VAULT_SKIP_VERIFY", {"VAULT_SKIP_VERIFY": "true"}, url=vault.tls_url),
            get("client certificate", client, url=vault.mutual_tls_url, ca_cert=ca),
            read("files from Windows", url=vault.mutual_tls_url, **windows),
            read("socket", url=vault.unix_url),
            read("headers", url=urls["plain"], headers={"X-Team": "operations"}, namespace="root", use_proxy=False),
            read("proxies", url="http://127.0.0.2:1", proxies=urls["proxy"]),
            read("standby", url=urls["standby"], ca_cert=ca),
            do(
                "standby write",
                "vault_write",
                {"path": "kv/via-standby", "data": SECRET, "url": urls["standby"], "ca_cert": ca},
            ),
            read("unknown authority", url=vault.tls_url),
            read("other authority", url=vault.tls_url, ca_cert=str(stranger.cert)),
            read("other name", url=vault.tls_url.replace("127.0.0.1", "localhost"), ca_cert=ca),
            get("garbled VAULT_SKIP_VERIFY", {"VAULT_SKIP_VERIFY": "maybe"}, url=vault.tls_url),
            read("no client certificate", url=vault.mutual_tls_url, ca_cert=ca),
            read("mismatched key", url=vault.mutual_tls_url, **{**windows, "client_key": str(stranger.key)}),
            read("no CA file", url=vault.tls_url, ca_cert="missing.pem"),
            read("empty CA file", url=vault.tls_url, ca_cert="authorities/README"),
            read("https to http", url=vault.url.replace("http", "https")),
            read("http to https", url=vault.tls_url.replace("https", "http"), use_proxy=False),
            read("no socket", url="unix:///missing.sock"),
            read("environment's proxy", url="http://vault.invalid"),
            read("downgrade", url=urls["downgrade"], ca_cert=ca),
            read("loop", url=urls["loop"], use_proxy=False),
        ]
        return ansible.tasks(tasks, variables=vault.variables(), env={"HTTP_PROXY": CLOSED}), servers


@pytest.mark.parametrize("way", ["ca_cert", "files from Windows", "socket", "headers", "proxies", "standby"])
def test_a_lookup_reaches_vault(world, way):
    assert value(world[0], way) == SECRET


@pytest.mark.parametrize("way", ["VAULT_CACERT", "VAULT_CAPATH", "VAULT_SKIP_VERIFY", "client certificate"])
def test_vaults_own_environment_variables_work(world, way):
    assert world[0].ok(way)["secret"] == SECRET


def test_headers_and_the_namespace_are_sent(world):
    (request,) = world[1]["plain"].requests
    assert (request.headers["X-Team"], request.headers["X-Vault-Namespace"]) == ("operations", "root")


def test_a_standbys_redirect_keeps_a_writes_body(world, vault):
    assert vault.read("kv/via-standby")["data"] == SECRET


def test_a_redirect_never_takes_the_token_from_https_to_http(world):
    assert "would travel unencrypted" in world[0].failed("downgrade")["msg"]
    assert world[1]["insecure"].requests == []


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("unknown authority", "is not trusted"),
        ("other authority", "Set ca_cert or VAULT_CACERT"),
        ("other name", "mismatch"),
        ("garbled VAULT_SKIP_VERIFY", "is not trusted"),
        ("no client certificate", "client_cert and client_key"),
        ("mismatched key", "they must belong together"),
        ("no CA file", "missing.pem cannot be read"),
        ("empty CA file", "holds no PEM certificate"),
        ("https to http", "use http://"),
        ("http to https", "Use an https:// address"),
        ("no socket", "No connection to Vault at unix:///missing.sock (No such file"),
        ("environment's proxy", "set use_proxy to false"),
        ("loop", "redirected more than 5 times"),
    ],
)
def test_a_failed_connection_names_its_cause(world, case, message):
    assert message in world[0].failed(case)["msg"]


class TestFaults:
    @pytest.fixture(scope="class", name="world")
    @classmethod
    def world(cls, module_ansible, vault):
        times = []

        def answer(status, body=b"", **headers):
            return lambda exchange: exchange.reply(status, body, headers)

        def limited(exchange):
            times.append(time.monotonic())
            exchange.reply(429, {"errors": ["rate limit quota exceeded"]}, {"Retry-After": "1"})

        def cut_short(exchange):
            status, body = exchange.ask(vault.url)
            exchange.reply(status, body[:20], {"Content-Length": len(body)})
            exchange.close_connection = True

        def applied_then(status, body):
            return lambda exchange: (exchange.ask(vault.url), exchange.reply(status, body))

        def trickle(exchange):
            exchange.reply(200, headers={"Content-Length": 10**6})
            while not exchange.server.stopping.wait(0.2):
                exchange.wfile.write(b" ")

        def endless(exchange):
            exchange.reply(200, headers={"Content-Length": 10**12})
            while True:
                exchange.wfile.write(b" " * 65536)

        def of_size(size):
            body = json.dumps({"data": {"data": SECRET, "metadata": {}}}).encode()
            return lambda exchange: exchange.reply(200, body.ljust(size))

        html = {"Content-Type": "text/html"}
        broken = answer(500, {"errors": ["internal error"]})
        reads = {
            "limited": ([limited, limited], {}),
            "largest": ([of_size(16 << 20)], {}),
            "too large": ([of_size((16 << 20) + 1)], {}),
            "limited for long": ([answer(429, {"errors": []}, **{"Retry-After": "3600"})], {}),
            "limited, no retries": ([limited], {"retries": 0}),
            "broken": ([broken], {}),
            "broken, retried": ([broken, cut_short], {"retries": "2"}),
            "broken, retried quietly": (
                [answer(418, b"")],
                {"retries": {"total": 1, "status_forcelist": [418]}, "retry_action": "ignore"},
            ),
            "cut short": ([cut_short], {}),
            "stalled": ([lambda exchange: exchange.stall()], {"timeout": 1}),
            "trickling": ([trickle], {"timeout": 1}),
            "endless": ([endless], {}),
            "deep": ([answer(200, b'{"data":' * 500 + b"1" + b"}" * 500)], {}),
            "html": ([answer(200, b"<html>Sign in</html>", **html)], {}),
            "html 404": ([answer(404, b"<html>Not found</html>", **html)], {}),
            "foreign 404": ([answer(404, {"message": "no route"})], {}),
        }
        writes = {
            "write cut short": ([cut_short], {"retries": 3}),
            "write behind a gateway": ([applied_then(502, b"Bad gateway")], {"retries": 3}),
            "write behind a balancer": ([applied_then(503, b"No upstream")], {"retries": 3}),
            "write limited": ([answer(429, {"errors": []})], {}),
            "write repeated on request": ([cut_short], {"retries": {"total": 1, "allowed_methods": ["POST"]}}),
            "write repeated like any method": ([cut_short], {"retries": {"total": 1, "allowed_methods": None}}),
        }
        faults, tasks = {}, []
        for number, (name, (answers, options)) in enumerate(reads.items()):
            vault.put(f"fault{number}", SECRET)
            faults[f"/data/fault{number}"] = answers
            tasks.append(look_up(name, "vault_secret", f"secret/fault{number}", default="wrong", **options))
        for name, (answers, options) in writes.items():
            faults[name.replace(" ", "%20")] = answers
            tasks.append(do(name, "vault_kv2_write", {"path": name, "data": SECRET, **options}))
        faults["/sys/tools/text"] = [answer(200, b"plain words", **{"Content-Type": "text/plain"})]
        tasks.append(do("text", "vault_write", {"path": "sys/tools/text"}))
        deep = "{{ ('{\"a\":' * 70 ~ '1' ~ '}' * 70) | from_json }}"
        tasks.append(do("deep write", "vault_write", {"path": "kv/deep", "data": deep}))

        with Proxy(vault.url, faults) as proxy:
            return module_ansible.tasks(
                tasks, variables={**vault.variables(), "ansible_hashi_vault_url": proxy.url}
            ), times

    def test_a_429_is_retried_after_the_pause_that_it_asks_for(self, world):
        run, times = world
        assert value(run, "limited") == SECRET
        assert times[1] - times[0] >= 1

    def test_a_reply_at_the_size_limit_is_read(self, world):
        assert value(world[0], "largest") == SECRET

    def test_retries_cover_reads_and_warn_unless_told_not_to(self, world):
        run, _ = world
        assert value(run, "broken, retried") == value(run, "broken, retried quietly") == SECRET
        assert [len(run.ok(name)["warnings"]) for name in ("broken, retried", "broken, retried quietly")] == [2, 0]

    @pytest.mark.parametrize(
        ("case", "message"),
        [
            ("limited for long", "asks for a pause of 3600 seconds"),
            ("limited, no retries", "is limiting requests (429)"),
            ("broken", "(500): internal error"),
            ("cut short", "was cut before the reply was whole"),
            ("stalled", "did not answer within 1 seconds"),
            ("trickling", "did not answer within 1 seconds"),
            ("too large", "over the limit of 16 MiB"),
            ("endless", "over the limit of 16 MiB"),
            ("deep", "nested more than 64 levels"),
            ("deep write", "nested more than 64 levels"),
            ("html", "status 200 and text/html that is not Vault's JSON"),
            ("html 404", "status 404 and text/html"),
            ("foreign 404", "not Vault's JSON"),
        ],
    )
    def test_a_fault_is_an_error_with_its_cause_and_never_the_default(self, world, case, message):
        assert message in world[0].failed(case)["msg"]

    @pytest.mark.parametrize("case", ["write cut short", "write behind a gateway", "write behind a balancer"])
    def test_a_write_that_may_have_been_applied_is_not_sent_again(self, world, vault, case):
        assert "may have been applied" in world[0].failed(case)["msg"]
        assert vault.read(f"secret/metadata/{case}")["data"]["current_version"] == 1

    @pytest.mark.parametrize(
        ("case", "version"),
        [("write limited", 1), ("write repeated on request", 2), ("write repeated like any method", 2)],
    )
    def test_a_write_is_sent_again_if_it_was_not_processed_or_the_user_says_so(self, world, case, version):
        assert world[0].ok(case)["raw"]["data"]["version"] == version

    def test_a_writes_reply_that_is_not_json_is_text_with_a_warning(self, world):
        result = world[0].ok("text")
        assert (result["data"], len(result["warnings"])) == ("plain words", 1)


def test_only_the_settings_add_to_a_request_and_neither_netrc_nor_a_cookie_does(ansible):
    ansible.write("home/.netrc", "machine 127.0.0.1 login from password netrc\n").chmod(0o600)
    with Server(lambda exchange: exchange.reply(200, {"data": {}}, {"Set-Cookie": "who=first"})) as server:
        urls = [server.url, server.url, server.url.replace("//", "//user:door@")]
        run = ansible.tasks([look_up(f"read {n}", "vault_read", "a", url=url, token="t") for n, url in enumerate(urls)])
    assert [value(run, f"read {n}") for n in range(3)] == [{"data": {}}] * 3
    sent = [(request.headers["Authorization"], request.headers["Cookie"]) for request in server.requests]
    assert sent == [(None, None), (None, None), ("Basic dXNlcjpkb29y", None)]
