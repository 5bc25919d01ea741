"""Where settings come from, and where they never do."""

import codecs
import re

import pytest

from tests.rig.steps import call, do, evaluate, look_up, value

SECRET = {"user": "app"}
READ = call("vault_secret", "secret/settings")
GET = {"path": "settings"}
CLOSED = "http://127.0.0.1:1"
# Nothing listens there, so a task that tried to connect would be unreachable.
REMOTE = {"ansible_host": "127.0.0.1", "ansible_port": 1}

SAVED = {
    "newline": lambda token: f"{token}\n".encode(),
    "crlf": lambda token: f"{token}\r\n\r\n".encode(),
    "bom": lambda token: codecs.BOM_UTF8 + token.encode(),
    "utf-16": lambda token: f"{token}\r\n".encode("utf-16"),
    "spaces": lambda token: f"  {token} \t".encode(),
}


@pytest.fixture(scope="module", autouse=True)
def secret(vault):
    vault.put("settings", SECRET)


@pytest.fixture(scope="module")
def run(module_ansible, vault):
    ansible = module_ansible
    for name, save in SAVED.items():
        (ansible.home / name).write_bytes(save(vault.token))
    password = ansible.write("password", "vault password")
    ansible.run(
        "vault",
        "encrypt_string",
        "--vault-password-file",
        password,
        "--name=encrypted",
        "--output=secrets.yml",
        vault.token,
    )
    vault.mount_kv2("elsewhere")
    role = vault.approle()

    def both(name, variables=None, **keywords):
        keywords["vars"] = {"ansible_hashi_vault_token": vault.token, **(variables or {})}
        return [evaluate(f"{name} lookup", READ, **keywords), do(f"{name} task", "vault_kv2_get", GET, **keywords)]

    child = "{{ lookup('gatehouse.core.vault_token_create', token_file='bom') | gatehouse.core.vault_login_token }}"
    token = {"token": vault.token}
    tasks = [
        *both("ini"),
        *both("templated", {"ansible_hashi_vault_url": "{{ my_url }}", "my_url": f"{{{{ '{vault.url}' }}}}/ "}),
        *both("encrypted", {"ansible_hashi_vault_token": "{{ encrypted }}"}),
        *both("omitted", {"ansible_hashi_vault_url": "{{ nothing | default(omit) }}"}),
        evaluate("omitted keyword", READ[:-1] + ", url=nothing | default(omit), token=encrypted)"),
        *both("addr", {"ansible_hashi_vault_url": "{{ undefined }}", "ansible_hashi_vault_addr": vault.url}),
        *both("unused", {**role, "ansible_hashi_vault_token": "{{ undefined }}"}),
        *both(
            "typed by hand",
            {
                **role,
                "ansible_hashi_vault_auth_method": "approle ",
                "ansible_hashi_vault_timeout": "5",
                "ansible_hashi_vault_use_proxy": "False",
            },
        ),
        *both("undefined", {"ansible_hashi_vault_url": "{{ my_ulr }}"}),
        evaluate("self-referring", READ, vars={"ansible_hashi_vault_token": child}),
        *(
            look_up(f"file {name}", "vault_secret", "secret/settings", token_path="~", token_file=name)
            for name in SAVED
        ),
        look_up("directory", "vault_secret", "secret/settings", token_file=".ssh"),
        look_up("misspelt option", "vault_secret", "secret/settings", **token, feild="user"),
        look_up("misspelt word", "hashi_vault", "secret/data/settings timeuot=3", **token),
        evaluate(
            "misspelt variable",
            READ,
            vars={"ansible_hashi_vault_token": vault.token, "ansible_hashi_vault_adr": CLOSED},
        ),
        do("environment", "vault_kv2_get", GET, environment={"VAULT_TOKEN": "{{ encrypted }}", "VAULT_ADDR": CLOSED}),
        do("argument", "vault_kv2_get", {**GET, **token, "url": vault.url}, vars={"ansible_hashi_vault_url": CLOSED}),
        do(
            "mount variable",
            "vault_kv2_write",
            {**GET, **token, "data": {"a": 1}},
            vars={"ansible_hashi_vault_engine_mount_point": "elsewhere"},
        ),
        do("to localhost", "vault_kv2_get", {**GET, **token}, delegate_to="localhost"),
        do("to a remote host", "vault_kv2_get", {**GET, **token}, delegate_to="web"),
        do("background", "vault_kv2_get", {**GET, **token}, **{"async": 5}),
        *(
            do(module, module, {"auth_method": "kubernetes", "role_id": "r", "jwt": "signed"})
            for module in ("vault_login", "vault_token_create")
        ),
        do(
            "machine login here",
            "vault_login",
            {"auth_method": "kubernetes", "role_id": "r", "jwt": "signed"},
            delegate_to="localhost",
            check_mode=True,
        ),
        do("overruled token", "vault_kv2_get", {**GET, **token}, vars=role),
        do("overruled environment", "vault_kv2_get", GET, vars=role, environment={"VAULT_TOKEN": "other"}),
        do("other login", "vault_login", vars=role),
    ]
    cfg = f"[hashi_vault_collection]\nurl = {vault.url}\n"
    arguments = ("-e", "@secrets.yml", "--vault-password-file", password)
    return ansible.tasks(tasks, *arguments, hosts={"web": REMOTE}, cfg=cfg, env={"VAULT_ADDR": CLOSED})


@pytest.mark.parametrize("source", ["ini", "templated", "encrypted", "omitted", "addr", "unused", "typed by hand"])
def test_tasks_and_lookups_take_the_same_settings(run, source):
    assert value(run, f"{source} lookup") == run.ok(f"{source} task")["secret"] == SECRET


def test_an_omitted_keyword_is_not_given(run):
    assert value(run, "omitted keyword") == SECRET


@pytest.mark.parametrize("kind", ["lookup", "task"])
def test_an_undefined_variable_is_named(run, kind):
    assert (
        "ansible_hashi_vault_url cannot be evaluated for web: 'my_ulr' is undefined"
        in run.failed(f"undefined {kind}")["msg"]
    )


def test_a_variable_may_call_a_lookup_that_would_read_it(run):
    assert value(run, "self-referring") == SECRET


@pytest.mark.parametrize("form", SAVED)
def test_a_token_file_works_however_it_was_saved(run, form):
    assert value(run, f"file {form}") == SECRET


def test_a_token_file_must_be_a_file(run):
    assert "is not a regular file" in run.failed("directory")["msg"]


@pytest.mark.parametrize(
    ("kind", "nearest"), [("option", "field"), ("word", "timeout"), ("variable", "ansible_hashi_vault_addr")]
)
def test_a_misspelt_name_gets_a_warning_with_the_nearest(run, kind, nearest):
    assert f"Did you mean '{nearest}'?" in run.ok(f"misspelt {kind}")["warnings"][0]


@pytest.mark.parametrize("case", ["environment", "argument", "to localhost"])
def test_a_task_has_sources_of_its_own(run, case):
    assert run.ok(case)["secret"] == SECRET


def test_a_tasks_own_token_or_address_is_never_overruled_silently(run):
    assert "is given a token, but a variable" in run.failed("overruled token")["msg"]
    assert "VAULT_TOKEN in the environment" in run.ok("overruled environment")["warnings"][0]
    assert [warning.split()[0] for warning in run.ok("environment")["warnings"]] == ["VAULT_ADDR"]


def test_the_mount_variable_reaches_tasks(run, vault):
    assert vault.read("elsewhere/data/settings")["data"]["data"] == {"a": 1}


def test_a_task_that_was_meant_to_run_elsewhere_does_not_quietly_run_here(run):
    assert "The host web, through which Vault is reached, is unreachable" in run.failed("to a remote host")["msg"]
    assert re.search("does not support async|async is not supported", run.failed("background")["msg"])


def test_a_remote_host_gets_no_token_of_the_controllers_machine_identity_unasked(run):
    for module in ("vault_login", "vault_token_create"):
        assert "would give web a token of the controller's identity" in run.failed(module)["msg"]
    assert run.ok("machine login here")["changed"]
    assert run.ok("other login")["changed"]


def test_a_comment_in_an_ini_inventory_gets_a_warning_whose_advice_works(ansible, vault):
    vault.put("commented", {"user": "app"})
    variables = "".join(f"{name}={value}\n" for name, value in vault.approle().items())

    def read(more):
        inventory = ansible.write("hosts.ini", f"web ansible_connection=local\n[all:vars]\n{variables}{more}\n")
        return ansible.tasks([do("read", "vault_kv2_get", {"path": "commented"})], inventory=inventory)

    commented = read("ansible_hashi_vault_mount_point=approle # as in production")
    assert "ansible_hashi_vault_mount_point seems to end in a comment" in commented.failed("read")["warnings"][0]
    mended = read("# as in production\nansible_hashi_vault_mount_point=approle")
    assert mended.ok("read")["secret"] == {"user": "app"}
    assert "comment." not in mended.output
