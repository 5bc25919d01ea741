# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Manages an ACL policy, in two steps: `plan` only reads, and `apply` writes.

The calls are our own, since hvac 2.0 knows only the older path sys/policy, which needs another policy.
"""

from __future__ import annotations

import difflib
import json
import re
from collections.abc import Iterator
from typing import Any, Literal, TypedDict

from ..._util.json_values import Json
from .. import paths
from ..client import Client
from ..errors import VaultError
from ..http.messages import Call
from . import reconcile
from .reconcile import Change, Desired

FOLDER = "sys/policies/acl"
READ_ONLY = ("root", "response-wrapping", "control-group")
BUILT_IN = (*READ_ONLY, "default", "default-ceiling")

# A rule lists these first, in this order. The others follow by the alphabet.
USUAL_CAPABILITIES = ("create", "read", "update", "patch", "delete", "list")
CAPABILITIES = (*USUAL_CAPABILITIES, "sudo", "deny", "subscribe", "recover", "scan")
SETTINGS = (
    "capabilities",
    "allowed_parameters",
    "denied_parameters",
    "required_parameters",
    "min_wrapping_ttl",
    "max_wrapping_ttl",
)
# Vault fills in {{identity...}}. It takes any other template for part of the path.
FOREIGN_TEMPLATE = re.compile(r"\{\{(?!\s*identity\.)|\{%")
TOKEN = re.compile(r'#[^\n]*|//[^\n]*|/\*.*?\*/|(?P<token>"(?:[^"\\\n]|\\.)*"|[\w.-]+|\S)', re.DOTALL)
CLOSING = {"{": "}", "[": "]"}
NEEDS_RULES = (
    "vault_policy needs rules: HCL text, a mapping of paths to capabilities, or a list of rules that each have a "
    "path and capabilities."
)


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
        desired = Desired(path, {"policy": text_of(options.get("rules"))})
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
    """Compare a desired policy with the stored one."""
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
    """Refuse to change a built-in policy, or to write one that is surely not valid."""
    name = desired.path.removeprefix(f"{FOLDER}/")
    if desired.fields is None:
        if name in BUILT_IN:
            raise VaultError(f"The policy '{name}' is built in, and Vault cannot delete it. Leave it out.", status=400)
    elif name in READ_ONLY:
        raise VaultError(f"The policy '{name}' is built in, and Vault cannot update it. Use another name.", status=400)
    elif mistakes := mistakes_in(desired.fields["policy"]):
        raise VaultError(f"The policy '{name}' is not valid. {' '.join(mistakes)}", status=400)


# Writing rules as HCL


def text_of(rules: Any) -> str:
    """Return the option `rules` as a policy's text. Equal rules give equal text, whatever their order."""
    if not rules or not isinstance(rules, (str, dict, list)):
        raise VaultError(NEEDS_RULES)
    if isinstance(rules, str):
        return rules
    pairs = _pairs(rules)
    for path, _settings in pairs:
        if FOREIGN_TEMPLATE.search(path):
            raise VaultError(_unfilled_template(path))
    return _text(pairs)


def _text(pairs: list[tuple[str, Any]]) -> str:
    return "\n".join(text for _path, text in sorted((path, _rule(path, rule)) for path, rule in pairs))


def _pairs(rules: dict[str, Any] | list[Any]) -> list[tuple[str, Any]]:
    """Return each path with its rule."""
    if isinstance(rules, list):
        if not all(isinstance(rule, dict) and isinstance(rule.get("path"), str) for rule in rules):
            raise VaultError(NEEDS_RULES)
        return [(rule["path"], {name: rule[name] for name in rule if name != "path"}) for rule in rules]
    # Before 2.19, Ansible turns a policy in JSON into a mapping.
    if rules.keys() == {"path"} and isinstance(rules["path"], dict) and "capabilities" not in rules["path"]:
        if not rules["path"]:
            raise VaultError(NEEDS_RULES)
        return _pairs(rules["path"])
    return list(rules.items())


def _rule(path: str, rule: Any) -> str:
    """Return the HCL for one path. `rule` is its capabilities, or a mapping of its settings."""
    settings = rule if isinstance(rule, dict) else {"capabilities": rule}
    words = settings.get("capabilities")
    if isinstance(words, str):
        words = re.findall(r"[^\s,]+", words)
    if not (words and isinstance(words, list) and all(isinstance(word, str) for word in words)):
        raise VaultError(f"The rule for '{path}' needs a list of capabilities, such as [read, list] or [deny].")
    ordered = [word for word in USUAL_CAPABILITIES if word in words] + sorted(set(words) - set(USUAL_CAPABILITIES))
    lines = [f"  capabilities = {_value(ordered)}\n"]
    for name in sorted(settings.keys() - {"capabilities"}):
        lines.append(f"  {name if name.isidentifier() else _value(name)} = {_value(settings[name])}\n")
    return f"path {_value(path)} {{\n{''.join(lines)}}}\n"


def _value(value: Any) -> str:
    """Return a value as HCL, with the keys of a mapping in order."""
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_value(key)} = {_value(value[key])}' for key in sorted(value))}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    # Within ${...}, HCL reads quotes and backslashes by other rules.
    return json.dumps(value, ensure_ascii=False).replace("${", "\\u0024{")


# Finding mistakes in a policy


def mistakes_in(text: str) -> list[str]:
    """Return a sentence for each sure mistake in a policy's text, which is HCL or JSON.

    Vault has no call that only validates a policy. This is no whole parser: it reports what is surely wrong, and
    leaves the rest to Vault.
    """
    if text.lstrip().startswith("{"):
        try:
            text = _text(_pairs(json.loads(text)))
        except (ValueError, RecursionError, VaultError):
            return []  # JSON has further ways to nest rules, which Vault judges.
    tokens = [found["token"] for found in TOKEN.finditer(text) if found["token"]]
    if "<" in tokens or any("${" in token for token in tokens):
        return []  # A here-document and an interpolation follow other rules.
    return list(dict.fromkeys(_mistakes_in_tokens(tokens)))


def _mistakes_in_tokens(tokens: list[str]) -> Iterator[str]:
    """Walk through a policy, and keep track of the rule and the setting that each token belongs to."""
    if '"' in tokens:
        yield "A quotation mark is not closed."
        return
    awaited: list[str] = []
    path = setting = ""
    for previous, token, following in zip(["", *tokens], tokens, [*tokens[1:], ""]):
        word = _unquoted(token)
        if token in CLOSING:
            awaited.append(CLOSING[token])
        elif token in CLOSING.values():
            if not awaited or awaited.pop() != token:
                yield f"A {token} stands where nothing is open for it to close."
                return
        elif not awaited and previous == "path":
            path = word
            yield from _mistakes_in_path(path)
        elif awaited == ["}"] and following in ("=", "{") and token != "=":
            setting = word
            if setting not in SETTINGS and (nearest := difflib.get_close_matches(setting, SETTINGS, 1, 0.9)):
                yield f"The rule for '{path}' has no setting '{setting}'. Did you mean '{nearest[0]}'?"
        elif awaited == ["}", "]"] and setting == "capabilities" and token != "," and word not in CAPABILITIES:
            yield f"The rule for '{path}' has the invalid capability \"{word}\". There are: {', '.join(CAPABILITIES)}."
    if awaited:
        yield f"A {awaited[-1]} is missing at the end."


def _mistakes_in_path(path: str) -> Iterator[str]:
    if FOREIGN_TEMPLATE.search(path):
        yield _unfilled_template(path)
    if "+*" in path:
        yield f"The path '{path}' has +*, which Vault forbids. Write +/* or *."


def _unquoted(token: str) -> str:
    if not token.startswith('"'):
        return token
    try:
        return str(json.loads(token))
    except ValueError:
        return token[1:-1]


def _unfilled_template(path: str) -> str:
    return (
        f"The path '{path}' holds a template that nothing fills in, so its rule would never apply. Ansible templates "
        "neither a mapping's keys nor what the file lookup reads. Give rules as a list of path and capabilities, or "
        "read them with the template lookup."
    )
