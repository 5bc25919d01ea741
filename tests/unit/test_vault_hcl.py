"""The mistakes that are found in a policy before Vault is sent it."""

import pytest
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.resource import policies

VALID = [
    '# path "{{ x }}" { capabilities = ["raed"\npath "a" { capabilities = ["read", "sudo",] } // }',
    '/* "\n[ */ path "a#b//c" {\n capabilities = ["deny"]\n}',
    'path "a" { capabilities = ["update"]\n allowed_parameters = { "capabilities" = ["any"], "path" = ["{{x}}"] } }',
    'path "a/{{identity.entity.name}}/{{ identity.groups.names.x.id }}" { capabilities = ["list"] }',
    'path "a" { policy = "read" }',
    'path "a" { capabilities = ["scan"]\n pagination_limit = 10 }',
    'path "a" { capabilities = ["read"]\n control_group = { factor "x" { identity { group_names = ["b"] } } } }',
    'path "a" { comment = <<END\n"[\nEND\n capabilities = ["read"] }',
    '{"path": {"a": {"capabilities": ["read"]}}}',
    '{"path": [{"a": {"capabilities": ["read"]}}]}',
]
INVALID = {
    'path "a" { capabilities = ["read", "raed"] }': 'invalid capability "raed"',
    'path "a" { "capabilities" = ["READ"] }': 'invalid capability "READ"',
    '{"path": {"a": {"capabilities": ["write"]}}}': 'invalid capability "write"',
    'path "a" { capabilites = ["read"] }': "Did you mean 'capabilities'",
    'path "a/{{ item }}" { capabilities = ["deny"] }': "would never apply",
    '{"path": {"a/{{ item }}": {"capabilities": ["deny"]}}}': "would never apply",
    'path "a/+*" { capabilities = ["read"] }': "Vault forbids",
    'path "a" { capabilities = ["read"]': "} is missing",
    'path "a" { capabilities = ["read" }': "nothing is open",
    'path "a { capabilities = ["read"] }': "not closed",
}


@pytest.mark.parametrize("text", VALID)
def test_a_valid_policy_has_no_mistake(text):
    assert policies.mistakes_in(text) == []


@pytest.mark.parametrize("text", INVALID)
def test_a_sure_mistake_is_found(text):
    [mistake] = policies.mistakes_in(text)
    assert INVALID[text] in mistake


def test_a_list_and_a_mapping_give_the_same_text():
    listed = [{"path": "b", "capabilities": "list, read"}, {"path": "a", "capabilities": ["deny"], "comment": "x"}]
    mapped = {"a": {"comment": "x", "capabilities": ["deny"]}, "b": ["read", "list"]}
    assert policies.text_of(listed) == policies.text_of(mapped)
