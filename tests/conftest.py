import os
import signal
import sys

import pytest
from hypothesis import HealthCheck, settings

from tests.rig import downloads
from tests.rig.playbook import Ansible
from tests.rig.vault import Vault

# Unit tests run plugin code in this process, which must not find the user's own settings either.
for name in [name for name in os.environ if name.startswith(("ANSIBLE_", "AWS_", "EC2_", "GATEHOUSE_", "VAULT_"))]:
    del os.environ[name]
os.environ.update(
    ANSIBLE_COLLECTIONS_PATH=str(downloads.this_collection()),
    AWS_CONFIG_FILE=os.devnull,
    AWS_EC2_METADATA_DISABLED="true",
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
)
sys.path.append(str(downloads.this_collection()))
# A shell's background job ignores Ctrl-C. Old cores would inherit that, and the tests that interrupt them never end.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture
def ansible(tmp_path):
    with Ansible(tmp_path) as controller:
        yield controller


@pytest.fixture(scope="module")
def module_ansible(tmp_path_factory):
    """A controller for a play whose results many tests of a module examine."""
    with Ansible(tmp_path_factory.mktemp("controller")) as controller:
        yield controller


@pytest.fixture(scope="session")
def vault(tmp_path_factory):
    with Vault(tmp_path_factory.mktemp("vault")) as server:
        yield server


@pytest.fixture(scope="session")
def aws():
    # moto takes over a second to import, which tests of other parts need not pay.
    from tests.rig.aws import AWS

    with AWS() as cloud:
        yield cloud
