"""Leases of real database users. Each case has a role and a store of its name, so its leftovers can be counted."""

from .postgres import CREATE_USER
from .steps import do, evaluate

HOUR = 3600


class Leases:
    def __init__(self, vault, database, mount):
        self.vault, self.database, self.mount = vault, database, mount
        database.mount(vault, mount)

    def role(self, case, **role):
        """Make or change a case's role, and return the path that issues its users."""
        role = {"db_name": "main", "creation_statements": [CREATE_USER], "default_ttl": HOUR, **role}
        self.vault.write(f"{self.mount}/roles/{case}", **role)
        return f"{self.mount}/creds/{case}"

    def tasks(self, case, name=None, keywords=None, **options):
        """Return a `vault_lease` task, and one named `NAME result` that shows its result unmasked."""
        arguments = {"path": f"{self.mount}/creds/{case}", "store": f"secret/{self.mount}/{case}", **options}
        name = name or case
        return [
            do(name, "vault_lease", arguments, register="result", **(keywords or {})),
            evaluate(f"{name} result", "result"),
        ]

    def record(self, case):
        return self.vault.request("GET", f"secret/data/{self.mount}/{case}").json().get("data", {}).get("data")

    def _keys(self, path):
        return self.vault.request("LIST", path).json().get("data", {}).get("keys", [])

    def live(self, case):
        path = f"{self.mount}/creds/{case}"
        return {f"{path}/{key}" for key in self._keys(f"sys/leases/lookup/{path}")}

    def tokens(self, case, path=None):
        """Return Vault's description of each live token that was made for the case."""
        replies = (
            self.vault.request("POST", "auth/token/lookup-accessor", {"accessor": accessor})
            for accessor in self._keys("auth/token/accessors")
        )
        found = [reply.json()["data"] for reply in replies if reply.ok]
        path = path or f"{self.mount}/creds/{case}"
        return [token for token in found if (token["meta"] or {}).get("path") == path]

    def seconds_left(self, case):
        return self.vault.write("sys/leases/lookup", lease_id=self.record(case)["lease_id"])["data"]["ttl"]

    def age(self, case, seconds_left):
        """Bring a lease and its token near their end, as time would."""
        record = self.record(case)
        self.vault.write("sys/leases/renew", lease_id=record["lease_id"], increment=seconds_left)
        self.vault.write("auth/token/renew-accessor", accessor=record["token_accessor"], increment=seconds_left + 5)

    def logs_in(self, result):
        return self.database.logs_in(result["data"]["username"], result["data"]["password"])
