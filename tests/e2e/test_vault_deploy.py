"""docs/deploy.md, run as printed and under the printed policy."""

import json
import re

from tests.rig import release
from tests.rig.downloads import CHECKOUT
from tests.rig.postgres import CREATE_USER, postgres
from tests.rig.steps import local_hosts
from tests.rig.vault import Vault

PAGE = "docs/deploy.md"


def test_the_play_deploys_one_password_and_one_user_who_logs_in(ansible, tmp_path):
    [play, clean_up], [policy] = release.code_blocks(PAGE, "yaml"), release.code_blocks(PAGE, "hcl")
    with Vault(tmp_path / "vault") as vault, postgres(tmp_path / "postgres") as database:
        database.mount(vault, "database")
        vault.write("database/roles/app", db_name="main", creation_statements=[CREATE_USER], default_ttl="72h")
        vault.write("sys/policies/acl/deploy", policy=policy)
        hosts = local_hosts(
            2,
            **vault.approle(token_policies=["deploy"]),
            ansible_python_interpreter="{{ ansible_playbook_python }}",
            app_settings=f"{tmp_path}/{{{{ inventory_hostname }}}}.json",
        )

        def changes(*arguments, play=play):
            run = ansible.play(play, *arguments, inventory={"web": {"hosts": hosts}})
            return {event["task"] for event in run.events if event["result"].get("changed")}

        assert len(changes("--check")) == 3
        assert database.users() == ["postgres"]
        assert len(changes()) == 3
        assert changes() == set()
        lease_id = vault.get("app/lease")["lease_id"]
        vault.write("sys/leases/renew", lease_id=lease_id, increment="1h")
        assert changes() == {"Keep a database user"}

        one, other = (json.loads((tmp_path / f"{host}.json").read_text()) for host in hosts)
        assert one == other
        assert one["admin_password"] == vault.get("app/config")["password"]
        assert len(one["admin_password"]) == 40
        assert database.logs_in(one["database"]["username"], one["database"]["password"])
        assert sorted(database.users()) == ["postgres", one["database"]["username"]]

        assert changes("-e", "rotate=true") == {"Keep a database user", "Write the settings"}
        [new] = {json.loads((tmp_path / f"{host}.json").read_text())["database"]["username"] for host in hosts}
        assert sorted(database.users()) == sorted(["postgres", one["database"]["username"], new])
        assert database.logs_in(one["database"]["username"], one["database"]["password"])

        described = (CHECKOUT / PAGE).read_text().partition("## The record")[2]
        assert set(re.findall(r"^\| `(\w+)`", described, re.MULTILINE)) == set(vault.get("app/lease"))

        assert changes(play=clean_up) == {"Revoke all but the current one"}
        assert sorted(database.users()) == ["postgres", new]
