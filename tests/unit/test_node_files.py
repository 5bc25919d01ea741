"""How files are written on a node, and what an error may quote of a module that crashed there."""

import base64
import errno
import os
import signal
import subprocess
import sys

import pytest
from ansible.module_utils import basic
from ansible.module_utils.basic import AnsibleModule
from ansible_collections.gatehouse.core.plugins.module_utils import _files
from ansible_collections.gatehouse.core.plugins.plugin_utils._delivery.node import crash_cause

from tests.rig import downloads


class ModuleFailed(SystemExit):
    pass


class Module(AnsibleModule):
    """Ansible's own handling of files, without a module's input and output."""

    def __init__(self, *, selinux=False):
        self.check_mode, self._selinux_enabled, self._selinux_special_fs = False, selinux, []
        self._selinux_mls_enabled, self._selinux_initial_context = True, None

    def fail_json(self, msg, **_fields):
        raise ModuleFailed(msg)


class LibSelinux:
    """Stands in for libselinux, below Ansible's own code. A label belongs to an inode, as it does in a kernel."""

    def __init__(self):
        self._labels = {}

    def lgetfilecon_raw(self, path):
        return 0, self._labels.get(os.lstat(path).st_ino, "user_u:object_r:folder_t:s0")

    def lsetfilecon(self, path, label):
        self._labels[os.lstat(path).st_ino] = label
        return 0

    def matchpathcon(self, path, _mode):
        return (0, "system_u:object_r:cert_t:s0") if path.endswith(".crt") else (-1, None)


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


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("labelled.crt", "system_u:object_r:own_t:s0:c1,c2", "system_u:object_r:own_t:s0:c1,c2"),
        ("new.crt", None, "system_u:object_r:cert_t:s0"),
        ("not in the policy", None, "user_u:object_r:folder_t:s0"),
    ],
)
def test_a_file_gets_the_selinux_label_that_atomic_move_gives(tmp_path, monkeypatch, name, before, after):
    monkeypatch.setattr(basic, "selinux", library := LibSelinux(), raising=False)
    ours, theirs, source = tmp_path / f"our {name}", tmp_path / f"their {name}", tmp_path / "source"
    source.write_bytes(b"new")
    if before:
        for path in (ours, theirs):
            path.write_bytes(b"old")
            library.lsetfilecon(path, before)
    Module(selinux=True).atomic_move(str(source), str(theirs))
    _files.write(Module(selinux=True), [file(ours, b"new")])
    assert library.lgetfilecon_raw(ours) == library.lgetfilecon_raw(theirs) == (0, after)


def test_a_replaced_file_keeps_its_group_unless_another_is_given(tmp_path):
    groups = {1} if os.geteuid() == 0 else set(os.getgroups()) - {os.getegid()}
    if not groups:
        pytest.skip("this user has only one group")
    key = tmp_path / "key"
    key.write_bytes(b"old")
    os.chown(key, -1, min(groups))
    place, content = file(key, b"new", mode="0640")
    _files.write(Module(), [(place, content)])
    assert key.stat().st_gid == min(groups)
    _files.write(Module(), [({**place, "group": str(os.getegid())}, b"newer")])
    assert key.stat().st_gid == os.getegid()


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


def test_a_long_login_banner_does_not_crowd_out_a_forced_commands_words():
    banner = "This system is for authorized use only.\n" * 30
    cause = crash_cause({"module_stdout": "Please login as the user admin.", "module_stderr": banner})
    assert cause.startswith("Please login as the user admin.")
