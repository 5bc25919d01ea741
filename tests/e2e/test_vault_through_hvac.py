"""hvac's own classes build the requests, and only the broker imports them."""

from tests.rig.steps import do, look_up

# Every Python of the run loads this at its start. It notes who imports hvac, and each call of hvac's API.
SITECUSTOMIZE = """
    import os, sys, threading

    def note(file, line):
        with open(os.path.join(os.path.dirname(__file__), file), "a") as log:
            print(line, file=log)

    def on_event(event, arguments):
        if event == "import" and arguments[0].startswith("hvac"):
            note("importers", os.path.basename(sys.argv[0]))

    def on_call(frame, event, _argument):
        module = frame.f_globals.get("__name__", "")
        if event == "call" and module.startswith("hvac.api."):
            note("calls", f"{module.rpartition('.')[2]}.{frame.f_code.co_name}")

    sys.addaudithook(on_event)
    threading.setprofile(on_call)
"""


def test_logins_kv_tokens_and_pki_go_through_hvac_which_no_worker_imports(ansible, vault):
    vault.mount_pki("hvac-pki")
    folder = ansible.write("site/sitecustomize.py", SITECUSTOMIZE).parent
    certificate = {"engine_mount_point": "hvac-pki", "role_name": "any", "common_name": "web.example"}
    steps = [
        do("write", "vault_secret", {"path": "secret/through-hvac", "data": {"colour": "green"}}),
        look_up("read", "vault_kv2_get", "through-hvac"),
        do("token", "vault_token_create"),
        do("certificate", "vault_pki_generate_certificate", certificate),
    ]
    run = ansible.tasks(steps, variables=vault.approle(), env={"PYTHONPATH": folder})

    for step in steps:
        run.ok(step["name"])
    assert set((folder / "calls").read_text().split()) >= {
        "approle.login",
        "kv_v2.create_or_update_secret",
        "kv_v2.read_secret_version",
        "token.create",
        "pki.generate_certificate",
    }
    assert set((folder / "importers").read_text().split()) == {"program.py"}
