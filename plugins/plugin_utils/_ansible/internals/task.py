# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The running task, and what the playbook wrote for it. Ansible replaces a task's templates by their values."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ansible.parsing.mod_args import ModuleArgsParser

from .versions import current_task


def variable_manager(variables: Mapping[str, Any]) -> Any:
    """Return Ansible's variable manager, or None where neither a task nor `hostvars` leads to it."""
    if task := current_task():
        # A task that Ansible adds itself, such as the gathering of facts, has none of its own.
        return task.get_play().get_variable_manager()
    return getattr(variables.get("hostvars"), "_variable_manager", None)


def written_layers(task: Any, keyword: str) -> list[Any]:
    """Return a keyword as the task and its parents have it, from the strongest to the weakest."""
    # Once the task runs, its parent's attribute has lost what that inherits.
    places, ancestor = [task._parent._get_parent_attribute(keyword)], task
    while ancestor := ancestor._parent:  # What an include applies is templated along with its other arguments.
        arguments = ancestor.get_ds().values() if isinstance(ancestor.get_ds(), Mapping) else ()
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
    wholes = [arguments.pop(key) for key in ("_raw_params", "_variable_params") if key in arguments]

    defaults = [pair for layer in written_layers(task, "module_defaults") for pair in layer.items()]
    action = task.resolved_action or task.action
    names = [action, *task.get_play()._action_groups.get(action, ())]
    endings = [name.rpartition(".")[2] for name in names]
    return [arguments, *wholes, *(value for end in endings for key, value in defaults if key.split(".")[-1] == end)]
