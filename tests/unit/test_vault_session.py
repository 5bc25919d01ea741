"""The life of a token: when a session logs in, renews, replaces and revokes. A small stand-in plays Vault."""

import concurrent.futures
import threading
import time
import types

import pytest
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.auth.session import (
    Session,
    TokenState,
    leftover_warnings,
)
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.config.credentials import Auth
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.errors import LoginRejectedError, VaultError
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.http.messages import Call, Reply

from tests.rig.process import wait_until

APPROLE = Auth("approle", "approle", ())
READ, LEASE = Call("GET", "kv/app"), Call("GET", "database/creds/app")
LOOKUP, RENEW, REVOKE = (f"auth/token/{verb}-self" for verb in ("lookup", "renew", "revoke"))


class Stage:
    """Plays both Vault and the task's client. Its logins give the tokens t1, t2 and so on."""

    check_mode = is_cancelled = False

    def __init__(self, auth=APPROLE, **token):
        self.settings = types.SimpleNamespace(auth=auth, server=types.SimpleNamespace(url="https://vault"))
        self.token, self.logins, self.calls, self.warnings = token, 0, [], []
        self.revoked, self.login_error, self.forced_accessor = set(), None, None
        self.warn, self.started_at = self.warnings.append, time.monotonic()
        self.session = Session(auth, self.send_with_token)

    def send_login(self):
        self.logins += 1
        if self.login_error:
            raise self.login_error
        return {"auth": {"client_token": f"t{self.logins}", "accessor": f"of t{self.logins}", **self.token}}

    def send_with_token(self, call, token):
        self.calls.append((call.path, token))
        if token in self.revoked:
            return Reply(call, 403, {"errors": ["permission denied", "invalid token"]})
        bodies = {
            LEASE.path: {"lease_id": "database/creds/app/1", "lease_duration": 600},
            LOOKUP: {"data": {"accessor": self.forced_accessor or f"of {token}"}},
            RENEW: {"auth": {"lease_duration": self.token.get("lease_duration")}},
        }
        return Reply(call, 200, bodies.get(call.path, {"data": {}}))

    def send(self, *calls):
        for call in calls:
            self.session.send(call, self)

    def close(self):
        self.session.close(time.monotonic() + 1)
        return leftover_warnings(self.session.token_states())

    def tokens_sent_to(self, path):
        return [token for called, token in self.calls if called == path]


def test_many_threads_share_one_login_which_is_revoked_at_the_end():
    stage = Stage()
    with concurrent.futures.ThreadPoolExecutor(20) as pool:
        list(pool.map(stage.send, [READ] * 100))
    assert stage.close() == []
    assert (stage.logins, stage.tokens_sent_to(REVOKE)) == (1, ["t1"])


def test_no_token_is_sent_more_often_than_it_has_uses():
    stage = Stage(num_uses=3)
    with concurrent.futures.ThreadPoolExecutor(20) as pool:
        list(pool.map(stage.send, [READ] * 30))
    assert sorted(stage.tokens_sent_to(READ.path)) == sorted(f"t{number}" for number in range(1, 11) for _ in "123")


def test_the_last_use_of_a_token_with_a_lease_is_not_spent():
    stage = Stage(num_uses=2)
    stage.send(LEASE, READ)
    assert stage.calls == [(LEASE.path, "t1"), (READ.path, "t2")]


def test_a_token_that_vault_has_dropped_is_replaced_once():
    stage = Stage()
    stage.revoked = {"t1"}
    stage.send(READ)
    assert stage.tokens_sent_to(READ.path) == ["t1", "t2"]
    stage.revoked = {"t2", "t3"}
    with pytest.raises(VaultError, match="refuses the one that the approle login has just given"):
        stage.send(READ)


def test_a_token_is_renewed_while_no_task_uses_it():
    stage = Stage(lease_duration=2, renewable=True)
    stage.send(READ)
    [issued] = stage.session.token_states()
    wait_until(lambda: stage.session.token_states()[0].expires > issued.expires, "a renewal")
    stage.close()
    assert set(stage.tokens_sent_to(RENEW)) == {"t1"}


@pytest.mark.parametrize(
    ("stage", "call"),
    [(Stage(), LEASE), (Stage(token_type="batch"), READ), (Stage(Auth.of_token("mine")), READ)],
    ids=["with a lease", "batch token", "the user's own"],
)
def test_a_token_that_is_not_ours_alone_is_left_without_a_warning(stage, call):
    stage.send(call)
    assert (stage.close(), stage.tokens_sent_to(REVOKE)) == ([], [])


def test_a_proxys_token_is_not_revoked_in_place_of_ours():
    stage = Stage()
    stage.forced_accessor = "of the proxy"
    stage.send(READ)
    [warning] = stage.close()
    assert "leaves 1 Vault token to expire" in warning
    assert stage.tokens_sent_to(REVOKE) == []


def test_a_lease_that_nobody_wanted_is_revoked_under_the_users_own_token():
    stage = Stage(Auth.of_token("mine"))
    stage.send(Call("GET", LEASE.path, is_probe=True))
    assert (stage.close(), stage.tokens_sent_to("sys/leases/revoke")) == ([], ["mine"])


def test_a_lease_that_outlives_its_login_gets_a_warning():
    stage = Stage(lease_duration=60)
    stage.send(LEASE)
    assert "lasts 600 seconds" in stage.warnings[0]


def test_rejected_credentials_are_tried_again_only_after_a_write_to_their_mount():
    stage = Stage()
    stage.login_error = LoginRejectedError("Wrong.")
    for written, logins in (("kv/app", 1), ("auth/other/role/app", 1), ("auth/approle/role/app", 2)):
        stage.session.notice_write(written)
        with pytest.raises(LoginRejectedError, match="not tried again"):
            stage.send(READ)
        assert stage.logins == logins


def test_tasks_that_were_queued_during_a_failed_login_share_it_and_a_later_task_tries_again():
    stage = Stage()
    stage.login_error = VaultError("Vault did not answer.", reason="unreachable")
    for _host in range(3):  # They come one by one, as hosts do that wait for a write lock.
        with pytest.raises(VaultError, match="did not answer"):
            stage.send(READ)
    assert stage.logins == 1
    stage.login_error, stage.started_at = None, time.monotonic()
    stage.send(READ)
    assert stage.logins == 2


def test_a_login_that_is_in_flight_when_the_run_ends_is_still_revoked():
    stage, has_begun = Stage(), threading.Event()
    log_in = stage.send_login

    def slow_login():
        has_begun.set()
        time.sleep(0.1)
        return log_in()

    stage.send_login = slow_login
    threading.Thread(target=stage.send, args=(READ,)).start()
    has_begun.wait()
    stage.close()
    assert stage.tokens_sent_to(REVOKE) == ["t1"]
    with pytest.raises(VaultError, match="The run is ending"):
        stage.send(READ)


@pytest.mark.parametrize(
    ("lifetime", "age", "is_usable"), [(3600, 3597, True), (3600, 3599, False), (4, 2.9, True), (4, 3.1, False)]
)
def test_a_token_is_replaced_shortly_before_it_expires(lifetime, age, is_usable):
    assert TokenState.after_login({"lease_duration": lifetime}, now=0).is_usable(age) is is_usable
