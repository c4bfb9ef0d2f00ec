"""An owner's files, input and second thoughts."""

import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from playwright.sync_api import expect

import veilml

WEATHER = "sky,take\ngrey,umbrella\nblue,hat\n"
SIZES = "share,size\n0.1,small\n0.2,small\n0.8,large\n0.9,large\n"


def test_stop_publishes_nothing_and_is_no_failure(account, console):
    owner, client = account("stan")
    words = np.array([f"word{number}" for number in range(40_000)]).reshape(40, -1)
    table = pd.DataFrame({"message": list(map(" ".join, words)), "kind": np.arange(40) % 20})
    owner.follow("Publish")
    owner.upload("Model or table", "mail.csv", table.to_csv(index=False))
    owner.press("Continue")
    owner.field("Use message as").select_option("text")
    owner.press("Train")
    owner.activate(owner.page.get_by_role("button", name="Encrypt and publish"))
    expect(owner.page.locator("[data-poll] [role=status]")).to_contain_text("Encrypting")
    owner.press("Stop")
    owner.sees("You stopped this. Nothing was published.")
    owner.looks_right("publish-stopped")
    assert client.audit() == []
    assert list(console.home.glob("tokens/stan/*")) == []
    owner.follow("Activity")
    expect(owner.page.locator("tbody .badge").first).to_have_text("Stopped")


def test_a_stopped_file_says_how_many_rows_it_has(account, vendor):
    user, _ = account("hal")
    token = vendor.publish(veilml.train(io.StringIO(SIZES), "size"), "stopping")
    vendor.grant("stopping", "hal", 5_000_000)
    user.add_token(token.export_secret())
    user.follow("A file")
    user.upload("Rows to classify", "many.csv", "share\n" + "0.9\n" * 2_000_000)
    user.activate(user.page.get_by_role("button", name="Classify the file"))
    status = user.page.locator("[data-poll] [role=status]")
    user.looks_right("progress")
    expect(status).to_contain_text("Classifying")
    expect(status).not_to_contain_text("Classifying: 0 of")
    user.press("Stop")
    user.sees("You stopped this.")
    _, *rows = user.download_rows("Download those labels")
    assert 0 < len(rows) < 2_000_000
    user.sees(f"{len(rows):,} of 2,000,000 rows classified")


def test_replacing_is_asked_for_each_name_and_keeps_the_description(account):
    owner, client = account("rhea")
    model = veilml.train(io.StringIO(WEATHER), "take")
    for name in "wine", "iris":
        client.publish(model, name, f"All about {name}.")
    owner.train("wine.csv", WEATHER)
    owner.press("Encrypt and publish")
    assert "called wine" in owner.alert()
    owner.tick("Make a new token: users keep their version")
    owner.fill({"Name": "iris"})
    owner.press("Encrypt and publish")
    assert "called iris" in owner.alert()
    assert [info.version for info in client.models(owner="rhea")] == [1, 1]
    owner.press("Encrypt and publish")
    info = client.model("iris").info
    assert (info.version, info.description) == (2, "All about iris.")


def test_each_file_is_read_as_it_is_now(account, tmp_path):
    owner, _ = account("fay")
    veilml.train(io.StringIO(SIZES), "size").save(tmp_path / "model.json")
    owner.follow("Publish")
    owner.upload("Model or table", "sizes.model", (tmp_path / "model.json").read_bytes())
    owner.press("Continue")
    owner.press("Encrypt and publish")
    owner.follow("Try it")
    owner.fill({"share": "true"})
    owner.press("Classify")
    assert "not a number" in owner.error_at("share")

    owner.follow("A file")
    rows = "name,share\nZoë,0.9\n"
    owner.upload("Rows to classify", "windows.csv", rows.encode("cp1252"))
    owner.press("Classify the file")
    owner.fill({"Encoding": "cp1252"})
    owner.press("Classify the file")
    assert owner.download_rows("Download the results")[1] == ["Zoë", "0.9", "large"]
    owner.upload("Rows to classify", "unicode.csv", rows)
    owner.press("Classify the file")
    assert owner.download_rows("Download the results")[1] == ["Zoë", "0.9", "large"]

    owner.upload("Rows to classify", "rows.csv", "id,share\n1,lots\n")
    owner.press("Classify the file")
    assert "'lots' is not a number" in owner.error_at("Rows to classify")
    owner.press("Classify the file")
    assert "choose it again" in owner.error_at("Rows to classify")

    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in ["id", "share"], [7, 0.15], [], [8, 0.9]:
        book.active.append(row)
    book.active["A2"].number_format, book.active["B2"].number_format = "000", "0%"
    book.save(file)
    owner.upload("Rows to classify", "rows.xlsx", file.getvalue())
    owner.press("Classify the file")
    assert owner.download_rows("Download the results")[1] == ["007", "15%", "small"]
    owner.tick("Leave my columns out of the result")
    owner.press("Classify the file")
    assert owner.download_rows("Download the results") == [["size"], ["small"], [""], ["large"]]


def test_ranges_and_a_description_survive_the_steps_between(account):
    owner, _ = account("ida")
    owner.follow("Publish")
    owner.upload("Model or table", "sizes.csv", SIZES + "lots,large\n")
    owner.expand("Ranges and limits")
    owner.fill({"Column": "share", "Lowest": "0", "Highest": "1.25"})
    owner.press("Continue")
    owner.press("Train")
    assert "'lots' is not a number" in owner.alert()
    owner.upload("Table", "sizes.csv", SIZES)
    owner.press("Train")
    owner.sees("0 to 1.25")
    owner.fill({"Name": "fitting", "Description": "Small or large."})
    owner.follow("Check it on other rows")
    owner.upload("Rows to compare on", "rows.csv", SIZES)
    owner.press("Compare")
    expect(owner.field("Name")).to_have_value("fitting")
    expect(owner.field("Description")).to_have_value("Small or large.")


@pytest.mark.keyboard
def test_a_logistic_model_with_priors_answers_in_risk_bands(account):
    owner, _ = account("bea")
    days, late = pd.date_range("2020-01-01", periods=60, freq="20D"), np.arange(60) % 7 < np.arange(60) // 8
    table = pd.DataFrame({"opened": days.date, "owed": [f"${n * 97 % 50 * 100:,}.50" for n in range(60)]})
    table["fate"] = np.where(late, "late", "paid")
    owner.follow("Publish")
    owner.upload("Model or table", "loans.csv", table.to_csv(index=False))
    owner.press("Continue")
    owner.choose("Kind of model", "Logistic regression")
    owner.expand("How to train")
    owner.fill({"Priors": "late = 20%"})
    owner.press("Train")
    owner.follow("Set a threshold or risk bands")
    owner.choose("The probability of", "late")
    owner.fill({"Edges": "5%\n0.4", "Names of the bands": "low\nhigh"})
    owner.press("Apply")
    assert "3 names" in owner.error_at("Names of the bands")
    owner.looks_right("publish-bands")
    owner.fill({"Names of the bands": "low\nmedium\nhigh"})
    owner.press("Apply")
    owner.sees("cut at 5%, 0.4")
    owner.looks_right("publish-review-bands")
    owner.press("Encrypt and publish")
    owner.follow("Try it")
    owner.fill({"opened": "01/02/2023", "owed": "$1,200.50"})
    owner.press("Classify")
    assert "2023-02-01 or 2023-01-02" in owner.error_at("opened")
    owner.follow("A file")
    owner.upload("Rows to classify", "loans.csv", table.to_csv(index=False))
    owner.press("Classify the file")
    model = veilml.train(table, "fate", kind="logistic", priors={"late": 0.2})
    expected = model.bands([0.05, 0.4], of="late", names=["low", "medium", "high"]).predict(table).tolist()
    assert [row[-1] for row in owner.download_rows("Download the results")[1:]] == expected
    assert len(set(expected)) == 3
