"""What a successful read tells the option `creates`."""

import pytest
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.engines.raw import shows_existence

LDAP_DEFAULTS = {"url": "ldap://127.0.0.1", "userdn": "", "binddn": "", "upndomain": ""}


@pytest.mark.parametrize(
    ("path", "fields", "exists"),
    [
        ("sys/init", {"initialized": False}, False),
        ("sys/init", {"initialized": True}, True),
        ("sys/audit", {}, False),
        ("sys/audit", {"file/": {"type": "file"}}, True),
        ("sys/config/cors", {"enabled": False}, False),
        ("secret/config", {"cas_required": False, "delete_version_after": "0s", "max_versions": 0}, False),
        ("pki/config/issuers", {"default": "4d2e"}, True),
        ("auth/ldap/config", LDAP_DEFAULTS, False),
        ("auth/ldap/config", {**LDAP_DEFAULTS, "userdn": "ou=people"}, True),
        ("auth/ldap/groups/ops", {"policies": []}, True),
        ("sys/policies/acl/tidy-status", {"policy": "..."}, True),
        ("sys/leader", {"ha_enabled": False}, None),
        ("sys/storage/raft/configuration", {"config": {"index": 0}}, None),
        ("team/pki/config/auto-tidy", {"interval_duration": 43200}, None),
    ],
)
def test_an_answer_shows_existence_or_absence_or_cannot_tell(path, fields, exists):
    assert shows_existence(path, fields) is exists
