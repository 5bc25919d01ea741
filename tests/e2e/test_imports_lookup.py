"""The `python_package` lookup, in one play that installs what it asks about."""

import pytest

from tests.rig import controller
from tests.rig.playbook import Ansible

EXPLODES = "raise SystemExit('imported')"
MALFORMED = ["", "two words", "boto3>>1", "./folder", "--index-url=x", 3, None, [["hvac"]]]
TERMS = [
    *("late", " late >= 1.2 ", "late>=2", "late[fast]", "late[slow]", "absent", "absent.child"),
    *("Odd_Name", "other>=3", "space.inner.leaf", "space-inner-leaf", "space", "_private"),
    *("only-needs", "edited", "Edited-Project>=4", "leftover", "json", "json>=1", "sys", "jinja2>=99"),
    *("dotted.name", "patched", "patched>=1", "sloppy[fast]", "nameless"),
]


def look_up(name, *terms):
    return {
        "name": name,
        "debug": {"msg": "{{ query('gatehouse.core.python_package', *terms) }}"},
        "vars": {"terms": list(terms)},
        "ignore_errors": True,
    }


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("lookup")


@pytest.fixture(scope="module")
def site(folder):
    return controller.user_site(folder / "home")


@pytest.fixture(scope="module")
def run(folder, site):
    extras = "Requires-Dist: only-needs; extra == 'fast'\nRequires-Dist: absent; extra == 'slow'\n"
    wheels = [
        controller.wheel(folder, "late", {"late/__init__.py": EXPLODES}, version="1.5", headers=extras),
        controller.wheel(folder, "odd-name", {"other/__init__.py": EXPLODES, "_private.py": ""}, version="3.1"),
        controller.wheel(folder, "space-inner-leaf", {"space/inner/leaf/__init__.py": EXPLODES}),
        controller.wheel(folder, "only-needs", {}),
    ]
    record = "edited_project-4.dist-info"
    editable = {
        "edited.pth": str(folder / "source"),
        f"{record}/METADATA": "Name: edited-project\nVersion: 4\n",
        f"{record}/top_level.txt": "edited\n",
        f"{record}/direct_url.json": '{"dir_info": {"editable": true}}',
        "leftover/__pycache__/gone.pyc": "",
        "dotted_name-2.dist-info/METADATA": "Name: dotted.name\nVersion: 2\n",
        "patched-1.0ubuntu1.egg-info/PKG-INFO": "Name: patched\nVersion: 1.0ubuntu1\n",
        "sloppy-1.dist-info/METADATA": "Name: sloppy\nVersion: 1\nRequires-Dist: pytz (>dev)\n",
        "nameless-1.dist-info/top_level.txt": "nameless\n",
        "nameless.py": EXPLODES,
    }
    with Ansible(folder, python=controller.with_user_site(folder / "python")) as ansible:
        ansible.write("source/edited.py", EXPLODES)
        for name, text in editable.items():
            ansible.write(f"staged/{name}", text)
        return ansible.tasks(
            [
                look_up("before", "late"),
                {"pip": {"name": list(map(str, wheels)), "extra_args": "--user"}},
                {"command": {"argv": ["cp", "-R", f"{folder}/staged/.", str(site)]}},
                look_up("after", *TERMS),
                look_up("list", ["late", "json"], "sys"),
                {
                    "name": "assert",
                    "assert": {"that": "late.found", "fail_msg": "{{ late.reason }}"},
                    "vars": {"late": "{{ lookup('gatehouse.core.python_package', 'late') }}"},
                },
                *(look_up(f"malformed {term}", term) for term in MALFORMED),
            ]
        )


@pytest.fixture(scope="module")
def answers(run):
    return dict(zip(TERMS, run.ok("after")["msg"]))


def test_a_missing_package_comes_with_the_command_that_installs_it(run, folder):
    [answer] = run.ok("before")["msg"]
    assert answer.pop("reason").endswith(f"Install with: {folder}/python/bin/python -m pip install --user late")
    assert answer == {"name": "late", "found": False, "version": None, "path": None}


@pytest.mark.parametrize(
    ("term", "name", "version", "path"),
    [
        ("late", "late", "1.5", "late/__init__.py"),
        (" late >= 1.2 ", "late", "1.5", "late/__init__.py"),
        ("late[fast]", "late", "1.5", "late/__init__.py"),
        ("Odd_Name", "Odd_Name", "3.1", "other/__init__.py"),
        ("other>=3", "other", "3.1", "other/__init__.py"),
        ("_private", "_private", "3.1", "_private.py"),
        ("space.inner.leaf", "space.inner.leaf", "1.0", "space/inner/leaf/__init__.py"),
        ("space-inner-leaf", "space-inner-leaf", "1.0", "space/inner/leaf/__init__.py"),
        ("space", "space", None, "space"),
        ("only-needs", "only-needs", "1.0", ""),
    ],
)
def test_a_package_installed_mid_play_is_described_without_an_import(answers, site, term, name, version, path):
    assert answers[term] == {"name": name, "found": True, "version": version, "path": str(site / path), "reason": ""}


@pytest.mark.parametrize("term", ["edited", "Edited-Project>=4"])
def test_an_editable_install_has_its_version_and_its_source(answers, folder, term):
    assert (answers[term]["version"], answers[term]["path"]) == ("4", f"{folder}/source/edited.py")


@pytest.mark.parametrize(
    ("term", "version"), [("dotted.name", "2"), ("patched", "1.0ubuntu1"), ("sloppy[fast]", "1"), ("nameless", None)]
)
def test_a_package_with_untidy_metadata_is_found(answers, term, version):
    assert (answers[term]["found"], answers[term]["version"]) == (True, version)


def test_the_reason_of_a_found_package_is_a_valid_message_for_assert(run):
    assert run.ok("assert")["msg"] == "All assertions passed"


def test_the_standard_library_is_found_without_a_version(answers):
    assert (answers["json"]["found"], answers["json"]["version"]) == (True, None)
    assert (answers["sys"]["found"], answers["sys"]["path"]) == (True, None)


@pytest.mark.parametrize(
    ("term", "reason"),
    [
        ("late>=2", "has version 1.5 in"),
        ("patched>=1", "has version 1.0ubuntu1 in"),
        ("late[slow]", "--user 'late[slow]'"),
        ("absent", "absent is not installed"),
        ("absent.child", "check the name that pip knows it by"),
        ("leftover", "leftover is not installed"),
        ("json>=1", "a copy of unknown version"),
        ("jinja2>=99", "jinja2 is already imported, so another version takes effect in the next run"),
    ],
)
def test_an_unmet_requirement_has_its_reason(answers, term, reason):
    assert not answers[term]["found"]
    assert reason in answers[term]["reason"]


@pytest.mark.parametrize("term", MALFORMED, ids=repr)
def test_a_malformed_term_is_refused(run, term):
    assert "is not a package name or requirement" in run.failed(f"malformed {term}")["msg"]


def test_a_term_may_be_a_list(run):
    assert [answer["name"] for answer in run.ok("list")["msg"]] == ["late", "json", "sys"]
