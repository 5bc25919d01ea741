# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The variables of the `vault` command that we read. A task's `environment:` can set these, and no others."""

from __future__ import annotations

VARIABLES = (
    *("VAULT_ADDR", "VAULT_NAMESPACE", "VAULT_TOKEN", "VAULT_PROXY_ADDR", "VAULT_HTTP_PROXY"),
    *("VAULT_CACERT", "VAULT_CAPATH", "VAULT_SKIP_VERIFY", "VAULT_CLIENT_CERT", "VAULT_CLIENT_KEY"),
)
