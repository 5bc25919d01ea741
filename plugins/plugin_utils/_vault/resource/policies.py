# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Manages an ACL policy, in two steps: `plan` only reads, and `apply` writes.

The calls are our own, since hvac 2.0 knows only the older path sys/policy, which needs another policy.
"""

from __future__ import annotations

from typing import Any, Literal, TypedDict

from ..._util.json_values import Json
from .. import paths
from ..client import Client
from ..errors import VaultError
from ..http.messages import Call
from . import hcl, reconcile
from .reconcile import Change, Desired

FOLDER = "sys/policies/acl"
READ_ONLY = ("root", "response-wrapping", "control-group")
BUILT_IN = (*READ_ONLY, "default", "default-ceiling")


class PolicyOptions(TypedDict, total=False):
    """Holds the options of `vault_policy`. Only `name` is required."""

    name: str
    rules: Any
    state: Literal["present", "absent"]


def ensure(client: Client, options: PolicyOptions) -> Json:
    """Perform `vault_policy`."""
    change = plan(client, options)
    if not client.check_mode:
        change = apply(client, change)
    rules = _trimmed(change.desired.fields)
    before = change.before.get("policy", "") if change.action else rules
    diff = {**change.result()["diff"], "before": before, "after": rules}
    return {"changed": change.action is not None, "rules": rules, "diff": diff}


def path_of(name: str) -> str:
    """Return the API path of a policy. Vault keeps its name in lower case."""
    return paths.join(FOLDER, name.strip().lower())


def plan(client: Client, options: PolicyOptions) -> Change:
    """Return the change that the options call for, or raise what is known to fail. It only reads."""
    path = path_of(options["name"])
    if options.get("state") == "absent":
        paths.refuse_empty_segments(options["name"])
        desired = Desired(path, None)
    else:
        desired = Desired(path, {"policy": hcl.text_of(options.get("rules"))})
    change = _change(desired, read(client, path))
    if change.action:
        _refuse_mistakes(desired)
    return change


def apply(client: Client, change: Change) -> Change:
    """Carry out a planned change, and return what has really changed. The policy is read again first."""
    if change.action is None:
        return change
    desired = change.desired
    call = Call("DELETE" if desired.fields is None else "POST", desired.path, desired.fields)
    before, _after = reconcile.write_under_lock(
        client,
        desired.path,
        lambda: read(client, desired.path),
        lambda current: _change(desired, current).action is None,
        lambda _current: client.fetch(call),
    )
    return _change(desired, before)


def read(client: Client, path: str) -> Json | None:
    """Return a policy's fields, of which `policy` is its text, or None if it does not exist."""
    return (client.fetch_if_present(Call("GET", path)) or {}).get("data")


def _change(desired: Desired, current: Json | None) -> Change:
    before, after = _trimmed(current), _trimmed(desired.fields)
    if desired.fields is None:
        return Change(desired) if current is None else Change(desired, "remove", before={"policy": before})
    if current is None:
        return Change(desired, "create", after={"policy": after})
    return Change(desired) if before == after else Change(desired, "update", {"policy": before}, {"policy": after})


def _trimmed(fields: Json | None) -> str:
    """Return a policy's text as it is compared: without the white space around it, and with one final newline."""
    return f"{fields['policy'].strip()}\n" if fields else ""


def _refuse_mistakes(desired: Desired) -> None:
    name = desired.path.removeprefix(f"{FOLDER}/")
    if desired.fields is None:
        if name in BUILT_IN:
            raise VaultError(f"The policy '{name}' is built in, and Vault cannot delete it. Leave it out.", status=400)
    elif name in READ_ONLY:
        raise VaultError(f"The policy '{name}' is built in, and Vault cannot update it. Use another name.", status=400)
    elif mistakes := hcl.mistakes_in(desired.fields["policy"]):
        raise VaultError(f"The policy '{name}' is not valid. {' '.join(mistakes)}", status=400)
