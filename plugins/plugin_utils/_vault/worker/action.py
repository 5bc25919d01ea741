# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The base class of the Vault tasks. They run on the controller, and read their settings as the lookups do."""

from __future__ import annotations

from typing import Any, ClassVar

from ansible import constants as C
from ansible.utils.display import Display

from ..._ansible.action import ControllerAction, documented_options
from ..._ansible.fact_guard.guard import Facts
from ..._ansible.options import Options, spellings
from ..._util.errors import GatehouseError
from ..names import VARIABLES
from . import request
from .data import storable

# A task that takes one of these sections of the doc fragment also takes the variables of its options.
SOURCES = {"task": "sources", "kv1": "kv_sources", "kv2": "kv_sources", "wrapping": "wrapping_sources"}
# These auth methods log in as the machine that runs them.
MACHINE_IDENTITIES = ("aws_iam", "azure", "cert", "kubernetes")


class VaultAction(ControllerAction):
    """Sends a task's arguments to the broker, for the row in `_vault/operations.py` that has the task's name."""

    plugin: ClassVar[str]
    operation: ClassVar[str]
    failure = {"status": None, "reason": "rejected"}
    _requires_connection = False

    @classmethod
    def define(cls, documentation: str) -> None:
        """Register the task's options as a lookup's, since an action's cannot have variables or other sources."""
        super().define(documentation)
        taken = [name for name in SOURCES if f"gatehouse.core._vault.{name}\n" in documentation]
        fragments = [f"gatehouse.core._vault.{SOURCES[name]}" for name in taken]
        definitions = documented_options({"options": cls.options, "extends_documentation_fragment": fragments})
        cls.plugin, cls.operation = cls.__module__, cls.__module__.rpartition(".")[2]
        C.config.initialize_plugin_configuration_definitions("lookup", cls.plugin, definitions)
        # A default is the weakest source, so validating the arguments must not fill it in.
        cls.options = {
            name: {key: definition[key] for key in definition.keys() - {"default"}}
            for name, definition in definitions.items()
        }
        del cls.options["auth_method"]["choices"]  # `request.auth_method` checks it, with a more helpful error.

    @classmethod
    def is_setting(cls, argument: str) -> bool:
        """Tell whether an argument also has a variable. Others, such as a path or data, may be built from facts."""
        return argument in spellings(
            {name: spec for name, spec in cls.options.items() if spec.keys() & {"vars", "env"}}
        )

    def perform(self, args: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        """Run the operation, and return `default` for a missing secret, whose result is empty.

        The broker only learns whether there is a default, since its value need not be JSON.
        """
        sent = storable(args, self._task.args)
        if "default" in args:
            sent["default"] = "default" in self._task.args
        result = self.vault(sent, task_vars)(self.operation, {}) or {"data": args["default"]}
        if not self._task.diff:
            result.pop("diff", None)
        return result

    def vault(self, args: dict[str, Any], task_vars: dict[str, Any]) -> request.Ask:
        """Return a function that performs operations with the task's settings and options."""
        method = request.auth_method(Options(self.plugin, self._templar, task_vars, args))
        names = list(VARIABLES)
        # With any other method, a play's AWS settings are for its other tasks, and may well come from facts.
        if method == "aws_iam":
            for option in (*request.AWS_CREDENTIALS, "region"):
                names += [source["name"] for source in self.options[option]["env"]]
        environment = self.environment(task_vars, names)
        route = {} if self._requires_connection else self._delegation(args, method, task_vars)
        given = {**args, "auth_method": method, **route}
        item = request.resolve(Options(self.plugin, self._templar, task_vars, given), environment)
        self._report_overridden(args, environment, item["settings"])
        return request.asking(item, check_mode=self._task.check_mode, environment=environment)

    def _report_overridden(self, args: dict[str, Any], environment: dict[str, str], options: dict[str, Any]) -> None:
        """Refuse or warn if a setting from elsewhere overrides the task's own token or address.

        community.hashi_vault's modules read only the task, so a play written for them expects the task to win.
        """
        method = options["auth_method"]
        if args["token"] and method != "token" and not args["auth_method"]:
            raise GatehouseError(
                f"{self._task.action} is given a token, but a variable, the environment or ansible.cfg sets "
                f"auth_method to {method}. Add auth_method: token to the task, or remove its token."
            )
        overridden = {
            "VAULT_ADDR": not args["url"] and options.get("url"),
            "VAULT_TOKEN": not (args["token"] or args["auth_method"]) and options.get("token", method != "token"),
        }
        for name, winner in overridden.items():
            if winner and environment.get(name, winner) != winner:
                Display().warning(
                    f"{name} in the environment of {self._task.action} is not used, because a Vault setting in a "
                    "variable, the controller's environment or ansible.cfg outranks it. Pass it as an argument."
                )

    def _delegation(self, args: dict[str, Any], method: str, task_vars: dict[str, Any]) -> dict[str, str]:
        """Return the setting `via` for a delegated task, and refuse one that expects to log in as another machine.

        community.hashi_vault's modules run on the task's host. We can reach Vault through that host, but not as it.
        """
        delegate = self._task.delegate_to
        host = delegate or task_vars["inventory_hostname"]
        variables = task_vars.get("ansible_delegated_vars", {}).get(delegate, {}) if delegate else task_vars
        connection = self._templar.template(variables.get("ansible_connection")) or self._task.connection
        if host in C.LOCALHOST or connection in ("local", "ansible.builtin.local", "ansible.legacy.local"):
            return {}
        if method in MACHINE_IDENTITIES and (delegate or self.operation in ("vault_login", "vault_token_create")):
            remedy = f"replace delegate_to by via: {host}" if delegate else "say delegate_to: localhost"
            raise GatehouseError(
                f"{self._task.action} runs on the controller, so auth_method {method} would give {host} a token of the "
                f"controller's identity, not of its own. If that is what you want, {remedy}."
            )
        if not delegate:
            return {}
        if args["via"] not in (None, delegate):
            raise GatehouseError(
                f"{self._task.action} is delegated to {delegate}, and its via is {args['via'] or 'empty'}. Both say "
                "through which host Vault is reached, so remove one."
            )
        Facts(task_vars).check_delegate(self._task)
        return {"via": delegate}
