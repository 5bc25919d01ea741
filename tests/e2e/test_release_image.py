"""The execution environment of docs/awx.md, as far as it can be built without a container engine."""

import pytest
import yaml

from tests.rig import release

pytestmark = pytest.mark.any_core


@pytest.fixture(scope="module")
def collections(tmp_path_factory):
    """The collections path that the image's build stage makes."""
    source = release.clone(tmp_path_factory.mktemp("source"))
    release.make_dist(source)
    [definition] = [block for block in release.code_blocks("docs/awx.md", "yaml") if "base_image" in block]
    (source / "execution-environment.yml").write_text(definition)
    release.call("ansible-builder", "create", cwd=source)

    folder = tmp_path_factory.mktemp("collections")
    install = ["ansible-galaxy", "collection", "install", "--offline", "-r", "requirements.yml", "-p", folder]
    release.call(*install, cwd=source / "context/_build")
    return folder


def test_the_builder_finds_the_python_and_system_requirements(collections):
    output = release.call("ansible-builder", "introspect", "--verbosity", "0", collections, cwd=collections)
    found = yaml.safe_load(output[output.index("---") :])
    lines = {kind: [line.partition("#")[0].strip() for line in found[kind]] for kind in ("python", "system")}
    assert lines == {
        "python": ["hvac>=2.0.0", "boto3>=1.34.0"],
        "system": ["openssh-clients [platform:rpm]", "openssh-client [platform:dpkg]"],
    }
