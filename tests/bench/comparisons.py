"""What `make bench` compares. Each function sets up its servers on `stack`, and returns a comparison."""

import dataclasses
import functools
import itertools
import json
import subprocess

import yaml

from tests.rig import downloads
from tests.rig.aws import AWS
from tests.rig.host_keys import public_key_of
from tests.rig.proxy import Proxy
from tests.rig.sshd import sshd
from tests.rig.steps import local_hosts
from tests.rig.vault import Vault

from .measure import Comparison, Variant
from .network import far_away

CALLBACK = {"ANSIBLE_CALLBACKS_ENABLED": "gatehouse.core.controller"}
OURS, THEIRS = "gatehouse.core", "community.hashi_vault"
LOCAL = {"ansible_python_interpreter": "{{ ansible_playbook_python }}"}
CONSTANT = """
from ansible.plugins.lookup import LookupBase

class LookupModule(LookupBase):
    def run(self, terms, variables=None, **kwargs):
        return [{"secret": {"password": "constant"}}]
"""


def _vault(ansible, stack):
    vault = stack.enter_context(Vault(ansible.folder / "vault"))
    for name in ("a", "b"):
        vault.put(name, {"password": f"password of {name}"})
    ansible.write("lookup_plugins/constant.py", CONSTANT)

    # Vault shares the controller's cores here, so it keeps no audit log during the timed runs.
    vault.audit(False)

    def count():
        vault.audit(True)
        audit = vault.watch()

        def tally():
            logins, everything = len(audit.logins()), len(audit.paths())
            vault.audit(False)
            return f"{logins} + {everything - logins}"

        return tally

    return vault, count


def _set(expression):
    return {"ansible.builtin.set_fact": {"found": f"{{{{ {expression} }}}}"}}


def _reads(lookup):
    return [_set(f"[lookup('{lookup}', 'a').secret.password, lookup('{lookup}', 'b').secret.password]")] * 4


def lookups(ansible, stack, hosts=50):
    vault, count = _vault(ansible, stack)
    variants = [
        Variant("a constant", _reads("constant")),
        Variant(OURS, _reads(f"{OURS}.vault_kv2_get")),
    ]
    if hosts == 50:
        variants.append(Variant("with the callback", _reads(f"{OURS}.vault_kv2_get"), CALLBACK))
        cached = {**CALLBACK, "ANSIBLE_HASHI_VAULT_CACHE_TTL": "60"}
        variants.append(Variant("with the callback and cache_ttl", _reads(f"{OURS}.vault_kv2_get"), cached))
        variants.append(Variant(THEIRS, _reads(f"{THEIRS}.vault_kv2_get")))
    return Comparison(f"{hosts} hosts x 4 tasks x 2 KV lookups", local_hosts(hosts), variants, vault.approle(), count)


def distant_lookups(ansible, stack):
    vault, count = _vault(ansible, stack)
    url = stack.enter_context(far_away(vault.tls_url))
    variables = {**vault.approle(), "ansible_hashi_vault_url": url, "ansible_hashi_vault_ca_cert": str(vault.ca.cert)}
    variants = [Variant(side, _reads(f"{side}.vault_kv2_get")) for side in (THEIRS, OURS)]
    variants.append(Variant("a constant", _reads("constant")))
    title = "50 hosts x 4 tasks x 2 KV lookups, 20 ms away over TLS"
    return Comparison(title, local_hosts(50), variants, variables, count)


def tasks(ansible, stack):
    vault, count = _vault(ansible, stack)
    login = {name.removeprefix("ansible_hashi_vault_"): value for name, value in vault.approle().items()}
    variants = [
        Variant(side, [{f"{side}.vault_kv2_get": {"path": "a", **login}}] * 4, {"ANSIBLE_PIPELINING": "1"})
        for side in (OURS, THEIRS)
    ]
    return Comparison("50 hosts x 4 vault_kv2_get tasks", local_hosts(50, **LOCAL), variants, count=count)


def one_lookup(ansible, stack):
    vault, count = _vault(ansible, stack)
    variants = [Variant(side, [_set(f"lookup('{side}.vault_kv2_get', 'a')")]) for side in (THEIRS, OURS)]
    return Comparison("One lookup on one host", local_hosts(1), variants, vault.approle(), count)


def via(ansible, stack, hosts=50):
    vault, count = _vault(ansible, stack)
    bastion = stack.enter_context(sshd(ansible.folder / "bastion"))
    ansible.trust(bastion)
    reads = _reads(f"{OURS}.vault_kv2_get")
    variants = [Variant("direct", reads), Variant("via", reads, {"ANSIBLE_HASHI_VAULT_VIA": "bastion"})]
    inventory = {**local_hosts(hosts), "bastion": bastion.variables}
    return Comparison(f"{hosts} hosts x 4 tasks x 2 KV lookups", inventory, variants, vault.approle(), count, "host*")


def tree(ansible, stack, size=300):
    vault, count = _vault(ansible, stack)
    for number in range(size):
        vault.put(f"tree/{number}", {"password": f"password {number}"})
    url = stack.enter_context(far_away(vault.url))
    names = f"lookup('{THEIRS}.vault_list', 'secret/metadata/tree').data['keys'] | map('regex_replace', '^', 'tree/')"
    variants = [
        Variant(THEIRS, [_set(f"query('{THEIRS}.vault_kv2_get', *({names})) | length")]),
        Variant(OURS, [_set(f"lookup('{OURS}.vault_secret_tree', 'secret/tree') | length")]),
    ]
    variables = {**vault.approle(), "ansible_hashi_vault_url": url}
    return Comparison(f"A tree of {size:,} secrets, 20 ms away", local_hosts(1), variants, variables, count)


def audit(ansible, stack, size=1000):
    """One node in ten is withdrawn, and the secret that it knew has been rotated."""
    vault, count = _vault(ansible, stack)
    vault.put("a", {"password": "rotated"})
    stored = json.loads((downloads.CHECKOUT / "tests/data/node-record-1.json").read_text())
    secret = {"path": "secret/a", "field": "password", "version": 1}
    certificate = {**stored["certificates"][0], "expiration": 2**32, "revoked": False}
    enrolled = {**stored, "state": "enrolled", "withdrawal": None, "secrets": [secret], "certificates": [certificate]}
    withdrawn = {**stored, "secrets": [{**secret, "withdrawn": "id"}]}
    for number in range(size):
        vault.put(f"nodes/node{number}", {**(enrolled if number % 10 else withdrawn), "id": f"node{number}"})
    [play] = yaml.safe_load((downloads.CHECKOUT / "playbooks/audit.yml").read_text())
    variants = [
        Variant("vault_secret_tree", [_set(f"lookup('{OURS}.vault_secret_tree', 'secret/nodes') | length")]),
        Variant("the audit", play["tasks"]),
    ]
    variables = {**vault.approle(), "node_enroll_registry": "secret/nodes"}
    return Comparison(f"The audit of {size:,} records", local_hosts(1), variants, variables, count)


def merge(ansible, stack, hosts=50):
    vault, _count = _vault(ansible, stack)
    proxy = stack.enter_context(Proxy(vault.url, delay=0.4))
    variants = [
        Variant("each reads it", [{f"{OURS}.vault_kv2_get": {"path": "shared"}}], {"ANSIBLE_FORKS": 50}),
        Variant(
            "each merges into it",
            [
                {
                    f"{OURS}.vault_secret": {
                        "path": "secret/shared",
                        "data": "{{ {inventory_hostname: 1} }}",
                        "merge": True,
                    }
                }
            ],
            {"ANSIBLE_FORKS": 50},
        ),
    ]

    def count():
        before = len(proxy.requests)
        writes = (each for each in itertools.islice(proxy.requests, before, None) if each.method == "POST")
        return lambda: (
            f"{sum(each.path.endswith('/shared') for each in writes)} writes, {len(vault.get('shared'))} keys"
        )

    variables = {**vault.variables(), "ansible_hashi_vault_url": proxy.url}
    title = f"{hosts} hosts on one secret, 0.4 s a request"
    return Comparison(title, local_hosts(hosts), variants, variables, count, reset=lambda: vault.put("shared", {}))


def resource(ansible, stack, size=100):
    vault, count = _vault(ansible, stack)
    data = {"token_policies": ["web"], "token_ttl": "1h30m"}
    for number in range(size):
        vault.write(f"auth/approle/role/{number}", **data)
    path, loop = {"path": "auth/approle/role/{{ item }}"}, {"loop": f"{{{{ range({size}) | list }}}}"}
    variants = [
        Variant("vault_read", [{f"{OURS}.vault_read": path, **loop}]),
        Variant("vault_resource", [{f"{OURS}.vault_resource": {**path, "data": data}, **loop}]),
    ]
    return Comparison(f"{size:,} unchanged roles", local_hosts(1), variants, vault.approle(), count)


def enroll(ansible, stack, count=10, attestor="aws", registry=False):
    vault, _count = _vault(ansible, stack)
    folders = [ansible.folder / f"node{number}" for number in range(count)]
    if attestor == "aws":
        aws = stack.enter_context(AWS())
        ansible.env |= aws.env
        nodes = [stack.enter_context(aws.node(folder)) for folder in folders]
        servers, variables = [node.sshd for node in nodes], [node.variables for node in nodes]
    else:
        servers = [stack.enter_context(sshd(folder)) for folder in folders]
        variables = [{**each.variables, "node_enroll_host_key": public_key_of(each.host_key)} for each in servers]
    ansible.trust(*servers)
    file = {"dest": "~/password", "mode": "0400"}
    copy = {
        "ansible.builtin.copy": {"content": f"{{{{ lookup('{THEIRS}.vault_kv2_get', 'a').secret.password }}}}", **file}
    }

    def role(**more):
        secrets = [{"path": "secret/a", "field": "password", **file}]
        settings = {"node_enroll_attestor": attestor, "node_enroll_roles": ["web-node"], "node_enroll_secrets": secrets}
        return [{"ansible.builtin.import_role": {"name": f"{OURS}.node_enroll"}, "vars": settings | more}]

    # The role always pipelines, so the fair baseline does too.
    variants = [Variant("copy, pipelined", [copy], {"ANSIBLE_PIPELINING": "1"}), Variant("node_enroll", role())]
    if registry:
        variants = [variants[1], Variant("with the registry", role(node_enroll_registry="secret/nodes"))]

    def reset():
        for path in (ansible.home / ".ansible/gatehouse_known_hosts", *(each.home / "password" for each in servers)):
            path.unlink(missing_ok=True)
        for socket in ansible.tmp.glob("cp/*"):
            subprocess.run(
                [downloads.program("ssh"), "-F", "none", "-S", socket, "-O", "exit", "any"], capture_output=True
            )
        for name in vault.request("LIST", "secret/metadata/nodes").json().get("data", {}).get("keys", []):
            vault.request("DELETE", f"secret/metadata/nodes/{name}")

    def logins():
        before = sum(each.logins() for each in servers)
        return lambda: f"{sum(each.logins() for each in servers) - before} ssh logins"

    stack.callback(reset)
    hosts = {f"node{number}": each for number, each in enumerate(variables)}
    return Comparison(
        f"A first secret for {count} nodes, by {attestor}", hosts, variants, vault.approle(), logins, reset=reset
    )


def verify(ansible, stack, count):
    aws = stack.enter_context(AWS())
    nodes = [stack.enter_context(aws.node(ansible.folder / f"node{number}")) for number in range(count)]
    ansible.trust(*(node.sshd for node in nodes))
    ansible.env |= aws.env
    hosts = {f"node{number}": {**node.variables, "key": str(node.sshd.host_key)} for number, node in enumerate(nodes)}
    task = {f"{OURS}.aws_node_verify": {"node_roles": ["web-node"], "host_key_files": ["{{ key }}"]}}

    def requests():
        before = len(aws.front.calls)
        return lambda: f"{len(aws.front.calls) - before} to AWS"

    # Each run connects anew, as a first contact does.
    fresh = {"ansible_ssh_args": "-o ControlPath=none"}
    ping = [{"ansible.builtin.ping": {}}]
    # aws_node_verify always pipelines, so the fair baseline does too.
    variants = [
        Variant("ping, pipelined", ping, {"ANSIBLE_PIPELINING": "1"}),
        Variant("aws_node_verify", [task]),
    ]
    return Comparison(f"aws_node_verify on {count} nodes", hosts, variants, fresh, requests)


def specs(ansible, stack, count):
    hosts = {
        f"host{number}": {"ansible_host": f"127.1.{number // 250}.{number % 250 + 1}", "ansible_user": "deploy"}
        for number in range(count)
    }
    variants = [
        Variant("hostvars", [_set("groups.all | map('extract', hostvars, 'ansible_host') | list | length")]),
        Variant("connection_spec", [_set(f"query('{OURS}.connection_spec', *groups.all) | length")]),
    ]
    return Comparison(f"connection_spec of {count:,} hosts", hosts, variants, pattern="host0")


def idle_callback(ansible, stack):
    plain = [_set("inventory_hostname")] * 4
    variants = [Variant("without the callback", plain), Variant("with it", plain, CALLBACK)]
    return Comparison("50 hosts x 4 tasks that use none of our plugins", local_hosts(50), variants)


def without_winrm(comparison):
    """Hide the venv's packages for Windows hosts. With them, Ansible imports `requests` once for all its workers."""

    def set_up(ansible, stack):
        for package in ("winrm", "pypsrp"):
            ansible.write(f"hidden/{package}.py", "raise ImportError")
        ansible.env["PYTHONPATH"] = ansible.folder / "hidden"
        measured = comparison(ansible, stack)
        return dataclasses.replace(measured, title=f"{measured.title}, without pywinrm")

    return set_up


COMPARISONS = {
    "lookups": lookups,
    "lookups-500": functools.partial(lookups, hosts=500),
    "lookups-distant": distant_lookups,
    "lookups-distant-no-winrm": without_winrm(distant_lookups),
    "tasks": tasks,
    "one-lookup": one_lookup,
    "one-lookup-no-winrm": without_winrm(one_lookup),
    "via": via,
    "via-500": functools.partial(via, hosts=500),
    "tree": tree,
    "tree-3000": functools.partial(tree, size=3000),
    "audit": audit,
    "merge": merge,
    "merge-500": functools.partial(merge, hosts=500),
    "resource": resource,
    "resource-1000": functools.partial(resource, size=1000),
    "enroll": enroll,
    "enroll-registry": functools.partial(enroll, registry=True),
    "enroll-host-key": functools.partial(enroll, attestor="host_key"),
    "enroll-100": functools.partial(enroll, count=100),
    "verify-20": functools.partial(verify, count=20),
    "verify-200": functools.partial(verify, count=200),
    "specs-1000": functools.partial(specs, count=1000),
    "specs-10000": functools.partial(specs, count=10000),
    "idle-callback": idle_callback,
}
