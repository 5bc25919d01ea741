"""An example of each kind of path that holds state in Vault's built-in engines.

Every address is on loopback. Text in angle brackets, such as `<ca>`, is filled in by the test.
"""

import base64
import json
from typing import NamedTuple

from .engines import CLOSED
from .ldap import SUFFIX
from .postgres import ADMIN, ADMIN_PASSWORD

SECRET = "never-to-be-lost"
NOWHERE = f"http://{CLOSED}"


class Kind(NamedTuple):
    data: dict
    """What creates it."""
    change: dict = {}
    """Another value for one field."""
    needs: dict = {}
    """What is written by hand first, by path."""
    leave: tuple = ()
    """The fields that the sweep must not vary, since Vault would then dial a cloud or lock the test out."""


POLICIES = {"token_policies": ["a"], "token_ttl": "1h"}
OTHER_POLICIES = {"token_policies": ["b", "c"]}


def role(**data):
    return Kind({**data, **POLICIES}, OTHER_POLICIES)


def of_approle(field, first, second):
    return Kind({field: first}, {field: second}, {"auth/approle/role/x": {"secret_id_bound_cidrs": "10.9.0.0/16"}})


def encoded(text):
    return base64.b64encode(text.encode()).decode()


AWS_ENDPOINTS = {"iam_endpoint": NOWHERE, "sts_endpoint": NOWHERE}
AZURE = {"tenant_id": "tenant", "client_id": "client", "client_secret": SECRET}
BIND = {"url": f"ldap://{CLOSED}", "binddn": "cn=vault", "bindpass": SECRET, "userdn": "ou=people"}
DIRECTORY = {"ldap/config": {"url": "<ldap>", "binddn": f"cn=app,{SUFFIX}", "bindpass": "<bindpass>", "userdn": SUFFIX}}
GOOGLE = json.dumps(
    {
        "type": "service_account",
        "client_email": "a@b.test",
        "client_id": "a",
        "private_key_id": "a",
        "project_id": "a",
        "private_key": SECRET,
        "token_uri": NOWHERE,
    }
)
LDIF = "dn: cn={{.Username}}\nchangetype: delete\n"
PASSWORD_POLICY = 'length = %d\nrule "charset" { charset = "abcdef" }\n'
CONNECTION = {"plugin_name": "postgresql-database-plugin", "connection_url": "<postgres>", "allowed_roles": ["*"]}
CONNECTION |= {"username": ADMIN, "password": ADMIN_PASSWORD}
ROOT_CA = {"pki/root/generate/internal": {"common_name": "A", "key_type": "ec", "issuer_name": "a", "key_name": "a"}}
TWO_CAS = {**ROOT_CA, "pki/root/rotate/internal": {"common_name": "B", "key_type": "ec", "issuer_name": "b"}}
TWO_CAS["pki/root/rotate/internal"]["key_name"] = "b"
OTP_ROLE = {"key_type": "otp", "default_user": "a", "cidr_list": "10.0.0.0/8"}
TIDY = Kind({"safety_buffer": "1h"}, {"disable_periodic_tidy": True})
GROUP, USER = (
    Kind({"policies": ["a"]}, {"policies": ["b"]}),
    Kind({"groups": ["a"], "policies": ["a"]}, {"groups": ["b"]}),
)
TUNING = Kind({"max_lease_ttl": "1h", "description": "a"}, {"listing_visibility": "unauth"})
ALICLOUD_POLICY = json.dumps([{"Version": "1", "Statement": [{"Action": "rds:*", "Effect": "Allow", "Resource": "*"}]}])
PING_ID = encoded(f"use_base64_key=YQ==\nuse_signature=true\ntoken=a\nidp_url={NOWHERE}\norg_alias=a")

KINDS = {
    "ad/config": Kind(BIND, {"userdn": "ou=others"}),
    "alicloud/config": Kind({"access_key": "a", "secret_key": SECRET}, {"access_key": "b"}),
    "alicloud/role/x": Kind(
        {"inline_policies": ALICLOUD_POLICY, "remote_policies": ["name:a,type:System"]}, {"ttl": 60}
    ),
    "auth/alicloud/role/x": role(arn="acs:ram::5138828231865461:role/x"),
    "auth/approle/role/x": role(role_id="first", secret_id_ttl="1h"),
    "auth/approle/role/x/bind-secret-id": of_approle("bind_secret_id", False, True),
    "auth/approle/role/x/bound-cidr-list": of_approle("bound_cidr_list", ["10.1.0.0/16"], ["10.2.0.0/16"]),
    "auth/approle/role/x/period": of_approle("token_period", "1h", "2h"),
    "auth/approle/role/x/policies": of_approle("token_policies", ["a"], ["b"]),
    "auth/approle/role/x/role-id": of_approle("role_id", "first", "second"),
    "auth/approle/role/x/secret-id-bound-cidrs": of_approle("secret_id_bound_cidrs", ["10.1.0.0/16"], ["10.2.0.0/16"]),
    "auth/approle/role/x/secret-id-num-uses": of_approle("secret_id_num_uses", 1, 2),
    "auth/approle/role/x/secret-id-ttl": of_approle("secret_id_ttl", "1h", "2h"),
    "auth/approle/role/x/token-bound-cidrs": of_approle("token_bound_cidrs", ["10.1.0.0/16"], ["10.2.0.0/16"]),
    "auth/approle/role/x/token-max-ttl": of_approle("token_max_ttl", "1h", "2h"),
    "auth/approle/role/x/token-num-uses": of_approle("token_num_uses", 1, 2),
    "auth/approle/role/x/token-ttl": of_approle("token_ttl", "1h", "2h"),
    "auth/aws/config/certificate/x": Kind({"aws_public_cert": "<ca>", "type": "identity"}, {"type": "pkcs7"}),
    "auth/aws/config/client": Kind(
        {"access_key": "a", "secret_key": SECRET, "endpoint": NOWHERE, **AWS_ENDPOINTS}, {"sts_region": "eu-west-1"}
    ),
    "auth/aws/config/identity": Kind(
        {"iam_alias": "full_arn", "iam_metadata": ["account_id"]}, {"ec2_alias": "image_id"}
    ),
    "auth/aws/config/sts/123": Kind({"sts_role": "arn:aws:iam::123:role/a", "external_id": "a"}, {"external_id": "b"}),
    "auth/aws/config/tidy/identity-accesslist": TIDY,
    "auth/aws/config/tidy/identity-whitelist": TIDY,
    "auth/aws/config/tidy/roletag-blacklist": TIDY,
    "auth/aws/config/tidy/roletag-denylist": TIDY,
    "auth/aws/role/x": role(
        auth_type="iam", bound_iam_principal_arn=["arn:aws:iam::123456789012:role/a"], resolve_aws_unique_ids=False
    )._replace(leave=("resolve_aws_unique_ids",)),
    "auth/azure/config": Kind({**AZURE, "resource": NOWHERE}, {"resource": f"{NOWHERE}/other"}),
    "auth/azure/role/x": role(bound_service_principal_ids=["a"], bound_locations=["b"]),
    "auth/cert/certs/x": role(certificate="<ca>", allowed_common_names=["a"]),
    "auth/cert/config": Kind({"disable_binding": True}, {"enable_identity_alias_metadata": True}),
    "auth/cert/crls/x": Kind({"crl": "<crl>"}),
    "auth/cf/config": Kind(
        {
            "identity_ca_certificates": ["<ca>"],
            "cf_api_addr": "<cloud foundry>",
            "cf_username": "a",
            "cf_password": SECRET,
        },
        {"login_max_seconds_not_before": 100},
    ),
    "auth/cf/roles/x": role(bound_space_ids=["a"]),
    "auth/gcp/config": Kind(
        {"credentials": GOOGLE, "custom_endpoint": {"api": NOWHERE, "iam": NOWHERE}}, {"iam_alias": "unique_id"}
    ),
    "auth/gcp/role/x": role(type="gce", bound_projects=["a"], bound_labels=["env:prod"], bound_zones=["b"]),
    "auth/github/config": role(organization="a", organization_id=1, base_url=f"{NOWHERE}/"),
    "auth/github/map/teams/x": Kind({"value": "a,b"}, {"value": "a"}),
    "auth/github/map/users/x": Kind({"value": "a,b"}, {"value": "a"}),
    "auth/jwt/config": Kind({"jwt_validation_pubkeys": ["<ca>"], "bound_issuer": "a"}, {"default_role": "b"}),
    "auth/jwt/role/x": role(
        role_type="jwt", user_claim="sub", bound_audiences=["a"], bound_claims_type="glob", bound_claims={"ref": "v*"}
    ),
    "auth/kerberos/config": Kind({"service_account": "a", "keytab": "<keytab>"}, {"add_group_aliases": True}),
    "auth/kerberos/config/ldap": Kind(BIND, {"groupdn": "ou=groups"}),
    "auth/kerberos/groups/x": GROUP,
    "auth/kubernetes/config": Kind(
        {"kubernetes_host": NOWHERE, "disable_local_ca_jwt": True, "token_reviewer_jwt": SECRET},
        {"kubernetes_host": f"{NOWHERE}/other"},
    ),
    "auth/kubernetes/role/x": role(
        bound_service_account_names=["a"], bound_service_account_namespaces=["b"], audience="c"
    ),
    "auth/ldap/config": Kind(BIND, {"groupdn": "ou=groups"}),
    "auth/ldap/groups/x": GROUP,
    "auth/ldap/users/x": USER,
    "auth/oci/config": Kind({"home_tenancy_id": "a"}, {"home_tenancy_id": "b"}),
    "auth/oci/role/x": role(ocid_list=["a", "b"]),
    "auth/okta/config": role(org_name="a", api_token=SECRET, base_url="localhost:1"),
    "auth/okta/groups/x": GROUP,
    "auth/okta/users/x": USER,
    "auth/radius/config": Kind({"host": "127.0.0.1", "port": 1, "secret": SECRET}, {"nas_identifier": "a"}),
    "auth/radius/users/x": GROUP,
    "auth/token/roles/x": Kind(
        {"allowed_policies": ["a"], "orphan": True, "token_period": "1h"}, {"token_period": "2h"}
    ),
    "auth/userpass/users/x": role(password="hashed-by-vault"),
    "auth/userpass/users/x/policies": Kind(
        {"token_policies": ["a"]}, OTHER_POLICIES, {"auth/userpass/users/x": {"password": "a"}}
    ),
    "aws/config/lease": Kind({"lease": "1h", "lease_max": "2h"}, {"lease": "30m"}),
    "aws/config/root": Kind({"access_key": "a", "secret_key": SECRET, **AWS_ENDPOINTS}, {"region": "eu-west-1"}),
    "aws/roles/x": Kind(
        {"credential_type": "assumed_role", "role_arns": ["arn:aws:iam::123:role/a"], "session_tags": {"a": "b"}},
        {"external_id": "a"},
    ),
    "azure/config": Kind({**AZURE, "subscription_id": "a"}, {"subscription_id": "b"}),
    "consul/config/access": Kind({"address": CLOSED, "token": SECRET}, {"scheme": "https"}),
    "consul/roles/x": Kind(
        {"consul_policies": ["a"], "node_identities": ["a:b"], "ttl": "1h"}, {"consul_policies": ["A"]}
    ),
    "database/config/x": Kind(CONNECTION, {"allowed_roles": ["a"]}),
    "database/roles/x": Kind(
        {"db_name": "x", "creation_statements": ["SELECT 1"], "credential_type": "rsa_private_key"}
        | {"credential_config": {"key_bits": 3072}},
        {"max_ttl": "1d"},
    ),
    "database/static-roles/x": Kind(
        {"db_name": "x", "username": "static", "rotation_schedule": "0 0 * * SAT", "rotation_window": "2h"},
        {"rotation_window": "3h"},
        {"database/config/x": CONNECTION},
    ),
    "gcp/config": Kind({"credentials": GOOGLE, "ttl": "1h"}, {"max_ttl": "2h"}),
    "gcpkms/config": Kind({"credentials": GOOGLE, "scopes": ["a"]}, {"scopes": ["b"]}),
    "identity/entity/name/x": Kind({"policies": ["a"], "metadata": {"a": "b"}}, {"metadata": {"c": "d"}}),
    "identity/entity/id/<entity>": Kind({"policies": ["a"], "metadata": {"a": "b"}}, {"name": "renamed"}),
    "identity/entity-alias/id/<entity alias>": Kind({"custom_metadata": {"a": "b"}}, {"name": "renamed"}),
    "identity/group/name/x": Kind({"policies": ["a"], "member_entity_ids": ["<entity>"]}, {"policies": ["b"]}),
    "identity/group/id/<group>": Kind({"policies": ["a"], "metadata": {"a": "b"}}, {"policies": ["b"]}),
    "identity/group-alias/id/<group alias>": Kind({"name": "first"}, {"name": "second"}),
    "identity/mfa/login-enforcement/x": Kind(
        {"mfa_method_ids": ["<totp method>"], "identity_entity_ids": ["<entity>"]}, {"identity_group_ids": ["<group>"]}
    ),
    "identity/mfa/method/duo/<duo method>": Kind(
        {"push_info": "a=b", "integration_key": "a", "secret_key": "a"}, {"push_info": "c=d"}
    ),
    "identity/mfa/method/okta/<okta method>": Kind({"org_name": "first", "api_token": "a"}, {"org_name": "second"}),
    "identity/mfa/method/pingid/<pingid method>": Kind(
        {"method_name": "a", "settings_file_base64": PING_ID}, {"method_name": "b"}
    ),
    "identity/mfa/method/totp/<totp method>": Kind({"issuer": "first", "digits": 8}, {"issuer": "second"}),
    "identity/oidc/assignment/x": Kind({"entity_ids": ["a"], "group_ids": ["b"]}, {"group_ids": ["c"]}),
    "identity/oidc/client/x": Kind({"redirect_uris": [NOWHERE], "assignments": ["allow_all"]}, {"id_token_ttl": "1h"}),
    "identity/oidc/config": Kind({"issuer": NOWHERE}, {"issuer": "http://127.0.0.1:2"}),
    "identity/oidc/key/x": Kind({"algorithm": "ES256", "allowed_client_ids": ["*"]}, {"rotation_period": "2d"}),
    "identity/oidc/provider/x": Kind({"allowed_client_ids": ["*"], "issuer": NOWHERE}, {"allowed_client_ids": ["a"]}),
    "identity/oidc/role/x": Kind({"key": "default", "template": encoded('{"a": "b"}')}, {"ttl": "1h"}),
    "identity/oidc/scope/x": Kind({"template": '{"a": {{identity.entity.name}}}'}, {"description": "a"}),
    "kubernetes/config": Kind(
        {"kubernetes_host": NOWHERE, "disable_local_ca_jwt": True, "service_account_jwt": SECRET},
        {"kubernetes_host": f"{NOWHERE}/other"},
    ),
    "kubernetes/roles/x": Kind(
        {"allowed_kubernetes_namespaces": ["a"], "service_account_name": "a", "extra_labels": {"a": "b"}},
        {"service_account_name": "b"},
    ),
    "kv/config": Kind({"max_versions": 5, "delete_version_after": "1d"}, {"cas_required": True}),
    "kv/metadata/team/x": Kind({"custom_metadata": {"service": 1234, "on": True}}, {"custom_metadata": {"service": 5}}),
    "ldap/config": Kind(BIND, {"userdn": "ou=others"}),
    "ldap/role/x": Kind({"creation_ldif": encoded(LDIF), "deletion_ldif": LDIF}, {"default_ttl": "1h"}),
    "ldap/static-role/x": Kind(
        {"username": "app", "dn": f"cn=app,{SUFFIX}", "rotation_period": "1d", "skip_import_rotation": True},
        {"rotation_period": "2d"},
        DIRECTORY,
    ),
    "mongodbatlas/config": Kind({"public_key": "a", "private_key": SECRET}, {"public_key": "b"}),
    "mongodbatlas/roles/x": Kind({"organization_id": "a", "roles": ["ORG_MEMBER"]}, {"ip_addresses": ["10.0.0.1"]}),
    "nomad/config/access": Kind({"address": NOWHERE, "token": SECRET}, {"max_token_name_length": 64}),
    "nomad/config/lease": Kind({"ttl": "1h", "max_ttl": "2h"}, {"ttl": "30m"}),
    "nomad/role/x": Kind({"policies": ["a"], "global": True}, {"policies": ["A"]}),
    "pki/config/acme": Kind({"allowed_roles": ["*"], "eab_policy": "always-required"}, {"dns_resolver": CLOSED}),
    "pki/config/auto-tidy": Kind({"tidy_cert_store": True, "pause_duration": "1m"}, {"safety_buffer": "2d"}),
    "pki/config/cluster": Kind({"path": NOWHERE, "aia_path": NOWHERE}, {"path": f"{NOWHERE}/other"}),
    "pki/config/crl": Kind({"expiry": "48h", "auto_rebuild": True}, {"ocsp_expiry": "1h"}),
    "pki/config/issuers": Kind(
        {"default_follows_latest_issuer": True}, {"default_follows_latest_issuer": False}, TWO_CAS
    ),
    "pki/config/keys": Kind({"default": "b"}, {"default": "a"}, TWO_CAS),
    "pki/config/urls": Kind({"issuing_certificates": [NOWHERE]}, {"ocsp_servers": [NOWHERE]}),
    "pki/issuer/default": Kind(
        {"issuer_name": "c", "ocsp_servers": [NOWHERE]}, {"leaf_not_after_behavior": "truncate"}, ROOT_CA
    ),
    "pki/key/default": Kind({"key_name": "c"}, {"key_name": "d"}, {"pki/keys/generate/internal": {"key_type": "ec"}}),
    "pki/roles/x": Kind(
        {"allowed_domains": ["a.test"], "key_type": "ec", "policy_identifiers": ["1.2.3"]}, {"ou": ["a"]}
    ),
    "rabbitmq/config/lease": Kind({"ttl": "1h", "max_ttl": "2h"}, {"ttl": "30m"}),
    "rabbitmq/roles/x": Kind(
        {"tags": "a", "vhosts": {"/": {"write": ".*"}}, "vhost_topics": {"/": {"a": {"read": ".*"}}}}, {"tags": "b"}
    ),
    "ssh/config/ca": Kind({"generate_signing_key": True, "key_type": "ssh-ed25519"}, {"key_type": "ec"}),
    "ssh/config/zeroaddress": Kind(
        {"roles": ["a"]}, {"roles": ["a", "b"]}, {"ssh/roles/a": OTP_ROLE, "ssh/roles/b": OTP_ROLE}
    ),
    "ssh/roles/x": Kind(
        {"key_type": "ca", "allow_user_certificates": True, "default_extensions": [{"permit-pty": ""}]}
        | {"allowed_user_key_lengths": {"rsa": [3072, 4096]}},
        {"allowed_users": "a,b"},
    ),
    "sys/audit/x": Kind({"type": "file", "options": {"file_path": "discard"}}, {"options": {"file_path": "stdout"}}),
    "sys/auth/token/tune": TUNING,
    "sys/config/auditing/request-headers/x": Kind({"hmac": True}, {"hmac": False}),
    "sys/config/cors": Kind({"allowed_origins": [NOWHERE], "allowed_headers": ["X-A"]}, {"allowed_origins": ["*"]}),
    "sys/config/ui/headers/x": Kind({"values": ["a", "b"]}, {"values": ["c"]}),
    "sys/internal/counters/config": Kind({"retention_months": 50}, {"enabled": "enable"}),
    "sys/loggers": Kind({"level": "warn"}, {"level": "error"}),
    "sys/loggers/core": Kind({"level": "debug"}, {"level": "warn"}),
    "sys/mounts/auth/token/tune": Kind({"max_lease_ttl": "2h", "description": "b"}, {"listing_visibility": "hidden"}),
    "sys/mounts/totp/tune": TUNING,
    "sys/plugins/catalog/secret/x": Kind(
        {"command": "<plugin>", "sha256": "00" * 32, "args": ["a"]},
        {"args": ["b"]},
        leave=("download",),
    ),
    "sys/plugins/runtimes/catalog/container/x": Kind({"oci_runtime": "runsc", "cpu_nanos": 5}, {"cgroup_parent": "a"}),
    "sys/policies/acl/x": Kind({"policy": 'path "a" { capabilities = ["read"] }'}, {"policy": "# none"}),
    "sys/policies/password/x": Kind({"policy": encoded(PASSWORD_POLICY % 20)}, {"policy": PASSWORD_POLICY % 30}),
    "sys/policy/y": Kind({"policy": 'path "a" { capabilities = ["read"] }'}, {"policy": "# none"}),
    "sys/quotas/config": Kind({"rate_limit_exempt_paths": ["a"]}, {"enable_rate_limit_response_headers": True}),
    "sys/quotas/rate-limit/x": Kind({"path": "cubbyhole/", "rate": 900.5, "interval": "1m"}, {"rate": 1000}),
    "sys/rotate/config": Kind({"interval": "2d"}, {"max_operations": 2_000_000}),
    "sys/storage/raft/autopilot/configuration": Kind({"min_quorum": 3}, {"max_trailing_logs": 2000}),
    "terraform/config": Kind(
        {"address": NOWHERE, "token": SECRET},
        {"base_path": "/other/"},
        {"terraform/config": {"address": f"{NOWHERE}/first", "token": SECRET}},
    ),
    "terraform/role/x": Kind(
        {"user_id": "a", "ttl": "1h"}, {"max_ttl": "2h"}, {"terraform/config": {"address": NOWHERE, "token": "a"}}
    ),
    "totp/keys/x": Kind({"generate": True, "issuer": "a", "account_name": "b"}, {"issuer": "c"}),
    "transit/cache-config": Kind({"size": 100}, {"size": 200}),
    "transit/config/keys": Kind({"disable_upsert": True}, {"disable_upsert": False}),
    "transit/keys/x": Kind({"type": "ed25519", "auto_rotate_period": "30d"}, {"type": "aes256-gcm96"}),
    "transit/keys/x/config": Kind({"deletion_allowed": True}, {"auto_rotate_period": "1d"}, {"transit/keys/x": {}}),
}

# The paths that are not swept, as patterns of Vault's templates.
LEFT_OUT = {
    r"aws/static-roles/|azure/roles/|gcp/(impersonated-account|roleset|static-account)/|gcpkms/keys/": "dials a cloud",
    r"ad/(library|roles)/": "needs Active Directory",
    r"ldap/library/": "needs a directory in which Vault may set passwords",
    r"identity/(alias|persona)/": "is an old name of entity-alias, on which Vault itself fails",
    r"pki/acme/mgmt/": "needs an ACME client",
    r"auth/aws/roletag-": "its name is a signed role tag",
    r"sys/plugins/(pins/|catalog/\{name\})": "needs a plugin that runs",
    r"sys/raw/": "is Vault's storage itself",
    r"openldap/|auth/(oidc|pcf)/": "is another name of an engine that is swept",
}
