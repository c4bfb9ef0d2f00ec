from playwright.sync_api import expect

from tests.console.driving import Console


def test_a_newcomer_classifies_in_two_clicks_and_nothing_is_left(visitor, tmp_path):
    with Console(tmp_path, "--demo") as console:
        person = visitor(console)
        person.looks_right("classify-empty")
        for species in ("setosa", "virginica"):
            person.activate(person.page.get_by_role("button", name=species))
            person.press("Classify")
            expect(person.page.locator("#label")).to_have_text(species)
        expect(person.page.locator("#budget")).to_contain_text("9,998 rows left")
        person.looks_right("classify")
        person.fill(dict.fromkeys(["sepal length", "sepal width", "petal length", "petal width"], ""))
        person.press("Classify")
        person.tick("Classify it all the same")
        person.press("Classify")  # all unknown: the classes tie, so the first wins
        expect(person.page.locator("#label")).to_have_text("setosa")
        person.follow("Catalogue")
        expect(person.page.locator(".model h2")).to_have_text(["lab/iris", "lab/wine"])
        person.looks_right("catalogue")
        person.follow("Classify")
        person.looks_right("tokens")
        person.follow("Classify with lab/wine")
        person.activate(person.page.get_by_role("button", name="cultivar 2"))
        person.press("Classify")
        expect(person.page.locator("#label")).to_have_text("cultivar 2")
        person.follow("Clustering")
        person.sees("Waiting for you")
        person.page.goto(console.origin)
        person.looks_right("locked")
    assert console.process.returncode == 0
    assert list(console.temporary.iterdir()) == []
    assert not console.home.exists()
