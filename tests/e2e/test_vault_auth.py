"""Each auth method logs in: to a real Vault where its provider can run here, else to a server that records it."""

import json
import time
import urllib.parse

import jwt
import pytest
from cryptography.hazmat.primitives import serialization

from tests.rig import ldap, tls
from tests.rig.missing import skip_or_fail
from tests.rig.proxy import Server
from tests.rig.steps import call, do, evaluate, look_up, value

SECRET = {"user": "app"}
POLICY = {"token_policies": ["everything"]}
SERVICE_ACCOUNT = "system:serviceaccount:jobs:runner"


def read(name, **options):
    return look_up(name, "vault_secret", "secret/auth", **options)


def signer(folder):
    """Return a function that signs claims, and the PEM key that checks them."""
    key = serialization.load_pem_private_key(tls.issue(folder, "jwt").key.read_bytes(), None)
    public = key.public_key().public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
    return lambda **claims: jwt.encode(
        {"nbf": int(time.time()) - 5, "exp": int(time.time()) + 900, **claims}, key, "ES256"
    ), public.decode()


@pytest.fixture(scope="module")
def run(module_ansible, vault, aws):
    folder = module_ansible.folder
    vault.put("auth", SECRET)
    for mount, method in {
        "people": "userpass",
        "jwt": "jwt",
        "cert": "cert",
        "aws": "aws",
        "kubernetes": "kubernetes",
    }.items():
        vault.write(f"sys/auth/{mount}", type=method)
    vault.write("auth/people/users/ops", password=" two words ", **POLICY)

    sign, public_key = signer(folder)
    vault.write("auth/jwt/config", jwt_validation_pubkeys=[public_key])
    vault.write("auth/jwt/role/ci", role_type="jwt", user_claim="sub", bound_subject="ci", **POLICY)
    vault.write("auth/cert/certs/ops", certificate=vault.ca.cert.read_text(), **POLICY)
    cert = {"auth_method": "cert", "url": vault.tls_url, "role_id": "ops"}
    cert |= {"cert_auth_public_key": str(vault.client_cert.cert), "cert_auth_private_key": str(vault.client_cert.key)}

    allowed, other = aws.user(), aws.user()
    keys = {"access_key": aws.controller.access_key, "secret_key": aws.controller.secret_key}
    vault.write(
        "auth/aws/config/client",
        **keys,
        sts_endpoint=aws.url,
        iam_endpoint=aws.url,
        endpoint=aws.url,
        iam_server_id_header_value="vault.test",
    )
    vault.write(
        "auth/aws/role/ops",
        auth_type="iam",
        bound_iam_principal_arn=[allowed.arn],
        resolve_aws_unique_ids=False,
        **POLICY,
    )
    iam = {"auth_method": "aws_iam", "role_id": "ops", "aws_iam_server_id": "vault.test"}
    module_ansible.write(
        "home/.aws/credentials",
        f"[ops]\naws_access_key_id={allowed.access_key}\naws_secret_access_key={allowed.secret_key}\n",
    )
    iam_task = {"path": "auth", **iam}

    account = {"namespace": "jobs", "serviceaccount": {"name": "runner", "uid": "1"}}
    pod_token = sign(sub=SERVICE_ACCOUNT, aud=["vault"], **{"kubernetes.io": account})
    module_ansible.write("home/pod-token", f"{pod_token}\n")

    def review(exchange):
        known = json.loads(exchange.seen.body)["spec"]["token"] == pod_token
        status = {"authenticated": known, "audiences": ["vault"], "user": {"username": SERVICE_ACCOUNT, "uid": "1"}}
        exchange.reply(201, {"kind": "TokenReview", "apiVersion": "authentication.k8s.io/v1", "status": status})

    with Server(review, tls.issue(folder, "cluster", vault.ca)) as cluster:
        vault.write(
            "auth/kubernetes/config",
            kubernetes_host=cluster.url,
            kubernetes_ca_cert=vault.ca.cert.read_text(),
            disable_local_ca_jwt=True,
        )
        vault.write(
            "auth/kubernetes/role/job",
            bound_service_account_names=["runner"],
            bound_service_account_namespaces=["jobs"],
            audience="vault",
            **POLICY,
        )
        tasks = [
            read("token", token=vault.token),
            {**read("approle"), "vars": vault.approle()},
            read("userpass", auth_method="userpass", mount_point="people", username="ops", password=" two words "),
            read("jwt", auth_method="jwt", role_id="ci", jwt=sign(sub="ci")),
            read("cert", **cert, ca_cert=str(vault.ca.cert)),
            read("cert without validation", **cert, validate_certs=False),
            read("aws_iam", **iam, aws_access_key_id=allowed.access_key, aws_secret_key=allowed.secret_key),
            read("kubernetes", auth_method="kubernetes", role_id="job", kubernetes_token_path="~/pod-token"),
            read("aws_iam as the controller", **iam),
            do("aws_iam from the task's environment", "vault_kv2_get", iam_task, environment=allowed.env),
            do("aws_iam from the task's profile", "vault_kv2_get", {**iam_task, "aws_profile": "ops"}),
            read("kubernetes outside a pod", auth_method="kubernetes", role_id="job"),
            read("jwt of another subject", auth_method="jwt", role_id="ci", jwt=sign(sub="other")),
            read("no password", auth_method="userpass", username="ops"),
            read("no such auth mount", auth_method="userpass", username="ops", password="anything"),
            look_up("none", "vault_read", "sys/seal-status", auth_method="none"),
            read("none for a secret", auth_method="none"),
            look_up("none for a login", "vault_login", auth_method="none"),
        ]
        # The token is one that auth_method none must not send.
        module_ansible.write("home/.vault-token", vault.token)
        return module_ansible.tasks(tasks, env={"VAULT_ADDR": vault.url, **other.env})


@pytest.mark.parametrize(
    "method", ["token", "approle", "userpass", "jwt", "cert", "cert without validation", "aws_iam", "kubernetes"]
)
def test_a_method_logs_in_and_reads(run, method):
    assert value(run, method) == SECRET


@pytest.mark.parametrize("source", ["environment", "profile"])
def test_a_tasks_aws_credentials_beat_the_controllers(run, source):
    assert run.ok(f"aws_iam from the task's {source}")["secret"] == SECRET


def test_none_sends_no_token(run):
    assert value(run, "none")["sealed"] is False
    assert "auth_method none sends no token" in run.failed("none for a secret")["msg"]


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("aws_iam as the controller", "does not belong to the role"),
        ("kubernetes outside a pod", "/var/run/secrets/kubernetes.io/serviceaccount/token cannot be read"),
        ("jwt of another subject", "The jwt login at 'auth/jwt/login' failed"),
        ("no password", "auth_method userpass needs password"),
        ("no such auth mount", "mount_point 'userpass' is no auth mount"),
        ("none for a login", "cannot log in with auth_method none"),
    ],
)
def test_a_failed_login_names_its_cause(run, case, message):
    assert message in run.failed(case)["msg"]


def test_ldap_logs_in_through_a_real_directory(ansible, vault, tmp_path):
    if not ldap.root():
        skip_or_fail("slapd is not installed")
    vault.put("auth", SECRET)
    with ldap.slapd(tmp_path / "ldap", "ops", "directory password") as url:
        vault.write("sys/auth/ldap", type="ldap")
        vault.write("auth/ldap/config", url=url, userdn=ldap.SUFFIX, **POLICY)
        login = {"url": vault.url, "auth_method": "ldap", "username": "ops"}
        run = ansible.tasks(
            [read("right", **login, password="directory password"), read("wrong", **login, password="guess")]
        )
    assert value(run, "right") == SECRET
    assert "Check the username and password" in run.failed("wrong")["msg"]


def test_azure_and_gcp_send_what_vaults_api_documents(ansible, vault, tmp_path):
    def provide(exchange):
        path = urllib.parse.urlsplit(exchange.path).path
        if path.endswith("openid-configuration"):
            endpoints = {f"{kind}_endpoint": f"{azure.url}/adfs/{kind}" for kind in ("token", "authorization")}
            return exchange.reply(200, {**endpoints, "issuer": f"{azure.url}/adfs"})
        token = {"access_token": f"jwt for {path}", "token_type": "Bearer", "resource": "vault"}
        return exchange.reply(200, {**token, "expires_in": 3600, "expires_on": int(time.time()) + 3600})

    def log_in(name, **options):
        return evaluate(name, call("vault_login", role_id="ops", **options) + ".auth.client_token")

    with (
        Server(lambda exchange: exchange.reply(200, {"auth": {"client_token": "issued"}})) as recorder,
        Server(provide, tls.issue(tmp_path, "azure", vault.ca)) as azure,
    ):
        env = {"VAULT_ADDR": recorder.url, "REQUESTS_CA_BUNDLE": vault.ca.cert, "AZURE_AUTHORITY_HOST": azure.url}
        env |= {"IDENTITY_ENDPOINT": f"{azure.url}/identity", "IDENTITY_HEADER": "local"}
        # Should the library want any other host, it meets a closed port.
        env |= {"HTTP_PROXY": "http://127.0.0.1:1", "HTTPS_PROXY": "http://127.0.0.1:1", "NO_PROXY": "127.0.0.1"}
        # The library looks up every tenant but this one at Microsoft.
        principal = {"azure_tenant_id": "adfs", "azure_client_id": "client", "azure_client_secret": "client-secret"}
        tasks = [
            log_in("gcp", auth_method="gcp", jwt="signed"),
            log_in("azure", auth_method="azure", jwt="given"),
            log_in("principal", auth_method="azure", **principal),
            log_in("managed", auth_method="azure"),
        ]
        run = ansible.tasks(tasks, env=env)

    assert [value(run, task["name"]) for task in tasks] == ["issued"] * 4
    assert [(request.method, request.path, json.loads(request.body)) for request in recorder.requests] == [
        ("POST", "/v1/auth/gcp/login", {"role": "ops", "jwt": "signed"}),
        ("POST", "/v1/auth/azure/login", {"role": "ops", "jwt": "given"}),
        ("POST", "/v1/auth/azure/login", {"role": "ops", "jwt": "jwt for /adfs/token"}),
        ("POST", "/v1/auth/azure/login", {"role": "ops", "jwt": "jwt for /identity"}),
    ]
    assert "resource=https://management.azure.com/" in urllib.parse.unquote(azure.requests[-1].path)
