"""The TypeScript client in Chromium, on a page of another origin than the gateway's."""

import json

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from sklearn.datasets import load_iris

import veilml
from benchmarks import problems
from veilml_protos.classification_pb2 import ScoreSparseRequest

DECIDE = "**/veilml.v1.ClassificationService/Decide"


def categorical(rows):
    problem = problems.categorical(3, [4, 5], rows)
    return problem.model, problem.rows.tolist(), problem.model.encode().predict(problem.rows).tolist()


@pytest.mark.parametrize(
    "make",
    [
        lambda: problems.categorical(5, [3, 4, 9], 200),
        lambda: problems.gaussian(3, 4, 150),
        lambda: problems.gaussian(8, 3, 20),
        lambda: problems.text(2000, 30),
    ],
    ids=["categorical", "numeric", "many classes", "text"],
)
def test_labels_equal_pythons(vendor, make):
    problem = make()
    vendor.publish(problem.model)
    assert vendor.open() is None
    rows = problem.rows if isinstance(problem.rows, list) else problem.rows.tolist()
    labels = vendor.predict(rows)
    assert labels == vendor.python.classifier(vendor.token).predict(problem.rows).tolist()
    assert len(set(labels)) > 1
    assert vendor.predict(rows[:1]) == labels[:1]


def record_calls(page):
    """A list that gets each call's name, and the bytes that it sent and received."""
    calls = []

    def measure(route):
        response = route.fetch()
        size = len(route.request.post_data_buffer or b"") + len(response.body())
        calls.append((route.request.url.rpartition("/")[2], size))
        route.fulfill(response=response)

    page.route("**/veilml.v1.ClassificationService/*", measure)
    return calls


def test_a_message_costs_kilobytes_and_keeps_to_one_runner(vendor):
    problem = problems.text(5000, 9)
    labels = problem.model.encode().predict(problem.rows).tolist()
    vendor.publish(problem.model)
    vendor.open()
    calls = record_calls(vendor.page)
    assert [vendor.predict([row])[0] for row in problem.rows[:8]] == labels[:8]
    assert [name for name, _ in calls] == ["FetchTable", *["ScoreSparse", "Collect"] * 8]
    assert sum(size for _, size in calls[-2:]) < 64_000


def test_the_same_message_twice_looks_unrelated_to_the_runner(vendor):
    problem, sent = problems.text(2000, 1), []
    vendor.publish(problem.model)
    vendor.open()

    def keep(route):
        sent.append(ScoreSparseRequest.FromString(route.request.post_data_buffer))
        route.continue_()

    vendor.page.route("**/ScoreSparse", keep)
    for rows in (problem.rows * 2, problem.rows * 2):
        vendor.predict(rows)
    first, second = sent
    half = len(first.digests) // 2
    pairs = [
        (first.digests[:half], first.digests[half:]),
        (first.digests, second.digests),
        (first.extension, second.extension),
    ]
    for left, right in pairs:
        assert np.mean(np.frombuffer(left, np.uint8) == np.frombuffer(right, np.uint8)) < 0.02


def test_text_goes_on_when_its_runner_dies(vendor):
    problem = problems.text(2000, 4)
    labels = problem.model.encode().predict(problem.rows).tolist()
    vendor.publish(problem.model)
    vendor.open()
    assert vendor.predict(problem.rows) == labels
    for name in ("protocol-runner", "protocol-runner-2"):
        vendor.cloud.processes[name].kill()
        try:
            assert vendor.predict(problem.rows) == labels
        finally:
            vendor.cloud.processes[name].start()


def test_text_falls_back_to_lookups_if_no_table_is_kept(vendor):
    problem = problems.text(2000, 40)
    vendor.publish(problem.model)
    vendor.open()
    calls = record_calls(vendor.page)

    def name_another_table(route):
        request = ScoreSparseRequest.FromString(route.request.post_data_buffer)
        request.table_id = bytes(16)
        route.continue_(post_data=request.SerializeToString())

    vendor.page.route("**/ScoreSparse", name_another_table)
    assert vendor.predict(problem.rows) == problem.model.encode().predict(problem.rows).tolist()
    assert [name for name, _ in calls[:5]] == ["FetchTable", "FetchTable", "Score", "Decide", "Score"]


def test_the_pages_thread_does_no_cryptography(vendor):
    model, rows, labels = categorical(20)
    vendor.publish(model)
    vendor.page.evaluate("""() => {
      for (const name of ["importKey", "encrypt", "decrypt", "deriveBits"]) crypto.subtle[name] = undefined;
      crypto.getRandomValues = undefined;
    }""")
    assert vendor.open() is None
    assert vendor.predict(rows) == labels
    (worker,) = vendor.page.workers
    with worker.expect_event("close"):
        vendor.attempt("() => client.close()")
    assert vendor.predict(rows)["message"] == "The client is closed."


def test_an_unlisted_origin_is_refused(vendor, origin):
    vendor.publish(categorical(1)[0])
    vendor.page.goto(f"{origin.replace('localhost', '127.0.0.1')}/blank.html")
    refusal = vendor.open()
    assert refusal["reason"] == "UNREACHABLE"
    assert "origin" in refusal["hint"]


def test_refusals_keep_their_reasons(vendor):
    model, rows, labels = categorical(3)
    vendor.publish(model, rows=2)
    assert vendor.open(credential="not-a-credential")["reason"] == "NOT_LOGGED_IN"
    assert vendor.open("http://veilml.invalid:7445")["reason"] == "BAD_INPUT"
    assert vendor.open() is None
    assert vendor.predict(rows)["reason"] == "BUDGET_SPENT"
    bad = vendor.predict([[0, "confidential"]])
    assert (bad["name"], bad["reason"]) == ("InputError", "BAD_INPUT")
    assert "confidential" not in json.dumps(bad)
    assert vendor.attempt("() => client.login('anyone', 'a long password')")["reason"] == "FORBIDDEN"
    assert vendor.attempt("() => client.classifier('model.token')")["reason"] == "BAD_INPUT"
    assert vendor.predict(rows[:2]) == labels[:2]


def test_a_worker_that_does_not_load_is_named(vendor):
    vendor.publish(categorical(1)[0])
    vendor.page.context.route("**/worker.js", lambda route: route.fulfill(status=404))
    refusal = vendor.open()
    assert refusal["reason"] == "BAD_INPUT"
    assert "worker.js" in refusal["hint"]


def test_an_error_carries_the_labels_that_were_charged(vendor):
    model, rows, labels = categorical(4000)
    vendor.publish(model)
    vendor.open(restartSeconds=0)
    decides = []

    def cut_after_the_first(route):
        decides.append(route.request)
        route.continue_() if len(decides) == 1 else route.abort()

    vendor.page.route(DECIDE, cut_after_the_first)
    error = vendor.predict(rows)
    assert error["reason"] == "UNREACHABLE"
    assert error["labels"] == labels[: vendor.used_rows()] != []


def test_a_decide_whose_reply_is_lost_is_charged_once(vendor):
    model, rows, labels = categorical(50)
    vendor.publish(model, rows=len(rows))
    lose_the_first_reply = """async ([gateway, token, credential, rows]) => {
      const { connect } = await import("./veilml.js");
      let decides = 0;
      async function unreliable(url, request) {
        const response = await fetch(url, request);
        if (url.endsWith("/Decide") && ++decides === 1) throw new TypeError("Failed to fetch");
        return response;
      }
      const client = await connect(gateway, { credential, fetch: unreliable });
      globalThis.classifier = await client.classifier(token);
      return [await classifier.predict(rows), decides];
    }"""
    operands = [vendor.cloud.gateway_url, vendor.token.read_text(), vendor.credential, rows]
    assert vendor.attempt(lose_the_first_reply, operands) == [labels, 2]
    assert vendor.used_rows() == len(rows)


def test_a_reopened_session_does_not_fetch_the_table_again(vendor):
    problem = problems.categorical(10, [50] * 10, 5)
    vendor.publish(problem.model)
    calls = record_calls(vendor.page)
    vendor.open()
    vendor.attempt("() => classifier.close()")
    assert vendor.predict(problem.rows.tolist()) == problem.model.encode().predict(problem.rows).tolist()
    first, second = (size for name, size in calls if name == "OpenSession")
    assert second < 10_000 < 30_000 < first


def test_the_example_builds_its_form_from_the_schema(vendor, origin):
    iris = load_iris(as_frame=True)
    colours = pd.Series(["<b>red</b>", "blue", "white"])[iris.target].to_numpy()
    table = iris.data.iloc[:, 2:].set_axis(["length", "width"], axis=1)
    table = table.assign(colour=colours, species=iris.target_names[iris.target])
    vendor.publish(veilml.train(table, label="species"), rows=2)
    page, result = vendor.page, vendor.page.locator("output")
    page.goto(origin)
    page.get_by_role("button").click()
    expect(result).to_have_text("Fill in at least one field.")

    page.get_by_label("length").fill("1.4")
    page.get_by_label("width").fill("0.2")
    page.get_by_label("colour").select_option(label="<b>red</b>")
    page.get_by_label("width").press("Enter")
    expect(result).to_have_text("species: setosa", timeout=30_000)

    page.get_by_label("length").fill("6")
    expect(result).to_be_empty()
    page.get_by_label("width").fill("")
    page.get_by_label("colour").select_option(label="white")
    page.get_by_role("button").click()
    expect(result).to_have_text("species: virginica", timeout=30_000)
    page.get_by_role("button").click()
    expect(result).to_contain_text("Ask the owner", timeout=30_000)
