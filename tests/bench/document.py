"""Times the check of an unchanged configuration: `vault_config` against `tofu plan`, and at two sizes.

OpenTofu is no playbook, so these comparisons time their own commands. Each variant is a function that runs one.
"""

import functools
import json
import os
import statistics
import subprocess
import time

from tests.rig import downloads
from tests.rig.vault import Vault

from .measure import _watching_memory
from .network import far_away

PACKAGES = ("opentofu=1.11", "terraform-provider-vault=5.9")
PLAYBOOK = """
- hosts: localhost
  gather_facts: false
  tasks:
    - ansible.builtin.set_fact:
        document: "{{ lookup('ansible.builtin.file', 'document-SIZE.yml') | from_yaml }}"
    - gatehouse.core.vault_config:
        policies: "{{ document.policies }}"
        resources: "{{ document.resources }}"
      register: plan
      failed_when: plan is failed or plan is changed
"""


def _objects(size):
    """Return the text of each policy by its name. There are `size` objects with an AppRole role for each."""
    return {
        f"app{number}": f'path "secret/data/app{number}/*" {{ capabilities = ["read"] }}\n'
        for number in range(size // 2)
    }


def _vault_config(ansible, size, env):
    """Write the document and its playbook, and return the function that checks it."""
    objects = _objects(size)
    roles = [
        {"path": f"auth/approle/role/{name}", "data": {"token_policies": [name], "token_ttl": 3600}} for name in objects
    ]
    policies = [{"name": name, "rules": text} for name, text in objects.items()]
    ansible.write(f"document-{size}.yml", {"policies": policies, "resources": roles})
    playbook = ansible.write(f"check-{size}.yml", PLAYBOOK.replace("SIZE", str(size)))
    return lambda: ansible.run("playbook", "-i", "localhost,", playbook, "--check", env=env, record=False, timeout=1800)


def _tofu(ansible, size, env):
    """Create the objects with OpenTofu, and return the function that checks them. It contacts no registry."""
    prefix, folder, objects = downloads.conda("opentofu", *PACKAGES), ansible.folder / "tofu", _objects(size)
    mirror = f'provider_installation {{\n  filesystem_mirror {{\n    path = "{prefix}/plugins"\n  }}\n}}\n'
    role = {"backend": "approle", "role_name": "${each.key}", "token_policies": ["${each.key}"], "token_ttl": 3600}
    configuration = {
        "terraform": {"required_providers": {"vault": {"source": "registry.terraform.io/hashicorp/vault"}}},
        "provider": {"vault": {"skip_child_token": True}},
        "locals": {"objects": objects},
        "resource": {
            "vault_policy": {"all": {"for_each": "${local.objects}", "name": "${each.key}", "policy": "${each.value}"}},
            "vault_approle_auth_backend_role": {"all": {"for_each": "${local.objects}", **role}},
        },
    }
    ansible.write(folder / "main.tf.json", json.dumps(configuration))
    env = {
        **env,
        "PATH": os.defpath,
        "HOME": str(ansible.home),
        "TMPDIR": str(ansible.tmp),
        "TF_CLI_CONFIG_FILE": str(ansible.write(folder / "tofu.rc", mirror)),
        "CHECKPOINT_DISABLE": "1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }

    def tofu(*arguments):
        command = [prefix / "bin/tofu", *arguments, "-input=false", "-no-color"]
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr

    tofu("init")
    tofu("apply", "-auto-approve")
    return functools.partial(tofu, "plan", "-detailed-exitcode")


def _report(title, ansible, vault, variants, rounds):
    """Print a row for each variant. The first is the baseline, and a round runs them all."""

    def seconds(run):
        started = time.perf_counter()
        run()
        elapsed = time.perf_counter() - started
        while ansible.brokers():
            time.sleep(0.02)
        return elapsed

    costs, first = [], []
    for run in variants.values():
        vault.audit(True)
        audit = vault.watch()
        with _watching_memory(ansible, 0.03) as peaks:
            first.append(seconds(run))
        costs.append(f"{len(audit.paths())} | {peaks['other'] or '-'} | {peaks['broker'] or '-'}")
        vault.audit(False)
    times = list(zip(*([[seconds(run) for run in variants.values()] for _ in range(rounds)] or [first])))

    print(f"\n### {title}\n")
    print("| Variant | Seconds | Ratio (range) | Requests | Ansible MB | Broker MB |\n" + "|---" * 6 + "|")
    for label, own, cost in zip(variants, times, costs):
        ratios = [mine / base for mine, base in zip(own, times[0])]
        ratio = f"{statistics.median(ratios):.2f} ({min(ratios):.2f}-{max(ratios):.2f})"
        print(f"| {label} | {statistics.median(own):.2f} | {ratio} | {cost} |", flush=True)


def _vault(ansible, stack):
    vault = stack.enter_context(Vault(ansible.folder / "vault"))
    vault.audit(False)
    return vault, {"VAULT_ADDR": vault.url, "VAULT_TOKEN": vault.token}


def against_tofu(ansible, stack, rounds, size=500, distant=False):
    vault, env = _vault(ansible, stack)
    if distant:
        env["VAULT_ADDR"] = stack.enter_context(far_away(vault.url))
    variants = {"tofu plan": _tofu(ansible, size, env), "vault_config --check": _vault_config(ansible, size, env)}
    where = "20 ms away" if distant else "on loopback"
    _report(f"{size // 2} unchanged policies and as many AppRole roles, {where}", ansible, vault, variants, rounds)


def at_scale(ansible, stack, rounds, size=5000):
    vault, env = _vault(ansible, stack)
    for name, text in _objects(size).items():
        vault.write(f"sys/policies/acl/{name}", policy=text)
        vault.write(f"auth/approle/role/{name}", token_policies=[name], token_ttl=3600)
    variants = {f"{count} objects": _vault_config(ansible, count, env) for count in (size // 10, size)}
    _report("vault_config --check at two sizes", ansible, vault, variants, rounds)


DOCUMENTS = {
    "config": against_tofu,
    "config-distant": functools.partial(against_tofu, distant=True),
    "config-5000": at_scale,
}
