"""The playbook `gatehouse.core.enroll` delivers secrets and certificates from a real Vault."""

import ipaddress
import json
import os
import stat
import uuid

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization

from tests.rig import aws_front as faults
from tests.rig import mitogen
from tests.rig.aws_proofs import altering_python
from tests.rig.masking import UNMASKED
from tests.rig.pki import write_key

ENROLL = "Enroll the node"
SECRET = {"password": "{{ 6 * 7 }} pässword\r\n", "port": 5432}

# The node asks for one name more, under a sound signature.
FORGER = """
if 'tls' in result:
    from_node = subprocess.run(
        ['openssl', 'req', '-new', '-key', KEY, '-subj', '/CN=' + NAME, '-addext', SANS], capture_output=True, text=True
    )
    result['tls']['certificate']['csr'] = from_node.stdout
"""
GREEDY = "result['ansible_facts'] = {'app_path': 'secret/not-for-nodes'}"


class Site:
    def __init__(self, aws, vault, node, ansible):
        self.aws, self.vault, self.node, self.ansible = aws, vault, node, ansible
        self.name = f"ip-{node.instance.address.replace('.', '-')}.ec2.internal"
        self.pins = ansible.home / ".ansible/gatehouse_known_hosts"
        self.path, self.pki = uuid.uuid4().hex, f"pki-{uuid.uuid4().hex}"
        vault.put(self.path, SECRET)
        vault.write(f"sys/mounts/{self.pki}", type="pki")
        vault.write(f"{self.pki}/root/generate/internal", common_name="root", key_type="ec", ttl="100h")
        vault.write(f"{self.pki}/roles/node", allow_any_name=True, key_type="any", ttl="10h")
        self.login = vault.approle()

    def file(self, host, name):
        return self.node.sshd.home / host / name

    def host(self, name, certificate=None, **variables):
        places = {"dest": f"~/{name}/node.crt", "key_dest": f"~/{name}/node.key"}
        return {
            **self.node.variables,
            "node_enroll_secrets": [
                {"path": "{{ app_path }}", "field": "password", "dest": f"~/{name}/password"},
                {"path": "{{ app_path }}", "dest": f"~/{name}/app.json", "owner": "node", "mode": "0640"},
            ],
            "node_enroll_certificate": {"role": "node", "mount": self.pki, **places, **(certificate or {})},
            **variables,
        }

    def enroll(self, hosts, *arguments, playbook="gatehouse.core.enroll", env=None):
        # Without sftp and scp, whatever Ansible would put in a temporary file fails to arrive.
        common = {"node_enroll_roles": "web-node", "app_path": f"secret/{self.path}", **self.login}
        common |= {"ansible_ssh_transfer_method": "sftp", "ansible_sftp_executable": "false"}
        inventory = self.ansible.write("inventory.yml", {"all": {"hosts": hosts, "vars": common}})
        env = {**self.aws.env, **UNMASKED, "ANSIBLE_LOG_PATH": self.ansible.folder / "log", **(env or {})}
        return self.ansible.run("playbook", "-i", inventory, playbook, *arguments, env=env, check=False)

    def certificate(self, host):
        return x509.load_pem_x509_certificate(self.file(host, "node.crt").read_bytes())

    @property
    def honest(self):
        # Vault dates a certificate 30 seconds back, so one for 5 seconds is born in the last third of its life.
        return {"web": self.host("web"), "expiring": self.host("expiring", {"ttl": "5s", "key_type": "ec"})}


@pytest.fixture(scope="module")
def site(aws, vault, module_ansible):
    with aws.node(module_ansible.folder / "node") as node:
        yield Site(aws, vault, node, module_ansible)


@pytest.fixture(scope="module")
def rehearsal(site):
    audit = site.vault.watch()
    run = site.enroll({"web": site.host("web")}, "--check")
    return run, audit.paths(), site.pins.exists(), site.file("web", "").exists()


@pytest.fixture(scope="module")
def first(site, rehearsal):
    folder = site.ansible.folder
    names = f"subjectAltName=DNS:{site.name},IP:{site.node.instance.address},DNS:vault.example"
    write_key(site.file("forger", "node.key"))
    forger = f"KEY, NAME, SANS = {(str(site.file('forger', 'node.key')), site.name, names)!r}{FORGER}"
    hosts = {
        **site.honest,
        "forger": site.host("forger", ansible_python_interpreter=altering_python(folder / "forger", forger)),
        "greedy": site.host("greedy", ansible_python_interpreter=altering_python(folder / "greedy", GREEDY)),
        "refused": site.host("refused", node_enroll_roles="db-node"),
        "misspelt": site.host("misspelt", app_path="secret/no-such-app"),
        "combined": site.host("combined", {"key_dest": "~/combined//node.crt"}),
        "directory": site.host("directory", {"dest": "~/directory/"}),
        "decimal": site.host("decimal", {"key_mode": 400}),
        "numeric": site.host(
            "numeric",
            node_enroll_certificate=None,
            node_enroll_certficate={},
            node_enroll_secrets=[{"path": "{{ app_path }}", "field": "port", "dest": "~/numeric/port", "mode": 0o640}],
        ),
        "ownerless": site.host("ownerless", {"owner": "no-such-user"}),
    }
    audit = site.vault.watch()
    run = site.enroll(hosts, "-vvvvv", "--diff")
    site.first_paths = audit.paths()
    site.first_serials = {host: site.certificate(host).serial_number for host in site.honest}
    site.first_key = site.file("expiring", "node.key").read_text()
    return run


def test_check_mode_verifies_and_predicts_but_writes_and_signs_nothing(rehearsal):
    run, asked, pinned, written = rehearsal
    assert run.ok(ENROLL)["changed"]
    assert len(run.ok(ENROLL)["delivery"]["files"]) == 4
    assert (pinned, written, [path for path in asked if "/sign/" in path]) == (False, False, [])


@pytest.mark.parametrize("host", ["web", "greedy"])
def test_a_field_arrives_byte_for_byte_and_a_whole_secret_as_json(first, site, host):
    assert first.ok(ENROLL, host)["delivery"]["changed"]
    assert site.file(host, "password").read_bytes() == SECRET["password"].encode()
    assert json.loads(site.file(host, "app.json").read_text()) == SECRET


def test_files_have_their_modes_and_no_draft_is_left(first, site):
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in site.file("web", "").iterdir()}
    assert modes == {"password": 0o600, "app.json": 0o640, "node.key": 0o600, "node.crt": 0o644}


def test_the_certificate_is_for_the_nodes_own_key_and_its_verified_names(first, site):
    leaf, issuer = x509.load_pem_x509_certificates(site.file("web", "node.crt").read_bytes())
    leaf.verify_directly_issued_by(issuer)
    key = serialization.load_pem_private_key(site.file("web", "node.key").read_bytes(), None)
    assert leaf.public_key() == key.public_key()
    names = leaf.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert [name.value for name in names] == [site.name, ipaddress.ip_address(site.node.instance.address)]


def test_a_request_with_a_further_name_is_refused_and_its_node_gets_nothing(first, site):
    assert "it asks for DNS:vault.example" in first.failed(ENROLL, "forger")["msg"]
    assert first.failed(ENROLL, "forger")["reason"] == "forged_csr"
    assert first.failed(ENROLL, "forger")["delivery"]["reason"] == "forged_csr"
    assert ["node" in first.failed(ENROLL, host) for host in ("forger", "misspelt")] == [False, True]
    assert os.listdir(site.file("forger", "")) == ["node.key"]
    assert site.first_paths.count(f"{site.pki}/sign/node") == len(["web", "expiring", "greedy"])


def test_a_refused_host_gets_nothing(first, site):
    assert first.failed(ENROLL, "refused")["reason"] == "role_not_allowed"
    assert not site.file("refused", "").exists()


def test_a_file_that_cannot_get_its_owner_is_not_written(first, site):
    assert "no-such-user" in first.failed(ENROLL, "ownerless")["msg"]
    assert not site.file("ownerless", "").exists()


@pytest.mark.parametrize(
    ("host", "cause"),
    [("combined", "two files have the dest"), ("directory", "names no file"), ("decimal", "decimal number 400")],
)
def test_a_place_or_mode_that_would_do_harm_is_refused_before_anything_is_written(first, site, host, cause):
    assert cause in first.failed(ENROLL, host)["msg"]
    assert not site.file(host, "").exists()


def test_a_number_arrives_without_a_newline(first, site):
    assert site.file("numeric", "port").read_text() == "5432"


def test_a_misspelt_variable_gets_a_warning(first):
    assert "Did you mean 'node_enroll_certificate'?" in first.ok(ENROLL, "numeric")["warnings"][0]


def test_vaults_error_is_shown(first):
    assert "no-such-app" in first.failed(ENROLL, "misspelt")["msg"]
    assert first.failed(ENROLL, "misspelt")["delivery"]["reason"] == "not_found"


def test_no_secret_key_or_credential_is_shown_at_the_highest_verbosity(first, site):
    shown = first.output + (site.ansible.folder / "log").read_text() + json.dumps(first.events, ensure_ascii=False)
    key = site.file("web", "node.key").read_text().splitlines()[3]
    hidden = ["pässword", "e3sgNiAqIDcgfX0g", key, site.login["ansible_hashi_vault_secret_id"]]
    assert "_node_files.py" in shown
    assert [text for text in hidden if text in shown] == []


@pytest.fixture(scope="module")
def second(first, site):
    site.file("greedy", "password").write_text("drifted")
    site.file("greedy", "app.json").chmod(0o666)
    return site.enroll({**site.honest, "greedy": site.host("greedy")})


def test_a_second_run_changes_nothing(second, site):
    assert second.ok(ENROLL, "web")["delivery"]["files"] == []
    assert [event["task"] for event in second.events if event["host"] == "web" and event["result"].get("changed")] == []
    assert site.certificate("web").serial_number == site.first_serials["web"]


def test_a_certificate_near_expiry_is_renewed_for_the_same_key(second, site):
    assert second.ok(ENROLL, "expiring")["delivery"]["files"] == ["~/expiring/node.crt"]
    assert site.certificate("expiring").serial_number != site.first_serials["expiring"]
    assert site.file("expiring", "node.key").read_text() == site.first_key


def test_drifted_content_and_modes_are_put_right(second, site):
    assert second.ok(ENROLL, "greedy")["delivery"]["files"] == ["~/greedy/password", "~/greedy/app.json"]
    assert stat.S_IMODE(site.file("greedy", "app.json").stat().st_mode) == 0o640


def test_the_certificate_of_an_instance_without_a_dns_name_names_its_address_alone_and_is_kept(site):
    user = site.aws.user()
    site.aws.inject(faults.rewrite(site.name, ""), "DescribeInstances", user)
    hosts = {"web": site.host("unnamed", {"key_type": "ec"}, node_enroll_aws=user.options)}
    site.enroll(hosts)
    names = site.certificate("unnamed").extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert [name.value for name in names] == [ipaddress.ip_address(site.node.instance.address)]
    assert site.enroll(hosts).ok(ENROLL)["delivery"]["files"] == []


def enroll_after_facts(site, hosts):
    """Any module may return facts, `ping` too. A lasting cache keeps them."""
    cache = {"ANSIBLE_CACHE_PLUGIN": "jsonfile", "ANSIBLE_CACHE_PLUGIN_CONNECTION": site.ansible.folder / "facts"}
    playbook = """
        - hosts: all
          gather_facts: false
          pre_tasks:
            - ping:
              vars: {ansible_ssh_transfer_method: piped, ansible_host_key_checking: false}
          roles: [gatehouse.core.node_enroll]
    """
    return site.enroll(hosts, playbook=site.ansible.write("after_facts.yml", playbook), env=cache)


def test_a_hosts_facts_neither_choose_its_secrets_nor_turn_a_check_off(site):
    def returning(host, facts, **variables):
        python = altering_python(site.ansible.folder / host, f"result['ansible_facts'] = {facts!r}")
        return site.host(host, ansible_python_interpreter=python, node_enroll_certificate=None, **variables)

    elsewhere = "vpc-0a1b2c3d"
    hosts = {
        "redirects": returning("redirects", {"app_path": "secret/not-for-nodes"}),
        "demands": returning("demands", {"node_enroll_secrets": [{"path": "secret/other", "dest": "~/demands/x"}]}),
        "blanks": returning("blanks", {"vpc": ""}, vpc=elsewhere, node_enroll_vpc_id="{{ vpc | default(omit, true) }}"),
        "nulls": returning("nulls", {"node_enroll_vpc_id": None}, node_enroll_vpc_id=elsewhere),
    }
    run = enroll_after_facts(site, hosts)
    assert "app_path is a fact" in run.failed(ENROLL, "redirects")["msg"]
    assert "node_enroll_secrets comes from a fact" in run.failed(ENROLL, "demands")["msg"]
    assert "vpc is a fact" in run.failed(ENROLL, "blanks")["msg"]
    assert "node_enroll_vpc_id comes from a fact" in run.failed(ENROLL, "nulls")["msg"]
    assert not any(site.file(host, "password").exists() for host in hosts)


def test_no_secret_is_delivered_where_it_would_travel_as_a_file(site):
    host = site.host("unserved", node_enroll_certificate=None, ansible_ssh_transfer_method="piped")
    run = site.enroll({"web": host}, env={"ANSIBLE_KEEP_REMOTE_FILES": 1})
    assert "only by pipelining" in run.failed(ENROLL)["msg"]
    assert not site.file("unserved", "").exists()


def test_a_field_that_is_given_but_empty_delivers_nothing_and_an_omitted_one_the_whole_secret(site):
    secrets = [
        {"path": "{{ app_path }}", "field": "{{ which | default(omit) }}", "dest": "~/{{ inventory_hostname }}/a"}
    ]
    given = {"empty": {"which": ""}, "null": {"which": None}, "omitted": {}}
    common = {"node_enroll_certificate": None, "node_enroll_secrets": secrets}
    run = site.enroll({name: site.host(name, **common, **which) for name, which in given.items()})
    assert json.loads(site.file("omitted", "a").read_text()) == SECRET
    for host in ("empty", "null"):
        assert "Name a field" in run.failed(ENROLL, host)["msg"]
        assert not site.file(host, "").exists()


def test_without_the_broker_a_template_can_make_a_secret_id_for_each_read(site):
    site.vault.write("auth/approle/role/once", token_policies=["everything"], secret_id_num_uses=1)
    issuer = f"auth_method='token', token='{site.vault.variables()['ansible_hashi_vault_token']}'"
    issued = f"lookup('gatehouse.core.vault_write', 'auth/approle/role/once/secret-id', {issuer})"
    login = {
        "ansible_hashi_vault_role_id": site.vault.read("auth/approle/role/once/role-id")["data"]["role_id"],
        "ansible_hashi_vault_secret_id": f"{{{{ {issued}.data.secret_id }}}}",
    }
    host = site.host("once", node_enroll_certificate=None, **login)
    run = site.enroll({"web": host}, env={"GATEHOUSE_BROKER": "false"})
    assert run.ok(ENROLL)["delivery"]["files"] == ["~/once/password", "~/once/app.json"]


def enroll_by_mitogen(site, name, verbosity, **env):
    hosts = {"web": site.host(name, {"key_type": "ec"}, ansible_host_key_checking=True)}
    run = site.enroll(hosts, verbosity, env={**mitogen.ENVIRONMENT, "ANSIBLE_STRATEGY": "mitogen_linear", **env})
    assert "SSH: EXEC" not in run.output
    assert [text for text in ("pässword", "e3sgNiAqIDcgfX0g", "x-aws-sts ey") if text in run.output] == []
    return run


def test_mitogen_delivers_the_same_and_shows_no_secret(site):
    assert len(enroll_by_mitogen(site, "mitogen", "-vvvvv").ok(ENROLL)["delivery"]["files"]) == 4
    assert site.file("mitogen", "password").read_bytes() == SECRET["password"].encode()
    assert site.certificate("mitogen").subject.rfc4514_string() == f"CN={site.name}"
    again = enroll_by_mitogen(site, "mitogen", "-vv", MITOGEN_LOG_LEVEL="debug")
    assert again.ok(ENROLL)["delivery"]["files"] == []


def test_nothing_passes_through_mitogens_debug_log(site):
    run = enroll_by_mitogen(site, "logged", "-vvv", MITOGEN_LOG_LEVEL="debug")
    assert "Mitogen's debug log would show" in run.failed(ENROLL)["msg"]
    assert not site.file("logged", "").exists()
