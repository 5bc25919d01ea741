"""Appends each task's outcome on each host to the file `$RIG_EVENTS`, as a line of JSON."""

import json
import multiprocessing
import os
from pathlib import Path

from ansible.plugins.callback import CallbackBase
from ansible.utils.display import Display

show_warning = Display.warning


def notes(task, host):
    return Path(f"{os.environ['RIG_EVENTS']}.{task._uuid}.{host._uuid}")


def note_warning(display, message, *args, **kwargs):
    """Before ansible-core 2.19, a worker shows a warning and does not add it to the task's result."""
    worker = multiprocessing.current_process()
    if hasattr(worker, "_task"):
        with notes(worker._task, worker._host).open("a") as file:
            print(json.dumps(message), file=file)
    return show_warning(display, message, *args, **kwargs)


def shown_for(task, host):
    path = notes(task, host)
    lines = path.read_text().splitlines() if path.exists() else []
    path.unlink(missing_ok=True)
    return [json.loads(line) for line in dict.fromkeys(lines)]


if not hasattr(Display, "error_as_warning"):
    Display.warning = note_warning


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "recorder"
    CALLBACK_NEEDS_ENABLED = False

    def record(self, status, result):
        if hasattr(result, "task"):
            task, host = result.task, result.host
            fields = {**result.result, "warnings": [warning.event.msg for warning in result.warnings]}
        else:
            task, host = result._task, result._host
            fields = {**result._result, "warnings": result._result.get("warnings", []) + shown_for(task, host)}
        event = {"task": task.name, "host": host.name, "status": status, "result": fields}
        with open(os.environ["RIG_EVENTS"], "a") as log:
            print(json.dumps(event, default=str), file=log)

    def v2_runner_on_ok(self, result):
        self.record("ok", result)

    def v2_runner_on_failed(self, result, ignore_errors=False):
        self.record("failed", result)

    def v2_runner_on_skipped(self, result):
        self.record("skipped", result)

    def v2_runner_on_unreachable(self, result):
        self.record("unreachable", result)
