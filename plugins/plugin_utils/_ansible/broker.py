# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Connects plugins to the broker of the Ansible run that they belong to."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
from collections.abc import Callable, Mapping
from typing import Any

from ansible import constants as C
from ansible.module_utils.parsing.convert_bool import boolean
from ansible.utils.display import Display

from .._broker.client import Broker
from .._util.errors import GatehouseError
from .internals.versions import current_task


def run_directory() -> str:
    """Return a private directory that lasts as long as this run."""
    return str(C.DEFAULT_LOCAL_TMP)  # type: ignore[attr-defined]


def this_run() -> Broker:
    # Lookups also run in the main process, which has no parent in this sense.
    main = multiprocessing.parent_process() or multiprocessing.current_process()
    return Broker(run_directory(), main.pid or os.getpid())


def is_enabled() -> bool:
    try:
        return bool(boolean(os.environ.get("GATEHOUSE_BROKER", "").strip() or True))
    except TypeError:
        raise GatehouseError("The environment variable GATEHOUSE_BROKER must be true or false.") from None


def prepare(service: str) -> None:
    """In a worker, have the broker load a service meanwhile. Whatever fails here is reported by `ask`."""
    with contextlib.suppress(GatehouseError, OSError):
        if multiprocessing.parent_process() and is_enabled():
            this_run().prepare(service)


def ask(service: str, request: dict[str, Any], *, writes: Callable[[], bool] = bool) -> Any:
    """Return a service's answer. If the broker dies over a request, it is sent again unless it `writes`."""
    if is_enabled():
        return this_run().ask(service, request, writes=writes)

    from .._broker.services import ask_in_process

    return ask_in_process(service, request, Display().warning)


def once_for_the_task(name: str, variables: Mapping[str, Any], find: Callable[[], Any]) -> Any:
    """Return what `find` has returned for any host of the running task. It must not depend on the host."""
    task = current_task()
    if not task or task.loop or task.loop_with or not is_enabled():
        return find()
    from .internals.task import task_id

    key = f"{task_id(task)} {variables.get('ansible_play_batch', [])[:1]} {name}"
    return ask("_broker", {"key": key}) or ask("_broker", {"key": key, "value": find()})


def stop() -> None:
    """End this run's broker, if it has one, and wait until it has cleaned up."""
    for warning in this_run().stop():
        Display().warning(warning)
