"""A classifier among threads, processes and other libraries, with the recipes of docs/pipelines.md."""

import asyncio
import multiprocessing
import pickle
import re
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from fastapi.testclient import TestClient
from sklearn.base import clone, is_classifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import veilml
from tests.privacy.protocol import NAME, Published
from tests.servers import eventually
from tests.services.wire import refused
from veilml import forking
from veilml.session_pool import MOST_AWAITED_CALLS
from veilml_core.classification.release import SLICE_ROWS
from veilml_core.errors import Reason

PAGE = Path(__file__).parents[2] / "docs" / "pipelines.md"


def recipe(name):
    (code,) = [code for code in re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.S) if name in code]
    names = {}
    exec(code, names)
    return names[name]


@pytest.fixture(scope="module")
def flowers(stack, iris):
    published = Published(stack, veilml.train(iris, label="class"))
    frame, client = iris.drop(columns="class"), published.user()
    labels = published.model.encode().predict(frame).tolist()
    classifier = client.classifier(published.token)
    return SimpleNamespace(
        published=published, client=client, classifier=classifier, frame=frame, labels=labels
    )


def test_the_pool_recipe(flowers):
    assert recipe("classify_in_pool")(flowers.classifier, flowers.frame).tolist() == flowers.labels


def test_the_dask_recipe(flowers):
    assert recipe("classify_with_dask")(flowers.classifier, flowers.frame).label.tolist() == flowers.labels


def test_the_fastapi_recipe(flowers):
    with TestClient(recipe("make_app")(flowers.classifier)) as web:
        rows = flowers.frame[::50].to_dict("records")
        assert web.post("/classify", json=rows).json() == flowers.labels[::50]
        assert web.post("/classify", json=[{"colour": "red"}]).status_code == 422


def test_the_scikit_learn_recipe(flowers):
    classifier, frame = flowers.classifier, flowers.frame
    assert recipe("impute_and_classify")(classifier, frame).tolist() == flowers.labels
    pipeline = clone(make_pipeline(FunctionTransformer(np.asarray), classifier))
    assert is_classifier(pipeline)
    assert pipeline.score(frame, flowers.labels) == 1
    assert pipeline.classes_.tolist() == sorted(set(flowers.labels))
    assert "Classifier(" in repr(pipeline)
    with refused(Reason.BAD_INPUT) as caught:
        pipeline.predict_proba(frame)
    assert "bands" in caught.value.hint


def test_the_polars_recipe(flowers):
    frame = pl.from_pandas(flowers.frame.iloc[:, ::-1])
    assert recipe("classify_polars")(flowers.classifier, frame)["label"].to_list() == flowers.labels


def in_forked_child(work):
    context = multiprocessing.get_context("fork")
    answers, sending = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sending.send(work()), daemon=True)
    child.start()
    sending.close()
    try:
        assert answers.poll(60), "the child hangs"
        return answers.recv()
    finally:
        child.kill()
        child.join()


def test_a_forked_child_opens_its_own_session_and_leaves_its_parents_alone(flowers):
    classifier = flowers.client.classifier(flowers.published.token)
    assert classifier.version == 1

    def work():
        with classifier:
            labels = classifier.predict(flowers.frame).tolist()
        return labels, classifier.traffic.sessions, len(flowers.client.models(owner=classifier.token.owner))

    assert in_forked_child(work) == (flowers.labels, 2, 1)
    assert classifier.predict(flowers.frame).tolist() == flowers.labels
    assert classifier.traffic.sessions == 1


def test_a_child_forked_while_other_threads_classify_works(flowers):
    stop, results = threading.Event(), []

    def classify():
        return flowers.classifier.predict(flowers.frame[:3]).tolist()

    def keep_busy():
        while not stop.is_set():
            results.append(classify())

    (thread := threading.Thread(target=keep_busy)).start()
    try:
        assert [in_forked_child(classify) for _ in range(4)] == [flowers.labels[:3]] * 4
    finally:
        stop.set()
        thread.join()
    assert results
    assert all(labels == flowers.labels[:3] for labels in results)


def test_a_fork_waits_for_calls_and_holds_back_new_ones():
    calls, events = forking.CallsUnderWay(), []

    def fork():
        calls.pause()
        events.append("forked")
        calls.resume()

    with calls:
        (thread := threading.Thread(target=fork)).start()
        eventually(lambda: calls._is_forking)
        events.append("call ended")
    with calls:
        events.append("next call")
    thread.join()
    assert events == ["call ended", "forked", "next call"]


def test_a_pickle_keeps_its_version_and_serves_many_tasks_with_one_session(stack):
    published = Published(stack)
    classifier = published.user().classifier(published.token)
    published.check(classifier)
    published.owner.publish(published.model, NAME, token=published.token)
    copies = [pickle.loads(pickle.dumps(classifier)) for _ in range(3)]
    for copy in copies:
        published.check(copy)
    assert (copies[-1].version, copies[-1].traffic.sessions, copies[-1].traffic.rows) == (1, 1, 9)


def test_an_error_keeps_its_reason_and_labels_on_the_way_back_from_a_worker(flowers):
    with refused(Reason.BAD_INPUT) as caught:
        flowers.classifier.predict([["wide", 1, 1, 1]])
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.reason, error.message, len(error.labels)) == (Reason.BAD_INPUT, caught.value.message, 0)


def test_a_classifier_whose_version_was_deleted_names_the_one_to_use(stack):
    published = Published(stack)
    client = published.user()
    published.owner.publish(published.model, NAME, token=published.token)
    first = client.classifier(published.token, version=1)
    published.check(first)
    assert (first.version, client.classifier(published.token).version) == (1, 2)
    published.owner.delete(NAME, 1)
    for classifier in (first, client.classifier(published.token, version=1)):
        with refused(Reason.MODEL_NOT_FOUND) as caught:
            published.check(classifier)
        assert "version 2" in caught.value.hint


def test_awaited_calls_run_together_and_a_cancelled_one_stops_being_charged(stack):
    published = Published(stack)
    classifier = (client := published.user()).classifier(published.token)
    begun, cancelled = threading.Event(), threading.Event()

    def progress(done, total):
        if done:
            begun.set()
            cancelled.wait(60)

    async def main():
        long = asyncio.create_task(classifier.predict_async(published.rows * 2, progress=progress))
        await asyncio.to_thread(begun.wait, 60)
        short = await classifier.predict_async(published.rows[:2], timeout=60)
        long.cancel()
        await asyncio.wait([long])
        cancelled.set()
        return short.tolist()

    assert asyncio.run(main()) == published.labels[:2]
    classifier._pool.threads.shutdown()
    assert 2 < classifier.traffic.rows <= 2 + SLICE_ROWS
    eventually(lambda: published.grant_of(client).used_rows == classifier.traffic.rows, 10)


def test_an_awaited_call_that_waits_its_turn_still_times_out(flowers):
    classifier, release = flowers.client.classifier(flowers.published.token), threading.Event()

    async def main():
        held = [
            asyncio.create_task(
                classifier.predict_async(flowers.frame[:1], progress=lambda *_: release.wait(60))
            )
            for _ in range(MOST_AWAITED_CALLS)
        ]
        await asyncio.sleep(0)
        with refused(Reason.TIMED_OUT):
            await classifier.predict_async(flowers.frame[:1], timeout=0.05)
        release.set()
        return await asyncio.gather(*held)

    assert np.concatenate(asyncio.run(main())).tolist() == flowers.labels[:1] * MOST_AWAITED_CALLS
    assert classifier.traffic.rows == MOST_AWAITED_CALLS


@pytest.mark.parametrize("options", [{"version": 0}, {"version": "2"}, {"streams": 99}, {"route": "fast"}])
def test_bad_options_are_refused(flowers, options):
    with refused(Reason.BAD_INPUT):
        flowers.client.classifier(flowers.published.token, **options)
