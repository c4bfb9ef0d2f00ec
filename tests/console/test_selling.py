"""Unlisted models, the terms of a grant, and usage."""

from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from tests.console.test_publishing import WEATHER
from tests.servers import eventually


def test_an_unlisted_model_is_sold_by_the_month_and_billed(account):
    (owner, client), (user, customer) = account("sal"), account("cus")
    owner.train("forecast.csv", WEATHER)
    owner.tick("Show it only to its grantees")
    owner.press("Encrypt and publish")
    token = owner.download("Download the token")
    assert customer.models(owner="sal") == []

    today = datetime.now(UTC).date()
    owner.follow("Grant access")
    owner.fill({"User": "cus", "Rows": 5, "Last day": today - timedelta(2)})
    owner.field("These rows").select_option("monthly")
    owner.press("Grant")
    assert "over" in owner.error_at("Last day")
    owner.fill({"Last day": today + timedelta(90)})
    owner.press("Grant")
    owner.fill({"User": "cus", "Rows": 3})
    owner.field("These rows").select_option("top_up")
    owner.press("Grant")
    [grant] = client.grants("forecast")
    assert (grant.remaining_rows, grant.monthly_rows, grant.expires.date()) == (8, 5, today + timedelta(91))
    owner.sees("Renews to 5")
    owner.looks_right("grants-terms")
    owner.press("Show it to everyone")
    assert client.model("forecast").info.listed

    user.add_token(token)
    user.follow("A file")
    user.upload("Rows to classify", "rows.csv", WEATHER)
    user.press("Classify the file")
    eventually(lambda: sum(line.rows for line in client.usage()) == 2)
    for person in owner, user:
        person.follow("Usage")
        assert person.download_rows("Download as CSV")[1][1:] == [
            "sal",
            "forecast",
            "1",
            "cus",
            grant.id,
            "2",
        ]
    owner.looks_right("usage")
    owner.fill({"Last day": today - timedelta(2)})
    owner.press("Show")
    expect(owner.page.locator("h2")).to_have_text("No rows were classified")
