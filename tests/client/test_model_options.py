"""The commands' options for kinds of model, priors, thresholds and bands."""

import json

import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression

import veilml

DATA = load_breast_cancer(as_frame=True)
FRAME = DATA.data.iloc[:, :3].assign(diagnosis=DATA.target_names[DATA.target])


@pytest.fixture
def trained(offline):
    FRAME.to_csv("rows.csv", index=False)
    offline("train", "rows.csv", "--label", "diagnosis", "--kind", "logistic", "-o", "risk.json")
    return veilml.load_model("risk.json")


@pytest.mark.parametrize(
    ("options", "change"),
    [
        (["--threshold", "10%"], lambda model: model.threshold(0.1, of="malignant")),
        (
            ["--bands", "0.05, 0.2", "--band-names", "low, medium, high"],
            lambda model: model.bands([0.05, 0.2], of="malignant", names=["low", "medium", "high"]),
        ),
    ],
    ids=["threshold", "bands"],
)
def test_a_published_threshold_or_bands_answer(cli, trained, options, change):
    cli.register("vendor")
    cli("publish", "risk.json", *options, "--of", "Malignant", "--check", "rows.csv", "--yes")
    answers = cli("classify", "rows.csv", "--token", "risk.token").stdout.split()[1:]
    assert answers == list(change(trained).encode().predict(FRAME)) != list(trained.predict(FRAME))


def test_mistakes_in_the_options_for_bands(offline, trained):
    publish = ["publish", "risk.json", "--dry-run"]
    assert "benign or malignant" in offline.error(*publish, "--threshold", "0.1")["hint"]
    assert "must rise" in offline.error(*publish, "--bands", "5,20", "--of", "benign")["message"]
    for options in (["--bands", "low"], ["--of", "benign"], ["--threshold", "0.1", "--bands", "0.2"]):
        offline(*publish, *options, status=2)


def test_the_preview_names_each_audience(offline, trained):
    everyone, holders = offline("publish", "risk.json", "--dry-run").stdout.split("holders of the token")
    assert "every account" in everyone and "mean radius" in everyone and "diagnosis" not in everyone
    assert "diagnosis" in holders and "as few as 40 rows" in holders


def test_checked_rows_set_a_linear_models_ranges_even_from_standard_input(offline):
    veilml.load_model(LogisticRegression().fit(FRAME.iloc[:, :3], FRAME["diagnosis"])).save("bare.json")
    arguments = "publish", "bare.json", "--dry-run", "--json", "--check", "-", "--predictions", "diagnosis"
    report = json.loads(offline(*arguments, "--min-agreement", "0.8", input=FRAME.to_csv(index=False)).stdout)
    assert (
        "mean radius: a number from -1000 to 1000" in report["public"] and report["agreement"]["rows"] == 569
    )


@pytest.mark.parametrize(
    "priors",
    [["--priors", "benign=0.99,malignant=1%"], ["--prior", "malignant=0.01"], ["--priors", "0.99,0.01"]],
)
def test_priors(offline, priors):
    FRAME.to_csv("rows.csv", index=False)
    offline("train", "rows.csv", "--label", "diagnosis", *priors)
    expected = veilml.train(FRAME, "diagnosis", priors=[0.99, 0.01])
    assert veilml.load_model("rows.json").log_priors == pytest.approx(expected.log_priors)


def test_evaluate_gives_each_classes_precision_and_recall(cli, trained):
    cli.register("vendor")
    result = cli.json("evaluate", "rows.csv", "--label", "diagnosis", "--kind", "logistic", "--folds", 2)
    (benign, false_alarms), (missed, malignant) = result["confusion"]
    assert result["precision"] == [benign / (benign + missed), malignant / (malignant + false_alarms)]
    assert result["recall"] == [benign / 357, malignant / 212] and min(result["recall"]) > 0.75
