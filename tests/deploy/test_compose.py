import os

import veilml
from tests.deploy import journeys
from tests.deploy.compose import Compose, read_project
from tests.deploy.tools import SERVICES

TLS = {"ca.crt", "tls.crt", "tls.key"}
FILES = ("compose.yaml",)


def connect(compose, **login):
    ca_file = compose.containers["model-store"].volumes["/secrets"] / "ca.crt"
    return veilml.connect(compose.from_outside("localhost", 7440), ca_file, **login)


def test_it_classifies_and_keeps_everything_over_a_restart_and_a_rotation(compose):
    with connect(compose) as client:
        client.register("alice", journeys.PASSWORD)
        token = journeys.publish(client)
        journeys.assert_classifies(client, token)
    compose.execute(compose.containers["key-holder"], ["veilml-service", "rotate-key"])
    compose.down()
    compose.up()
    with connect(compose, account="alice", password=journeys.PASSWORD) as client:
        journeys.assert_classifies(client, token)


def test_each_container_has_only_its_own_secrets(compose):
    seen = {
        name: {file.name for file in container.volumes["/secrets"].iterdir()}
        for name, container in compose.containers.items()
        if "/secrets" in container.volumes
    }
    assert seen == {
        "model-store": TLS | {"database-password"},
        "key-holder": TLS,
        "protocol-runner": TLS | {"redis-password"},
        "redis": TLS | {"redis-password", "password.conf"},
        "postgres": TLS | {"database-password"},
        "grafana": {"grafana-password"},
    }
    for name in seen:
        user = int(compose.services[name].get("user", "10001").partition(":")[0])
        for file in compose.containers[name].volumes["/secrets"].iterdir():
            assert file.stat().st_mode & 0o077 == 0
            assert compose.owners[file] == (os.geteuid() or user)


def test_no_volume_is_shared_except_with_init():
    users = {}
    for name, service in read_project(*FILES).items():
        for mount in service["volumes"]:
            if mount["type"] == "volume":
                users.setdefault(mount["source"], set()).add(name)
    assert users["keys"] == {"key-holder"}
    assert users["authority"] == {"init"}
    assert all(len({name for name in names if not name.endswith("init")}) <= 1 for names in users.values())


def test_containers_are_confined_and_ports_are_on_loopback():
    for name, service in read_project(*FILES).items():
        assert service["read_only"] and service["cap_drop"] == ["ALL"]
        if name.endswith("init"):
            assert service["network_mode"] == "none"
        else:
            assert not service.get("user", "").startswith("0") and "cap_add" not in service
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))


def test_a_public_host_opens_only_the_two_client_ports():
    services = read_project(*FILES, VEILML_HOST="ml.example.org", VEILML_BIND="0.0.0.0")
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port["published"] for port in ports if port["host_ip"] != "127.0.0.1"} == {"7440", "7443"}
    assert services["model-store"]["environment"]["VEILML_RUNNER_ADDRESS"] == "ml.example.org:7443"


def test_certificates_bear_the_names_that_callers_use(image):
    with Compose(image, "compose.yaml", VEILML_HOST="ml.example.org") as project:
        project.execute(project.containers["init"])
        for name in (*SERVICES, "redis", "postgres"):
            names = journeys.names_in((project.volume(f"{name}-secrets") / "tls.crt").read_bytes())
            assert name in names
            assert ("ml.example.org" in names) == (name in ("model-store", "protocol-runner"))
