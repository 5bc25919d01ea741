"""A host that ends a command before it has read the module. That breaks the pipe only by chance, so it is staged."""

import types
from unittest import mock

import pytest
from ansible.errors import AnsibleConnectionFailure
from ansible_collections.gatehouse.core.plugins.plugin_utils._ansible.remote import Remote

EXPIRED = {"failed": True, "module_stdout": "", "module_stderr": "Your password has expired."}


def failure(cause):
    error = AnsibleConnectionFailure("Data could not be sent")
    error.__context__ = cause
    return error


def remote(*outcomes):
    action = mock.Mock()
    action._connection = types.SimpleNamespace(
        transport="ssh", option_definitions={}, _play_context=mock.Mock(no_log=False), _shell=mock.Mock()
    )
    action._execute_module.side_effect = outcomes
    return Remote(action, {})


def test_the_hosts_words_arrive_after_a_broken_pipe():
    assert remote(failure(BrokenPipeError()), EXPIRED).run("aws_node_proof", {}) == EXPIRED


def test_a_module_that_may_have_run_is_not_run_again():
    with pytest.raises(AnsibleConnectionFailure):
        remote(failure(None), EXPIRED).run("aws_node_proof", {})
