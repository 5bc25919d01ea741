# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The options that the Vault plugins share. Private to the collection."""

from __future__ import annotations

import json
import re

# These stay out of ansible.cfg, which is usually committed.
_CREDENTIALS = ("headers", "token", "username", "password", "secret_id", "jwt", "azure_client_secret", "login_data")


def _named(*names: str) -> list[dict[str, str]]:
    return [{"name": name} for name in names]


def _sources(option: str) -> dict[str, list[dict[str, str]]]:
    ini = {} if option in _CREDENTIALS else {"ini": [{"section": "hashi_vault_collection", "key": option}]}
    return {
        "env": _named(f"ANSIBLE_HASHI_VAULT_{option.upper()}"),
        **ini,
        "vars": _named(f"ansible_hashi_vault_{option}"),
    }


_UNUSUAL = {
    "url": _sources("url")
    | {
        "env": _named("ANSIBLE_HASHI_VAULT_ADDR"),
        "vars": _named("ansible_hashi_vault_url", "ansible_hashi_vault_addr"),
    },
    "validate_certs": {"vars": _named("ansible_hashi_vault_validate_certs")},
    "aws_profile": {"env": _named("AWS_DEFAULT_PROFILE", "AWS_PROFILE")},
    "aws_access_key": {"env": _named("EC2_ACCESS_KEY", "AWS_ACCESS_KEY", "AWS_ACCESS_KEY_ID")},
    "aws_secret_key": {"env": _named("EC2_SECRET_KEY", "AWS_SECRET_KEY", "AWS_SECRET_ACCESS_KEY")},
    "aws_security_token": {"env": _named("EC2_SECURITY_TOKEN", "AWS_SECURITY_TOKEN", "AWS_SESSION_TOKEN")},
    "region": {"env": _named("EC2_REGION", "AWS_REGION")},
}


def _overlay(documentation: str) -> str:
    settings = re.findall(r"^  (\w+):$", documentation, re.MULTILINE)
    return json.dumps({"options": {option: _sources(option) for option in settings} | _UNUSUAL})


class ModuleDocFragment:
    """Declares the settings that all Vault lookups and tasks share."""

    DOCUMENTATION = r"""
author: The gatehouse.core maintainers (!UNKNOWN)
options:
  url:
    description:
      - Vault's address, as C(https://HOST:PORT), C(http://HOST:PORT) or C(unix:///PATH).
      - Falls back to E(VAULT_ADDR), then to E(VAULT_AGENT_ADDR).
      - OpenBao's C(BAO_*) variables work too, here and in the other options. A C(VAULT_*) variable overrides its
        C(BAO_*) one.
      - To allow only some addresses, list them with commas in E(ANSIBLE_HASHI_VAULT_TRUSTED_URLS), or in
        C(trusted_urls) in the C([hashi_vault_collection]) section of ansible.cfg. The list must include the targets of
        redirects, and any proxy that a play names.
    type: str
  via:
    description:
      - An inventory host, such as a bastion, that can reach Vault. Requests then travel through ssh to that host.
      - That host resolves Vault's name. The controller still checks Vault's TLS certificate.
      - An empty value means that Vault is reached directly.
    type: str
    version_added: 0.2.0
  namespace:
    description: The Vault namespace. Falls back to E(VAULT_NAMESPACE).
    type: str
  ca_cert:
    description:
      - A PEM file with the certificate authorities (CAs) to trust. No others are trusted. Falls back to
        E(VAULT_CACERT).
      - O(ca_path) and E(VAULT_CACERT_BYTES) are two other ways to name the CAs.
      - If you name none, the system's CAs and the public ones are trusted. So are those in E(SSL_CERT_FILE),
        E(SSL_CERT_DIR), E(REQUESTS_CA_BUNDLE) and E(CURL_CA_BUNDLE).
    type: str
    aliases: [cacert]
  ca_path:
    description:
      - A directory of PEM files, with any names, to trust in place of O(ca_cert). Falls back to E(VAULT_CAPATH).
    type: str
  validate_certs:
    description: Whether to verify Vault's certificate. If unset, it is verified unless E(VAULT_SKIP_VERIFY) is true.
    type: bool
  client_cert:
    description: A PEM certificate to present on every request. Falls back to E(VAULT_CLIENT_CERT).
    type: path
  client_key:
    description: The unencrypted PEM key of O(client_cert). Falls back to E(VAULT_CLIENT_KEY).
    type: path
  proxies:
    description:
      - A proxy's URL, or a mapping of C(http) and C(https) to URLs.
      - Falls back to E(VAULT_PROXY_ADDR), then to E(VAULT_HTTP_PROXY), and then to the controller's usual proxy
        variables. The usual variables do not apply to a loopback address.
      - A C(socks5h://) proxy needs the package PySocks.
    type: raw
  use_proxy:
    description: If false, Vault is reached directly, whatever O(proxies) and the environment say.
    type: bool
    default: true
  headers:
    description:
      - A mapping of further HTTP headers for every request. Falls back to E(VAULT_HEADERS).
      - Their values are treated as credentials.
    type: raw
  timeout:
    description: The seconds that one request may take in all. Falls back to E(VAULT_CLIENT_TIMEOUT), then to 30.
    type: int
  retries:
    description:
      - When to send a request again. Give a count or a mapping. Falls back to E(VAULT_MAX_RETRIES).
      - If it is unset, a request that gets status 412 or 429 is retried up to five times, as C(Retry-After) asks.
      - While a cluster has no active node, a request also waits for the election, for up to O(timeout) seconds.
      - With a count, connection failures and the statuses 500, 502 and 503 are retried too.
      - V(0) turns off all retries, and the wait for an election.
      - A mapping holds the arguments of urllib3's C(Retry).
      - A write that may have been applied is not sent again, unless the mapping has C(POST) in C(allowed_methods).
        An empty or null C(allowed_methods) allows every method, as it does in urllib3.
    type: raw
  retry_action:
    description: Whether a retry gives a warning.
    type: str
    choices: [warn, ignore]
    default: warn
  cache_ttl:
    description:
      - For how many seconds the run may reuse the answer to a KV read. With V(0), every read goes to Vault.
      - Only calls with the same credentials share an answer.
      - A write through this collection drops the cached answer for its path.
    type: int
    default: 0
  mask:
    description:
      - Which values from Vault are hidden in Ansible's output. This needs ansible-core 2.22 or newer. Older cores hide
        nothing, so use C(no_log) there.
      - V(auto) hides a value whose key is named like a secret, such as C(password), C(token) or C(api_key).
      - V(auto) also hides a secret within any other text. It finds passwords in URLs, connection strings and SQL, and
        values such as C(password=...). It also finds private keys, Vault tokens and JWTs.
      - V(auto) also hides a field that C(vault_secret) generates, or that you ask it for by name.
      - V(all) hides every string and number in the data.
      - V(none) hides only credentials, such as the login's password and the tokens that Vault issues. Those are always
        hidden.
      - A value of fewer than six characters is never hidden.
    type: str
    choices: [auto, all, none]
    default: auto
  auth_method:
    description: How to log in. V(none) sends no token, for a Vault Agent or Vault Proxy that adds its own.
    type: str
    choices: [token, userpass, ldap, approle, aws_iam, azure, jwt, cert, gcp, kubernetes, generic, none]
    default: token
  mount_point:
    description: Where the auth method is mounted. The default is the method's name, and C(aws) for V(aws_iam).
    type: str
  token:
    description:
      - The token, for the method V(token).
      - Falls back to E(VAULT_TOKEN), then to the C(token_helper) in C(~/.vault), then to O(token_file).
    type: str
  token_path:
    description: The directory of O(token_file). If unset, the home directory.
    type: str
  token_file:
    description: The name of the file that holds the token.
    type: str
    default: .vault-token
  token_validate:
    description: Whether to check the token with C(lookup-self) before it is used.
    type: bool
    default: false
  revoke_token:
    description:
      - Whether to revoke the token of the run's login when the run ends.
      - A token that you supply yourself is never revoked.
    type: bool
    default: true
    version_added: 0.2.0
  login_path:
    description: The API path to log in at, for V(generic), such as V(auth/github/login) or V(auth/okta/login/USER).
    type: str
    version_added: 0.2.0
  login_data:
    description: The mapping that V(generic) posts to O(login_path). It is treated as a credential.
    type: raw
    version_added: 0.2.0
  username:
    description: The user, for V(userpass) and V(ldap).
    type: str
  password:
    description: The password, for V(userpass) and V(ldap).
    type: str
  role_id:
    description:
      - For V(approle), the role ID.
      - For V(aws_iam), V(azure), V(jwt), V(gcp), V(kubernetes) and V(cert), the role's name.
    type: str
  secret_id:
    description: The secret ID, for V(approle).
    type: str
  secret_id_wrapped:
    description:
      - Whether O(secret_id) is a wrapping token that holds the secret ID.
      - The run unwraps it once. It refuses a token that was not made at the C(secret-id) path of a role in
        O(mount_point).
    type: bool
    default: false
    version_added: 0.2.0
  jwt:
    description:
      - For V(jwt) and V(gcp), the signed token to log in with.
      - For V(azure) and V(kubernetes), a token to use in place of the controller's own.
    type: str
  kubernetes_token_path:
    description: The file that holds the service account's token, for V(kubernetes).
    type: path
    default: /var/run/secrets/kubernetes.io/serviceaccount/token
  aws_profile:
    description: The AWS profile, for V(aws_iam). Without it or a key pair, boto3 searches its usual chain.
    type: str
    aliases: [boto_profile]
  aws_access_key:
    description: The AWS access key, for V(aws_iam). A key pair overrides O(aws_profile).
    type: str
    aliases: [aws_access_key_id]
  aws_secret_key:
    description: The secret key of O(aws_access_key).
    type: str
    aliases: [aws_secret_access_key]
  aws_security_token:
    description: The session token of O(aws_access_key).
    type: str
  region:
    description:
      - The region for which a V(aws_iam) login is signed. It must match Vault's C(sts_region).
      - The default is C(us-east-1).
    type: str
  aws_iam_server_id:
    description: The value of the header C(X-Vault-AWS-IAM-Server-ID), where Vault demands one.
    type: str
  azure_tenant_id:
    description: The tenant of the service principal, for V(azure).
    type: str
  azure_client_id:
    description:
      - The client ID of the service principal, for V(azure).
      - Without O(azure_client_secret), it names a user-assigned managed identity.
    type: str
  azure_client_secret:
    description: The service principal's secret. Without it or O(jwt), V(azure) uses the controller's managed identity.
    type: str
  azure_resource:
    description: The resource that Vault's Azure auth is configured with.
    type: str
    default: https://management.azure.com/
  cert_auth_public_key:
    description: The PEM certificate for V(cert). It is presented on every request, in place of O(client_cert).
    type: path
  cert_auth_private_key:
    description: The unencrypted PEM key of O(cert_auth_public_key).
    type: path
requirements:
  - hvac >= 2.0.0, on the controller
  - boto3 >= 1.34.0 for aws_iam, and azure-identity for azure without a JWT
"""

    # A module's documentation may not name sources, so they are an overlay. Tasks use it too.
    SOURCES: str = _overlay(DOCUMENTATION)

    TASK = r"""
attributes:
  action:
    description: The task is an action plugin. It runs on the controller, never connects, and needs nothing on the host.
    support: full
  action_group:
    description: C(module_defaults) for C(group/gatehouse.core.vault) apply.
    support: full
    membership: [gatehouse.core.vault]
  async:
    description: The task can run in the background.
    support: none
  check_mode:
    description: In check mode the task reads, and neither writes nor creates a token for you.
    support: full
  diff_mode:
    description: The task shows what it changes.
    support: none
notes:
  - A shared option that the task leaves unset comes from a variable, the environment or ansible.cfg.
    P(gatehouse.core.vault_read#lookup) lists their names.
  - The task's C(environment) can supply the C(VAULT_*) fallbacks and AWS credentials.
  - If a task only talks to Vault, C(delegate_to) with a remote host has the same effect as O(via).
    Credentials and files still come from the controller.
  - A task that fails returns C(status), which is Vault's HTTP status, or null if no reply caused the failure.
  - It also returns C(reason), which is one of V(not_found), V(denied), V(bad_token), V(login_failed), V(sealed),
    V(unreachable), V(conflict) and V(rejected).
"""
    TASK += DOCUMENTATION

    KV1 = r"""
options:
  engine_mount_point:
    description: Where the KV version 1 engine is mounted.
    type: str
    default: kv
"""

    KV2 = r"""
options:
  engine_mount_point:
    description: Where the KV version 2 engine is mounted.
    type: str
    default: secret
"""

    KV_SOURCES = r"""
options:
  engine_mount_point:
    vars: [{name: ansible_hashi_vault_engine_mount_point}]
"""

    WRAPPING = r"""
options:
  wrap_ttl:
    description: Have Vault wrap the response for this long, such as V(5m). The result then holds C(wrap_info).
    type: str
"""

    WRAPPING_SOURCES = r"""
options:
  wrap_ttl:
    vars: [{name: ansible_hashi_vault_wrap_ttl}]
"""

    NEW_TOKEN = r"""
options:
  orphan:
    description: Create a token without a parent, through C(auth/token/create-orphan).
    type: bool
    default: false
  no_parent:
    description: Create a token without a parent, through the usual endpoint. That needs the C(sudo) capability.
    type: bool
  no_default_policy:
    description: Leave out the C(default) policy.
    type: bool
  renewable:
    description: Whether the token can be renewed. If unset, it can.
    type: bool
  id:
    description: The token itself, which only a root token may choose.
    type: str
  role_name:
    description: The token role from which to create the token.
    type: str
  ttl:
    description: How long the token lasts, such as V(1h).
    type: str
  explicit_max_ttl:
    description: The lifetime beyond which the token cannot be renewed.
    type: str
  period:
    description: Make the token periodic. It then lasts for as long as it is renewed within this time.
    type: str
  display_name:
    description: The token's name in Vault's records. If unset, C(token).
    type: str
  entity_alias:
    description: The entity alias to tie the token to. This needs O(role_name).
    type: str
  type:
    description: The kind of token.
    type: str
    choices: [batch, service]
  policies:
    description: The token's policies. If unset, it gets those of the token that creates it.
    type: list
    elements: str
  meta:
    description: Metadata for the audit log, as strings.
    type: dict
  num_uses:
    description: How many requests the token may make. If unset, there is no limit.
    type: int
"""
