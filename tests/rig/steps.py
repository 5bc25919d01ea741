"""Tasks for a play that makes many checks: each is named, and its failure does not end the play."""

import base64
import json


def evaluate(name, expression, **keywords):
    """Return a task that evaluates an expression. Its value travels encoded, so that masking leaves it whole."""
    message = f"{{{{ ({expression}) | to_json | b64encode }}}}"
    return {"name": name, "ansible.builtin.debug": {"msg": message}, "ignore_errors": True, **keywords}


def value(run, name, host=None):
    return json.loads(base64.b64decode(run.ok(name, host)["msg"]))


def items(result):
    """Return a loop's results. Before ansible-core 2.19, a lookup that fails in one item fails the whole task."""
    return result.get("results", [result])


def call(plugin, /, *terms, function="lookup", collection="gatehouse.core", **options):
    """Return the expression that calls a lookup with these literal arguments."""
    arguments = [f"'{collection}.{plugin}'", *map(repr, terms), *(f"{name}={item!r}" for name, item in options.items())]
    return f"{function}({', '.join(arguments)})"


def look_up(name, plugin, /, *terms, **options):
    return evaluate(name, call(plugin, *terms, **options))


def do(name, module, arguments=None, /, **keywords):
    """Return a task of this collection."""
    return {"name": name, f"gatehouse.core.{module}": arguments or {}, "ignore_errors": True, **keywords}


def local_hosts(count, **variables):
    return {f"host{number}": {"ansible_connection": "local", **variables} for number in range(count)}
