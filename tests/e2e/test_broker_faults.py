"""The broker under the faults of a real controller: kills, signals, many hosts at once, nesting and odd directories."""

import concurrent.futures
import signal
import sys
import threading

import pytest

from tests.rig.playbook import Ansible
from tests.rig.process import kill_tree, wait_until
from tests.rig.proxy import Proxy, Server
from tests.rig.steps import do, evaluate, local_hosts, look_up, value
from tests.rig.vault import Vault

SECRET = {"user": "app"}
CALLBACK = {"ANSIBLE_CALLBACKS_ENABLED": "gatehouse.core.controller"}


def read(name, path="broker", **options):
    return look_up(name, "vault_kv2_get", path, **options)


def secret_of(run, name, host=None):
    return value(run, name, host)["secret"]


def signal_broker(ansible, number=signal.SIGKILL):
    (broker,) = ansible.brokers()
    broker.send_signal(number)
    if number == signal.SIGKILL:
        wait_until(lambda: not ansible.brokers(), "the broker to die")


def hook(action):
    """Return a server that calls `action` when a play reaches the task that is returned with it."""
    server = Server(lambda exchange: (action(), exchange.reply(200)))
    return server, evaluate("hook", f"lookup('ansible.builtin.url', '{server.url}')")


def assert_nothing_is_left(ansible):
    wait_until(lambda: not ansible.brokers(), "the broker to end", timeout=15)
    assert list(ansible.tmp.glob("gatehouse-*")) == []


def stop_during_a_read(ansible, vault, number, env):
    """Signal Ansible while a worker waits for Vault, and return once its output has ended and all its processes."""
    with Proxy(vault.url, {"/data/broker": [lambda exchange: exchange.stall()]}) as proxy:
        variables = {**vault.approle(), "ansible_hashi_vault_url": proxy.url, "ansible_hashi_vault_timeout": 600}
        playbook = ansible.write(
            "play.yml", [{"hosts": "localhost", "gather_facts": False, "vars": variables, "tasks": [read("read")]}]
        )
        process = ansible.start("playbook", playbook, env=env)
        try:
            wait_until(lambda: proxy.count("/data/broker"), "the read to be under way")
            process.send_signal(number)
            # The pipe closes, and the broker ends, before anyone has reaped Ansible.
            process.stdout.read()
            wait_until(lambda: not ansible.processes(), "the broker and the workers to end", timeout=15)
        finally:
            kill_tree(process)


@pytest.fixture(scope="module", autouse=True)
def secret(vault):
    vault.put("broker", SECRET)


def test_a_broker_that_is_killed_between_requests_is_replaced(ansible, vault):
    server, kill = hook(lambda: signal_broker(ansible))
    single_use = {"vars": vault.approle(secret_id_num_uses=1)}
    tasks = [read("before"), read("single") | single_use, kill, read("after"), read("spent") | single_use]
    role, audit = vault.approle(), vault.watch()
    with server:
        run = ansible.tasks(tasks, variables=role, env=CALLBACK)

    assert secret_of(run, "before") == secret_of(run, "single") == secret_of(run, "after") == SECRET
    assert "whose uses are spent" in run.failed("spent")["msg"]
    assert [vault.is_valid(token) for token in audit.tokens()] == [True, True, False]
    assert_nothing_is_left(ansible)


def test_a_read_outlives_its_broker_and_a_write_is_not_repeated(ansible, vault):
    def apply_then_kill(exchange):
        exchange.ask(vault.url)
        signal_broker(ansible)

    tasks = [read("read"), do("write", "vault_kv2_write", {"path": "once", "data": SECRET}), read("after", "once")]
    with Proxy(vault.url, {"/data/broker": [apply_then_kill], "/v1/secret/data/once": [apply_then_kill]}) as proxy:
        run = ansible.tasks(tasks, variables={**vault.approle(), "ansible_hashi_vault_url": proxy.url})

    assert secret_of(run, "read") == SECRET
    assert "may have been carried out, so it was not sent again" in run.failed("write")["msg"]
    assert value(run, "after")["metadata"]["version"] == 1
    assert_nothing_is_left(ansible)


@pytest.mark.parametrize(
    ("number", "env"),
    [
        (signal.SIGINT, {}),
        (signal.SIGINT, CALLBACK),
        (signal.SIGTERM, {}),
        (signal.SIGKILL, {}),
        (signal.SIGKILL, {"PYTHONPATH": "no-pidfd"}),
    ],
    ids=["SIGINT", "SIGINT with the callback", "SIGTERM", "SIGKILL", "SIGKILL without pidfd"],
)
def test_when_ansible_is_stopped_no_process_socket_or_token_is_left(ansible, vault, number, env):
    ansible.write("no-pidfd/sitecustomize.py", "import os\nvars(os).pop('pidfd_open', None)\n")
    audit = vault.watch()
    stop_during_a_read(ansible, vault, number, env)
    assert_nothing_is_left(ansible)
    assert [vault.is_valid(token) for token in audit.tokens()] == [False]


def test_a_worker_that_outlives_ansible_starts_no_broker(ansible, vault):
    starts = ansible.folder / "starts"
    ansible.write(
        "site/sitecustomize.py",
        f"if 'program.py' in open('/proc/self/cmdline').read():\n    open({str(starts)!r}, 'a').write('started ')\n",
    )
    stop_during_a_read(ansible, vault, signal.SIGKILL, {"PYTHONPATH": "site"})
    assert starts.read_text() == "started "


def test_a_hundred_forks_start_one_broker_and_no_request_waits_for_another(ansible, vault):
    everyone = threading.Barrier(100, timeout=120)
    brokers = []

    def wait_for_all(exchange):
        if everyone.wait() == 0:
            brokers.extend(ansible.brokers())
        exchange.reply(*exchange.ask(vault.url))

    role, audit = vault.approle(), vault.watch()
    with Proxy(vault.url, {"/data/broker": [wait_for_all] * 100}) as proxy:
        variables = {**role, "ansible_hashi_vault_url": proxy.url}
        run = ansible.tasks([read("read", timeout=150)], "--forks", 100, hosts=local_hosts(100), variables=variables)
    assert [secret_of(run, "read", host) for host in local_hosts(100)] == [SECRET] * 100
    assert len(brokers) == len(audit.logins()) == 1


def test_the_terms_of_one_lookup_are_read_at_once_and_returned_in_order(ansible, vault):
    together = threading.Barrier(3, timeout=20)
    for name in "abc":
        vault.put(f"term-{name}", {"name": name})
    faults = {
        f"/term-{name}": [lambda exchange: (together.wait(), exchange.reply(*exchange.ask(vault.url)))]
        for name in "abc"
    }
    with Proxy(vault.url, faults) as proxy:
        task = look_up("read", "vault_kv2_get", "term-c", "term-a", "term-b", url=proxy.url)
        run = ansible.tasks([task], variables=vault.approle())
    assert [entry["secret"]["name"] for entry in value(run, "read")] == ["c", "a", "b"]


def test_two_runs_side_by_side_have_a_broker_and_a_token_each(vault, tmp_path):
    together = threading.Barrier(2, timeout=60)
    server, meet = hook(together.wait)
    role, audit = vault.approle(), vault.watch()

    def play(name):
        with Ansible(tmp_path / name, env={"ANSIBLE_LOCAL_TEMP": tmp_path / "shared"}) as ansible:
            return ansible.tasks([read("before"), meet, read("after")], variables=role, env=CALLBACK)

    with server, concurrent.futures.ThreadPoolExecutor() as pool:
        assert [secret_of(run, "after") for run in pool.map(play, "ab")] == [SECRET, SECRET]
    assert [vault.is_valid(token) for token in audit.tokens()] == [False, False]


def test_a_play_that_starts_another_keeps_its_own_login(ansible, vault):
    role, audit = vault.approle(), vault.watch()
    inner = ansible.write(
        "inner.yml", [{"hosts": "localhost", "gather_facts": False, "vars": role, "tasks": [read("inner")]}]
    )
    nested = {"ansible.builtin.command": {"argv": [sys.executable, "-m", "ansible", "playbook", str(inner)]}}
    run = ansible.tasks([read("before"), nested, read("after")], variables=role, env=CALLBACK)

    assert secret_of(run, "inner") == secret_of(run, "after") == SECRET
    outer, nested_token = (entry["auth"]["accessor"] for entry in audit.logins())
    users = [entry["auth"]["accessor"] for entry in audit.entries() if entry["request"]["path"] == "secret/data/broker"]
    assert users == [outer, nested_token, outer]
    assert_nothing_is_left(ansible)


def test_a_lookup_in_the_main_process_shares_the_workers_broker(ansible, vault):
    role, audit = vault.approle(), vault.watch()
    name = "{{ lookup('gatehouse.core.vault_secret', 'secret/broker', field='user') }}"
    run = ansible.tasks([read("read")], variables=role, play={"name": name})
    assert "PLAY [app]" in run.output
    assert len(audit.logins()) == 1
    assert_nothing_is_left(ansible)


def test_very_long_home_and_temporary_directories_work(ansible, vault):
    long = ansible.folder.joinpath(*["d" * 100] * 3)
    long.mkdir(parents=True)
    env = {"HOME": long, "ANSIBLE_LOCAL_TEMP": long / "tmp", "TMPDIR": long}
    run = ansible.tasks([read("read")], variables=vault.approle(), env=env)
    assert secret_of(run, "read") == SECRET


def test_a_broker_that_cannot_start_names_the_way_out(ansible, vault):
    ansible.write(
        "site/sitecustomize.py", "import os\nif 'program.py' in open('/proc/self/cmdline').read():\n    os._exit(1)\n"
    )
    run = ansible.tasks(
        [read("read")], variables=vault.approle(), env={"PYTHONPATH": ansible.folder / "site", **CALLBACK}
    )
    assert "GATEHOUSE_BROKER=false" in run.failed("read")["msg"]
    assert_nothing_is_left(ansible)


def test_a_play_rides_out_a_restart_and_names_a_seal(ansible, tmp_path):
    with Vault(tmp_path / "vault") as own:
        own.put("broker", SECRET)
        actions = [
            lambda: (own.put("broker", {"user": "new"}), own.restart()),
            lambda: own.write("sys/seal"),
            own.unseal,
        ]
        server, step = hook(lambda: actions.pop(0)())
        other = {"vars": own.approle()}
        tasks = [
            read("before"),
            step,
            read("restarted"),
            step,
            read("sealed"),
            read("sealed login") | other,
            step,
            read("unsealed") | other,
        ]
        with server:
            run = ansible.tasks(tasks, variables=own.approle(secret_id_num_uses=1), env=CALLBACK)

    assert [secret_of(run, name)["user"] for name in ("before", "restarted", "unsealed")] == ["app", "new", "new"]
    assert "is sealed" in run.failed("sealed")["msg"]
    assert "is sealed" in run.failed("sealed login")["msg"]


def test_hosts_that_wait_for_one_stalled_login_share_its_failure(ansible, vault):
    with Proxy(vault.url, {"/login": [lambda exchange: exchange.stall()] * 5}) as proxy:
        run = ansible.tasks([read("read", url=proxy.url, timeout=3)], hosts=local_hosts(5), variables=vault.approle())
    assert all("did not answer within 3 seconds" in run.failed("read", host)["msg"] for host in local_hosts(5))
    assert proxy.count("/login") < 5


def test_without_a_broker_workers_can_look_up_after_the_main_process_has(ansible, vault):
    name = "{{ lookup('gatehouse.core.vault_secret', 'secret/broker', field='user') }}"
    tasks = [read("read", timeout=5)]
    run = ansible.tasks(tasks, variables=vault.approle(), play={"name": name}, env={"GATEHOUSE_BROKER": "false"})
    assert "PLAY [app]" in run.output
    assert secret_of(run, "read") == SECRET
