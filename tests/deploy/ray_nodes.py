"""Ray's nodes as the manifests start them, but on loopback alone and on free ports."""

import copy

from tests.scale.clusters import ON_LOOPBACK
from veilml.local.processes import HOST

HEAD = "ray-head"
# Enough of KubeRay's definition for the API server to take a RayCluster. It checks none of its fields.
DEFINITION = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "rayclusters.ray.io"},
    "spec": {
        "group": "ray.io",
        "scope": "Namespaced",
        "names": {"plural": "rayclusters", "kind": "RayCluster"},
        "versions": [
            {
                "name": "v1",
                "served": True,
                "storage": True,
                "schema": {
                    "openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
                },
            }
        ],
    },
}


def pods_of_cluster(cluster):
    """The pod templates of a RayCluster, with the labels and the command that KubeRay would add."""
    name, spec = cluster["metadata"]["name"], cluster["spec"]
    groups = {HEAD: spec["headGroupSpec"]} | {
        f"ray-{group['groupName']}": group for group in spec["workerGroupSpecs"]
    }
    pods = {}
    for pod_name, group in groups.items():
        pod = pods[pod_name] = copy.deepcopy(group["template"])
        kind, role = ("head", "--head") if pod_name == HEAD else ("worker", f"--address={name}-head-svc:6379")
        pod["metadata"] = {"labels": {"ray.io/cluster": name, "ray.io/node-type": kind}}
        options = [f"--{option}={value}" for option, value in group["rayStartParams"].items()]
        pod["spec"]["containers"][0] |= {"command": ["ray", "start", "--block", role], "args": options}
    return pods


def head_service(cluster):
    """The Service that KubeRay would make."""
    name = cluster["metadata"]["name"]
    (head,) = cluster["spec"]["headGroupSpec"]["template"]["spec"]["containers"]
    spec = {
        "selector": {"ray.io/cluster": name, "ray.io/node-type": "head"},
        "ports": [{"port": port["containerPort"]} for port in head["ports"]],
    }
    return {"kind": "Service", "metadata": {"name": f"{name}-head-svc"}, "spec": spec}


def keep_on_loopback(machine, container):
    """For a head. Of an option that is given twice, Ray takes the last."""

    def port(number):
        return machine.address(container.name, number).rpartition(":")[2]

    options = {"node-ip-address": HOST, "node-manager-port": port(8077), "dashboard-agent-listen-port": 0}
    options |= {"min-worker-port": 0, "max-worker-port": 0, "num-gpus": 0}
    options |= {"port": port(6379), "ray-client-server-port": port(10001)}
    # The head reads this file in place of asking the clouds' metadata services.
    home = (container.files | container.volumes)[container.environment["HOME"]]
    assert (home / "ray_bootstrap_config.yaml").read_text().strip().endswith("{}")
    container.command += [f"--{name}={value}" for name, value in options.items()]
    container.verbatim |= ON_LOOPBACK | {"RAY_TMPDIR": str(machine.short_folder())}
