"""Owners and users, from registering to a revoked grant."""

import stat

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.naive_bayes import GaussianNB

import veilml
from tests.console.driving import PASSWORD, Console
from veilml import config
from veilml.console.wallet import Wallet

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b> {{ 7 * 7 }}'


@pytest.mark.keyboard
def test_registering_keeps_the_input_and_says_what_is_wrong(visitor):
    person = visitor()
    person.looks_right("login")
    person.follow("Register")
    person.fill({"Account name": "no spaces", "Password": PASSWORD, "Password again": PASSWORD})
    person.press("Register")
    assert "not a valid name" in person.error_at("Account name")
    expect(person.field("Account name")).to_have_value("no spaces")
    expect(person.field("Account name")).to_be_focused()
    assert PASSWORD not in person.page.content()
    person.looks_right("register")
    person.register("nina")
    person.tick("Only mine")
    person.press("Search")
    person.sees("No model matches")
    person.looks_right("catalogue-empty")

    person.activate(person.page.locator(".account summary"))
    person.press("Log out")
    person.fill({"Account name": "nina", "Password": "not the password"})
    person.press("Log in")
    assert "password" in person.error_at("Password")
    person.fill({"Password": PASSWORD})
    person.page.keyboard.press("Enter")
    expect(person.page.locator("h1")).to_have_text("Catalogue")


@pytest.mark.keyboard
def test_an_owner_publishes_and_a_user_classifies_until_revoked(visitor, console, iris):
    owner, user = visitor().register("olga"), visitor().register("ursula")
    owner.follow("Publish")
    owner.looks_right("publish")
    owner.upload("Model or table", "Iris.csv", iris.to_csv(index=False))
    owner.press("Continue")
    owner.looks_right("publish-columns")
    owner.press("Train")
    owner.sees("agrees on 150 of 150 rows")
    expect(owner.page.locator("#public")).to_contain_text("setosa, versicolor, virginica")
    expect(owner.page.locator("#sealed")).to_contain_text("The label's name: species")
    owner.fill({"Name": "no good", "Description": "Three species of iris, from four measurements."})
    owner.press("Encrypt and publish")
    assert "not a valid name" in owner.error_at("Name")
    owner.fill({"Name": "iris"})
    owner.looks_right("publish-review")
    owner.press("Encrypt and publish")
    owner.looks_right("publish-done")

    owner.page.close()  # before saving the token
    (kept,) = console.home.glob("tokens/olga/*.token")
    assert stat.S_IMODE(kept.stat().st_mode) == 0o600
    owner.open_tab()
    owner.follow("Activity")
    owner.looks_right("activity")
    owner.follow("Publish iris")
    token = owner.download("Download the token")
    assert token == kept.read_bytes()

    owner.follow("Grant access")
    owner.fill({"User": "nobody", "Rows": 200})
    owner.press("Grant")
    assert "nobody" in owner.error_at("User")
    owner.fill({"User": "ursula"})
    owner.press("Grant")

    user.fill({"Search the catalogue": "four measurements"})
    user.press("Search")
    user.follow("olga/iris")
    user.sees("200 rows left")
    user.looks_right("model")
    user.follow("Classify")
    user.looks_right("tokens-empty")
    user.add_token(token[:-40])
    assert "damaged" in user.error_at("Token file")
    user.add_token(token)
    user.fill({"sepal length": "wide", "sepal width": "1e9", "petal length": 5.9, "petal width": 2.2})
    user.press("Classify")
    assert "not a number" in user.error_at("sepal length")
    assert "outside the model's range" in user.error_at("sepal width")
    user.looks_right("classify-errors")
    user.fill({"sepal length": 6.8, "sepal width": ""})
    user.press("Classify")
    expect(user.page.locator("#label")).to_have_text("virginica")
    assert len(user.page.locator("#cloud .hex").inner_text()) > 64
    user.page.reload()
    expect(user.page.locator("#budget")).to_contain_text("199 rows left")

    user.follow("A file")
    rows = iris.drop(columns="species").iloc[:, ::-1].assign(note="=1+1")
    user.upload("Rows to classify", "flowers.csv", rows.to_csv(index=False, sep=";", decimal=","))
    user.press("Classify the file")
    expect(user.page.locator("#budget")).to_contain_text("49 rows left")
    user.looks_right("classify-file")
    header, *results = user.download_rows("Download the results")
    plain = GaussianNB().fit(iris.iloc[:, :4], iris.species).predict(iris.iloc[:, :4])
    assert header == [*rows.columns, "species"]
    assert [row[-1] for row in results] == plain.tolist()
    assert results[0][-2] == "'=1+1"
    user.press("Classify the file")  # the same file is still chosen, but 49 rows are left
    expect(user.page.get_by_role("alert")).to_contain_text("Ask the owner for more rows")

    owner.page.reload()
    expect(owner.page.get_by_role("region", name="Usage")).to_contain_text("Classified")
    owner.looks_right("grants")
    owner.press("Revoke ursula")
    user.follow("One row")
    user.fill({"petal length": 1.4})
    user.press("Classify")
    expect(user.page.get_by_role("alert")).to_contain_text("revoked")
    expect(user.page.locator("#label")).to_have_count(0)
    user.looks_right("classify-revoked")


def test_markup_from_other_people_stays_text(visitor, pair):
    person, stranger = visitor().register("vera"), pair.stacks[0].register("mallory")
    table = pd.DataFrame({MARKUP: [f"a{MARKUP}", "plain"] * 2, "class": [f"c{MARKUP}", "dull"] * 2})
    token = stranger.publish(veilml.train(table, "class"), "markup", MARKUP)
    stranger.grant("markup", "vera", 5)

    def shows_text():
        person.sees(MARKUP)
        expect(person.page.locator("main img, main b")).to_have_count(0)

    person.page.reload()
    shows_text()
    person.follow("mallory/markup")
    expect(person.page.locator("#description")).to_have_text(MARKUP)
    shows_text()
    person.add_token(token.export_secret())
    person.choose(MARKUP, f"a{MARKUP}")
    person.press("Classify")
    expect(person.page.locator("#label")).to_have_text(f"c{MARKUP}")
    shows_text()
    person.looks_right("classify-markup")


def test_a_model_file_and_its_next_version(visitor, tmp_path):
    owner = visitor().register("petra")

    def publish(answer, *, as_new_version):
        table = pd.DataFrame({"sky": ["grey", "blue"], "take": [answer, "hat"]})
        veilml.train(table, "take").save(tmp_path / "model.json")
        owner.follow("Publish")
        owner.upload("Model or table", "weather.json", (tmp_path / "model.json").read_bytes())
        owner.press("Continue")
        owner.follow("Check it on other rows")
        owner.upload("Rows to compare on", "rows.csv", f"sky,tool\ngrey,{answer}\nblue,{answer}\n")
        owner.fill({"Column of predictions": "tool"})
        owner.looks_right("publish-check")
        owner.press("Compare")
        owner.sees("agrees on 1 of 2 rows")
        owner.press("Encrypt and publish")
        if as_new_version:
            owner.sees("You already have a model called weather")
            assert "drops classes (umbrella) and adds classes (raincoat)" in owner.alert()
            expect(owner.field("Make a new token: users keep their version")).to_be_checked()
            owner.tick("Keep its token")
            owner.press("Encrypt and publish")
        token = owner.download("Download the token")
        owner.follow("Try it")
        owner.choose("sky", "grey")
        owner.press("Classify")
        expect(owner.page.locator("#label")).to_have_text(answer)
        return token

    owner.follow("Publish")
    owner.upload("Model or table", "broken.pmml", "<PMML><DataDictionary>")
    owner.press("Continue")
    assert "broken.pmml" in owner.error_at("Model or table")
    assert publish("umbrella", as_new_version=False) == publish("raincoat", as_new_version=True)
    owner.follow("About version 2")
    owner.follow("Grants and usage")
    owner.press("Delete version 1")
    owner.press("Delete version 2")
    expect(owner.page.get_by_role("link", name="petra/weather")).to_have_count(0)


def test_a_large_model_still_gives_usable_pages(visitor):
    owner, random = visitor().register("lars"), np.random.default_rng(0)
    words = np.array([f"word{number}" for number in range(4000)]).reshape(40, 100)
    table = pd.DataFrame(random.choice(["no", "yes"], (40, 300)), columns=[f"flag {n}" for n in range(300)])
    table = table.assign(message=list(map(" ".join, words)), kind=["ham", "spam"] * 20)
    owner.follow("Publish")
    owner.upload("Model or table", "mail.csv", table.to_csv(index=False))
    owner.press("Continue")
    owner.press("Train")
    expect(owner.page.get_by_role("alert")).to_contain_text("count its words with “Text”")
    owner.fill({"Find a column": "mess"})
    owner.field("Use message as").select_option("text")
    owner.looks_right("publish-columns-error")
    owner.press("Train")
    owner.follow("Change the settings")
    expect(owner.field("Use message as")).to_have_value("text")
    owner.press("Train")
    owner.sees("4,000 words")
    owner.press("Encrypt and publish")
    owner.follow("Try it")
    owner.looks_right("classify-large")
    assert owner.page.evaluate("document.documentElement.scrollHeight") < 1200
    owner.fill({"Find a feature": "message", "message": " ".join(words[1])})
    expect(owner.field("flag 7")).to_be_hidden()
    owner.press("Classify")
    expect(owner.page.locator("#label")).to_have_text("spam")


@pytest.mark.keyboard
def test_evaluation_matches_scikit_learn(visitor, iris):
    person = visitor().register("eva")
    person.follow("Evaluate")
    person.looks_right("evaluate")
    person.upload("Labelled table", "iris.data", iris.to_csv(index=False, header=False))
    person.press("Continue")
    expect(person.page.get_by_role("alert")).to_contain_text("tick “No header row”")
    person.tick("No header row")
    person.press("Read the file again")
    person.looks_right("evaluate-columns")
    person.press("Evaluate")
    folds = StratifiedKFold(10, shuffle=True, random_state=0)
    accuracy = f"{cross_val_score(GaussianNB(), iris.iloc[:, :4], iris.species, cv=folds).mean():.2%}"
    expect(person.page.locator("#accuracy dt + dd")).to_contain_text([accuracy, accuracy, "0"])
    expect(person.page.locator(".matrix tbody tr").first.locator("td")).to_have_text(["50", "0", "0"])
    setosa = person.page.get_by_role("region", name="Each class").locator("tbody tr").first
    expect(setosa.locator("td")).to_have_text(["50", "100%", "100%"])
    assert person.download_rows("Download as CSV")[1] == ["setosa", "50", "0", "0"]
    person.looks_right("evaluate-report")


def test_a_new_console_finds_the_saved_login_and_earlier_tokens(visitor, pair, tmp_path, monkeypatch):
    stack = pair.stacks[0]
    monkeypatch.setenv("VEILML_HOME", str(tmp_path / "home"))
    client = stack.register("rita")
    with config.editing() as saved:
        server = saved.make_current(stack.address, stack.ca_file)
        server.account, server.credentials = "rita", {"rita": client.connection.credential}
    held = Wallet(tmp_path / "home" / "tokens" / "rita").make("rita", "tiny")
    client.publish(veilml.train([["a", "x"], ["b", "y"]], "column2"), "tiny", token=held.token)
    with Console(tmp_path) as console:
        person = visitor(console)
        person.follow("Classify")
        person.sees("rita/tiny")
        client.logout()
        person.follow("Catalogue")
        person.sees("Your login has ended")
