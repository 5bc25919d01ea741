"""What the output hides on a core that can mask. On an older one the same play runs, and hides nothing."""

import importlib.util

import pytest

from tests.rig.steps import call

CORE_MASKS = importlib.util.find_spec("ansible.module_utils.secrets") is not None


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
