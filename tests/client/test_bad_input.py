"""Each mistake gets its own error, and costs nothing."""

import json
import os
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import veilml
from tests.client.conftest import PASSWORD
from veilml import config
from veilml.cli.files import result_file

CLASSIFY = ("classify", "iris.csv", "--token")


def test_wrong_and_damaged_tokens(cli, published):
    good = Path("iris.token").read_text()
    Path("cut.token").write_text(good[:-200])
    Path("edited.token").write_text(re.sub(r'"p": "..', '"p": "10', good))
    veilml.Token.generate(published.owner, "iris").save("wrong.token")
    veilml.Token.generate(published.owner, "gone").save("gone.token")
    expected = {
        "cut.token": "DAMAGED_TOKEN",
        "edited.token": "DAMAGED_TOKEN",
        "iris.json": "DAMAGED_TOKEN",
        "wrong.token": "WRONG_TOKEN",
        "gone.token": "MODEL_NOT_FOUND",
        "absent.token": "BAD_INPUT",
    }
    assert {name: cli.error(*CLASSIFY, name)["reason"] for name in expected} == expected
    for name in ["cut.token", "wrong.token"]:
        assert cli.json("doctor", "--token", name, status=1)["checks"][-1]["check"] == "token"


def test_no_grant_a_spent_budget_and_a_revocation(cli, published):
    as_user = (*CLASSIFY, "iris.token", "--as", published.user)
    cli(*as_user)
    assert cli.error(*as_user)["reason"] == "BUDGET_SPENT"
    cli("revoke", "iris", published.user)
    assert cli.error(*as_user)["reason"] == "GRANT_REVOKED"
    assert cli.error("grant", "iris", "nobody-at-all", "--rows", 5)["reason"] == "ACCOUNT_NOT_FOUND"
    stranger = cli.register("stranger")
    error = cli.error(*CLASSIFY, "iris.token")
    assert error["reason"] == "NOT_GRANTED"
    assert f"acting as {stranger}" in error["hint"]
    assert cli.error("delete", f"{published.owner}/iris")["reason"] == "FORBIDDEN"


def test_logins(cli, stack, monkeypatch):
    assert cli.error("models")["reason"] == "NOT_LOGGED_IN"
    name = cli.register("user")
    assert cli.error("register", name, input=PASSWORD)["reason"] == "ACCOUNT_EXISTS"
    assert cli.error("login", name, input="not the password")["reason"] == "WRONG_PASSWORD"
    assert "No password" in cli.error("login", name, input="")["message"]
    assert "8" in str(cli.error("register", f"{name}-2", input="short"))
    with closing(sqlite3.connect(stack.database_file)) as database, database:
        database.execute("update credentials set expires_at = 1 where account = ?", [name])
    error = cli.error("models")
    assert error["reason"] == "LOGIN_EXPIRED"
    assert f"veilml login {name}" in error["hint"]
    assert cli.json("doctor", status=1)["checks"][-1]["check"] == "login"
    monkeypatch.setenv("VEILML_PASSWORD", PASSWORD)
    cli("login", name)
    credential = config.resolve().credential
    cli("logout")
    assert credential not in config.config_path().read_text()
    with pytest.raises(veilml.VeilError) as caught:
        veilml.connect(stack.address, stack.ca_file, credential=credential).models()
    assert caught.value.reason.status == "UNAUTHENTICATED"


def test_a_bad_row_or_output_spends_no_budget_and_harms_no_file(cli, published):
    rows = Path("iris.csv").read_text()
    Path("bad.csv").write_text(rows + "5.0,wide,1.0,0.2,setosa\n")
    Path("out.csv").write_text("earlier")

    def refusal(*arguments):
        return cli.error("classify", *arguments, "--token", "iris.token", "--as", published.user)["message"]

    assert re.search(r"152.*sepal width.*wide", refusal("bad.csv", "-o", "out.csv"))
    assert "no column 'number'" in refusal("iris.csv", "--id", "number")
    assert "Cannot write" in refusal("iris.csv", "-o", "absent/out.csv")
    assert "is an input" in refusal("iris.csv", "-o", "iris.csv")
    assert "is CSV" in refusal("iris.csv", "-o", "out.xlsx")
    assert "Cannot read" in refusal("absent.csv")
    assert Path("out.csv").read_text() == "earlier"
    assert Path("iris.csv").read_text() == rows
    assert not list(Path().glob("*.partial"))
    assert cli.json("models", "iris")["grants"][0]["remaining_rows"] == 200
    cli(*CLASSIFY, "iris.token", "--id", "class", "-o", "out.csv")
    assert Path("out.csv").read_text().startswith("class,predicted_class\nsetosa,setosa\n")


def test_labels_already_paid_for_outlive_a_failure(offline):
    Path("out.csv").write_text("earlier")
    with pytest.raises(KeyboardInterrupt), result_file("out.csv") as stream:
        stream.write("class\nsetosa\n")
        raise KeyboardInterrupt
    assert Path("out.csv").read_text() == "earlier"
    assert [path.read_text() for path in Path().glob("out.csv.*.partial")] == ["class\nsetosa\n"]


def test_an_unknown_category_is_an_error_or_on_request_missing(cli):
    Path("colours.csv").write_text("colour,kind\nred,a\nblue,b\nblue,b\n")
    cli.register("owner")
    cli("train", "colours.csv", "--label", "kind")
    cli("publish", "colours.json")
    command = ("classify", "-", "--token", "colours.token")
    assert "green" in cli.error(*command, input="colour\nred\ngreen\n")["message"]
    assert cli(*command, "--unknown", "missing", input="colour\nred\ngreen\n").stdout == "kind\na\nb\n"
    assert cli(*command, input="colour\n").stdout == "kind\n"


def test_a_closed_pipe_and_a_full_disk_give_no_traceback(cli, published):
    reader, writer = os.pipe()
    os.close(reader)
    assert cli.process(*CLASSIFY, "iris.token", stdout=writer, status=141).stderr == ""
    os.close(writer)
    with open("/dev/full", "w") as full:
        assert "No space" in cli.process(*CLASSIFY, "iris.token", stdout=full, status=1).stderr


def test_unreachable_and_untrusted_servers(stack, offline, silent_address):
    assert "veilml up" in offline.error("models")["hint"]
    error = offline.error("login", "alice", "--server", silent_address)
    assert error["reason"] == "UNREACHABLE"
    assert silent_address in error["message"]
    untrusted = offline.error("login", "alice", "--server", stack.address)
    assert "certificate" in untrusted["message"]
    assert "CA file" in untrusted["hint"]
    Path("ca.txt").write_text("not a certificate")
    assert "no certificate" in str(offline.error("models", "--server", stack.address, "--ca-file", "ca.txt"))


@pytest.mark.parametrize(
    ("content", "told"), [("{", "damaged"), ("[]", "damaged"), (json.dumps({"version": 2}), "newer")]
)
def test_settings_that_cannot_be_read_are_left_alone(offline, content, told):
    Path("home").mkdir()
    config.config_path().write_text(content)
    assert told in offline.error("login", "alice")["message"]
    assert config.config_path().read_text() == content


@pytest.mark.parametrize("rows", [0, -1, 2.5, 10**400, float("nan"), "many", None])
def test_the_sdk_refuses_an_impossible_budget(silent_address, rows):
    with veilml.connect(silent_address) as client, pytest.raises(veilml.InputError, match="whole number"):
        client.grant("iris", "bob", rows=rows)
