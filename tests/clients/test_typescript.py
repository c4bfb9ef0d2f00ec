"""The packed TypeScript client against real services, beside the Python client."""

import json
import os
import subprocess
from pathlib import Path

import pandas as pd
import pytest

import veilml
from benchmarks import problems
from veilml.token import Token

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def small():
    problem = problems.categorical(3, [4, 5], 4000)
    return problem.model, problem.rows.tolist(), problem.model.encode().predict(problem.rows).tolist()


def python_reason(team, token, rows):
    with pytest.raises(veilml.VeilError) as caught:
        team.python.classifier(token).predict(rows)
    return caught.value.reason.name


@pytest.mark.parametrize(
    ("name", "label", "count"),
    [
        ("iris", "class", 150),
        ("nursery", "class", 2000),
        ("audiology", "class", 226),
        ("sms_spam", "label", 60),
    ],
)
@pytest.mark.filterwarnings("ignore:Every holder of the token")
def test_labels_equal_pythons_on_public_data(team, shared, name, label, count):
    path = shared / "data" / f"{name}.csv"
    token = team.publish(veilml.train(path, label=label, text=["text"] if name == "sms_spam" else []))
    rows = pd.read_csv(path, dtype=str, keep_default_na=False).sample(count, random_state=0)
    team.node("open", token)
    labels = team.node("predict", rows.to_dict("records"))
    assert labels == team.python.classifier(token).predict(rows).tolist()
    assert len(set(labels)) > 1


@pytest.mark.parametrize("classes", [1, 2, 4, 6, 7, 8, 33])
def test_any_number_of_classes(team, classes):
    problem = problems.gaussian(classes, 3, 60)
    team.node("open", team.publish(problem.model))
    assert (
        team.node("predict", problem.rows.tolist()) == problem.model.encode().predict(problem.rows).tolist()
    )


@pytest.mark.parametrize(("words", "rows"), [(200, 40), (5000, 1100)], ids=["lookups", "two table keys"])
def test_messages_are_rows(team, words, rows):
    problem = problems.text(words, rows)
    team.node("open", team.publish(problem.model))
    assert team.node("predict", problem.rows) == problem.model.encode().predict(problem.rows).tolist()


def test_chunks_concurrent_calls_and_aborts(team, small):
    model, rows, labels = small
    team.node("open", team.publish(model))
    result = team.node("chunks", rows)
    assert result["labels"] == labels
    assert result["chunks"] > 1
    stopped = team.node("abort", rows)
    assert stopped["name"] == "AbortError"
    assert stopped["labels"] == labels[: stopped["done"]] != []
    lists = [rows, [], [[9, 9]], *([row] for row in rows[:30])]
    assert team.node("together", lists) == [labels, [], "BAD_INPUT", *([label] for label in labels[:30])]


def test_refusals_have_pythons_reasons(team, small, tmp_path):
    model, rows, labels = small
    token, wrong = team.publish(model, rows=3), tmp_path / "wrong.token"
    Token.generate(team.owner_name, "model").save(wrong)
    assert team.node.reason("open", wrong) == python_reason(team, wrong, rows[:1]) == "WRONG_TOKEN"
    team.node("open", token)
    assert team.node("predict", rows[:3]) == labels[:3]
    assert team.node.reason("predict", rows[:1]) == python_reason(team, token, rows[:1]) == "BUDGET_SPENT"
    team.owner.grant("model", team.name, rows=10)
    assert team.node("predict", rows[:1]) == labels[:1]
    team.owner.revoke("model", team.name)
    assert team.node.reason("predict", rows[:1]) == python_reason(team, token, rows[:1]) == "GRANT_REVOKED"
    assert set(team.node("reasons")) - {"STOPPED"} <= set(veilml.Reason.__members__)


def test_a_job_that_cannot_finish_costs_nothing(team, small):
    model, rows, labels = small
    team.node("open", team.publish(model, rows=len(rows) - 1))
    assert team.node.reason("predict", rows) == "BUDGET_SPENT"
    refusal = team.node.outcome("predict", [*rows[2:], [0, "confidential"]])
    assert refusal["reason"] == "BAD_INPUT"
    assert 'rows[3998], "x1"' in refusal["text"]
    assert "confidential" not in refusal["text"]
    assert team.node("predict", rows[1:]) == labels[1:]


def test_logins_and_the_catalogue(team, stack, small):
    team.publish(small[0])
    assert team.node.reason("login", team.name, "not the password") == "WRONG_PASSWORD"
    team.node("connect", stack.address, stack.ca_file, {"credential": team.credential})
    assert team.node("models", {"owner": team.owner_name}) == [f"{team.owner_name}/model"]
    team.node("logout")
    assert team.node.reason("models") == "NOT_LOGGED_IN"


def test_an_api_key_classifies_within_its_scopes_until_it_is_revoked(team, stack, small):
    model, rows, labels = small
    token = team.publish(model)
    keys = {scope: team.python.create_key(scope, scopes=[scope]).secret for scope in ("publish", "classify")}
    team.node("connect", stack.address, stack.ca_file, {"credential": keys["publish"]})
    assert team.node.reason("open", token) == "FORBIDDEN"
    team.node("connect", stack.address, stack.ca_file, {"credential": keys["classify"] + "\n"})
    team.node("open", token)
    assert team.node("predict", rows[:5]) == labels[:5]
    assert keys["classify"] not in team.node("print")
    team.python.revoke_key("classify")
    assert team.node.reason("predict", rows[:5]) == "NOT_LOGGED_IN"


def test_a_version_can_be_chosen(team, small):
    model, rows, labels = small
    token = team.publish(model)
    team.publish(problems.categorical(2, [7], 1).model)
    team.node("open", token, {"version": 1})
    assert team.node("predict", rows[:5]) == labels[:5]
    assert team.node.reason("open", token, {"version": 3}) == "MODEL_NOT_FOUND"
    assert team.node.reason("open", token, {"version": 1.5}) == "BAD_INPUT"


def test_a_misplaced_secret_is_never_echoed(team, stack, small):
    text = team.publish(small[0]).read_text()
    prime = json.loads(text)["key"]["p"]
    outcomes = [
        team.node.outcome("open", text[:-9]),
        team.node.outcome("open", text[9:]),
        team.node.outcome("open", prime[:100]),
        team.node.outcome("connect", text, stack.ca_file),
        team.node.outcome("connect", stack.address, stack.ca_file, {"credential": text}),
        team.node.outcome("connect", stack.address, None, {"ca": text}),
    ]
    assert [outcome["reason"] for outcome in outcomes] == ["DAMAGED_TOKEN", *["BAD_INPUT"] * 5]
    assert not any(prime[:12] in outcome["text"] for outcome in outcomes)


def test_bad_settings_are_named(team, stack, tmp_path):
    assert team.node.reason("open", tmp_path / "absent.token") == "BAD_INPUT"
    assert team.node.reason("open", stack.ca_file) == "DAMAGED_TOKEN"
    assert team.node.reason("connect", f"https://{stack.address}", stack.ca_file) == "BAD_INPUT"
    assert team.node.reason("connect", stack.address, None, {"ca": "ca.crt"}) == "BAD_INPUT"
    untrusted = team.node.outcome("connect", stack.address, None)
    assert untrusted["reason"] == "UNREACHABLE"
    assert "is not trusted" in untrusted["text"]


def test_printing_shows_no_secret(team, small):
    token = team.publish(small[0])
    team.node("open", token.read_text())
    team.node("parse", token.read_text())
    printed, key = team.node("print"), json.loads(token.read_text())["key"].values()
    assert team.owner_name in printed
    for secret in [team.credential, team.password, *key, *(str(int(part, 16)) for part in key)]:
        assert secret[:12] not in printed


def test_it_reopens_and_keeps_its_version(team_on, small):
    model, rows, labels = small
    with veilml.local_stack(redis=False) as stack:
        team, runner = team_on(stack), stack.processes["protocol-runner"]
        team.node(
            "connect", stack.address, stack.ca_file, {"credential": team.credential, "restartSeconds": 0.2}
        )
        team.node("open", team.publish(model))
        team.publish(problems.categorical(2, [7], 1).model)
        runner.kill()
        assert team.node.reason("predict", rows[:20]) == "UNREACHABLE"
        runner.start()
        assert team.node("predict", rows[:20]) == labels[:20]
        for interruption in [("close",), ("login", team.name, team.password)]:
            team.node(*interruption)
            assert team.node("predict", rows[:20]) == labels[:20]
        assert team.node("version") == 1


def test_another_runner_takes_over(team_on, small):
    model, rows, labels = small
    with veilml.local_stack(runners=2) as stack:
        team = team_on(stack)
        team.node("open", team.publish(model))
        assert team.node("predict", rows[:20]) == labels[:20]
        stack.processes["protocol-runner"].kill()
        assert team.node("predict", rows[:20]) == labels[:20]


def test_the_example_in_the_docs_runs(project, stack, shared):
    example = (ROOT / "clients/typescript/examples/classify.mjs").read_text()
    assert example in (ROOT / "docs/clients.md").read_text()
    alice, _ = stack.register("alice"), stack.register("bob", "a long password")
    alice.publish(
        veilml.train(shared / "data/iris.csv", label="class"), name="iris", token=project / "iris.token"
    )
    alice.grant("iris", "bob", rows=1)
    settings = {"SERVER": stack.address, "CA_FILE": stack.ca_file, "PASSWORD": "a long password"}
    environment = os.environ | {f"VEILML_{name}": str(value) for name, value in settings.items()}
    (project / "example.mjs").write_text(example)
    assert (
        subprocess.check_output(["node", "example.mjs"], cwd=project, env=environment)
        == b"[ 'Iris-setosa' ]\n"
    )


def test_the_packages_types_are_strict(project):
    (project / "typed.ts").write_text(
        'import { connect, type Value, VeilError } from "veilml";\n'
        'const classifier = await (await connect("host:1")).classifier("a.token");\n'
        "export const labels: Value[] = await classifier.predict([{ age: 3 }]);\n"
        "// @ts-expect-error: no such reason\n"
        'new VeilError("SPENT", "");\n'
    )
    tools = ROOT / "clients/typescript/node_modules"
    options = [
        "--strict",
        "--noEmit",
        "--module",
        "nodenext",
        "--typeRoots",
        tools / "@types",
        "--types",
        "node",
    ]
    subprocess.run([tools / ".bin/tsc", *options, "typed.ts"], cwd=project, check=True)
