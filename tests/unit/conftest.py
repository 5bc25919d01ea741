"""Fixtures for the unit tests that perform Vault tasks in this process, without Ansible and without a broker."""

import concurrent.futures
import random
import time

import pytest

from tests.rig.engines import Run
from tests.rig.vault import Vault


@pytest.fixture(scope="session")
def vault_server(tmp_path_factory):
    with Vault(tmp_path_factory.mktemp("vault")) as server:
        server.mount_pki("leased", generate_lease=True)
        server.write("sys/auth/userpass", type="userpass")
        yield server


@pytest.fixture
def vault(vault_server):
    """A real Vault whose KV mounts are empty. It issues leases at `leased/issue/any`."""
    for folder in ("secret/metadata", "kv"):
        delete_below(vault_server, f"{folder}/")
    return vault_server


def delete_below(vault, folder):
    listing = vault.request("LIST", folder)
    for name in listing.json()["data"]["keys"] if listing.ok else ():
        if name.endswith("/"):
            delete_below(vault, folder + name)
        else:
            vault.request("DELETE", folder + name)


@pytest.fixture
def audit(vault):
    """What Vault is asked during the test."""
    return vault.watch()


@pytest.fixture
def run(vault):
    """Performs tasks as one Ansible run would. A test may close it, to see what the run leaves."""
    state = Run(vault.url, vault.token)
    yield state
    state.close()


@pytest.fixture
def forks():
    """Threads that stand for hosts which run a task at the same time."""
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        yield pool


@pytest.fixture
def skip_time(monkeypatch):
    """Return a function that moves the clock ahead by some seconds. The random pauses between attempts end at once."""
    real_clock, skipped = time.monotonic, []
    monkeypatch.setattr(time, "monotonic", lambda: real_clock() + sum(skipped))
    monkeypatch.setattr(random, "uniform", lambda _shortest, _longest: 0)
    return skipped.append
