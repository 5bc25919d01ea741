# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Hides the differences between ansible-core 2.15 and 2.22 behind functions that say what we need.

Most come from 2.19, which tags each value with its origin and with whether it may be a template. Older cores take all
text for a template unless it is marked unsafe, and render every template to text before they guess its type.

Every plugin imports this file, so importing it touches no private name of ansible-core. Each is looked up by `private`
when a feature needs it. A core that has renamed one then fails that feature, and no other.
"""

from __future__ import annotations

import contextlib
import importlib
import multiprocessing
import re
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from ansible import constants as C
from ansible import context, errors, release, template
from ansible.parsing import vault
from ansible.utils.display import Display
from jinja2 import Undefined

from ..._util.errors import GatehouseError

TAGS_VALUES = hasattr(template, "trust_as_template")
# Before 2.19, `omit` in a connection's variable is a placeholder that the plugin gets as text.
CONNECTS_WITH_OMIT = not TAGS_VALUES
# A mask applies wherever its text occurs, so a short one would blot out parts of ordinary words.
SHORTEST_MASK = 6
_OMIT_PLACEHOLDER = "__omit_place_holder__"

if TAGS_VALUES:
    from ansible.utils.vars import transform_to_native_types

    Encrypted = vault.EncryptedString
    LookupFailure = errors.AnsibleError
else:
    from ansible.parsing.yaml.objects import AnsibleVaultEncryptedUnicode as Encrypted  # type: ignore[no-redef]
    from ansible.utils.unsafe_proxy import NativeJinjaUnsafeText

    from . import legacy_types

    LookupFailure = errors.AnsibleLookupError  # type: ignore[misc]


def unsupported(problem: str) -> GatehouseError:
    """Return the error for a core that differs from those we know. `problem` continues its first sentence."""
    return GatehouseError(
        f"ansible-core {release.__version__} {problem}. "
        "Upgrade gatehouse.core, or use a version of ansible-core from 2.15 to 2.22."
    )


def private(owner: Any, name: str, purpose: str) -> Any:
    """Return a private attribute of an object of Ansible's, or of the module that `owner` names.

    `purpose` completes the error for a core that lacks it: "which gatehouse.core needs to ...".
    """
    try:
        if isinstance(owner, str):
            return getattr(sys.modules.get(owner) or importlib.import_module(owner), name)
        return getattr(owner, name)
    except (AttributeError, ImportError):
        place = owner if isinstance(owner, str) else type(owner).__name__
        raise unsupported(f"has no {place}.{name}, which gatehouse.core needs to {purpose}") from None


def set_private(owner: Any, name: str, value: Any, purpose: str) -> None:
    """Replace a private attribute. A plain assignment to a renamed one would succeed, and have no effect."""
    private(owner, name, purpose)
    setattr(owner, name, value)


def task_context() -> Any:
    """Return what cores from 2.19 on know about the running task, or None if none is running."""
    return private("ansible._internal._task", "TaskContext", "find the running task").current(optional=True)


def current_task() -> Any:
    """Return the running task, or None in Ansible's main process."""
    if not TAGS_VALUES:
        return getattr(multiprocessing.current_process(), "_task", None)
    running = task_context()
    return running.task if running else None


def check_mode_keyword() -> Any:
    """Return the running task's `check_mode`, which may still be a template. In the main process, return `--check`."""
    if not multiprocessing.parent_process():
        return context.CLIARGS.get("check")
    try:
        task = current_task()
    except GatehouseError:
        # Every Vault lookup asks, so none should depend on one private name. The worker's copy of the task will do.
        task = private(multiprocessing.current_process(), "_task", "find the running task")
    return task.check_mode if task else context.CLIARGS.get("check")


def ansible_cfg() -> tuple[str, Any] | None:
    """Return the path and the parser of this run's ansible.cfg, or None if it has none."""
    path = C.CONFIG_FILE  # type: ignore[attr-defined]
    parser = path and private(C.config, "_parsers", "read options from ansible.cfg").get(path)
    return (path, parser) if parser else None


def is_omit(value: object) -> bool:
    """Tell whether a value is what the variable `omit` stands for."""
    if not TAGS_VALUES:
        length = len(_OMIT_PLACEHOLDER) + 40
        return isinstance(value, str) and value.startswith(_OMIT_PLACEHOLDER) and len(value) == length
    if value is None or isinstance(value, (str, int, float, dict, list, tuple, Encrypted)):
        return False
    return value is private("ansible._internal._templating._utils", "Omit", "recognise an omitted value")


def is_template(value: object) -> bool:
    """Tell whether Ansible would evaluate a value as a template."""
    if not TAGS_VALUES:
        return legacy_types.is_template(value)
    return isinstance(value, str) and "{" in value and template.is_trusted_as_template(value)


def native(value: Any) -> Any:
    """Return a value in Python's own types, decrypted. An omitted item is left out, and `omit` itself is None."""
    if value is None or type(value) in (bool, int):
        return value
    # The first test of a class against Mapping visits all its subclasses, whose pages a new worker must then copy.
    if not isinstance(value, str) and isinstance(value, Mapping):
        return {native(key): native(item) for key, item in value.items() if not is_omit(item)}
    if isinstance(value, (list, tuple)):
        return [native(item) for item in value if not is_omit(item)]
    return None if is_omit(value) else _native_scalar(value)


def _native_scalar(value: Any) -> Any:
    if TAGS_VALUES:
        # Ansible's own conversion is slow in a new worker.
        return str.__str__(value) if isinstance(value, str) else transform_to_native_types(value, redact=False)
    if not isinstance(value, (str, Encrypted, Undefined)):
        return value
    # `str` decrypts an encrypted value, and raises the error of an undefined one.
    text = str.__str__(str(value))
    return re.sub(_OMIT_PLACEHOLDER + "[0-9a-f]{40}", "", text) if _OMIT_PLACEHOLDER in text else text


def as_data(value: Any) -> Any:
    """Return a result in a form that Ansible neither templates nor converts to another type."""
    if TAGS_VALUES:
        return value
    if isinstance(value, dict):
        return {key: as_data(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_data(item) for item in value]
    return NativeJinjaUnsafeText(value) if isinstance(value, str) else value


def retyped(value: Any, written: Any, variables: Mapping[str, Any]) -> Any:
    """Return `value`, which Ansible made of the template `written`, with the types of whatever it only copies."""
    return value if TAGS_VALUES else legacy_types.retyped(value, written, variables)


def keep_types(lookup: str, terms: list[Any], keywords: Mapping[str, Any], entries: list[Any]) -> None:
    """Record what a lookup has returned, so that `retyped` can restore its types."""
    if not TAGS_VALUES and current_task():
        legacy_types.remember(lookup, terms, keywords, entries)


def evaluate(templar: Any, written: Any, variables: Mapping[str, Any]) -> Any:
    """Return a template's native value for these variables, or None if it is omitted."""
    # The templar is not copied: before 2.19, lookups in a copy would read the old variables.
    before, templar.available_variables = templar.available_variables, variables
    try:
        if not TAGS_VALUES:
            return native(retyped(templar.template(written), written, variables))
        with contextlib.suppress(errors.AnsibleValueOmittedError):
            return native(templar.template(written))
        return None
    finally:
        templar.available_variables = before


def might_be_fact(variables: Mapping[str, Any], name: str) -> bool:
    """Tell cheaply whether a variable could be a fact. If not, the check for facts can be skipped."""
    listed = variables.get("ansible_facts") or ()
    # Before 2.22, the facts of a running loop are nested, and only the last item's are listed. Any name may be one.
    return name in listed or name.removeprefix("ansible_") in listed or "ansible_facts" in listed


def mask(values: Iterable[object]) -> None:
    """Hide secrets in Ansible's output, from 2.22 on."""
    # A core that masks has loaded this module already, and a failing import would be paid for in every worker.
    if secrets := sys.modules.get("ansible.module_utils.secrets"):
        secrets.register_secrets([it for it in values if isinstance(it, str) and len(it.strip()) >= SHORTEST_MASK])


def highest_verbosity() -> int:
    """Return the verbosity of the screen or of the log file, whichever is higher. They can differ from 2.17 on."""
    return int(max(Display().verbosity, getattr(Display(), "log_verbosity", 0)))
