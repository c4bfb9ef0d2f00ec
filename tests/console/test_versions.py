"""What users see as an owner publishes and deletes versions."""

import pandas as pd
from playwright.sync_api import expect

import veilml
from tests.console.driving import NARROW


def weather(answer, *columns):
    """A model that takes a grey sky to `answer`, and blue to a hat."""
    table = {name: ["calm", "calm"] for name in columns} | {"sky": ["grey", "blue"], "take": [answer, "hat"]}
    return veilml.train(pd.DataFrame(table), "take")


def classify_grey(person):
    person.choose("sky", "grey")
    person.press("Classify")


def test_a_user_is_told_what_was_deleted_and_what_they_use_now(account):
    (owner, client), (user, _) = account("dora"), account("dirk")
    token = client.publish(weather("umbrella"), "weather")
    client.publish(weather("raincoat"), "weather", token=token, breaking=True)
    client.grant("weather", "dirk", 10)
    user.add_token(token.export_secret())

    owner.page.reload()
    owner.follow("dora/weather")
    owner.follow("Grants and usage")
    owner.press("Delete version 2")
    owner.sees("Holders of its token go back to version 1")
    classify_grey(user)
    assert "deleted version 2. You now use version 1" in user.alert()
    user.press("Classify")
    expect(user.page.locator("#label")).to_have_text("umbrella")

    owner.press("Delete model")
    owner.sees("Its grants have ended")
    assert client.models(owner="dora") == []
    user.press("Classify")
    assert "deleted version 1 of dora/weather" in user.alert()
    user.follow("Classify")
    user.sees("The owner has deleted every version that this token opens")
    user.looks_right("tokens-deleted")


def test_an_answer_stands_only_beside_its_own_input(account, vendor):
    user, _ = account("otto")
    token = vendor.publish(weather("umbrella"), "old-results")
    vendor.grant("old-results", "otto", 10)
    user.add_token(token.export_secret())
    user.press("Classify")
    assert "would still cost a row" in user.alert()
    expect(user.page.locator("#budget")).to_contain_text("10 rows left")

    classify_grey(user)
    result = user.page.url
    user.choose("sky", "blue")
    expect(user.page.locator("#label")).to_be_hidden()
    user.sees("You have changed the input")

    vendor.delete("old-results")
    vendor.publish(weather("umbrella"), "old-results", token=token, breaking=True)
    vendor.publish(weather("raincoat", "wind"), "old-results", token=token, breaking=True)
    vendor.grant("old-results", "otto", 10)
    user.page.goto(result)
    expect(user.field("wind")).to_have_value("")
    expect(user.page.locator("#label")).to_have_text("umbrella")
    expect(user.page.locator("#asked > *")).to_have_text(["sky", "grey"])
    user.looks_right("classify-old-result")


def test_each_versions_page_classifies_with_a_version_that_it_names(account, vendor):
    user, _ = account("vince")
    token = vendor.publish(weather("umbrella"), "versions")
    vendor.publish(weather("raincoat"), "versions", token=token, breaking=True)
    vendor.publish(weather("boat"), "versions")
    vendor.grant("versions", "vince", 10)
    user.add_token(token.export_secret())
    for version, answer in (2, "raincoat"), (1, "umbrella"):
        user.follow("Catalogue")
        user.follow("vendor/versions")
        if version == 1:
            user.follow("1")
        user.follow(f"Classify with version {version}")
        classify_grey(user)
        expect(user.page.locator("#label")).to_have_text(answer)


def test_activity_follows_the_work_and_tells_rows_apart(account, vendor):
    user, _ = account("ada")
    token = vendor.publish(weather("umbrella"), "activity")
    vendor.grant("activity", "ada", 10)
    user.follow("Activity")
    activity = user.page
    user.open_tab()
    user.add_token(token.export_secret())
    for sky in "grey", "blue":
        user.choose("sky", sky)
        user.press("Classify")
    expect(activity.locator("tbody th")).to_contain_text(["“blue”", "“grey”"])
    expect(activity.locator("tbody td:last-child")).to_have_text(["hat", "umbrella"])

    user.follow("Publish")
    form = {"csrf": user.page.locator("[name=csrf]").first.input_value()}
    form["source"] = {"name": "broken.json", "mimeType": "text/plain", "buffer": b"{"}
    for _ in range(23):
        user.context.request.post(user.page.url, multipart=form, headers={"Origin": user.console.origin})
    expect(activity.locator("main")).to_contain_text("2 older entries are gone")
    expect(activity.locator("main")).to_contain_text("umbrella")


def test_a_catalogue_page_past_the_end_shows_the_last_one(account, vendor):
    user, _ = account("paige")
    vendor.publish(weather("umbrella"), "paged")
    user.page.goto(user.page.url + "?first=4800")
    user.sees("vendor/paged")


def test_a_long_feature_name_wraps_only_between_its_words(account, vendor):
    user, _ = account("wren")
    name = "mean_concave_points_of_the_largest_nucleus"
    token = vendor.publish(weather("umbrella", name), "names")
    vendor.grant("names", "wren", 1)
    user.add_token(token.export_secret())
    lines_of_each_word = """name => [...name.childNodes].filter((node) => node.data).map((word) => {
        const range = new Range();
        range.selectNode(word);
        return range.getClientRects().length;
    })"""
    user.page.set_viewport_size(NARROW)
    assert user.page.locator("label", has_text=name).evaluate(lines_of_each_word) == [1] * 7
    user.follow("About version 1")
    assert user.page.locator("th bdi", has_text=name).evaluate(lines_of_each_word) == [1] * 7
