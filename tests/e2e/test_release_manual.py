"""Runs each whole playbook that the README and the pages under docs/ show."""

import re

import pytest

from tests.rig import release
from tests.rig.downloads import CHECKOUT

PAGES = sorted(str(path.relative_to(CHECKOUT)) for pattern in ("*.md", "docs/*.md") for path in CHECKOUT.glob(pattern))
TEACHING_PAGES = [
    "README.md",
    *(f"docs/{name}.md" for name in ("packages", "vault", "migrating", "connections", "node-identity")),
]


def playbooks(page):
    blocks = release.code_blocks(page, "ya?ml")
    return [block for block in blocks if re.search(r"^[- ] hosts:", block, re.MULTILINE)]


@pytest.fixture(scope="module")
def web(tmp_path_factory, aws):
    with release.web_servers(tmp_path_factory.mktemp("nodes"), aws, "web1", "web2") as servers:
        yield servers


@pytest.mark.parametrize("page", TEACHING_PAGES)
def test_a_page_shows_a_whole_playbook(page):
    assert playbooks(page)


@pytest.mark.parametrize(
    "playbook",
    [
        pytest.param(text, id=f"{page}-{number}")
        for page in PAGES
        for number, text in enumerate(playbooks(page), start=1)
    ],
)
def test_a_playbook_runs_as_shown_without_a_warning(playbook, ansible, web, aws, vault):
    nodes, inventory = web
    vault.put("app", {"password": "from-the-manual"})
    token = vault.variables()["ansible_hashi_vault_token"]
    ansible.trust(*nodes)
    run = ansible.play(playbook, inventory=inventory, env={**aws.env, "VAULT_ADDR": vault.url, "VAULT_TOKEN": token})
    assert "ok" in {event["status"] for event in run.events}, run.output
    assert "WARNING]" not in run.output
