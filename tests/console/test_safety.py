"""The guards, against the console that the tests start."""

import socket
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import urlsplit

import psutil
import pytest
from playwright.sync_api import expect

from veilml.console.app import MAX_REQUEST_BYTES
from veilml.console.uploads import MAX_UPLOAD_BYTES


def send(console, method, path, headers=None, body=None):
    connection = HTTPConnection(urlsplit(console.origin).netloc, timeout=30)
    form = {"Content-Type": "application/x-www-form-urlencoded"} if body else {}
    connection.request(method, path, body, form | (headers or {}))
    response = connection.getresponse()
    response.text = response.read().decode()
    connection.close()
    return response


@pytest.fixture
def admitted(console):
    """The pages' path, a cookie for it, and the forms' token."""
    response = send(console, "GET", f"/?key={console.secret}")
    prefix = response.headers["Location"].removesuffix("/enter")
    cookie = {"Cookie": response.headers["Set-Cookie"].split(";")[0]}
    page = send(console, "GET", f"{prefix}/login", cookie)
    cookie["Cookie"] += f"; {page.headers['Set-Cookie'].split(';')[0]}"
    return prefix, cookie, page.text.split('name="csrf" value="')[1].split('"')[0]


def test_it_listens_on_loopback_only(console):
    sockets = psutil.Process(console.process.pid).net_connections()
    assert [one.laddr.ip for one in sockets if one.status == psutil.CONN_LISTEN] == ["127.0.0.1"]


def test_a_request_without_the_secret_is_refused(console, admitted):
    prefix, cookie, _ = admitted
    attempts = [(path, {}) for path in ("/", "/?key=wrong", "/?key=%C3%A9", f"{prefix}/login", prefix)]
    attempts += [(f"{prefix}/login", {"Cookie": "veilml_pass=guess"}), ("/login", cookie), ("/", cookie)]
    for path, headers in attempts:
        response = send(console, "GET", path, headers)
        assert response.status == 403, path
        assert prefix not in response.text
        assert "default-src 'none'" in response.headers["Content-Security-Policy"]


def test_another_host_name_is_refused_even_with_the_secret(console, admitted):
    prefix, cookie, _ = admitted
    host = {"Host": f"rebound.example:{urlsplit(console.origin).port}"}
    assert send(console, "GET", f"/?key={console.secret}", host).status == 403
    assert send(console, "GET", f"{prefix}/login", host | cookie).status == 403


def test_a_form_needs_the_right_origin_and_its_token(console, admitted):
    prefix, cookie, csrf = admitted

    def status(origin, body):
        return send(console, "POST", f"{prefix}/login", cookie | origin, body).status

    own = {"Origin": console.origin}
    assert status(own, f"csrf={csrf}") == 422  # let in, and found empty
    assert status(own, "csrf=wrong") == status(own, "name=x") == 403
    for origin in ({}, {"Origin": "null"}, {"Origin": "http://127.0.0.1:1"}):
        assert status(origin, f"csrf={csrf}") == 403


def test_an_upload_past_the_limit_is_refused_unread(console, visitor, tmp_path):
    address = urlsplit(console.origin)
    with socket.create_connection((address.hostname, address.port), 30) as connection:
        connection.sendall(f"POST / HTTP/1.1\r\nContent-Length: {MAX_REQUEST_BYTES + 1}\r\n\r\n".encode())
        assert b" 413 " in connection.recv(100)
    with open(tmp_path / "huge.csv", "wb") as file:
        file.truncate(MAX_UPLOAD_BYTES + 1)
    person = visitor().register("hugo")
    person.follow("Evaluate")
    person.field("Labelled table").set_input_files(tmp_path / "huge.csv")
    person.sees("takes up to 512 MiB")


def test_nothing_secret_reaches_the_address_bar_or_another_port(console, browser):
    heard = []

    class Neighbour(BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append(self.headers)
            self.send_error(404)

    with ThreadingHTTPServer(("127.0.0.1", 0), Neighbour) as server, browser.new_context() as context:
        Thread(target=server.serve_forever, daemon=True).start()
        page, elsewhere = context.new_page(), f"http://127.0.0.1:{server.server_port}/"
        page.goto(console.link)
        assert console.secret not in page.url + page.content() + page.evaluate("document.referrer")
        with page.expect_navigation():
            page.evaluate("(address) => { location.href = address }", elsewhere)
        server.shutdown()
        page.goto(console.origin)
        expect(page.locator("main")).to_contain_text("lacks the console's secret")
    assert heard
    assert not any("Cookie" in headers or "Referer" in headers for headers in heard)


def test_a_form_from_before_a_change_of_account_does_nothing(visitor):
    person = visitor().register("first")
    stale = person.context.new_page()
    stale.goto(person.page.url + "publish")
    person.activate(person.page.locator(".account summary"))
    person.follow("Use another account")
    person.register("second")
    stale.get_by_role("button", name="Continue").click()
    expect(stale.get_by_role("alert")).to_contain_text("out of date")
    person.page = stale
    person.looks_right("error")
