"""A broker that is alive but frozen, which would take twenty seconds to show in a play."""

import os
import socket
import tempfile

import pytest
from ansible_collections.gatehouse.core.plugins.plugin_utils._ansible import broker
from ansible_collections.gatehouse.core.plugins.plugin_utils._util.errors import GatehouseError


def test_a_frozen_broker_is_an_error_and_not_a_hang(monkeypatch):
    monkeypatch.setattr(broker, "TIMEOUT", 0.05)
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as frozen:
        monkeypatch.setattr(broker, "run_directory", lambda: folder)
        frozen.bind(f"{folder}/socket")
        frozen.listen()
        os.symlink(f"{folder}/socket", f"{folder}/gatehouse-broker")
        with pytest.raises(GatehouseError, match="stopped responding"):
            broker.ask("_vault", {}, writes=lambda: False)
