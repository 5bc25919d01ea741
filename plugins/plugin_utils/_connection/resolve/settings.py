# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Resolves one host's connection settings from the options that its plugins declare.

Ansible's configuration manager decides between variables, keywords, the command line, the environment and ansible.cfg.
Before it asks, Ansible's task executor chooses the plugins, templates the variables and collects the keywords. This
file does that same work, but for one option at a time and only on demand.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ansible import constants as C
from ansible.config.manager import ensure_type
from ansible.errors import AnsibleError, AnsibleUndefinedVariable
from ansible.module_utils.parsing.convert_bool import boolean

from ..._ansible.internals.versions import CONNECTS_WITH_OMIT, Encrypted, is_template, native
from ..._util.errors import GatehouseError
from ..setting import MASK, UNSET, Setting
from . import origins
from .plugins import CONTEXT_KEYWORDS, INTERPRETER, Option, Plugin, below_keywords, checked, load_plugin
from .scope import Scope, command_line

# Matches the names of options and variables that hold a secret.
_SECRET = "pass|token|secret|private_key(?!_file)"


class HostSettings:
    """Returns each connection setting of one host as a `Setting`: its value, and where that came from.

    `variables` are untemplated. `keywords` are those that the playbook sets. `fixed` overrides every other source.
    """

    may_become_self = bool(C.config.get_config_value("BECOME_ALLOW_SAME_USER"))

    def __init__(
        self,
        hosts: Scope,
        name: str,
        variables: dict[str, Any],
        keywords: Mapping[str, Any],
        fixed: Mapping[str, Setting] | None = None,
        *,
        is_hop: bool = False,
    ) -> None:
        self.hosts, self.name, self.variables, self.keywords, self.is_hop = hosts, name, variables, keywords, is_hop
        self.declared: Collection[str] = variables
        self._fixed = fixed or {}
        self._evaluated: dict[str, Any] = {}

    @functools.cached_property
    def transport(self) -> Setting:
        """The name of the connection plugin."""
        chosen = self._chosen("connection")
        return self._plugin_name("connection", chosen.with_value("ssh") if chosen.value == "smart" else chosen)

    @functools.cached_property
    def become(self) -> Setting:
        """Whether tasks run as another user."""
        return self._typed(self._chosen("become"), "bool")

    @functools.cached_property
    def become_method(self) -> Setting:
        """The name of the become plugin."""
        return self._plugin_name("become", self._chosen("become_method"))

    def option(self, *names: str, of: str = "connection") -> Setting:
        """Return the first of these options that the host's connection or become plugin declares."""
        option = self._declared_option(names, of)
        return self._resolve(option, evaluate=True) if option else UNSET

    def secret(self, *names: str, of: str = "connection", reveal: bool) -> Setting:
        """Like `option`, for a secret. Without `reveal`, the value is a mask and its template is not evaluated."""
        option = self._declared_option(names, of)
        setting = self._resolve(option, evaluate=reveal or self.hosts.surveying) if option else UNSET
        if setting.value is None:
            return setting
        is_empty = isinstance(setting.value, str) and not setting.value  # Comparing would decrypt a `!vault` value.
        return setting.with_value(None if is_empty else str(setting.value) if reveal else MASK)

    def variable(self, name: str, kind: str) -> Setting:
        """Return a variable that no plugin declares, in the type `kind`. Empty text counts as unset."""
        setting = self._strongest((name,))
        is_off = setting.value == "" or (setting.value is False and kind == "str")
        return UNSET if is_off else self._typed(setting, kind)

    def interpreter(self) -> Setting:
        """Return the setting for the host's Python."""
        return self._resolve(INTERPRETER, evaluate=True)

    def fallback_address(self) -> Setting:
        """Return the play context's address, which is what plugins use when they have none of their own."""
        found = self._strongest(C.MAGIC_VARIABLE_MAPPING["remote_addr"])
        return found if found.value or found.broken else Setting(self.name, ("inventory name",))

    def flags(self) -> Mapping[str, str]:
        """Return the command-line flag for each option, which kubectl and its relatives list."""
        plugin = self._plugin("connection")
        return plugin.flags if plugin else {}

    def survey(self) -> None:
        """Evaluate every variable that Ansible would before it connects. Even an overridden one can fail a task."""
        plugins = [self._plugin("connection"), self._plugin("become") if self.become.value else None]
        options = [option for plugin in plugins if plugin for option in plugin.options.values()]
        for option in options:
            self._resolve(option, evaluate=True)
        names = [name for option in options for name in option.variables]
        for name in dict.fromkeys([*names, *(aliases[-1] for aliases in C.MAGIC_VARIABLE_MAPPING.values())]):
            if name in names or "become" not in name or self.become.value:
                self._strongest((name,))
        for aliases in C.MAGIC_VARIABLE_MAPPING.values():
            self._strongest(aliases)  # The play context evaluates these, even without become.

    def fault(self, source: Sequence[str], problem: str) -> Setting:
        """Raise an error about a value. In a survey, record it and return a broken setting instead."""
        message = f"Host {self.name!r}: {source[0]} {problem}"
        if not self.hosts.surveying:
            raise GatehouseError(message)
        self.hosts.note_fault(message)
        return Setting(None, tuple(source), broken=True)

    def _plugin(self, kind: str) -> Plugin | None:
        name = (self.transport if kind == "connection" else self.become_method).value
        return load_plugin(kind, name) or load_plugin(kind, f"mitogen_{name}") if name else None

    def _plugin_name(self, kind: str, chosen: Setting) -> Setting:
        """Return the chosen plugin under its usual name, or report that it cannot be loaded."""
        if chosen.broken:
            return chosen
        try:
            plugin = load_plugin(kind, str(chosen.value))
        except AnsibleError as error:
            return self.fault(chosen.source, f"names the {kind} plugin {chosen.value!r}, which fails to load: {error}")
        if plugin is None:
            remedy = f"`ansible-doc -t {kind} -l` lists those that are."
            return self.fault(
                chosen.source, f"names the {kind} plugin {chosen.value!r}, which is not installed. {remedy}"
            )
        return chosen.with_value(plugin.name)

    def _declared_option(self, names: Sequence[str], kind: str) -> Option | None:
        plugin = self._plugin(kind)
        return next((plugin.options[name] for name in names if name in plugin.options), None) if plugin else None

    def _chosen(self, keyword: str) -> Setting:
        """Return a setting that the executor itself takes from a variable, or else from the keyword."""
        if keyword in self._fixed:
            return self._fixed[keyword]
        found = self._strongest((f"ansible_{keyword}",))
        if found is UNSET or (keyword == "become_method" and found.value == ""):
            return self._keyword(keyword)
        return found

    def _resolve(self, option: Option, *, evaluate: bool) -> Setting:
        """Return an option from its strongest source: `fixed`, a variable, a keyword, then the configuration."""
        if option.name in self._fixed:
            return self._fixed[option.name]
        found = self._strongest(option.variables, evaluate=evaluate)
        if found is UNSET and option.keyword:
            found = self._keyword(option.keyword, evaluate=evaluate)
        if found.broken or (found.value is not None and not evaluate):
            return found
        choices = ", ".join(map(str, option.definition.get("choices") or ()))
        wanted = f"one of {choices}" if choices else f"a valid {option.definition.get('type') or 'value'}"
        if found.value is None:
            found = below_keywords(option)
            shown = MASK if re.search(_SECRET, option.name) else found.value
            if found.broken:
                return self.fault(found.source, f"is {shown!r}, which is not {wanted}. Correct it.")
            return found
        try:
            return found.with_value(checked(option, found.value))
        except AnsibleError:
            return self.fault(found.source, f"is not {wanted}. Correct it.")

    def _strongest(self, names: Sequence[str], *, evaluate: bool = True) -> Setting:
        """Return the first of these aliases that has a value, or else UNSET itself."""
        present = [name for name in names if name in self.declared]
        for index, name in enumerate(present, 1):
            if name == "inventory_hostname":
                return Setting(self.name, ("inventory name",))
            lost = (f"beats {self._named(alias)}" for alias in present[index:] if alias != "inventory_hostname")
            setting = Setting(self.variables[name], (f"variable {self._named(name)}", *lost))
            if evaluate:
                setting = self._templated(setting, name)
            if setting.value is not None or setting.broken:
                return setting
        return UNSET

    def _named(self, name: str) -> str:
        """Return a variable's name with the place where it was set."""
        fact = self.variables.get("ansible_facts", {}).get(name.removeprefix("ansible_"))
        hosts, value = self.hosts, self.variables[name]
        found = origins.of_variable(hosts.manager, hosts.task, hosts.host(self.name), name, value)
        return f"{name} {origins.place(value, fact, found if hosts.traced else None)}"

    def _keyword(self, name: str, *, evaluate: bool = True) -> Setting:
        """Return a keyword's value from the playbook, or else from the command line."""
        if name in CONTEXT_KEYWORDS:
            found = self._strongest(C.MAGIC_VARIABLE_MAPPING[name], evaluate=evaluate)
            return command_line(name) if found is UNSET else found
        if name in self.keywords:
            found = self._templated(self._written(name), name)
            if found.value is not None or found.broken:
                return found
        return self._templated(command_line(name), name)

    def _written(self, keyword: str) -> Setting:
        """Return a keyword as the playbook wrote it, untemplated."""
        value = self.keywords[keyword]
        place = origins.place(value, found=origins.of_keyword(self.hosts.task, keyword, value))
        return Setting(value, (f"keyword {keyword} {place}",))

    def _templated(self, raw: Setting, name: str) -> Setting:
        """Return a setting with its template evaluated, or report why that fails without quoting a secret."""
        try:
            if (key := f"{name} {raw.source}") not in self._evaluated:
                self._evaluated[key] = self.hosts.evaluate(self, name, raw.value)
            if CONNECTS_WITH_OMIT and self._evaluated[key] is None and is_template(raw.value) and "omit" in raw.value:
                self.hosts.warnings.append(
                    f"{raw.source[0]} may be omit, which ansible-core passes on as text before 2.19."
                )
            return raw.with_value(self._evaluated[key])
        except AnsibleError as error:
            if isinstance(raw.value, Encrypted):
                return self.fault(raw.source, "cannot be decrypted. Give this run its Ansible Vault password.")
            if not _may_quote(error, name, str(raw.value)):
                return self.fault(raw.source, "cannot be evaluated. Correct its template, or mark plain text !unsafe.")
            remedy = ". Define it for this host." if isinstance(error, AnsibleUndefinedVariable) else "."
            return self.fault(raw.source, f"cannot be evaluated: {error.message.rstrip('.')}{remedy}")

    def _typed(self, setting: Setting, kind: str) -> Setting:
        """Return a setting converted to the type `kind`, or report that it is not valid."""
        if setting.value is None:
            return setting
        try:
            value = boolean(setting.value) if kind == "bool" else ensure_type(setting.value, kind)
            return setting.with_value(native(value))
        except (TypeError, ValueError):
            return self.fault(setting.source, f"is not a valid {kind}. Correct it.")


def _may_quote(error: AnsibleError, name: str, template: str) -> bool:
    """Tell whether Jinja's error is safe to show. It quotes the template, which may be a password or read one."""
    if re.search(_SECRET, name) and not name.endswith("_file"):
        if not re.fullmatch(r"\{\{((?!\{\{).)*\}\}", template.strip(), re.DOTALL):
            return False
    elif not re.search(rf"\{{\{{\s*\w*({_SECRET})|ansible_\w*pass", template):
        return True
    quoted = re.findall(r"'([^']*)'", error.message)[-1:]
    return isinstance(error, AnsibleUndefinedVariable) and all(word in template for word in quoted)
