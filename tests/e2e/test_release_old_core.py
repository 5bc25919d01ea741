"""A core that is too old hears so from Ansible itself, which reads `requires_ansible`."""

from tests.rig import controller, downloads

TASKS = [{"ansible.builtin.debug": {"msg": "{{ lookup('gatehouse.core.python_package', 'yaml').found }}"}}]


def test_ansible_says_that_the_collection_does_not_support_2_14(ansible, tmp_path):
    [wheel] = downloads.old_core_wheels().iterdir()
    controller.unpack(wheel, tmp_path / "old")
    old = ansible.tasks(TASKS, env={"PYTHONPATH": tmp_path / "old"}, record=False, check=False)
    assert "Collection gatehouse.core does not support Ansible version 2.14.18" in " ".join(old.output.split())
    assert "does not support" not in ansible.tasks(TASKS).output
