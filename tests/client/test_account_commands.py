import csv
import io
from datetime import UTC, datetime, timedelta

from tests.client.conftest import PASSWORD


def test_a_backend_classifies_with_a_key_alone(cli, published, monkeypatch, tmp_path):
    secret = cli("keys", "create", "backend", "--as", published.user).stdout
    assert [key["scopes"] for key in cli.json("keys", "--as", published.user)] == [["classify"]]
    assert secret.strip() not in cli("keys", "list", "--as", published.user).stdout
    with monkeypatch.context() as backend:
        backend.setenv("VEILML_HOME", str(tmp_path / "backend"))
        backend.setenv("VEILML_CREDENTIAL", secret)
        assert len(cli("classify", "iris.csv", "--token", "iris.token").stdout.splitlines()) == 151
        for command in (["keys", "create", "more"], ["password"], ["logout"], ["cluster", "list"]):
            assert cli.error(*command)["reason"] in ("FORBIDDEN", "NOT_LOGGED_IN")
    monkeypatch.setenv("VEILML_CREDENTIAL", secret)
    cli("keys", "revoke", "backend", "--as", published.user)
    error = cli.error("models")
    assert error["reason"] == "NOT_LOGGED_IN"
    assert secret.strip() not in str(error)


def test_a_password_logins_and_the_end_of_an_account(cli, stack):
    name, elsewhere = cli.register("ann"), stack.connect()
    elsewhere.login(name, PASSWORD)
    (other,) = [login for login in cli.json("logins") if not login["current"]]
    assert cli.json("logins", "end", other["id"]) == {"ended": 1}
    assert "this one" in cli("logins").stdout
    cli("password", input=f"{PASSWORD}\nanother horse\n")
    assert "change_password" in cli("audit", "--account").stdout
    assert cli.error("unregister", input=PASSWORD)["reason"] == "WRONG_PASSWORD"
    cli("unregister", input="another horse")
    assert cli.error("models")["reason"] == "NOT_LOGGED_IN"
    assert cli.error("login", "--sso")["reason"] == "SIGN_ON_FAILED"


def test_selling_an_unlisted_model(cli, published):
    stranger, today = cli.register("stranger"), datetime.now(UTC).date()
    cli("login", published.owner, input=PASSWORD)
    cli("publish", "iris.json", "--unlisted")
    assert cli.json("models", "--search", published.owner, "--as", stranger) == []
    last_day = today + timedelta(days=90)
    granted = cli.json("grant", "iris", published.user, "--rows", 100, "--monthly", "--expires", last_day)
    assert granted["expires"] == f"{last_day + timedelta(days=1)}T00:00:00+00:00"
    assert "150 rows" in cli("grant", "iris", published.user, "--rows", 50, "--top-up").stdout
    cli("classify", "iris.csv", "--token", "iris.token", "--as", published.user)
    assert "renews to 100" in cli("models", "iris").stdout
    for account in (published.owner, published.user):
        lines = list(
            csv.DictReader(io.StringIO(cli("usage", "--since", today, "--csv", "--as", account).stdout))
        )
        assert {(line["user"], line["grant"], line["version"]) for line in lines} == {
            (published.user, granted["id"], "2")
        }
        assert sum(int(line["rows"]) for line in lines) == 150
    assert granted["id"] in cli("usage", "iris").stdout
    assert cli.json("usage", "--until", today - timedelta(days=1)) == []
    assert cli.json("usage", "--until", "9999-12-31")[0]["day"] >= str(today)
    assert cli.error("usage", "--since", "01/02/2027")["reason"] == "BAD_INPUT"
    assert cli.json("listing", "iris", "--listed")["listed"]
