"""Ten folds through the services give scikit-learn's accuracy and the plain model's labels."""

import numpy as np
import pytest

import veilml

BACH = ["--ignore", "event_number", "--categorical", "meter"]


@pytest.mark.parametrize(
    ("file", "arguments", "rows", "accuracy"),
    [
        ("iris.csv", ["--label", "class"], 150, 0.9533),
        ("wine.csv", ["--label", "class"], 178, 0.9719),
        ("bach_choral_harmony.csv", ["--label", "choral_id", "--ignore", "chord_label", *BACH], 5665, 0.1162),
        ("bach_choral_harmony.csv", ["--label", "chord_label", "--ignore", "choral_id", *BACH], 5665, 0.7086),
    ],
    ids=["iris", "wine", "bach-choral", "bach-chord"],
)
def test_public_data(cli, shared, file, arguments, rows, accuracy):
    cli.register("evaluator")
    result = cli.json("evaluate", shared / "data" / file, *arguments, "--folds", 10)
    assert result["rows"] == np.sum(result["confusion"]) == rows
    assert result["plain_accuracy"] == pytest.approx(accuracy, abs=1e-3)
    assert result["encrypted_accuracy"] == pytest.approx(result["plain_accuracy"], abs=1e-3)
    assert result["disagreements"] <= rows // 1000
    assert result["integer_disagreements"] == 0
    assert cli.json("models", "--mine") == []


def test_it_starts_a_stack_when_none_is_configured(offline, iris):
    iris.to_csv("iris.csv", index=False)
    assert "2 to 50 folds" in offline.error("evaluate", "iris.csv", "--label", "class", "--folds", 51)["hint"]
    shown = offline("evaluate", "iris.csv", "--label", "class", "--folds", 3).stdout
    assert "0 with the float model, 0 with the integer model" in shown
    assert ["setosa", "50", "0", "0"] in [line.split() for line in shown.splitlines()]


def test_an_interrupted_evaluation_leaves_no_model(stack, iris):
    def interrupt(done, total):
        if done == 2:
            raise KeyboardInterrupt

    client = stack.register("interrupted-evaluator")
    with pytest.raises(KeyboardInterrupt):
        veilml.evaluate(iris, "class", client=client, progress=interrupt)
    assert [event.action for event in client.audit()].count("publish") == 2
    assert client.models(owner=client.account) == []
