# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Reads the private parts of a task and of its action: its parents, and what the playbook wrote for it.

Ansible replaces a task's templates by their values before the task runs. The `written_` functions find the templates.
"""

from __future__ import annotations

import contextlib
import multiprocessing
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from ansible import release
from ansible.parsing.mod_args import ModuleArgsParser
from ansible.utils.sentinel import Sentinel  # type: ignore[attr-defined]

from .versions import current_task, private

_FOR_KEYWORDS = "read the keywords that a task inherits"


def task_id(task: Any) -> str:
    """Return an ID that is the same for all the hosts which run a task."""
    return str(private(task, "_uuid", "share a result among the hosts of a task"))


def parents(task: Any) -> Iterator[Any]:
    """Yield the blocks and includes around a task, from the innermost outward."""
    while task := private(task, "_parent", _FOR_KEYWORDS):
        yield task


def written_keyword(task: Any, keyword: str) -> Any:
    """Return a keyword as the playbook wrote it for the task or its nearest parent, or None."""
    own = task.get_ds() or {}
    value = own[keyword] if keyword in own else _inherited(task, keyword, omit=True)
    return None if value is Sentinel else value


def written_layers(task: Any, keyword: str) -> list[Any]:
    """Return every value that the task and its parents have for a keyword such as `environment`, strongest first."""
    # Once the task runs, its parent's attribute has lost what the parent inherits.
    places = [_inherited(next(parents(task)), keyword)]
    for parent in parents(task):
        # What an include applies is templated along with its other arguments.
        arguments = parent.get_ds().values() if isinstance(parent.get_ds(), Mapping) else ()
        applied = (each.get("apply") for each in arguments if isinstance(each, Mapping))
        places += [each.get(keyword) for each in applied if isinstance(each, Mapping)]
    places.append((task.get_ds() or {}).get(keyword))
    layers = [layer for place in places for layer in (place if isinstance(place, list) else [place])]
    return [layer for layer in reversed(layers) if isinstance(layer, (Mapping, str))]


def written_arguments(task: Any) -> list[Any]:
    """Return the task's arguments and module_defaults, strongest first. Each is a mapping, or the template of one."""
    source = task.get_ds() or {}
    own = {key: source[key] for key in (task.action, "action", "local_action", "args") if key in source}
    arguments = ModuleArgsParser(own).parse(skip_action_validation=True)[1]
    templates = [arguments.pop(key) for key in ("_raw_params", "_variable_params") if key in arguments]

    action = task.resolved_action or task.action
    groups = private(task.get_play(), "_action_groups", "read a task's module_defaults").get(action, ())
    short_names = [name.rpartition(".")[2] for name in (action, *groups)]
    entries = [entry for layer in written_layers(task, "module_defaults") for entry in layer.items()]
    defaults = [value for name in short_names for key, value in entries if key.rpartition(".")[2] == name]
    return [arguments, *templates, *defaults]


def _inherited(task: Any, keyword: str, **options: bool) -> Any:
    return private(task, "_get_parent_attribute", _FOR_KEYWORDS)(keyword, **options)


def prompted_password(name: str) -> Any:
    """Return the `password` or `become_pass` that the command line asked for, or None."""
    if not current_task():
        return None
    # Only the worker still has the play context from before a host's variables were written into it.
    original = private(multiprocessing.current_process(), "_play_context", "find a password from the command line")
    return getattr(original, name, None)


def task_environment(action: Any) -> dict[str, Any]:
    """Return the templated `environment:` of an action's task."""
    found: dict[str, Any] = {}
    private(action, "_compute_environment_string", "read a task's environment")(found)
    return found


def can_pipeline(action: Any) -> bool:
    """Tell whether an action would send a module through a pipe, and so write its arguments to no file."""
    return bool(private(action, "_is_pipelining_enabled", "keep secrets out of temporary files")("new"))


def module_warnings_diverted() -> contextlib.AbstractContextManager[Any]:
    """Return a context that drops a module's warnings. Newer cores add them to the task's result as they read them."""
    module = "ansible._internal._display_utils"
    version = tuple(int(part) for part in release.__version__.split(".")[:2])
    if version < (2, 22) and module not in sys.modules:
        return contextlib.nullcontext()
    return private(module, "DeferredWarningContext", "keep a host's warnings out of a result")(variables={})  # type: ignore[no-any-return]
