"""A worker has its own table of credentials, because importing the auth methods would slow every lookup."""

from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.client.auth import METHODS, SECRET_OPTIONS
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.plugin.request import CREDENTIALS


def test_a_worker_sends_each_credential_for_just_the_methods_that_use_it():
    users = {
        option: {name for name, method in METHODS.items() if option in (*method.needs, *method.takes)}
        for option in SECRET_OPTIONS
    }
    assert {option: set(methods) for option, methods in CREDENTIALS.items()} == users
