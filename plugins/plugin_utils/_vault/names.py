# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The names of settings that both a worker and the broker must know."""

# The options that are secret, each with the auth methods that use it.
CREDENTIALS = {
    "token": ("token",),
    "password": ("userpass", "ldap"),
    "secret_id": ("approle",),
    "jwt": ("jwt", "gcp", "azure", "kubernetes"),
    "azure_client_secret": ("azure",),
    "aws_secret_key": ("aws_iam",),
    "aws_security_token": ("aws_iam",),
    "login_data": ("generic",),
}

# The environment variables of the `vault` command. Each is read as VAULT_NAME, and then as OpenBao's BAO_NAME.
COMMAND = (
    *("ADDR", "AGENT_ADDR", "NAMESPACE", "TOKEN", "PROXY_ADDR", "HTTP_PROXY", "HEADERS", "MFA"),
    *("CACERT", "CAPATH", "CACERT_BYTES", "SKIP_VERIFY", "TLS_SERVER_NAME", "CLIENT_CERT", "CLIENT_KEY"),
    *("CLIENT_TIMEOUT", "MAX_RETRIES", "DISABLE_REDIRECTS"),
)
# The environment variables that name CA certificates for every program.
BUNDLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE", "SSL_CERT_DIR")
# A task's `environment:` can set these. None of them names a program to run.
VARIABLES = (*(f"{product}_{name}" for product in ("VAULT", "BAO") for name in COMMAND), "BAO_TOKEN_PATH", *BUNDLES)
