"""No error repeats a secret or a message, wherever it was passed by mistake."""

from pathlib import Path

import click
import pytest
from click.testing import CliRunner

import veilml
from tests.privacy.protocol import Published
from tests.services.wire import refused, token_key
from veilml.cli.main import veilml as command
from veilml.token import Token
from veilml_core.errors import Reason, VeilError
from veilml_core.redaction import redact

TOKEN = Token("alice", "iris", token_key())
TEXT = TOKEN.export_secret().decode()
API_KEY = "veilml_key_" + "Zq3-" * 10
MESSAGE = "Meet me behind the clinic at noon"


def shows_token(text, token=TOKEN):
    numbers = token.key.export_secret().values()
    return any(number[start : start + 12] in text for number in numbers for start in (0, 40, -13))


def test_a_tokens_text_serves_wherever_its_path_does(cli, published, monkeypatch):
    text, token = Path("iris.token").read_text().strip(), Token.load("iris.token")
    monkeypatch.setenv("VEILML_TOKEN", text)
    results = [
        cli("classify", "iris.csv"),
        cli("models", "iris", f"--token={text}"),
        cli("publish", "iris.json", "--token", text),
        cli("publish", "iris.json", "--token", text, "--json"),
        cli("classify", "iris.csv", "--token", text[:-100], status=1),
        cli("classify", "iris.csv", "--token", text[30:], status=1),
        cli("classify", "iris.token", status=1),
        cli("publish", "iris.token", status=1),
    ]
    assert len(results[0].stdout.splitlines()) == 151
    assert not any(shows_token(result.output, token) for result in results)
    assert len(cli.json("models", "iris")["versions"]) == 3
    assert len({version["key_id"] for version in cli.json("models", "iris")["versions"]}) == 1


def every_command(group, *path):
    context = click.Context(group)
    for name in group.list_commands(context):
        found = group.get_command(context, name)
        yield from every_command(found, *path, name) if isinstance(found, click.Group) else [[*path, name]]


@pytest.mark.parametrize("misplaced", [[TEXT], TEXT.split(), ["--token", *TEXT.split()], ["--as", TEXT]])
def test_a_misplaced_token_is_refused_before_any_command_can_show_or_send_it(offline, misplaced):
    for path in [[], *every_command(command)]:
        result = CliRunner().invoke(command, [*path, *misplaced])
        assert result.exit_code == 2
        assert "token" in result.output
        assert not shows_token(result.output)


def test_usage_errors_hide_an_api_key(offline):
    for arguments in ([API_KEY], ["logout", API_KEY, API_KEY], ["audit", "--limit", API_KEY]):
        assert API_KEY[-12:] not in offline(*arguments, status=2).output


def test_the_sdk_repeats_no_secret_and_no_message(stack):
    published = Published(stack)
    client = published.user()
    classifier = client.classifier(published.token.export_secret().decode())
    published.check(classifier)
    mistakes = [
        classifier.predict,
        veilml.load_model,
        veilml.connect,
        Token.load,
        lambda text: veilml.connect(stack.address, text),
        lambda text: veilml.train(text, "label"),
        lambda text: client.classifier(text[1:]).version,
    ]
    for secret in (TEXT[:-9], API_KEY, client.connection.credential, MESSAGE):
        for mistake in mistakes:
            with pytest.raises(VeilError) as caught:
                mistake(secret)
            shown = f"{caught.value} {caught.value!r}"
            assert not shows_token(shown)
            assert secret[-12:].lower() not in shown.lower()
            assert caught.value.__cause__ is None


def test_a_text_model_takes_a_bare_message_but_not_a_mistyped_path(stack):
    rows = [{"text": "win a prize", "kind": "spam"}, {"text": MESSAGE, "kind": "ham"}]
    model = veilml.train(rows, "kind", text=["text"])
    published = Published(stack, model)
    classifier = published.owner.classifier(published.token)
    assert classifier.predict("See you at noon").tolist() == ["ham"]
    assert classifier.predict("win " * 200).tolist() == ["spam"]
    with refused(Reason.BAD_INPUT) as caught:
        classifier.predict("mesages.csv")
    assert "mesages.csv" in caught.value.message
    for predictor in (classifier, model):
        assert predictor.predict("win a prize at http://prizes.example/claim.zip").tolist() == ["spam"]
        with refused(Reason.BAD_INPUT) as caught:
            predictor.predict("Your biopsy is in results.zip")
        assert "biopsy" not in str(caught.value) and "in a list" in caught.value.hint


def test_redaction_hides_secrets_and_keeps_ids():
    pem = "-----BEGIN PRIVATE KEY-----\nMIGHAgEAMBMG\n-----END PRIVATE KEY-----"
    assert "MIGH" not in redact(pem)
    assert redact("redis://user:hunter2@host:1/0") == "redis://[hidden]@host:1/0"
    assert not shows_token(redact(TEXT) + redact(TEXT[: TEXT.index('"p"') + 30]))
    harmless = f"Job {'ab12' * 8} at https://host:7440/a, line 12 of rows.csv."
    assert redact(harmless) == harmless
