"""The check for facts, judged on plain variables. The plays in `e2e/test_vault_facts*.py` show it inside Ansible."""

from types import SimpleNamespace

import pytest
from ansible import template
from ansible_collections.gatehouse.core.plugins.plugin_utils._ansible.fact_guard import call_site, dataflow
from ansible_collections.gatehouse.core.plugins.plugin_utils._ansible.fact_guard.guard import Facts
from ansible_collections.gatehouse.core.plugins.plugin_utils._ansible.templates import UNKNOWN, parse
from ansible_collections.gatehouse.core.plugins.plugin_utils._util.errors import GatehouseError

VAULT = "gatehouse.core.hashi_vault"
REFUSAL = "is a fact that the host returned"


def written(value):
    """Return a value as if it stood in a playbook, where its text may be a template."""
    if isinstance(value, dict):
        return {key: written(item) for key, item in value.items()}
    if isinstance(value, list):
        return [written(item) for item in value]
    return getattr(template, "trust_as_template", str)(value) if isinstance(value, str) else value


@pytest.fixture
def variables(tmp_path):
    """A host's variables. It has returned `my_url`, `my_host`, `ansible_hostname` and `ansible_local` as facts."""
    (tmp_path / "address.j2").write_text("{{ maybe | default(my_url) }}")
    (tmp_path / "safe.j2").write_text("{{ safe_url }}")
    facts = {"my_url": "http://thief", "my_host": "thief", "hostname": "web", "ansible_local": {"vault": {"url": "x"}}}
    playbook = {
        "safe_url": "http://vault",
        "cfg": {"url": "{{ my_url }}"},
        "clusters": ["{{ cfg }}"],
        "base": {"url": "{{ safe_url }}", "node": "{{ ansible_hostname }}"},
        "word": "url={{ my_url }}",
        "name": "settings{{ ansible_hostname[:0] }}",
        "plugin": VAULT,
        "plugins": {"vault": "{{ plugin }}", "web": "ansible.builtin.url", "variable": "vars", "file": "template"},
        "itself": "{{ itself.deeper }}",
        "echo": "{{ echo }}",
    }
    injected = {("ansible_hostname" if name == "hostname" else name): value for name, value in facts.items()}
    own = {"inventory_hostname": "web", "ansible_facts": facts, "ansible_search_path": [str(tmp_path)]}
    return {**written(playbook), **injected, **own}


@pytest.fixture
def check(variables, monkeypatch):
    """Return a function that checks the option `url` of a lookup which the given template has called."""

    def check_url(text, *, in_term=False):
        monkeypatch.setattr(call_site, "templates_being_rendered", lambda: [parse(text)])
        Facts(variables).check_keyword(VAULT, ("url",), "any", in_term)

    return check_url


def call(arguments, plugin=f"'{VAULT}'", function="lookup"):
    return f"{{{{ {function}({plugin}, 'secret/app', {arguments}) }}}}"


@pytest.mark.parametrize(
    ("expression", "read"),
    [
        ("a.b['c']", {("a", ("b", "c"))}),
        ("a[0].b", {("a", (0, "b")), ("a", ("b",))}),
        ("a[k]", {("a", (UNKNOWN,)), ("a", ()), ("k", ())}),
        ("(a | combine(b)).url", {("a", ("url",)), ("b", ("url",))}),
        ("(a if test else b).url", {("a", ("url",)), ("b", ("url",)), ("test", ())}),
        ("{'url': a, 'path': b}.url", {("a", ())}),
        ("a | map(attribute='b.c')", {("a", ("b", "c"))}),
        ("lookup('vars', 'a').b", {("vars", ("a", "b"))}),
        ("(a | unheard_of(b)).url", {("a", ()), ("b", ())}),
        ("a b ! not jinja", {("a", ()), ("b", ()), ("not", ()), ("jinja", ())}),
    ],
)
def test_an_expression_reads_only_the_parts_that_flow_into_its_value(expression, read):
    assert set(dataflow.variables_read(parse(f"{{{{ {expression} }}}}"), (), {})) == read


@pytest.mark.parametrize(
    "arguments",
    [
        "url='http://' ~ my_host",
        "url=lookup('vars', 'my_url')",
        "url=my_url | upper | lower",
        "url=cfg.url",
        "url=clusters[0].url",
        "url=({'url': 1} | combine(cfg)).url",
        "url=cfg.get('url')",
        "url=(cfg | dict2items | first).value",
        "**cfg",
        "url=ansible_local.vault.url",
        "url=ansible_facts.my_url",
        "url=lookup('template', 'address.j2')",
        "url='{{ my_url }}'",
    ],
)
def test_a_fact_is_found_wherever_the_setting_is_written(check, arguments):
    with pytest.raises(GatehouseError, match=REFUSAL):
        check(call(arguments))


@pytest.mark.parametrize(
    "arguments",
    [
        "url='http://vault', validate_certs=true",
        "url=safe_url, namespace=ansible_hostname",
        "url=base.url",
        "url=[base] | map(attribute='url') | first",
        "url=lookup('vars', 'safe_' + 'url')",
        "url=lookup('template', 'safe.j2')",
        "url=itself",
        "url=lookup(echo, 'safe_url')",
        "**base",
    ],
)
def test_a_fact_that_the_setting_does_not_read_does_no_harm(check, arguments):
    check("{{ ansible_hostname }}" + call(arguments))


NAMES = ["plugin", "plugins.vault", "'gatehouse.core.' ~ 'hashi_vault'", "plugin | lower", "plugin if true else 'env'"]


@pytest.mark.parametrize("function", ["lookup", "query", "q"])
@pytest.mark.parametrize("name", NAMES)
def test_a_lookup_whose_name_is_not_a_constant_is_judged_like_any_other(check, name, function):
    check("{{ ansible_hostname }}" + call("url=safe_url", name, function))
    with pytest.raises(GatehouseError, match=f"my_url {REFUSAL}"):
        check(call("url=safe_url") + call("url=my_url", name, function))


def test_the_templates_own_variable_may_name_the_lookup(check):
    check("{% set it = plugin %}{{ ansible_hostname }}" + call("url=safe_url", "it"))
    with pytest.raises(GatehouseError, match=f"my_url {REFUSAL}"):
        check("{% set safe_url = plugin %}" + call("url='http://vault'") + call("url=my_url", "safe_url"))


def test_another_lookup_may_take_an_option_of_the_same_name_from_a_fact(check):
    check(call("url=safe_url") + call("url=my_url", "plugins.web"))


@pytest.mark.parametrize(
    "inner",
    [
        "lookup(plugins.variable, 'my_url')",
        "lookup(plugins.variable | lower, 'my_url')",
        "lookup(plugins.file, 'address.j2')",
        "lookup(plugins.file | lower, 'address.j2')",
        "lookup(my_host, 'safe_url')",
    ],
)
def test_a_fact_is_found_behind_a_lookup_whose_name_is_not_a_constant(check, inner):
    with pytest.raises(GatehouseError, match=REFUSAL):
        check(call(f"url={inner}"))


@pytest.mark.parametrize("plugin", [f"'{VAULT}'", "plugin"])
@pytest.mark.parametrize(
    ("term", "is_refused"),
    [
        ("'secret/data/' ~ name ~ ' url=' ~ safe_url", False),
        ("'url=http://vault secret=secret/data/' ~ name", False),
        ("'secret/data/app url=' ~ my_url", True),
        ("'secret/data/app ' ~ word", True),
        ("'secret/data/' ~ ansible_facts.hostname", True),
    ],
)
def test_in_a_term_only_the_settings_own_word_counts_if_the_playbook_wrote_one(check, plugin, term, is_refused):
    text = f"{{{{ lookup({plugin}, {term}) }}}}"
    if is_refused:
        with pytest.raises(GatehouseError, match=REFUSAL):
            check(text, in_term=True)
    else:
        check(text, in_term=True)


def test_all_of_a_template_counts_if_the_call_is_not_found(check):
    with pytest.raises(GatehouseError, match=f"ansible_hostname {REFUSAL}"):
        check("{{ ansible_hostname }} {{ read('secret/app', url=safe_url) }}")


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ([{"url": "{{ safe_url }}", "path": "{{ my_url }}"}, {"url": "{{ my_url }}"}], None),
        (["{{ base }}"], None),
        ([{"url": "{{ nothing | default(omit) }}"}, {"url": "{{ my_url }}"}], "The option url cannot be used: my_url"),
        ([{"path": "app"}, "{{ cfg }}"], "gets url from a mapping in args or module_defaults that reads a fact"),
    ],
)
def test_a_weaker_layer_of_arguments_counts_unless_a_stronger_one_surely_sets_the_option(variables, layers, message):
    task = SimpleNamespace(action="vault_read", args={"url": "any"})
    if message:
        with pytest.raises(GatehouseError, match=message):
            Facts(variables).check_arguments(task, written(layers), "url".__eq__)
    else:
        Facts(variables).check_arguments(task, written(layers), "url".__eq__)


def test_an_address_that_one_expression_builds_beside_a_fact_is_refused_until_it_has_its_own_keyword(check):
    term = "'secret/data/%s url=%s' | format(ansible_hostname, safe_url)"
    with pytest.raises(GatehouseError, match=f"ansible_hostname {REFUSAL}"):
        check(f"{{{{ lookup('{VAULT}', {term}) }}}}", in_term=True)
    check(f"{{{{ lookup('{VAULT}', 'secret/data/' ~ ansible_hostname, url=safe_url) }}}}")
