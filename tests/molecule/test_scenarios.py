"""Runs each role's Molecule scenario on the rig. `make molecule` turns on pytest-ansible, which finds the scenarios."""

import os
import shlex
from unittest import mock

from tests.rig import controller, release
from tests.rig.playbook import Ansible


def test_a_role_converges_is_idempotent_and_passes_its_checks(molecule_scenario, tmp_path, vault, aws):
    vault.put("app", {"password": "from-molecule"})
    with Ansible(tmp_path) as ansible, release.web_servers(tmp_path / "nodes", aws, "web1") as (nodes, inventory):
        if molecule_scenario.name == "controller_deps":
            # Molecule runs the ansible-playbook on PATH, which here belongs to a Python without hvac.
            python = shlex.quote(str(controller.with_user_site(tmp_path / "python")))
            ansible.write("bin/ansible-playbook", f'#!/bin/sh\nexec {python} -m ansible playbook "$@"\n').chmod(0o755)
        environment = {
            **ansible.env,
            **aws.env,
            **release.offline_pip(),
            "VAULT_ADDR": vault.url,
            "VAULT_TOKEN": vault.variables()["ansible_hashi_vault_token"],
            "TEST_INVENTORY": str(ansible.write("inventory.yml", inventory)),
        }
        del environment["ANSIBLE_CONFIG"]  # Molecule writes its own.
        with mock.patch.dict(os.environ, environment, clear=True):
            assert molecule_scenario.test().returncode == 0

    # Molecule also succeeds when a play matches no host, so look for what the role has left.
    left = {
        "controller_deps": controller.user_site(ansible.home) / "hvac",
        "node_enroll": nodes[0].home / "app/password",
    }
    assert left[molecule_scenario.name].exists()
