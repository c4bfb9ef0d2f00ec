import numpy as np
import pandas as pd
from playwright.sync_api import expect

from tests.console.driving import PASSWORD

CENTRES = np.array([[2.0, 2.0], [5.0, 8.0], [8.0, 3.0]])


def register_at_the_peer(person, pair, password):
    person.follow("Clustering")
    expect(person.field("Address")).to_have_value("")  # the first server must not choose the second
    person.fill({"Address": pair.stacks[1].address})
    person.page.get_by_text("No account there yet").click()
    person.fill({"CA certificate": pair.stacks[1].ca_file, "Password": password, "Password again": password})
    person.press("Register")


def join(person, rows):
    person.upload("Your rows", "points.csv", pd.DataFrame(rows, columns=["x", "y"]).to_csv(index=False))
    person.field("I have read the terms, and accept them").check()
    person.press("Join")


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
            alice.field(label).nth(place).fill(value)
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
    join(alice, rows[:60])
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
