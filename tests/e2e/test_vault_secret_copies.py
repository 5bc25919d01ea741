"""A fetched value stays data on every core: it is not templated, and a copy of it keeps its types."""

import pytest

from tests.rig.steps import call, do, evaluate, value

TYPED = {
    "json": '{"k": 1}',
    "list": "[1, 2]",
    "word": "True",
    "digits": "5432",
    "number": 5432,
    "float": 1.5,
    "flag": False,
    "null": None,
    "empty": "",
    "lines": "a\n",
    "template": "{{ 6 * 7 }}",
    "inner": {"{{ 6 * 7 }}": ["False", 1, None]},
}
LOOKUP = call("vault_secret", "secret/typed")


def each(template):
    return {key: "{{ " + template.replace("KEY", key) + " }}" for key in TYPED}


SOURCES = {
    "result": "{{ fetched.secret }}",
    "lookup": f"{{{{ {LOOKUP} }}}}",
    "fact": "{{ kept }}",
    "variable": "{{ lazy }}",
    "combined": "{{ fetched.secret | combine({}) }}",
    "result's fields": each("fetched.secret['KEY']"),
    "fact's fields": each("kept.KEY"),
    "lookup's fields": each(call("vault_secret", "secret/typed", field="KEY")),
    "fields of a lookup": each(f"{LOOKUP}.KEY"),
    "variable's fields": each("lazy.KEY"),
    "another host's fields": each("hostvars[inventory_hostname].fetched.secret.KEY"),
    "fields with a default": each("fetched.secret.KEY | default('x')"),
}
WRITERS = {
    "vault_secret": lambda name, data: {"path": f"secret/{name}", "data": data},
    "vault_kv2_write": lambda name, data: {"path": name, "data": data},
    "vault_write": lambda name, data: {"path": f"secret/data/{name}", "data": {"data": data}},
}
COPIES = [
    *(("vault_secret", source) for source in SOURCES),
    *((writer, source) for writer in list(WRITERS)[1:] for source in ("result", "result's fields", "lookup's fields")),
]
OMITTING = {"a": 1, "b": "{{ omit }}", "c": {"d": "{{ nothing | default(omit) }}"}, "e": [1, "{{ omit }}"]}


@pytest.fixture(scope="module")
def run(module_ansible, vault):
    vault.put("typed", TYPED)
    vault.put("typed-tree/a", TYPED)
    tasks = [
        do("fetch", "vault_kv2_get", {"path": "typed"}, register="fetched"),
        {"ansible.builtin.set_fact": {"kept": SOURCES["lookup"]}},
        *(
            do(f"{writer} {source}", writer, WRITERS[writer](f"copy{number}", SOURCES[source]))
            for number, (writer, source) in enumerate(COPIES)
        ),
        do(
            "loop",
            "vault_secret",
            {"path": "secret/copy-loop", "data": "{{ {item.key: item.value} }}", "merge": True},
            loop="{{ fetched.secret | dict2items }}",
        ),
        do(
            "with",
            "vault_secret",
            {"path": "secret/copy-with", "data": each("item.KEY")},
            **{"with_gatehouse.core.vault_secret": "secret/typed"},
        ),
        do(
            "tree",
            "vault_secret",
            {"path": "secret/copy-tree", "data": "{{ item.value }}"},
            loop="{{ " + call("vault_secret_tree", "secret/typed-tree") + " | dict2items }}",
        ),
        evaluate("by lookup", "lookup('gatehouse.core.vault_write', 'secret/data/copy-lookup', data={'data': lazy})"),
        *(do(f"omit {writer}", writer, place(f"omit-{writer}", OMITTING)) for writer, place in WRITERS.items()),
        evaluate("omit variable", "lookup('gatehouse.core.vault_write', 'kv/omit-variable', data=omitting)"),
        evaluate(
            "omit literal",
            "lookup('gatehouse.core.vault_write', 'kv/omit-literal', data={'a': 1, 'c': {'d': omit}, 'e': [1, omit]})",
        ),
        do("escapes", "vault_secret", {"path": "secret/copy-escapes", "data": {"a": "{{ 'a\\tb' ~ digits }}"}}),
        evaluate("escapes as text", "'a\\tb' ~ digits"),
        evaluate("texts", "[lazy.template, kept.template, fetched.secret.template, 'x' ~ lazy.template]"),
        {
            "name": "shown",
            "ansible.builtin.debug": {"msg": "is {{ lazy.template }} {{ fetched.raw.data.data.template }}"},
        },
    ]
    variables = {**vault.variables(), "lazy": SOURCES["lookup"], "omitting": OMITTING, "digits": "12"}
    variables["ansible_hashi_vault_mask"] = "none"
    return module_ansible.tasks(tasks, variables=variables)


@pytest.mark.parametrize(("writer", "source"), COPIES)
def test_a_copied_secret_keeps_its_types(run, vault, writer, source):
    assert run.ok(f"{writer} {source}")["changed"]
    assert vault.get(f"copy{COPIES.index((writer, source))}") == TYPED


@pytest.mark.parametrize("way", ["loop", "with", "tree", "lookup"])
def test_a_secret_keeps_its_types_through_a_loop_and_a_lookup(run, vault, way):
    assert vault.get(f"copy-{way}") == TYPED


def test_a_template_is_stored_as_ansible_renders_it(run, vault):
    assert vault.get("copy-escapes") == {"a": value(run, "escapes as text")}


def test_a_with_loop_draws_no_warning(run):
    assert run.ok("with")["warnings"] == []
    assert "wantlist" not in run.output


def test_omit_is_never_stored(run, vault):
    stored = [vault.get(f"omit-{writer}") for writer in WRITERS]
    stored += [vault.read(f"kv/omit-{way}")["data"] for way in ("variable", "literal")]
    assert stored == [{"a": 1, "c": {}, "e": [1]}] * 5


def test_a_fetched_value_is_never_templated(run):
    assert value(run, "texts") == [TYPED["template"]] * 3 + ["x" + TYPED["template"]]
    assert run.ok("shown")["msg"] == "is {{ 6 * 7 }} {{ 6 * 7 }}"
