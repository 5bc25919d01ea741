"""Runs each whole playbook that the README and the manual show."""

from pathlib import Path

import pytest

from tests.rig import cores, release
from tests.rig.downloads import CHECKOUT

PAGES = sorted(
    str(path.relative_to(CHECKOUT))
    for pattern in ("*.md", "docs/**/*.md", "roles/**/*.md")
    for path in CHECKOUT.glob(pattern)
)
WITHOUT_A_JOB = ("docs/architecture.md", "docs/performance.md", "roles/")
RUN_HERE = ("architecture", "connections", "migrating", "packages", "performance", "vault")
# The other pages' plays need more than the servers here, or run under the policy that the page gives.
WITH_OWN_TESTS = [page for page in PAGES if page.startswith("docs/") and Path(page).stem not in RUN_HERE]


@pytest.fixture(scope="module")
def web(tmp_path_factory, aws):
    with release.web_servers(tmp_path_factory.mktemp("nodes"), aws, "web1", "web2") as servers:
        yield servers


@pytest.mark.parametrize("page", [page for page in PAGES if not page.startswith(WITHOUT_A_JOB)])
def test_a_page_shows_a_whole_playbook(page):
    assert release.playbooks(page)


@pytest.mark.parametrize("page", WITH_OWN_TESTS)
def test_a_page_that_is_left_out_here_is_read_by_another_test(page):
    others = [path for path in CHECKOUT.glob("tests/e2e/test_*.py") if not path.samefile(__file__)]
    assert page in PAGES
    assert [path for path in others if f'"{page}"' in path.read_text()]


@pytest.mark.parametrize(
    "playbook",
    [
        pytest.param(text, id=f"{page}-{number}")
        for page in PAGES
        if page not in WITH_OWN_TESTS
        for number, text in enumerate(release.playbooks(page), start=1)
    ],
)
def test_a_playbook_runs_as_shown_without_a_warning(playbook, ansible, web, aws, vault):
    nodes, inventory = web
    vault.put("app", {"password": "from-the-manual"})
    token = vault.variables()["ansible_hashi_vault_token"]
    ansible.trust(*nodes)
    ansible.write("requirements.txt", "# What docs/packages.md installs\nhvac\n")
    env = {**aws.env, **release.offline_pip(), "VAULT_ADDR": vault.url, "VAULT_TOKEN": token}
    run = ansible.play(playbook, inventory=inventory, env=env)
    assert "ok" in {event["status"] for event in run.events}, run.output
    assert cores.warnings_in(run.output) == []
