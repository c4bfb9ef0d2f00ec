"""A real `veilml console` process, and a person in front of Chromium."""

import csv
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import expect

PASSWORD = "correct horse battery"
WIDE, NARROW = {"width": 1200, "height": 760}, {"width": 360, "height": 740}

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
MOST_TABS = 80
PATIENCE = 1000 * float(os.environ.get("VEILML_TEST_PATIENCE", 60))

expect.set_options(timeout=PATIENCE)


def launch_chromium(playwright):
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert program, "This needs Chromium on PATH: apt-get install chromium"
    return playwright.chromium.launch(executable_path=program, args=QUIET)


class Console:
    def __init__(self, folder, *arguments):
        self.home, self.temporary, self.log = folder / "home", folder / "tmp", folder / "stderr"
        self.temporary.mkdir(exist_ok=True)
        environment = {name: value for name, value in os.environ.items() if not name.startswith("VEILML_")}
        environment |= {"VEILML_HOME": str(self.home), "TMPDIR": str(self.temporary)}
        command = [sys.executable, "-m", "veilml", "console", "--json", "--no-browser", *map(str, arguments)]
        with open(self.log, "w") as log:
            self.process = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=log)
        printed = b"".join(self.process.stdout.readline() for _ in range(3))
        assert printed, self.log.read_text()
        self.link = json.loads(printed)["url"]
        self.origin, self.secret = self.link.split("/?key=")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGTERM)
        self.process.communicate(timeout=60)


class Person:
    def __init__(self, browser, console):
        self.console, self.context = console, browser.new_context(viewport=WIDE)
        self.context.set_default_timeout(PATIENCE)
        self.faults, self.requests = [], []
        self.context.on("request", lambda request: self.requests.append(request))
        self.open_tab()

    def open_tab(self):
        self.page = self.context.new_page()
        self.page.on("dialog", lambda dialog: dialog.accept())
        self.page.on("pageerror", lambda error: self.faults.append(str(error)))
        self.page.on("console", lambda note: "Security Policy" in note.text and self.faults.append(note.text))
        self.page.goto(self.console.link)

    def activate(self, control):
        control.click()

    def enter(self, control, text):
        control.fill(text)

    def choose(self, label, option):
        self.field(label).select_option(label=option)

    def tick(self, label):
        self.page.get_by_label(label).check()

    def expand(self, summary):
        self.activate(self.page.locator("summary").filter(has_text=summary))

    def follow(self, name):
        with self.page.expect_navigation():
            self.activate(self.page.get_by_role("link", name=name, exact=True).first)
        self.page.wait_for_load_state()

    def press(self, name):
        """Press a button that sends a form, and wait for whatever work it starts."""
        with self.page.expect_navigation():
            self.activate(self.page.get_by_role("button", name=name, exact=True))
        for _ in range(2):  # the first look may fall on a page that is only half loaded
            expect(self.page.locator("[data-poll*='/activity/']")).to_have_count(0)
            self.page.wait_for_load_state()

    def field(self, label):
        return self.page.get_by_label(label, exact=True).and_(self.page.locator("input, select, textarea"))

    def fill(self, values):
        for label, value in values.items():
            self.enter(self.field(label), str(value))

    def upload(self, label, name, content):
        data = content if isinstance(content, bytes) else content.encode()
        self.pick_file(self.field(label), {"name": name, "mimeType": "text/plain", "buffer": data})

    def pick_file(self, control, file):
        control.set_input_files(file)

    def download(self, name):
        with self.page.expect_download() as download:
            self.activate(self.page.get_by_text(name, exact=True))
        return Path(download.value.path()).read_bytes()

    def download_rows(self, name):
        return list(csv.reader(self.download(name).decode("utf-8-sig").splitlines()))

    def error_at(self, label):
        """The error that a screen reader would give for this field."""
        expect(self.field(label)).to_have_attribute("aria-invalid", "true")
        return self.page.locator(f"#{self.field(label).get_attribute('aria-describedby')}").inner_text()

    def sees(self, text):
        expect(self.page.locator("main")).to_contain_text(text)

    def register(self, name):
        self.follow("Register")
        self.fill({"Account name": name, "Password": PASSWORD, "Password again": PASSWORD})
        self.press("Register")
        expect(self.page.locator("h1")).to_have_text("Catalogue")
        return self

    def log_in(self, name=None, password=PASSWORD):
        self.fill({"Account name": name} if name else {})
        self.fill({"Password": password})
        self.press("Log in")
        return self

    def alert(self):
        return self.page.get_by_role("alert").first.inner_text()

    def train(self, name, content):
        """From a table to its review."""
        self.follow("Publish")
        self.upload("Model or table", name, content)
        self.press("Continue")
        self.press("Train")

    def add_token(self, token):
        self.follow("Classify")
        self.upload("Token file", "model.token", token)
        self.press("Add the token")

    def looks_right(self, name):
        """Nothing spills out of a narrow window, and every control has a name."""
        self.page.wait_for_load_state()
        assert self.page.evaluate(_UNNAMED) == []
        folder = os.environ.get("VEILML_SCREENSHOTS")
        for width, size in (("narrow", NARROW), ("wide", WIDE)):
            self.page.set_viewport_size(size)
            for scheme in ("dark", "light") if folder else ():
                self.page.emulate_media(color_scheme=scheme)
                self.page.screenshot(path=f"{folder}/{name}-{width}-{scheme}.png", full_page=True)
            assert self.page.evaluate("document.documentElement.scrollWidth") <= size["width"], name


class KeyboardPerson(Person):
    """Uses no mouse: a control must be within reach of the Tab key, and show that it has the focus."""

    def reach(self, control):
        element = control.element_handle()
        for _ in range(MOST_TABS):
            state = element.evaluate(_FOCUS)
            if state == "here":
                assert element.evaluate(_OUTLINED)
                return
            self.page.keyboard.press("Tab" if state == "ahead" else "Shift+Tab")
        raise AssertionError(f"The Tab key does not reach {control}")

    def activate(self, control):
        self.reach(control)
        self.page.keyboard.press("Enter")

    def enter(self, control, text):
        self.reach(control)
        self.page.keyboard.press("Control+A")
        self.page.keyboard.press("Delete")
        self.page.keyboard.insert_text(text)

    def choose(self, label, option):
        self.reach(self.field(label))
        self.page.keyboard.type(option)

    def tick(self, label):
        control = self.page.get_by_label(label)
        is_radio = control.get_attribute("type") == "radio"
        self.reach(
            self.page.locator(f"[name={control.get_attribute('name')}]:checked") if is_radio else control
        )
        while not control.is_checked():
            self.page.keyboard.press("ArrowDown" if is_radio else "Space")

    def pick_file(self, control, file):
        self.reach(control)
        control.set_input_files(file)  # the dialog is the system's


_FOCUS = """one => {
    if (one === document.activeElement) return "here";
    const place = document.activeElement.compareDocumentPosition(one);
    return place & Node.DOCUMENT_POSITION_FOLLOWING ? "ahead" : "behind";
}"""
_OUTLINED = """one => getComputedStyle(one.closest(".drop") ?? one).outlineStyle !== "none" """
_UNNAMED = """[...document.querySelectorAll("input:not([type=hidden]), select, textarea")]
    .filter((control) => !control.labels.length && !control.ariaLabel).map((control) => control.name)"""
