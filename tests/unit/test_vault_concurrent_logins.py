"""What the tasks that wait for another task's login get when that login fails."""

import concurrent.futures
import threading
import time

import pytest
from ansible_collections.gatehouse.core.plugins.plugin_utils._util import singleflight
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.auth.session import Session
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.config.credentials import Auth
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.errors import (
    CancelledError,
    LoginRejectedError,
    VaultError,
)
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.http.messages import Call, Reply

from tests.rig.process import wait_until

TASKS = 8


class Tasks:
    """Plays the tasks' client. Its first login fails once all the other tasks wait for it, and later ones succeed."""

    def __init__(self, error, waiting):
        self.error, self.waiting, self.logins, self.started_at = error, waiting, 0, time.monotonic()

    def send_login(self):
        self.logins += 1
        if self.logins > 1:
            return {"auth": {"client_token": "token"}}
        wait_until(lambda: len(self.waiting) == TASKS - 1, "the other tasks")
        raise self.error

    def send_with_token(self, call, _token):
        return Reply(call, 200, {"data": {}})


@pytest.mark.parametrize(
    ("error", "failed_tasks", "logins"),
    [(VaultError("No answer."), TASKS, 1), (LoginRejectedError("Wrong."), TASKS, 1), (CancelledError(), 1, 2)],
    ids=["outage", "wrong credentials", "the first task has ended"],
)
def test_waiting_tasks_share_a_logins_error_unless_it_concerns_only_the_first(monkeypatch, error, failed_tasks, logins):
    waiting = set()

    class Flight(concurrent.futures.Future):
        def result(self, timeout=None):
            waiting.add(threading.get_ident())
            return super().result(timeout)

    monkeypatch.setattr(singleflight, "Future", Flight)
    tasks = Tasks(error, waiting)
    session = Session(Auth("approle", "approle", ()), tasks.send_with_token)
    with concurrent.futures.ThreadPoolExecutor(TASKS) as pool:
        reads = [pool.submit(session.send, Call("GET", "kv/app"), tasks) for _task in range(TASKS)]
    assert [type(read.exception()) for read in reads if read.exception()] == [type(error)] * failed_tasks
    assert tasks.logins == logins
