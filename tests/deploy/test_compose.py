import os
import shutil

import pytest

from tests.deploy import journeys
from tests.deploy.compose import PEERED, Compose, read_project
from tests.deploy.tools import SERVICES, run

TLS = {"ca.crt", "tls.crt", "tls.key"}


@pytest.fixture
def compose(image):
    with Compose(image, "compose.yaml") as project:
        project.up()
        yield project


def test_it_classifies_after_a_rotation_a_restart_and_a_restore(compose, image):
    with compose.connect() as client:
        client.register("alice", journeys.PASSWORD)
        token = journeys.publish(client)
        journeys.assert_classifies(client, token)
    compose.execute(compose.containers["key-holder"], ["veilml-service", "rotate-key"])
    compose.down()
    compose.up()
    with compose.connect(account="alice", password=journeys.PASSWORD) as client:
        journeys.assert_classifies(client, token)

    backup = compose.folder / "backup.gz"
    compose.execute(compose.containers["model-store"], ["veilml-service", "backup", str(backup)])
    with Compose(image, "compose.yaml") as empty:
        shutil.copy(compose.volume("keys") / "keys.json", empty.volume("keys"))
        empty.up("postgres")
        empty.execute(empty.containers["model-store"], ["veilml-service", "restore", str(backup)])
        empty.up()
        with empty.connect(account="alice", password=journeys.PASSWORD) as client:
            journeys.assert_classifies(client, token)


def test_the_peer_file_runs_a_clustering_job(peered):
    journeys.assert_clusters(peered)


def test_the_browser_file_runs_the_gateway(image, tmp_path):
    run("veilml-service", "init", tmp_path, "--certificate", "site", env={"PATH": image.path})
    files = "compose.yaml", "compose.browser.yaml"
    with Compose(image, *files, VEILML_ALLOWED_ORIGINS=journeys.ORIGIN) as project:
        gateway, service = project.containers["gateway"], project.services["gateway"]
        gateway.files["/public-tls"] = tmp_path / "site"
        project.up()
        journeys.assert_serves_pages(project.from_outside("localhost", 7445), tmp_path / "ca.crt")
        assert {file.name for file in gateway.volumes["/secrets"].iterdir()} == TLS
        assert project.owners[gateway.volumes["/secrets"] / "tls.key"] == (os.geteuid() or 10001)
        assert (list(gateway.volumes), list(service["networks"])) == (["/secrets"], ["public"])
        assert service["read_only"] and service["cap_drop"] == ["ALL"]


def test_each_container_has_only_its_own_secrets(peered):
    expected = {
        "model-store": TLS | {"database-password"},
        "key-holder": TLS,
        "protocol-runner": TLS
        | {"redis-password", "ray-token", "ray-ca.pem", "ray-client.pem", "ray-client.key"},
        "redis": TLS | {"redis-password", "password.conf"},
        "postgres": TLS | {"database-password"},
        "grafana": {"grafana-password"},
    }
    for name, container in peered.containers.items():
        if name.endswith(("init", "prometheus")):
            continue
        files = list(container.volumes["/secrets"].iterdir())
        assert {file.name for file in files} == expected[name.removeprefix("peer-")]
        user = int(peered.services[name].get("user", "10001").partition(":")[0])
        for file in files:
            assert file.stat().st_mode & 0o077 == 0
            assert peered.owners[file] == (os.geteuid() or user)


def test_no_volume_is_shared_except_with_init():
    users = {}
    for name, service in read_project(*PEERED).items():
        for mount in service["volumes"]:
            if mount["type"] == "volume":
                users.setdefault(mount["source"], set()).add(name)
    for side in ("", "peer-"):
        assert users[f"{side}keys"] == {f"{side}key-holder"}
        assert users[f"{side}authority"] == {f"{side}init"}
    assert all(len({name for name in names if not name.endswith("init")}) <= 1 for names in users.values())


def test_containers_are_confined_and_ports_are_on_loopback():
    for name, service in read_project(*PEERED).items():
        assert service["read_only"] and service["cap_drop"] == ["ALL"]
        if name.endswith("init"):
            assert service["network_mode"] == "none"
        else:
            assert not service.get("user", "").startswith("0") and "cap_add" not in service
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))


def test_a_public_host_opens_only_the_two_client_ports():
    services = read_project("compose.yaml", VEILML_HOST="ml.example.org", VEILML_BIND="0.0.0.0")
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


def test_a_remote_peer_gets_the_settings_of_the_local_one():
    given = {
        "VEILML_DEPLOYMENT_NAME": "a",
        "VEILML_PEERS": "b=b.example:7440",
        "VEILML_PEER_RUNNERS": "b=b.example:7444",
    }
    remote, local = read_project("compose.yaml", "compose.remote-peer.yaml", **given), read_project(*PEERED)
    for name in SERVICES:
        assert remote[name]["environment"] == {
            variable: given.get(variable, value) for variable, value in local[name]["environment"].items()
        }
    assert 7444 in [port["target"] for port in remote["protocol-runner"]["ports"]]
