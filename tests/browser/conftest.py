import json
import secrets

import pytest

import veilml
from tests.browser.site import chromium, serve_site

OPEN = """async ([gateway, token, options]) => {
  const { connect } = await import("./veilml.js");
  globalThis.client = await connect(gateway, options);
  globalThis.classifier = await client.classifier(token);
}"""


@pytest.fixture(scope="session")
def site_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("site")


@pytest.fixture(scope="session")
def origin(site_folder):
    with serve_site(site_folder) as served:
        yield served


@pytest.fixture(scope="session")
def cloud(origin):
    with veilml.local_stack(runners=2, origins=[origin]) as stack:
        yield stack


@pytest.fixture(scope="module")  # a thread can run one Playwright, and the console's tests start their own
def browser():
    with chromium() as running:
        yield running


class Vendor:
    """An owner, the account that its site's visitors share, and one visitor's page."""

    def __init__(self, cloud, page, folder):
        self.cloud, self.page, self.folder = cloud, page, folder
        self.owner, self.name = cloud.register(f"o{secrets.token_hex(6)}"), f"v{secrets.token_hex(6)}"
        self.python = cloud.connect()
        self.python.register(self.name, "a long password")
        self.credential = self.python.create_key("site", scopes=["classify"]).secret
        self.token = folder / "model.token"

    def publish(self, model, rows=10**6):
        self.token.unlink(missing_ok=True)
        self.owner.publish(model, name="model", token=self.token)
        self.owner.grant("model", self.name, rows=rows)
        settings = {"gateway": self.cloud.gateway_url, "credential": self.credential}
        (self.folder / "settings.json").write_text(json.dumps(settings))

    def attempt(self, script, operand=None):
        """The result of a function on the page, or the fields of its error."""
        fields = "({ name, reason, message, hint, labels })"
        return self.page.evaluate(
            f"(operand) => (async () => ({script})(operand))().catch({fields} => {fields})", operand
        )

    def open(self, gateway=None, **options):
        options = {"credential": self.credential, **options}
        return self.attempt(OPEN, [gateway or self.cloud.gateway_url, self.token.read_text(), options])

    def predict(self, rows):
        return self.attempt("(rows) => classifier.predict(rows)", rows)

    def used_rows(self):
        self.attempt("() => classifier.close()")
        (grant,) = self.owner.grants("model")
        return grant.used_rows


@pytest.fixture
def vendor(browser, cloud, origin, site_folder):
    with browser.new_context() as context:
        page, faults = context.new_page(), []
        page.on("pageerror", faults.append)
        page.goto(f"{origin}/blank.html")
        yield Vendor(cloud, page, site_folder)
        assert faults == []
