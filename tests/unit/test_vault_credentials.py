"""A worker has its own table of credentials, because importing the auth methods would slow every lookup."""

from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.auth.methods import LOGINS
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.config.credentials import METHODS
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.names import CREDENTIALS

SECRET_OPTIONS = "token password secret_id jwt aws_secret_key aws_security_token azure_client_secret login_data"


def test_a_worker_sends_each_credential_for_just_the_methods_that_use_it():
    users = {
        option: {name for name, method in METHODS.items() if option in (*method.required, *method.optional)}
        for option in SECRET_OPTIONS.split()
    }
    assert {option: set(methods) for option, methods in CREDENTIALS.items()} == users


def test_every_method_that_needs_a_login_has_one():
    assert METHODS.keys() - LOGINS.keys() == {"none", "token"}
