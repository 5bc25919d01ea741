"""What the output hides on a core that can mask. On an older one the same play runs, and hides nothing."""

import pytest

from tests.rig import cores
from tests.rig.masking import UNMASKED
from tests.rig.proxy import Server
from tests.rig.steps import call

CORE_MASKS = bool(cores.MASKING)


@pytest.fixture(scope="module")
def world(module_ansible, vault):
    tasks = []
    for mode in ("auto", "all", "none"):
        data = {"password": f"{mode}-password", "user": f"{mode}-username", "api_key": mode[0] + "#1"}
        vault.put(f"masked-{mode}", data)
        vault.put(f"masked-task-{mode}", {"token": f"{mode}-task-token"})
        tasks += [
            {
                "ansible.builtin.debug": {
                    "msg": "{{ " + call("vault_secret", f"secret/masked-{mode}", mask=mode) + " }}"
                }
            },
            {"gatehouse.core.vault_kv2_get": {"path": f"masked-task-{mode}", "mask": mode}},
        ]
    role, token = vault.approle(), vault.variables()["ansible_hashi_vault_token"]
    module_ansible.write("home/.vault-token", token)
    tasks += [
        {"gatehouse.core.vault_login": {"mask": "none"}},
        {"gatehouse.core.vault_read": {"path": "auth/token/lookup-self", "mask": "none"}},
        {"gatehouse.core.vault_token_create": {"mask": "none", "auth_method": "token"}},
        {"ansible.builtin.debug": {"msg": [token, role["ansible_hashi_vault_secret_id"]]}},
    ]
    return module_ansible.tasks(tasks, "-v", variables=role).output, role


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        *[
            (text, True)
            for text in ("auto-password", "auto-task-token", "all-password", "all-username", "all-task-token")
        ],
        *[(text, False) for text in ("auto-username", "none-password", "none-task-token", "a#1")],
    ],
)
def test_mask_chooses_the_fetched_values_that_are_hidden(world, text, hidden):
    assert (text not in world[0]) == (hidden and CORE_MASKS)


def test_credentials_are_hidden_whatever_mask_says(world):
    output, role = world
    assert ("hvs." not in output) == (role["ansible_hashi_vault_secret_id"] not in output) == CORE_MASKS


def test_the_root_token_and_unseal_keys_of_a_new_vault_are_credentials(ansible):
    shares = ("keys", "keys_base64", "recovery_keys", "recovery_keys_base64")
    reply = {"root_token": "hush root_token", **{name: [f"hush {name}"] for name in shares}}
    with Server(lambda exchange: exchange.reply(200, reply)) as server:
        init = {"path": "sys/init", "url": server.url, "auth_method": "none", "mask": "none"}
        output = ansible.tasks([{"gatehouse.core.vault_write": init}], "-v").output
    assert output.count("hush") == (0 if CORE_MASKS else len(reply))


def test_the_rig_can_show_what_the_core_would_mask(ansible, vault):
    task = {"gatehouse.core.vault_token_create": {}}
    assert "hvs." in ansible.tasks([task], "-v", variables=vault.variables(), env=UNMASKED).output


SECRET_NAMES = (
    *("bindpass", "jwt", "pin", "pem_bundle", "service_account_json"),
    *("private_key_pem", "secret_key_base", "key_base64", "tokenValue", "db_pw"),
)
ORDINARY_NAMES = ("private_key_type", "public_key_pem", "database")
# Each text has a secret that is named after its key, and words that stay.
FIELDS = {
    "DATABASE_URL": ("postgres://app:hush@hush-DATABASE_URL@db.example/app", "@db.example/app"),
    "dsn": ("root:hush-dsn@tcp(db)/app", "@tcp(db)/app"),
}
CONNECTIONS = {
    "mysql": ("root:hush-mysql@tcp(127.0.0.1:1)/app", "@tcp(127.0.0.1:1)/app"),
    "mssql": ("sqlserver://127.0.0.1:1?password=hush-mssql", "sqlserver://"),
}


@pytest.fixture(scope="module")
def verbose_output(module_ansible, vault):
    fields = {name: f"<{name}-1>" for name in SECRET_NAMES + ORDINARY_NAMES}
    vault.put("masked-names", fields | {name: text for name, (text, _stays) in FIELDS.items()})
    tasks = [{"gatehouse.core.vault_kv2_get": {"path": "masked-names"}}]
    vault.write("sys/mounts/masked-db", type="database")
    for name, (url, _stays) in CONNECTIONS.items():
        plugin = f"{name}-database-plugin"
        vault.write(f"masked-db/config/{name}", plugin_name=plugin, connection_url=url, verify_connection=False)
        arguments = {"engine_mount_point": "masked-db", "connection_name": name}
        tasks.append({"gatehouse.core.vault_database_connection_read": arguments})
    return module_ansible.tasks(tasks, "-vvv", variables=vault.variables()).output


@pytest.mark.parametrize("name", SECRET_NAMES + ORDINARY_NAMES)
def test_a_value_is_hidden_by_its_name(verbose_output, name):
    assert (f"<{name}-1>" not in verbose_output) == (name in SECRET_NAMES and CORE_MASKS)


@pytest.mark.parametrize("name", FIELDS | CONNECTIONS)
def test_a_password_is_hidden_within_a_text(verbose_output, name):
    _text, stays = (FIELDS | CONNECTIONS)[name]
    assert (f"hush-{name}" not in verbose_output) == CORE_MASKS
    assert stays in verbose_output
