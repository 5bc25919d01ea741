"""A program that the broker supervises, such as ssh-agent, has started only once it accepts connections."""

import socket
import sys

import pytest
from ansible_collections.gatehouse.core.plugins.plugin_utils._broker.child import Child

# A socket's file appears at `bind`, and connections are refused until `listen`. A busy machine can pause in between.
SERVER = """
import socket, sys, time
server = socket.socket(socket.AF_UNIX)
server.bind(sys.argv[1])
time.sleep(float(sys.argv[2]))
server.listen()
while True:
    server.accept()[0].close()
"""


@pytest.fixture
def child():
    child = Child()
    yield child
    child.stop()


def test_a_program_that_is_slow_to_listen_is_waited_for(child):
    assert child.start([sys.executable, "-c", SERVER, child.socket, "0.5"], timeout=60)
    with socket.socket(socket.AF_UNIX) as client:
        assert client.connect_ex(child.socket) == 0


def test_a_program_that_makes_its_socket_and_never_listens_has_not_started(child):
    assert not child.start([sys.executable, "-c", SERVER, child.socket, "600"], timeout=1)


def test_a_program_that_fails_has_not_started_and_its_words_are_kept(child):
    assert not child.start([sys.executable, "-c", "raise SystemExit('no such key')"], timeout=60)
    assert child.said() == ["no such key"]
