"""How files are written on a node, and what an error may quote of a module that crashed there."""

import base64
import errno
import os
import signal
import subprocess
import sys

import pytest
from ansible.module_utils.basic import AnsibleModule
from ansible_collections.gatehouse.core.plugins.module_utils import _files
from ansible_collections.gatehouse.core.plugins.plugin_utils._delivery.node import crash_cause

from tests.rig import downloads


class ModuleFailed(SystemExit):
    pass


class Module(AnsibleModule):
    """Ansible's own handling of files, without a module's input and output. `labels` stands in for SELinux."""

    def __init__(self, labels=None):
        self.check_mode, self.labels = False, labels

    def fail_json(self, msg, **_fields):
        raise ModuleFailed(msg)

    def selinux_enabled(self):
        return self.labels is not None

    def selinux_context(self, path):
        return self.labels[os.stat(path).st_ino]

    def selinux_default_context(self, path):
        return f"default for {os.path.basename(path)}"

    def set_context_if_different(self, path, context, changed):
        self.labels[os.stat(path).st_ino] = context


def file(path, content, mode="0600"):
    return {"dest": str(path), "owner": None, "group": None, "mode": mode}, content


def snapshot(folder):
    """Return the mode of everything below a folder, with each file's content and each link's target."""

    def content(path):
        if path.is_symlink():
            return os.readlink(path)
        return path.is_file() and path.read_bytes()

    return {str(path.relative_to(folder)): (path.lstat().st_mode, content(path)) for path in folder.rglob("*")}


@pytest.fixture
def files(tmp_path):
    """Return a write of every kind: new content, a new mode, a link, a dangling link, and a file in a new folder."""
    for name in ("content", "mode", "target"):
        (tmp_path / name).write_bytes(b"old")
        (tmp_path / name).chmod(0o640)
    (tmp_path / "link").symlink_to("target")
    (tmp_path / "dangling").symlink_to("nowhere")
    new = [file(tmp_path / name, b"new") for name in ("content", "link", "dangling", "new/folder/file")]
    return [file(tmp_path / "mode", b"old"), *new]


def test_links_are_replaced_and_their_targets_stay(tmp_path, files):
    assert _files.write(Module(), files) == [place["dest"] for place, _content in files]
    found = snapshot(tmp_path)
    assert found["link"] == found["dangling"] == (0o100600, b"new")
    assert found["target"] == (0o100640, b"old")
    assert len(found) == len(files) + len(["target", "new", "new/folder"])
    assert _files.write(Module(), files) == []


def test_a_bad_mode_of_the_last_file_changes_no_file(tmp_path, files):
    before = snapshot(tmp_path)
    with pytest.raises(ModuleFailed):
        _files.write(Module(), [*files, file(tmp_path / "target", b"old", mode="nonsense")])
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("hard_links", [True, False])
def test_a_failed_rename_of_the_last_file_changes_no_file(tmp_path, files, monkeypatch, hard_links):
    before, replace = snapshot(tmp_path), os.replace

    def replace_unless_mounted(source, dest):
        if dest.endswith("target"):
            raise OSError(errno.EBUSY, "Device or resource busy", source, None, dest)
        replace(source, dest)

    def refuse(*_arguments, **_options):
        raise PermissionError

    monkeypatch.setattr(os, "replace", replace_unless_mounted)
    if not hard_links:
        monkeypatch.setattr(os, "link", refuse)
    with pytest.raises(OSError, match=f"busy: '{tmp_path}/target'"):
        _files.write(Module(), [*files, file(tmp_path / "target", b"new")])
    assert snapshot(tmp_path) == before


def test_a_file_keeps_its_selinux_label_and_a_new_one_gets_the_default(tmp_path):
    (tmp_path / "old").write_bytes(b"old")
    module = Module(labels={(tmp_path / "old").stat().st_ino: "its own"})
    _files.write(module, [file(tmp_path / "old", b"new"), file(tmp_path / "new", b"new")])
    assert [module.selinux_context(tmp_path / name) for name in ("old", "new")] == ["its own", "default for new"]


STOPS_BEFORE_ITS_RENAME = """
import os, sys
from ansible.module_utils.basic import AnsibleModule
from ansible_collections.gatehouse.core.plugins.module_utils import _files

module = AnsibleModule.__new__(AnsibleModule)
module.check_mode, module.selinux_enabled = False, lambda: False
os.replace = lambda *paths: (print(flush=True), sys.stdin.read())
_files.write(module, [({"dest": sys.argv[1], "owner": None, "group": None, "mode": "0600"}, b"private key")])
"""


def test_the_next_run_removes_the_draft_of_a_killed_module_but_not_that_of_a_running_one(tmp_path):
    def drafts():
        return [name for name, (_mode, content) in snapshot(tmp_path).items() if content == b"private key"]

    (tmp_path / ".gatehouse_secrets").write_text("the user's own")
    command = [sys.executable, "-B", "-c", STOPS_BEFORE_ITS_RENAME, tmp_path / "key"]
    env = {"PYTHONPATH": str(downloads.this_collection())}
    with subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        _files.write(Module(), [file(tmp_path / "password", b"secret")])
        assert len(drafts()) == 1
        other.send_signal(signal.SIGKILL)

    assert _files.write(Module(), [file(tmp_path / "password", b"secret")]) == []
    assert sorted(snapshot(tmp_path)) == [".gatehouse_secrets", "password"]


SECRET = base64.b64encode(b"hunter2").decode()


@pytest.mark.parametrize(
    ("stdout", "stderr", "cause"),
    [
        ("Please login as admin.\r\n", "Shared connection to web closed.\r\n", "Please login as admin."),
        ("", "Warning: Permanently added 'web' (ED25519) to the list of known hosts.\nKilled\n", "Killed"),
        ("", "\x1b[2Jsudo: no\n", "[2Jsudo: no"),
        ("", "", "The module ended with exit status 137, and gave no result."),
        ('{"proof": "x-aws-sts abc", "ssh_host', "Killed", "Killed"),
        ("", f"""sh: 9: PARAMS='{{"contents": ["{SECRET}"]}}': not found""", "sh: 9: PARAMS='"),
        ("", f"""params="{{\\"contents\\": [\\"{SECRET}\\"]}}" """, 'params="'),
        ("", f"cannot parse {SECRET.rstrip('=') * 20}", "cannot parse ..."),
    ],
)
def test_a_crash_is_told_in_the_nodes_words_without_arguments_or_results(stdout, stderr, cause):
    assert crash_cause({"module_stdout": stdout, "module_stderr": stderr, "rc": 137}) == cause


def test_the_end_of_a_long_traceback_is_kept():
    cause = crash_cause({"module_stdout": "", "module_stderr": "  File x\n" * 200 + "OSError: No space left"})
    assert cause.endswith("File x OSError: No space left")
    assert len(cause) <= 400
