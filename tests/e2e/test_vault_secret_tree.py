"""`vault_secret_tree`, and the manual's page on secrets."""

import threading

import pytest

from tests.rig.proxy import Proxy
from tests.rig.steps import look_up, value

TREE = {name: {"name": name, "text": "{{ 6 * 7 }}"} for name in ("a", "a/b", "a/b/c", "d/e", "with space", "100%?=#")}


def tree(name, *terms, **options):
    return look_up(name, "vault_secret_tree", *terms, **options)


@pytest.fixture(scope="module")
def run(module_ansible, vault):
    vault.mount_kv2("forest/v2")
    vault.write("sys/mounts/forest/v1", type="kv")
    for name, data in TREE.items():
        quoted = "".join(f"%{ord(character):02X}" if character in "%?#" else character for character in name)
        vault.write(f"forest/v2/data/top/{quoted}", data=data)
        vault.write(f"forest/v1/top/{quoted}", **data)
    for name in ("top", "top/deleted", "top/destroyed"):
        vault.write(f"forest/v2/data/{name}", data={"name": name})
    vault.request("DELETE", "forest/v2/data/top/deleted")
    vault.write("forest/v2/destroy/top/destroyed", versions=[1])
    vault.write("forest/v2/metadata/top/only-metadata", max_versions=2)

    def denied(path):
        policy = vault.policy({"forest/v2/*": ["read", "list"], f"forest/v2/{path}": ["deny"]})
        return vault.variables(policies=[policy])["ansible_hashi_vault_token"]

    def listing(keys):
        return [lambda exchange: exchange.reply(200, {"request_id": "1", "data": {"keys": keys}})]

    together = threading.Barrier(3, timeout=20)

    def meet(exchange):
        together.wait()
        exchange.reply(*exchange.ask(vault.url))

    faults = {
        "/metadata/vast?list=true": listing([str(number) for number in range(10001)]),
        "/metadata/odd?list=true": listing(None),
        **{f"/v1/top/{name}": [meet] for name in ("a", "a/b", "d/e")},
    }
    with Proxy(vault.url, faults) as proxy:
        tasks = [
            tree("v2", "forest/v2/top"),
            tree("v1", "/forest/v1/top/", url=proxy.url, max_secrets=len(TREE)),
            tree("mounts", "forest/v1", "forest/v2"),
            tree("nothing", "forest/v2/none"),
            tree("slip", "forest/v2/data/top"),
            tree("no mount", "nowhere/top"),
            tree("secret denied", "forest/v2/top", token=denied("data/top/a/b")),
            tree("folder denied", "forest/v2/top", token=denied("metadata/top/d*")),
            tree("one too many", "forest/v1/top", max_secrets=len(TREE) - 1),
            tree("vast", "forest/v2/vast", url=proxy.url),
            tree("odd", "forest/v2/odd", url=proxy.url),
        ]
        run = module_ansible.tasks(tasks, variables=vault.variables())
    assert not [request for request in proxy.requests if "/data/vast" in request.path]
    return run


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_tree_holds_every_secret_that_exists_below_the_path(run, version):
    """On version 1, the proxy answers three of the reads only when all three are under way."""
    assert value(run, version) == TREE
    assert run.ok(version)["warnings"] == []


def test_a_whole_mount_is_a_tree(run):
    below = {f"top/{name}": data for name, data in TREE.items()}
    assert value(run, "mounts") == [below, {"top": {"name": "top"}, **below}]


def test_an_empty_folder_is_an_empty_tree(run):
    assert value(run, "nothing") == value(run, "slip") == {}
    assert "adds data/ by itself" in run.ok("slip")["warnings"][0]


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("no mount", "No such mount"),
        ("secret denied", "denied on 'forest/v2/data/top/a/b'"),
        ("folder denied", "denied on 'forest/v2/metadata/top/d"),
        ("one too many", "more than 5 secrets"),
        ("vast", "more than 10000 secrets"),
        ("odd", "not Vault's"),
    ],
)
def test_a_tree_is_whole_or_an_error(run, case, words):
    assert words in run.failed(case)["msg"]
