"""The page on a node's own login, as printed: a real Vault Agent, and a Vault that speaks TLS."""

import contextlib
import os
import shutil

import pytest
import requests
from cryptography.hazmat.primitives.serialization import Encoding

from tests.rig import cores, downloads, pki, release
from tests.rig.process import serve, wait_until
from tests.rig.sshd import sshd
from tests.rig.vault import Vault

PAGE = "docs/node-login.md"
SET_UP, ENROLL = release.playbooks(PAGE)
ENROLLING, AGENT, ROTATING, WITHDRAWING = release.code_blocks(PAGE, "hcl")
TLS = {"role": "any", "key_type": "ec", "dest": "~/tls/crt", "key_dest": "~/tls/key"}


class Site:
    """`web1` is a plain host and `web2` an EC2 node."""

    def __init__(self, vault, ansible, aws, web1, web2):
        self.vault, self.ansible, self.aws, self.web1, self.web2 = vault, ansible, aws, web1, web2
        self.folder = web1.home / "vault"
        vault.mount_pki("pki")
        for node_id in ("web1", web2.instance.id):
            vault.put(f"hosts/{node_id}/app", {"password": f"of {node_id}"})

    def env(self, *policies):
        """Return the environment of a controller that has those policies, or else may do everything."""
        name = "everything"
        if policies:
            name = f"policy-{abs(hash(policies))}"
            self.vault.write(f"sys/policies/acl/{name}", policy="\n".join(policies))
        token = self.vault.variables(policies=[name])["ansible_hashi_vault_token"]
        return {**self.aws.env, "VAULT_ADDR": self.vault.url, "VAULT_TOKEN": token}

    def enroll(self, *arguments, policies=(), web1=None, both=False, **options):
        web1 = web1 or self.web1
        proof = {"node_enroll_attestor": "host_key", "node_enroll_host_key": [web1.host_key.read_text()]}
        hosts = {"web1": {**web1.variables, **proof}}
        if both:
            hosts["web1"]["node_enroll_certificate"] = TLS
            hosts["web2"] = {**self.web2.variables, "node_enroll_roles": ["web-node"]}
        env = self.env(ENROLLING, *policies)
        return self.ansible.play(ENROLL, *arguments, inventory={"web": {"hosts": hosts}}, env=env, **options)

    def save(self, name):
        """Return a copy of web1's certificate and key, as a thief would keep it."""
        return shutil.copytree(self.folder, self.ansible.folder / name)

    def log_in(self, folder, names=("login.crt", "login.key")):
        """Return the token that a certificate gets, or None."""
        with requests.Session() as session:
            session.trust_env = False
            pair = tuple(str(folder / name) for name in names)
            url = f"{self.vault.tls_url}/v1/auth/cert/login"
            response = session.post(url, cert=pair, verify=str(self.vault.ca.cert), timeout=60)
        return response.json()["auth"]["client_token"] if response.ok else None

    def reads(self, token, node_id="web1"):
        assert token
        return self.vault.request("GET", f"secret/data/hosts/{node_id}/app", token=token).ok

    @contextlib.contextmanager
    def agent(self):
        """Run web1's Agent, with no files from an earlier one. VAULT_ADDR overrides the page's address."""
        (self.folder / "agent.hcl").write_text(AGENT)
        shutil.copy(self.vault.ca.cert, self.folder / "vault-ca.crt")
        log = self.ansible.folder / "agent.log"
        for path in (log, self.folder / "token", self.folder / "password"):
            path.unlink(missing_ok=True)
        command = ["env", "-C", self.folder, downloads.program("vault"), "agent", "-config", "agent.hcl"]
        env = {"PATH": os.defpath, "HOME": str(self.folder), "VAULT_ADDR": self.vault.tls_url}
        with serve(command, log=log, ready=lambda: True, env={**env, "AWS_EC2_METADATA_DISABLED": "true"}):
            yield log

    def rendered(self):
        """Return what the Agent has rendered, and its token."""
        files = [self.folder / "password", self.folder / "token"]
        wait_until(lambda: all(path.exists() for path in files), "the Agent's files")
        return [path.read_text() for path in files]


@pytest.fixture(scope="module")
def site(module_ansible, aws):
    folder = module_ansible.folder
    with Vault(folder / "vault") as vault, sshd(folder / "web1") as web1, aws.node(folder / "web2") as web2:
        yield Site(vault, module_ansible, aws, web1, web2)


@pytest.fixture(scope="module")
def set_up(site):
    return site.ansible.play(SET_UP * 2, env=site.env())


def test_the_set_up_changes_nothing_the_second_time(set_up):
    assert cores.warnings_in(set_up.output) == []
    assert not any(event["result"]["changed"] for event in set_up.events[len(set_up.events) // 2 :])


@pytest.fixture(scope="module")
def enrolled(site, set_up):
    audit = site.vault.watch()
    run = site.enroll(both=True, policies=['path "pki/sign/any" { capabilities = ["update"] }'])
    assert cores.warnings_in(run.output) == []
    assert audit.logins() == []
    return site.save("first")


def test_each_certificate_is_for_the_nodes_id(enrolled, site):
    files = [enrolled / "login.crt", site.web2.sshd.home / "vault/login.crt", site.web1.home / "tls/crt"]
    assert [pki.leaf(path).subject.rfc4514_string() for path in files] == [
        "CN=web1",
        f"CN={site.web2.instance.id}",
        "CN=web1",
    ]


def test_an_ordinary_certificate_with_the_same_name_does_not_log_in(enrolled, site):
    assert site.log_in(site.web1.home / "tls", ("crt", "key")) is None


def test_the_agent_reads_its_own_secret_and_not_its_neighbours_also_after_a_restart(enrolled, site):
    neighbour = site.web2.instance.id
    assert site.reads(site.log_in(site.web2.sshd.home / "vault"), neighbour)
    for _start in range(2):
        with site.agent():
            password, token = site.rendered()
        assert password == "of web1"
        assert (site.reads(token), site.reads(token, neighbour)) == (True, False)


@pytest.fixture(scope="module")
def renewed(enrolled, site):
    """Return the Agent's token from the renewed certificate. Its tokens are short-lived, so it soon logs in again."""
    path = "auth/cert/certs/node"
    site.vault.write(path, token_ttl="3s", token_max_ttl="3s")
    with site.agent():
        site.rendered()
        # A new CA cannot issue a certificate that is old already. One that has lost its issuer is renewed too.
        (site.folder / "login.crt").write_bytes(pki.leaf(site.folder / "login.crt").public_bytes(Encoding.PEM))
        site.enroll()
        serial = str(pki.leaf(site.folder / "login.crt").serial_number)

        def token_of_new_certificate(lasting):
            token = (site.folder / "token").read_text()
            found = site.vault.request("POST", "auth/token/lookup", {"token": token}).json().get("data")
            return found and found["meta"]["serial_number"] == serial and found["ttl"] >= lasting and token

        wait_until(lambda: token_of_new_certificate(lasting=0), "a login with the renewed certificate")
        site.vault.write(path, token_ttl="1h", token_max_ttl="0")
        return wait_until(lambda: token_of_new_certificate(lasting=600), "a token that outlasts the tests")


def test_the_agent_takes_up_a_renewed_certificate_without_a_restart(renewed, enrolled, site):
    old, new = pki.leaf(enrolled / "login.crt"), pki.leaf(site.folder / "login.crt")
    assert (old != new, old.public_key() == new.public_key()) == (True, True)
    assert (site.reads(renewed), site.reads(renewed, site.web2.instance.id)) == (True, False)


@pytest.fixture(scope="module")
def rotated(renewed, site):
    before = site.save("second")
    site.refused = site.enroll("-e", "node_enroll_rotate=true", check=False).failed("Enroll the node")
    site.enroll("-e", "node_enroll_rotate=true", policies=[ROTATING])
    return before


def test_a_rotation_ends_every_certificate_of_the_old_key(rotated, enrolled, site):
    assert "auth/cert/crls/rotated-* and node-pki/revoke" in site.refused["msg"]
    for folder in (enrolled, rotated):
        assert site.log_in(folder) is None
        assert pki.is_revoked(site.vault, "node-pki", pki.leaf(folder / "login.crt"))
    assert site.reads(site.log_in(site.folder))


@pytest.fixture(scope="module")
def withdrawn(rotated, site):
    """Return a token that web1 held before. web2 is withdrawn too, after its entity was deleted by hand."""
    token = site.log_in(site.folder)
    assert site.reads(token)
    neighbour = site.vault.request("GET", "auth/token/lookup-self", token=site.log_in(site.web2.sshd.home / "vault"))
    assert site.vault.request("DELETE", f"identity/entity/id/{neighbour.json()['data']['entity_id']}").ok
    registry = 'path "secret/data/nodes/*" { capabilities = ["create", "read", "update"] }'
    [command] = release.code_blocks(PAGE, "console")
    arguments = command.replace("nodes=web1", f"nodes=web1,{site.web2.instance.id}").split()[1:]
    env = site.env(registry, WITHDRAWING, 'path "pki/revoke" { capabilities = ["update"] }')
    site.ansible.run("playbook", *arguments, env=env)
    return token


def test_after_a_withdrawal_the_node_reads_nothing(withdrawn, renewed, site):
    assert (site.reads(withdrawn), site.reads(renewed)) == (False, False)
    assert site.log_in(site.web2.sshd.home / "vault") is None
    with site.agent() as log:
        wait_until(lambda: "error authenticating" in log.read_text(), "the Agent's login to fail")
    assert not (site.folder / "password").exists()


def test_a_rebuilt_host_logs_in_and_nothing_from_before_works_again(withdrawn, renewed, enrolled, rotated, site):
    readmit = {"gatehouse.core.node_withdraw": {"ids": ["web1"], "registry": "secret/nodes", "readmit": True}}
    site.ansible.tasks([readmit], env=site.env())
    with sshd(site.ansible.folder / "rebuilt") as rebuilt:
        # Its disk was restored from a backup, so it has the old login key and certificate.
        shutil.copytree(site.folder, rebuilt.home / "vault")
        site.enroll(web1=rebuilt)
    token = site.log_in(rebuilt.home / "vault")
    assert site.reads(token)
    assert pki.public_key(rebuilt.home / "vault/login.key") != pki.public_key(site.folder / "login.key")

    def what_works():
        logins = [folder for folder in (enrolled, rotated, site.folder) if site.log_in(folder)]
        return logins + [old for old in (withdrawn, renewed) if site.reads(old)]

    assert what_works() == []
    entity = site.vault.request("GET", "auth/token/lookup-self", token=token).json()["data"]["entity_id"]
    assert site.vault.request("DELETE", f"identity/entity/id/{entity}").ok
    assert what_works() == []
