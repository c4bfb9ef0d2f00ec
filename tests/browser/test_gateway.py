"""The gateway, called without a browser."""

import http.client
import json
import shutil
import ssl
import struct
from contextlib import closing

import pytest

import veilml
from veilml_common.origins import parse_origins
from veilml_core.errors import InputError
from veilml_protos import model_store_pb2
from veilml_services.gateway.certificate import Certificate
from veilml_services.gateway.forwarding import STORE_CALLS
from veilml_services.initialise import initialise

STORE = "/veilml.v1.ModelStoreService"


def post(stack, path, origin, body=b"", method="POST", context=None, **headers):
    address = stack.processes["gateway"].address
    connection = (
        http.client.HTTPSConnection(address, context=context)
        if context
        else http.client.HTTPConnection(address)
    )
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    with closing(connection):
        headers = {"content-type": "application/proto", **({"origin": origin} if origin else {}), **headers}
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        return response, response.read()


def test_only_a_listed_origin_is_served(cloud, origin):
    response, body = post(cloud, f"{STORE}/Describe", origin)
    assert response.headers["access-control-allow-origin"] == origin
    assert model_store_pb2.DescribeResponse.FromString(body).runner_address == ",".join(
        cloud.runner_addresses
    )
    for other in (None, "null", f"{origin}0", origin.replace("http", "https"), "http://localhost"):
        response, _ = post(cloud, f"{STORE}/Describe", other)
        assert (response.status, response.headers["access-control-allow-origin"]) == (403, None)
        preflight, _ = post(
            cloud, f"{STORE}/Describe", other, method="OPTIONS", access_control_request_method="POST"
        )
        assert preflight.status >= 400
        assert preflight.headers["access-control-allow-origin"] is None


def test_a_page_cannot_change_an_account_or_a_model(cloud, origin):
    login = cloud.connect().register("shared", "a long password")
    (service,) = model_store_pb2.DESCRIPTOR.services_by_name.values()
    for method in service.methods:
        if method.name not in STORE_CALLS:
            response, _ = post(
                cloud, f"{STORE}/{method.name}", origin, authorization=f"Bearer {login.credential}"
            )
            assert response.status == (404 if method.client_streaming else 403), method.name
    assert (
        post(cloud, f"{STORE}/ListModels", origin, authorization=f"Bearer {login.credential}")[0].status
        == 200
    )
    assert post(cloud, "/veilml.v1.StoreInternalService/Authorize", origin)[0].status == 404


def test_it_speaks_grpc_web_too(cloud, origin):
    _, body = post(cloud, f"{STORE}/Describe", origin, bytes(5), content_type="application/grpc-web+proto")
    _, length = struct.unpack_from(">BI", body)
    assert model_store_pb2.DescribeResponse.FromString(body[5 : 5 + length]).runner_address
    assert b"grpc-status: 0" in body[5 + length :]


def test_bad_requests_get_clear_errors(cloud, origin):
    def code(body, **headers):
        return json.loads(post(cloud, f"{STORE}/ListModels", origin, body, **headers)[1])["code"]

    login = cloud.connect().register("careless", "a long password")
    assert code(b"") == "unauthenticated"
    assert code(b"", authorization="Bearer é".encode()) == "unauthenticated"
    assert code(b"\xff", authorization=f"Bearer {login.credential}") == "invalid_argument"
    assert code(bytes((16 << 20) + 1)) == "resource_exhausted"


def test_https_and_a_request_that_stalls():
    origin, settings = "https://www.example.org", {"https": True, "stall_seconds": 2}
    with veilml.local_stack(redis=False, origins=[origin], settings=settings) as stack:
        context = ssl.create_default_context(cafile=stack.ca_file)
        assert post(stack, f"{STORE}/Describe", origin, context=context)[0].status == 200
        _, body = post(stack, f"{STORE}/Describe", origin, context=context, content_length="10")
        assert json.loads(body)["code"] == "canceled"


def test_a_renewed_certificate_is_shown_and_a_broken_one_is_not(tmp_path):
    for name in ("old", "new"):
        list(initialise(tmp_path / name, servers=["gateway"]))
    folder = tmp_path / "old/gateway"
    certificate = Certificate(folder)

    def shake_hands(authority):
        to_server, to_client = ssl.MemoryBIO(), ssl.MemoryBIO()
        trusting = ssl.create_default_context(cafile=tmp_path / authority / "ca.crt")
        client = trusting.wrap_bio(to_client, to_server, server_hostname="127.0.0.1")
        server = certificate.context.wrap_bio(to_server, to_client, server_side=True)
        for side in (client, server):
            with pytest.raises(ssl.SSLWantReadError):
                side.do_handshake()
        client.do_handshake()

    shutil.copy(tmp_path / "new/gateway/tls.crt", folder)
    with pytest.raises(InputError):
        certificate.reload()
    shake_hands("old")
    shutil.copy(tmp_path / "new/gateway/tls.key", folder)
    certificate.reload()
    shake_hands("new")


def test_origins_are_read_as_people_write_them():
    text = " HTTPS://WWW.Example.org:443/, http://localhost:8000 https://bücher.example,"
    assert parse_origins(text) == [
        "https://www.example.org",
        "http://localhost:8000",
        "https://xn--bcher-kva.example",
    ]


@pytest.mark.parametrize(
    "text", ["", "*", "null", "example.org", "https://*.example.org", "https://example.org/form", "file:///a"]
)
def test_what_is_not_an_origin_is_refused(text):
    with pytest.raises(InputError):
        parse_origins(text)
