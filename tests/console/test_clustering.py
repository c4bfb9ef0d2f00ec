import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import veilml
from tests.console.driving import PASSWORD
from veilml.clustering.client import ClusterClient

CENTRES = np.array([[2.0, 2.0], [5.0, 8.0], [8.0, 3.0]])


def register_at_the_peer(person, pair, password):
    person.follow("Clustering")
    expect(person.field("Address")).to_have_value("")  # the first server must not choose the second
    person.fill({"Address": pair.stacks[1].address})
    person.expand("No account there yet")
    person.fill({"CA certificate": pair.stacks[1].ca_file, "Password": password, "Password again": password})
    person.press("Register")


def join(person, rows, button="Join"):
    person.upload("Your rows", "points.csv", pd.DataFrame(rows, columns=["x", "y"]).to_csv(index=False))
    person.tick("I have read the terms, and accept them")
    person.press(button)


def test_two_owners_finish_a_job(visitor, pair):
    alice, bob = visitor().register("alice"), visitor().register("bob")
    register_at_the_peer(alice, pair, PASSWORD)
    assert "was not sent" in alice.error_at("Password")
    alice.looks_right("second-login")
    for person in (alice, bob):
        register_at_the_peer(person, pair, "another password")
        person.sees("No jobs yet")

    alice.follow("Propose a job")
    for place, name in enumerate("xy"):
        for label, value in (("Column", name), ("Lowest", "0"), ("Highest", "10")):
            alice.enter(alice.field(label).nth(place), value)
    alice.fill({"Owners": "alice\nrobert", "Runs": 3})
    alice.press("Propose")
    assert "robert" in alice.error_at("Owners")
    alice.looks_right("propose")
    alice.fill({"Owners": "alice\nbob"})
    alice.press("Propose")

    truth = np.arange(120) % 3
    rows = CENTRES[truth] + np.random.default_rng(0).normal(0, 0.45, (120, 2))
    join(alice, rows[:60] + 100)
    assert "outside the job's bounds" in alice.error_at("Your rows")
    join(alice, rows[:30])  # the wrong file
    alice.expand("Replace your rows")
    join(alice, rows[:60], "Join again")
    alice.sees("Joined with 60 rows")
    alice.sees("waiting for bob to join")
    alice.looks_right("job-waiting")

    bob.page.reload()
    bob.looks_right("jobs")
    bob.follow("3 clusters by alice")
    expect(bob.page.locator("#terms")).to_contain_text("x from 0 to 10")
    bob.looks_right("job-join")
    join(bob, rows[60:])

    means = np.array([rows[truth == cluster].mean(axis=0) for cluster in range(3)])
    for person, own in ((alice, truth[:60]), (bob, truth[60:])):  # both pages move on by themselves
        expect(person.page.locator("img.plot")).not_to_have_js_property("naturalWidth", 0)
        centroids = np.array(person.download_rows("Download the centroids")[1:], float)[:, 1:]
        labels = np.array(person.download_rows("Download your labels")[1:], int).ravel()
        np.testing.assert_allclose(centroids[labels], means[own], atol=1e-3)
    bob.looks_right("job-result")
    bob.follow("History")
    expect(bob.page.locator("tbody td:nth-child(2)")).to_contain_text(
        ["Finish job", "Join job", "Propose job"]
    )
    bob.looks_right("job-history")


@pytest.fixture
def analyst(account, pair, console):
    """Makes a person who is logged in at both servers, and an SDK client with receipts of its own."""

    def make(name):
        (person, first), second = account(name), pair.stacks[1].register(name, "another password")
        person.follow("Clustering")
        peer = {"Address": pair.stacks[1].address, "CA certificate": pair.stacks[1].ca_file}
        person.fill(peer | {"Password": "another password"})
        person.press("Log in")
        return person, ClusterClient(first, second, receipts=console.home.parent / name)

    return make


def shows_picture(person, selector):
    expect(person.page.locator(selector)).not_to_have_js_property("naturalWidth", 0)
    return person.context.request.get(person.page.locator(selector).evaluate("image => image.src")).text()


def test_a_result_from_another_machine_outlasts_a_mistake_in_its_plot(analyst, tmp_path):
    person, client = analyst("noriko")
    points = np.repeat([[x, y] for x in range(1, 9, 2) for y in range(1, 9, 2)], 5, axis=0)
    rows = pd.DataFrame(points, columns=["年齢", "収入"])
    job = client.propose(veilml.KMeans(16, init=rows[::5]), dict.fromkeys(rows, (0, 8)), ["noriko"])
    client.join(job, rows)
    client.result(job)
    client.export_receipt(job, tmp_path / "receipt")

    person.page.reload()
    person.follow("16 clusters by noriko")
    expect(person.page.get_by_role("alert")).to_contain_text("Download it where you joined")
    person.follow("Clustering")
    person.expand("Open a saved result")
    person.upload("Result or receipt", "receipt", (tmp_path / "receipt").read_bytes())
    person.press("Open")
    person.upload("The rows that you joined with", "reversed.csv", rows[::-1].to_csv(index=False))
    person.press("Draw the plot")
    assert "another order" in person.error_at("The rows that you joined with")
    centroids = person.page.get_by_role("region", name="Centroids")
    expect(centroids.locator("tbody tr")).to_have_count(16)
    assert centroids.evaluate("box => box.scrollHeight <= box.clientHeight")
    person.upload("The rows that you joined with", "rows.csv", rows.to_csv(index=False))
    person.press("Draw the plot")
    assert "年齢</text>" in shows_picture(person, "#rows-plot")

    person.press("Delete your result")
    with pytest.raises(veilml.VeilError):
        client.result(job)


def join_alone(person, content):
    person.upload("Your rows", "patients.csv", content)
    person.tick("I have read the terms, and accept them")
    person.press("Join")


@pytest.mark.keyboard
def test_an_analyst_goes_from_a_description_to_published_segments(analyst):
    person, _ = analyst("ana")
    truth, random = np.arange(150) % 3, np.random.default_rng(0)
    rows = pd.DataFrame(
        CENTRES[truth] * [10, 1000] + random.normal(0, [3, 300], (150, 2)), columns=["age", "cost"]
    )
    rows["ward"] = np.array(["east", "west", "west"])[truth]
    rows.loc[1, "age"] = None
    content = rows.to_csv(index=False)

    person.follow("Propose a job")
    person.tick("A description:")
    person.activate(person.page.get_by_role("button", name="Add a column"))
    for place, column in enumerate(
        [("age", "0", "100"), ("cost", "0", "10000"), ("ward", "", "", "east, west")]
    ):
        for label, value in zip(("Column", "Lowest", "Highest", "Categories"), column, strict=False):
            person.enter(person.field(label).nth(place), value)
    person.press("Propose")
    join_alone(person, content)
    expect(person.page.get_by_role("row", name="age")).to_contain_text(f"149 {rows.age.mean():.4g}")
    person.looks_right("job-description")

    person.follow("Cluster with these z-scores")
    person.tick("A hierarchy:")
    person.fill({"Leaves": 6, "Smallest cluster": 5, "Runs": 1})
    person.looks_right("propose-hierarchy")
    person.press("Propose")
    join_alone(person, content)
    assert "Inertia at each cut" in shows_picture(person, "#tree")
    person.fill({"Clusters": 3})
    person.press("Cut the tree")
    shows_picture(person, "#tree"), shows_picture(person, "#rows-plot")
    person.looks_right("job-hierarchy")
    labels = [row[-1] for row in person.download_rows("Download your rows with labels")[1:]]
    assert len(set(labels)) == len(set(zip(labels, truth, strict=True))) == 3

    result_page, saved = person.page.url, person.download("Save the result")
    person.follow("Assign new rows")
    person.upload("Rows to assign", "new.csv", "ward,age,cost\nwest,81,2900\neast,19,2100\n")
    person.press("Assign")
    person.looks_right("job-assign")
    assert [row[-1] for row in person.download_rows("Download the results")[1:]] == [labels[2], labels[0]]

    person.page.goto(result_page)
    person.press("Publish as a model")
    person.press("Encrypt and publish")
    person.follow("Try it")
    person.fill({"age": 81, "cost": 2900})
    person.choose("ward", "west")
    person.press("Classify")
    expect(person.page.locator("#label")).to_have_text(labels[2])

    person.follow("Clustering")
    person.expand("Open a saved result")
    person.upload("Result or receipt", "segments.json", saved)
    person.press("Open")
    person.sees("From a saved file")


def test_differential_privacy_is_explained_before_anything_is_sent(analyst):
    person, client = analyst("dee")
    job = client.propose(veilml.KMeans(2, show_sizes=True), {"x": (0, 10), "y": (0, 10)}, ["dee"])
    person.page.reload()
    person.follow("2 clusters by dee")
    person.follow("Copy its terms")
    expect(person.field("Column").nth(1)).to_have_value("y")
    person.fill({"Epsilon": 1, "Most iterations": 2})
    person.press("Propose")
    expect(person.page.locator("#terms")).to_contain_text("differentially private, with epsilon 1")
    join(person, CENTRES[np.arange(2000) % 2])
    assert "epsilon" in person.alert()
    person.looks_right("job-privacy")
    assert [other.rows for other in client.jobs() if other.id != job.id] == [{}]
    person.tick("Join all the same")
    person.press("Join")
    person.sees("hold noise, for differential privacy")
    expect(person.page.get_by_role("columnheader", name="All rows")).to_be_visible()
