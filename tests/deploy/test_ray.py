"""The Ray cluster of the compose profile and of the Kubernetes component."""

import json

import pytest

from tests.deploy import journeys
from tests.deploy.compose import PEERED, Compose, read_project
from tests.deploy.kubernetes import DRY_RUN, OUTSIDE, Manifests, Pods, pods_of
from tests.deploy.ray_nodes import DEFINITION, HEAD, keep_on_loopback
from tests.scale.clusters import ON_LOOPBACK
from tests.servers import eventually
from veilml.local.processes import HOST

PROFILE = {"COMPOSE_PROFILES": "ray", "VEILML_RAY_ADDRESS": "ray://ray-head:10001", "VEILML_RAY_CPUS": "2"}
WORKERS = ("ray-a", "ray-b")
LOAD_IDENTITY = """
from veilml_services.common.tls import Identity
from veilml_services.settings import WorkerSettings
Identity.load(WorkerSettings.load().tls_dir, "protocol-runner")
"""
# Prints the status with which the head answers a call of Ray's client.
KNOCK = """
import os, grpc
from ray._private.grpc_utils import init_grpc_channel
from ray.core.generated import ray_client_pb2 as pb, ray_client_pb2_grpc as stubs
channel = init_grpc_channel(os.environ["VEILML_RAY_ADDRESS"].removeprefix("ray://"))
ping = pb.ClusterInfoRequest(type=pb.ClusterInfoType.PING)
try:
    stubs.RayletDriverStub(channel).ClusterInfo(ping, timeout=30)
    print("OK")
except grpc.RpcError as error:
    print(error.code().name)
"""


@pytest.fixture(scope="module")
def ray_image(image):
    image.add_extra("ray")
    return image


@pytest.fixture(scope="module")
def manifests():
    return Manifests("production-ray")


def assert_strangers_are_refused(machine, runner):
    def knock(**changes):
        own, runner.environment = runner.environment, runner.environment | changes
        try:
            return machine.execute(runner, ["python", "-c", KNOCK]).strip()
        finally:
            runner.environment = own

    eventually(lambda: knock() == "OK", 120)
    assert knock(RAY_AUTH_TOKEN="another token") == "UNAUTHENTICATED"
    assert knock(RAY_USE_TLS="0") == "UNAVAILABLE"
    deployments_own = {"RAY_TLS_SERVER_CERT": "/secrets/tls.crt", "RAY_TLS_SERVER_KEY": "/secrets/tls.key"}
    assert knock(**deployments_own) == "UNAVAILABLE"


def test_the_compose_profile_runs_a_job_on_ray(ray_image):
    with Compose(ray_image, *PEERED, **PROFILE) as project:
        node, runner = project.containers["ray"], project.containers["protocol-runner"]
        assert (
            runner.image == node.image
            and not project.containers["peer-protocol-runner"].environment["VEILML_RAY_ADDRESS"]
        )
        assert "peering" in project.services[node.environment["VEILML_WORKER_HOST"]]["networks"]
        node.volumes["/tmp"] = project.volume("ray-scratch")
        node.environment |= {"NODE_NAME": HOST, "VEILML_WORKER_HOST": HOST, "VEILML_WORKER_PORTS": ""}
        node.check[-1] = node.check[-1].replace(HOST, "0.0.0.0")  # which stands for the container itself
        keep_on_loopback(project, node)
        runner.environment |= ON_LOOPBACK
        project.up()
        assert_strangers_are_refused(project, runner)
        journeys.assert_clusters(project)
        eventually(lambda: "worker ended" in project.processes["protocol-runner"].log())


def test_ray_is_off_without_the_profile_and_confined_with_it():
    plain = read_project("compose.yaml")
    assert "ray" not in plain and plain["protocol-runner"]["image"] == plain["model-store"]["image"]
    peer = {"VEILML_DEPLOYMENT_NAME": "a", "VEILML_PEERS": "b=b:7440", "VEILML_PEER_RUNNERS": "b=b:7444"}
    node = read_project("compose.yaml", "compose.remote-peer.yaml", **PROFILE, **peer)["ray"]
    assert node["read_only"] and node["cap_drop"] == ["ALL"] and node["tmpfs"] == ["/tmp"]
    assert all(mount["read_only"] for mount in node["volumes"])
    first, last = map(int, node["environment"]["VEILML_WORKER_PORTS"].split("-"))
    assert [port["target"] for port in node["ports"]] == list(range(first, last + 1))


def test_the_api_server_accepts_the_component_and_its_pods(api, manifests):
    api.kubectl("apply", "-f", "-", input=json.dumps(DEFINITION))
    api.kubectl("wait", "--for=condition=Established", "crd/rayclusters.ray.io")
    assert "raycluster.ray.io/ray created" in api.kubectl(*DRY_RUN, input=manifests.text)
    for pod in pods_of(manifests):
        api.kubectl(*DRY_RUN, input=json.dumps(pod))
        for container in (*pod["spec"]["containers"], *pod["spec"].get("initContainers", [])):
            assert container["image"].startswith("images.example.org/")


def test_the_head_admits_only_its_workers_and_the_runner(api, ray_image, manifests):
    """No worker joins: Ray keeps to loopback only as a single node."""
    with Pods(ray_image, manifests, api.secrets()) as pods:
        head, worker = pods.prepare(HEAD), pods.prepare(WORKERS[0])
        for node in (head, worker):
            files = {file.name for volume in node.volumes.values() for file in volume.iterdir()}
            assert not files & {"ca.key", "redis-password"}
        assert "/secrets" not in head.volumes
        keep_on_loopback(pods, head)
        pods.start(head)
        pods.wait_until_healthy(head)

        worker.verbatim |= ON_LOOPBACK
        pods.execute(worker, ["ray", "health-check", "--address", "ray-head-svc:6379"])  # as KubeRay does
        pods.execute(worker, ["python", "-c", LOAD_IDENTITY])
        runner = pods.prepare("protocol-runner", only=("VEILML_RAY_", "RAY_"))
        runner.verbatim |= ON_LOOPBACK
        assert_strangers_are_refused(pods, runner)


def test_who_reaches_what(manifests):
    callers = {name: name for name in (*manifests.pods, "stranger")} | {"outside": OUTSIDE}

    def reaching(target, port):
        return {name for name, caller in callers.items() if manifests.allows(caller, target, port)}

    nodes = {HEAD, *WORKERS}
    assert reaching(HEAD, 10001) == nodes | {"protocol-runner"}
    assert reaching(HEAD, 6379) == reaching(HEAD, 7460) == reaching("ray-a", 10002) == nodes
    assert reaching("model-store", 7441) == {"protocol-runner", "key-holder", *WORKERS}
    assert reaching("key-holder", 7442) == {"protocol-runner"}
    assert "outside" in reaching("ray-a", 7460)
    assert {name for name in manifests.pods if manifests.allows(name, OUTSIDE, 7467)} == {
        "protocol-runner",
        *WORKERS,
    }
    assert not any(manifests.allows(name, OUTSIDE, port) for name in nodes for port in (80, 443, 5432, 6379))


def test_each_worker_port_leads_to_one_pod_and_no_pod_can_write_to_a_disk(manifests):
    offered = {
        port["targetPort"]: port["port"] for port in manifests.all("Service")["ray-workers"]["spec"]["ports"]
    }
    for name in (HEAD, *WORKERS):
        spec = manifests.pods[name]["spec"]
        (container,) = spec["containers"]
        assert container["securityContext"]["readOnlyRootFilesystem"]
        for volume in spec["volumes"]:
            assert "secret" in volume or "configMap" in volume or volume["emptyDir"]["medium"] == "Memory"
        if name != HEAD:
            first, last = map(int, manifests.environment(container)["VEILML_WORKER_PORTS"].split("-"))
            assert [offered.pop(port["name"]) for port in container["ports"]] == list(range(first, last + 1))
            assert f"--num-cpus={last + 1 - first}" in container["args"]
    assert not offered
