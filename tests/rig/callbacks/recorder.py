"""Appends each task's outcome on each host to the file `$RIG_EVENTS`, as a line of JSON."""

import json
import os

from ansible.plugins.callback import CallbackBase


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "recorder"
    CALLBACK_NEEDS_ENABLED = False

    def record(self, status, result):
        event = {
            "task": result.task.name,
            "host": result.host.name,
            "status": status,
            "result": {**result.result, "warnings": [warning.event.msg for warning in result.warnings]},
        }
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
