# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Every difference between ansible-core 2.15 and 2.22, under a name that says what we need.

Most come from 2.19, which tags each value with its origin and with whether it may be a template. Older cores take all
text for a template unless it is marked unsafe, and render every template to text before they guess its type.
"""

from __future__ import annotations

import contextlib
import multiprocessing
import re
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from ansible import errors, template
from ansible.parsing import vault
from ansible.utils.display import Display
from jinja2 import Undefined

TAGS_VALUES = hasattr(template, "trust_as_template")
# Before 2.19, `omit` in a connection's variable is a placeholder that the plugin gets as text.
CONNECTS_WITH_OMIT = not TAGS_VALUES
# A mask applies wherever its text occurs, so a short one would blot out parts of ordinary words.
SHORTEST_MASK = 6

Origin = tuple[Any, Any, bool]
"""A file and a line, each of which may be None, and whether it is the command line instead."""

if TAGS_VALUES:
    from ansible._internal._datatag._tags import Origin as _Origin
    from ansible._internal._task import TaskContext
    from ansible._internal._templating._utils import Omit
    from ansible.utils.vars import transform_to_native_types

    Encrypted = vault.EncryptedString
    LookupFailure = errors.AnsibleError

    def current_task() -> Any:
        """Return the running task, or None in Ansible's main process."""
        running = TaskContext.current(optional=True)
        return running.task if running else None

    def origin(value: object) -> Origin:
        """Return where an untemplated value was written down, as far as Ansible remembers."""
        tag = _Origin.get_tag(value)
        return (tag.path, tag.line_num, str(tag.description).startswith("<CLI option")) if tag else (None, None, False)

    def is_omit(value: object) -> bool:
        return value is Omit

    def is_template(value: object) -> bool:
        return isinstance(value, str) and "{" in value and template.is_trusted_as_template(value)

    def as_data(value: Any) -> Any:
        """Return a result in a form that Ansible neither templates nor converts to another type."""
        return value

    def retyped(value: Any, written: Any, variables: Mapping[str, Any]) -> Any:
        """Return what Ansible made of the template `written`, with the types of the variables that it only copies."""
        return value

    def keep_types(lookup: str, terms: list[Any], keywords: Mapping[str, Any], entries: list[Any]) -> None:
        """Let `retyped` know what a lookup has returned."""

    def _render(templar: Any, written: Any) -> Any:
        with contextlib.suppress(errors.AnsibleValueOmittedError):
            return templar.template(written)
        return None

    def _scalar(value: Any) -> Any:
        # Ansible's own conversion is slow in a new worker.
        return str.__str__(value) if isinstance(value, str) else transform_to_native_types(value, redact=False)

else:
    from ansible.parsing.yaml.objects import AnsibleVaultEncryptedUnicode as Encrypted  # type: ignore[no-redef]
    from ansible.utils.unsafe_proxy import NativeJinjaUnsafeText

    from . import legacy_types

    LookupFailure = errors.AnsibleLookupError  # type: ignore[misc]
    is_template, retyped = legacy_types.is_template, legacy_types.retyped
    _OMIT = "__omit_place_holder__"

    def current_task() -> Any:
        return getattr(multiprocessing.current_process(), "_task", None)

    def origin(value: object) -> Origin:
        path, line = getattr(value, "ansible_pos", (None, None))[:2]
        return (None, None, True) if path == "<string>" else (path, line, False)

    def is_omit(value: object) -> bool:
        return isinstance(value, str) and value.startswith(_OMIT) and len(value) == len(_OMIT) + 40

    def as_data(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: as_data(item) for key, item in value.items()}
        if isinstance(value, list):
            return [as_data(item) for item in value]
        return NativeJinjaUnsafeText(value) if isinstance(value, str) else value

    def keep_types(lookup: str, terms: list[Any], keywords: Mapping[str, Any], entries: list[Any]) -> None:
        if current_task():
            legacy_types.remember(lookup, terms, keywords, entries)

    def _render(templar: Any, written: Any) -> Any:
        return retyped(templar.template(written), written, templar.available_variables)

    def _scalar(value: Any) -> Any:
        # Asking for the text decrypts the one, and raises the error of the other.
        if not isinstance(value, (str, Encrypted, Undefined)):
            return value
        text = str.__str__(str(value))
        return re.sub(_OMIT + "[0-9a-f]{40}", "", text) if _OMIT in text else text


def native(value: Any) -> Any:
    """Return a value in Python's own types, decrypted. What is omitted is left out, or by itself is None."""
    if value is None or type(value) in (bool, int):
        return value
    # The first test of a class against Mapping visits all its subclasses, whose pages a new worker must then copy.
    if not isinstance(value, str) and isinstance(value, Mapping):
        return {native(key): native(item) for key, item in value.items() if not is_omit(item)}
    if isinstance(value, (list, tuple)):
        return [native(item) for item in value if not is_omit(item)]
    return None if is_omit(value) else _scalar(value)


def evaluate(templar: Any, written: Any, variables: Mapping[str, Any]) -> Any:
    """Return a template's native value. Before 2.19, lookups in a copy of the templar would read the old variables."""
    before, templar.available_variables = templar.available_variables, variables
    try:
        return native(_render(templar, written))
    finally:
        templar.available_variables = before


def might_be_fact(variables: Mapping[str, Any], name: str) -> bool:
    """Before 2.22, the facts of a running loop are nested, and only the last item's are listed."""
    listed = variables.get("ansible_facts") or ()
    return name in listed or name.removeprefix("ansible_") in listed or "ansible_facts" in listed


def task_variables() -> Mapping[str, Any]:
    """Return the running task's. Newer cores keep those of a loop's item apart from the worker's."""
    running = TaskContext.current(optional=True) if TAGS_VALUES else None
    return getattr(running, "task_vars", None) or getattr(multiprocessing.current_process(), "_task_vars", {})


def clone(original: Any) -> Any:
    """Return a shallow copy. Before 2.19, `copy.copy` of a variable manager loses its loader."""
    twin = object.__new__(type(original))
    vars(twin).update(vars(original))
    return twin


def mask(values: Iterable[object]) -> None:
    """Hide secrets in Ansible's output, from 2.22 on."""
    # A core that masks has loaded this module already, and a failing import would be paid for in every worker.
    if secrets := sys.modules.get("ansible.module_utils.secrets"):
        secrets.register_secrets([it for it in values if isinstance(it, str) and len(it.strip()) >= SHORTEST_MASK])


def highest_verbosity() -> int:
    """Return that of the screen, or of the log file, which has its own from 2.17 on."""
    return int(max(Display().verbosity, getattr(Display(), "log_verbosity", 0)))


def module_warnings_diverted() -> contextlib.AbstractContextManager[Any]:
    """Newer cores add a module's warnings to the task's result as they read them."""
    module = sys.modules.get("ansible._internal._display_utils")
    return module.DeferredWarningContext(variables={}) if module else contextlib.nullcontext()
