"""The one rule for what is secret: masking, diffs and messages must agree on each input."""

import pytest
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault import redaction
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.redaction import HIDDEN

KEY = "-----BEGIN EC PRIVATE KEY-----\nMHcCAQEE\n-----END EC PRIVATE KEY-----"


@pytest.mark.parametrize(
    "name",
    [
        *("bindpass", "jwt", "pin", "pem_bundle", "service_account_json", "token_reviewer_jwt", "keytab", "role_id"),
        *("password", "DB_PASS", "password_hash", "apiKey", "userPin", "token2", "secret_id", "aws-credentials"),
        *("private_key_pem", "secret_key_base", "key_base64", "tokenValue", "db_pw", "unicodePwd", "password_old"),
        *("API_KEY_STRIPE", "SECRET_KEY_PROD", "DB_PASS_RO", "secret_old", "token_v2", "rootpw", "github_pat", "creds"),
        *("id_rsa", "id_ed25519", "keystore_b64", "server.p12", ".dockerconfigjson", "totp_seed", "recovery_codes"),
        *("plaintext", "barcode", "key_material"),
    ],
)
def test_a_secret_name_is_masked_and_hidden_in_diffs_and_messages(name):
    data = {"nested": [{name: "hush-hush"}]}
    assert list(redaction.in_data(data, "auto")) == ["hush-hush"]
    assert redaction.hide_secrets(data) == {"nested": [{name: HIDDEN}]}
    assert redaction.redact(f"No such secret: 'app {name}=hush'. Check it.") == (
        f"No such secret: 'app {name}={HIDDEN}'. Check it."
    )


@pytest.mark.parametrize(
    "name",
    [
        *("user", "key_type", "public_key", "publicKey", "public_key_pem", "token_policies", "bypass", "spin"),
        *("secret_id_ttl", "password_policy", "jwt_validation_pubkeys", "audit_non_hmac_request_keys", "account"),
        *("public_key_old", "api_key_type", "compat", "signature_bits", "allow_plaintext_backup", "env_prod"),
    ],
)
def test_an_ordinary_name_is_shown(name):
    assert list(redaction.in_data({name: "plain-text"}, "auto")) == []
    assert redaction.hide_secrets({name: "plain-text"}) == {name: "plain-text"}


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("postgres://app:%s@db.example/app", "hush@hush"),
        ("postgres://app:%s@db.example:5432/app", "two words"),
        ("redis://:%s@cache", "a/b+c="),
        ("amqp://me@example.com:%s@queue", "123456"),
        ("jdbc:mysql://app:%s@db/app", "hush"),
        ("root:%s@tcp(db:3306)/app", "hush:hush"),
        ("root:%s@tcp(db:3306)/", "two words"),
        ("DSN=root:%s@unix(/run/db)/", "hush"),
        ("system/%s@db:1521/app", "hush"),
        ("sqlserver://db:1433?user=sa&password=%s&encrypt=true", "hush"),
        ("Server=db;Password=%s;User Id=sa", "two words"),
        ("Server=db;Pwd={%s};Uid=sa", "a;b=c"),
        ("AccountName=a;AccountKey=%s;EndpointSuffix=b", "aGVsbG8=="),
        ("host=db password=%s user=app", "a;b"),
        ("host=db password = '%s' user=app", r"it\'s two"),
        ("host=db%%20password=%s%%20user=app", "hush"),
        ("otpauth://totp/a?secret=%s", "JBSWY3DP"),
        ("dn: cn={{.Username}}\nuserPassword: %s\ncn: a", "two words"),
        ("dn: cn=a\r\nunicodePwd:: %s\r\n", "IgBoACIA"),
        ("dn: cn=a\nunicodePwd:: %s", '{{ "hush" | utf16le | base64 }}'),
        ('{"user":"a@b","client_secret":"%s"}', "hush"),
        ("ALTER ROLE a PASSWORD '%s' VALID UNTIL 'b'", "it''s"),
        ("CREATE USER a identified with sha2 by '%s'", "hush"),
        ("CREATE USER a IDENTIFIED BY %s;", "hush"),
        ("create user a identified by %s;", "hush"),
        ("ALTER ROLE a PASSWORD E'%s'", "hush"),
        ("ALTER ROLE a PASSWORD $$%s$$", "it's two"),
        ("SET PASSWORD FOR 'a'@'b' = '%s'", "hush"),
        ('system/"%s"@db:1521/app', "two words"),
        ('Server=db;Password="%s";User Id=sa', 'a""b'),
        ("https://%s@git.example/app.git", "0123456789abcdef0123"),
        ("https://files.example/a?sv=1&sig=%s", "hush"),
        ("dn: cn=a\nuserPassword:%s\ncn: a", "hush"),
        ("dn: cn=a\nuserPassword;binary::%s\ncn: a", "aHVzaA=="),
        ("dn: cn=a\nuserPassword:: %s\ncn: a", "aHVz\n aA=="),
        ("users:\n  - password: %s\n    name: a", "hush"),
        ("db:\n  password: |\n    %s\n  user: a", "hush\n    hush"),
        ("{user: a, password: %s, port: 1}", "two words"),
        ('{"user": "a", "pin": %s}', "123456"),
        (r'{"config": "{\"password\": \"%s\"}"}', "hush"),
        ("['user' => 'a', 'password' => '%s']", "hush"),
        ("<server><password>%s</password></server>", "two words"),
        ("mysqldump --password %s --all-databases", "hush"),
        ("curl -H 'Authorization: Bearer %s' https://example.com", "hush"),
        ("# created: today\n%s\n", "AGE-SECRET-KEY-1QQQQQQQQ"),
        ("certificate\n%s\n", KEY),
        ("log in with %s", "hvs.CAESIabcdefgh"),
    ],
)
def test_a_secret_within_text_is_masked_and_hidden_in_diffs_and_messages(template, secret):
    text = template % secret
    assert list(redaction.in_data({"note": text}, "auto")) == [secret]
    assert redaction.hide_secrets({"note": text}) == {"note": HIDDEN}
    assert secret in redaction.in_request({"name": text})
    assert secret not in redaction.redact(text)


@pytest.mark.parametrize(
    "text",
    [
        "postgresql://{{username}}:{{password}}@db:5432/app",
        "{{username}}:{{password}}@tcp(db:3306)/app?allowNativePasswords=true",
        "{{username}}/{{password}}@db:1521/app",
        "host=db user={{username}} password={{password}} sslmode=require",
        "host=db%20password=%7B%7Bpassword%7D%7D%20sslmode=require",
        "server=db;password=;user id=sa",
        "CREATE ROLE \"{{name}}\" PASSWORD '{{password}}' VALID UNTIL '{{expiration}}'",
        "CREATE USER {{name}} IDENTIFIED BY {{password}};",
        "dn: cn={{.Username}}\nunicodePwd:: {{.Password | utf16le | base64}}",
        "https://example.com:8443/users/me@example.com",
        "Ask at https://example.com:8443 or mailto:ops@example.com",
        "Contact: ops@example.com",
        "https://git@git.example/app.git",
        "postgres://the-applications-own-user@db/app",
        "People are identified by name",
        "secret:app/db",
        "mysql --password --user a",
        "Vault refused, token: expired",
        "<password>{{password}}</password>",
        "nginx:stable@sha256:0123",
        "HTTP/web.example.com@EXAMPLE.COM",
        "No such secret: 'secret/app'. Set token_type=service.",
    ],
)
def test_text_without_a_secret_is_shown(text):
    assert redaction.secrets_in_text(text) == []


def test_a_message_keeps_the_cause_that_follows_a_secret():
    message = 'cannot parse "root:hush@tcp(db)/?password=hush": no such host'
    assert redaction.redact(message) == f'cannot parse "root:{HIDDEN}@tcp(db)/?password={HIDDEN}": no such host'


@pytest.mark.parametrize(
    "spelling", [r"a \"b\"\n&é", r"a \"b\"\n&\u00e9", "a%20%22b%22%0A%26%C3%A9", "a+%22b%22%0A%26%C3%A9"]
)
def test_a_server_may_quote_a_secret_with_escapes(spelling):
    assert redaction.without(f"cannot parse {spelling}: bad", ['a "b"\n&é']) == f"cannot parse {HIDDEN}: bad"


def test_a_url_password_can_be_replaced_as_vault_does():
    assert redaction.replace_url_passwords("a://u:p@q@h,a://v:r@i", "xxxxx") == "a://u:xxxxx@h,a://v:xxxxx@i"
