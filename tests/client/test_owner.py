"""Publishing, tokens, the catalogue and the audit log."""

from pathlib import Path

import pytest

import veilml
from tests.services.wire import refused
from veilml.cli import output
from veilml.cli.selling import row_budget


def versions(cli):
    return [version["version"] for version in cli.json("models", "iris")["versions"]]


def test_a_token_file_is_reused_and_never_replaced(cli, published):
    token = Path("iris.token").read_bytes()
    assert "unchanged" in cli("publish", "iris.json").stdout
    other = cli.error("publish", "iris.json", "--name", "other", "--token", "iris.token")
    assert f"belongs to {published.owner}/iris" in other["message"]
    assert "cannot be reused" in cli.error("publish", "iris.json", "--token", "iris.csv")["message"]
    assert (
        "holds a token" in cli.error("train", "iris.csv", "--label", "class", "-o", "iris.token")["message"]
    )
    assert Path("iris.token").read_bytes() == token
    assert "earlier token keep" in cli("publish", "iris.json", "--token", "new.token").stdout
    assert versions(cli) == [3, 2, 1]


def test_nothing_is_uploaded_if_the_token_cannot_be_written(cli, published):
    assert "Cannot write" in cli.error("publish", "iris.json", "--token", "absent/iris.token")["message"]
    assert versions(cli) == [1]


def test_check_compares_with_the_training_tool_before_the_upload(cli, published, iris):
    iris.assign(theirs=veilml.load_model("iris.json").predict(iris)).to_csv("check.csv", index=False)
    check = ["publish", "iris.json", "--check", "check.csv", "--predictions"]
    assert "6 of 150 labels differ" in cli.error(*check, "class")["message"]
    assert cli.json(*check, "theirs", "--dry-run")["agreement"]["disagreements"] == 0
    assert versions(cli) == [1]
    assert cli.json(*check, "theirs")["version"] == 2
    assert cli.json(*check, "class", "--min-agreement", 0.95)["version"] == 3


def test_the_audit_log_outlives_the_model(cli, published):
    cli("classify", "iris.csv", "--token", "iris.token", "--as", published.user)
    cli("revoke", f"{published.owner}/iris", published.user)
    assert "revoked" in cli("models", "iris").stdout
    assert cli.json("delete", "iris")["versions"] == [1]
    assert cli.json("models", "--mine") == []
    events = {event["action"]: event for event in cli.json("audit", "iris")}
    assert set(events) == {"publish", "grant", "use", "revoke", "delete"}
    assert (events["grant"]["user"], events["grant"]["rows"]) == (published.user, 200)
    assert events["use"]["rows"] >= 150
    assert [line.split()[2] for line in cli("audit", "--limit", 1).stdout.splitlines()[1:]] == ["delete"]
    assert cli.json("--as", published.user, "audit") == []


def test_other_peoples_text_stays_text(cli):
    Path("odd.csv").write_text("x,y\n[red]a\x1b[2J,p\u202e\nb,q\n")
    owner = cli.register("owner")
    cli("train", "odd.csv", "--label", "y")
    description = "[bold]bell[/bold] \x1b]0;title\x07"
    Path("new.csv").write_text("x\nc\n")
    shown = [
        cli("publish", "odd.json", "--description", description).output,
        cli("models", "--search", owner).output,
        cli("models", "odd", "--token", "odd.token").output,
        cli("classify", "new.csv", "--token", "odd.token", status=1).output,
    ]
    assert not set("".join(shown)) & set("\x1b\x07\u202e")
    assert r"[bold]bell[/bold] \x1b]0;title\x07" in shown[1]
    assert r"[red]a\x1b[2J" in shown[2]
    assert cli.json("models", "odd")["description"] == description


def test_budgets_as_people_type_them():
    assert {row_budget(text) for text in ["10000", "10,000", "10_000", "1e4"]} == {10_000}
    for text in ["0", "-5", "1.000", "1,5", "2.5", "nan", "inf", "1e99", "many", ""]:
        with pytest.raises(ValueError, match="whole number"):
            row_budget(text)


def test_other_columns_or_classes_under_the_same_token_are_asked_about(cli, published, iris, monkeypatch):
    def save(frame):
        veilml.train(frame, label="class").save("iris.json")

    for frame, named in [
        (iris.iloc[:, 1:], "drops columns (sepal length (cm))"),
        (iris.iloc[:, ::-1], "another order"),
        (iris.replace("setosa", "bristly"), "drops classes (setosa) and adds classes (bristly)"),
    ]:
        save(frame)
        error = cli.error("publish", "iris.json")
        assert (error["reason"], named in error["message"]) == ("BREAKING_CHANGE", True)
    assert "--yes" in cli("publish", "iris.json", status=1).stderr
    with monkeypatch.context() as terminal:
        terminal.setattr(output, "can_ask", lambda: True)
        cli("publish", "iris.json", input="\n", status=130)
        assert versions(cli) == [1]
        cli("publish", "iris.json", input="y\n")
    save(iris)
    cli("publish", "iris.json", "--token", "new.token")
    cli("publish", "iris.json", "--yes")
    assert versions(cli) == [4, 3, 2, 1]


def test_the_sdk_publishes_a_breaking_version_only_when_told_to(stack, iris):
    owner = stack.register("breaking-owner")
    token = owner.publish(veilml.train(iris, label="class"), "iris")
    owner.publish(veilml.train(iris[::-1], label="class"), "iris", token=token)
    fewer = veilml.train(iris[:100], label="class")
    with refused(veilml.Reason.BREAKING_CHANGE):
        owner.publish(fewer, "iris", token=token)
    owner.publish(fewer, "iris", token=token, breaking=True)
    assert owner.classifier(token).version == 3
