"""A real API server with no nodes, the manifests, and their pods run as processes."""

import base64
import json
import os
import re
import secrets

import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.deploy.machine import Container, Machine, is_ours
from tests.deploy.ray_nodes import head_service, pods_of_cluster
from tests.deploy.tools import DEPLOY, attempt, run
from tests.servers import eventually
from veilml.local.processes import HOST, Process

NAME = "app.kubernetes.io/name"
DRY_RUN = ("apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-f", "-")
OUTSIDE = {}
MAKE_SECRETS = DEPLOY / "kubernetes" / "make-secrets.sh"


class ApiServer:
    def __init__(self, folder, group, path):
        clients, peers, secure = (f"{HOST}:{group.reserve_port()}" for _ in range(3))
        token = secrets.token_hex(16)
        (folder / "tokens.csv").write_text(f"{token},operator,1,system:masters\n")
        pem = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
        key = ec.generate_private_key(ec.SECP256R1()).private_bytes(*pem, serialization.NoEncryption())
        (folder / "accounts.key").write_bytes(key)
        commands = {
            "etcd": f"""--data-dir {folder}/etcd --initial-cluster default=http://{peers}
                --listen-client-urls http://{clients} --advertise-client-urls http://{clients}
                --listen-peer-urls http://{peers} --initial-advertise-peer-urls http://{peers}""",
            "kube-apiserver": f"""--etcd-servers http://{clients} --cert-dir {folder}
                --bind-address {HOST} --advertise-address {HOST} --secure-port {secure.rpartition(":")[2]}
                --endpoint-reconciler-type none --service-cluster-ip-range 10.96.0.0/24
                --token-auth-file {folder}/tokens.csv --authorization-mode RBAC
                --service-account-issuer https://{secure} --service-account-key-file {folder}/accounts.key
                --service-account-signing-key-file {folder}/accounts.key""",
        }
        cluster = {"server": f"https://{secure}", "certificate-authority": f"{folder}/apiserver.crt"}
        config = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [
                {"name": "test", "context": {"cluster": "test", "user": "test", "namespace": "veilml"}}
            ],
            "current-context": "test",
        }
        (folder / "config").write_text(json.dumps(config))
        self.environment = {"PATH": path, "HOME": str(folder), "KUBECONFIG": str(folder / "config")}
        self.processes = [
            Process(
                name,
                [name, *line.split()],
                self.environment,
                group=group,
                log_file=folder / f"{name}.log",
                address="",
            )
            for name, line in commands.items()
        ]
        for process in self.processes:
            process.start(wait=False)
        eventually(self._is_ready, 120)

    def _is_ready(self):
        for process in self.processes:
            assert process.running, str(process.failure("has stopped"))
        return self.attempt("kubectl", "get", "--raw", "/readyz").returncode == 0

    def attempt(self, *command, **options):
        return attempt(*command, env=self.environment, **options)

    def kubectl(self, *arguments, **options):
        return run("kubectl", *arguments, env=self.environment, **options)

    def secrets(self):
        return {
            item["metadata"]["name"]: {name: base64.b64decode(data) for name, data in item["data"].items()}
            for item in json.loads(self.kubectl("get", "secrets", "-o", "json"))["items"]
        }


class Manifests:
    def __init__(self, overlay):
        self.text = run("kustomize", "build", DEPLOY / "kubernetes" / overlay)
        self._objects = list(yaml.safe_load_all(self.text))
        self.workloads = self.all("Deployment") | self.all("StatefulSet")
        self.pods = {name: workload["spec"]["template"] for name, workload in self.workloads.items()}
        for cluster in self.all("RayCluster").values():
            self.pods |= pods_of_cluster(cluster)
            self._objects.append(head_service(cluster))

    def all(self, kind):
        return {item["metadata"]["name"]: item for item in self._objects if item["kind"] == kind}

    def environment(self, container):
        found = {}
        for source in container.get("envFrom", []):
            found |= self.all("ConfigMap")[source["configMapRef"]["name"]]["data"]
        return found | {entry["name"]: entry.get("value", HOST) for entry in container.get("env", [])}

    def allows(self, source, target, port):
        """Whether the network policies let a connection through.

        Each end is the name of a pod of the namespace, or the labels of another namespace.
        """
        ends = (("Egress", source, "to", target), ("Ingress", target, "from", source))
        return all(self._permits(*end, port) for end in ends if isinstance(end[1], str))

    def _permits(self, direction, pod, side, other, port):
        policies = [
            spec
            for spec in (policy["spec"] for policy in self.all("NetworkPolicy").values())
            if direction in spec["policyTypes"] and _selects(spec["podSelector"], self._labels(pod))
        ]
        return not policies or any(
            ("ports" not in rule or any(_covers(entry, port) for entry in rule["ports"]))
            and (side not in rule or any(self._is_peer(peer, other) for peer in rule[side]))
            for spec in policies
            for rule in spec.get(direction.lower(), [])
        )

    def _is_peer(self, peer, other):
        ((kind, selector),) = peer.items()
        if not isinstance(other, str):
            return kind == "namespaceSelector" and _selects(selector, other)
        namespace = {"kubernetes.io/metadata.name": "veilml"}
        return _selects(selector, self._labels(other) if kind == "podSelector" else namespace)

    def _labels(self, pod):
        return self.pods[pod]["metadata"]["labels"] if pod in self.pods else {NAME: pod}


def pods_of(manifests):
    for name, template in manifests.pods.items():
        claims = manifests.workloads.get(name, {}).get("spec", {}).get("volumeClaimTemplates", [])
        volumes = [
            {"name": c["metadata"]["name"], "persistentVolumeClaim": {"claimName": name}} for c in claims
        ]
        spec = template["spec"] | {"volumes": template["spec"]["volumes"] + volumes}
        yield {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}


def _covers(entry, port):
    return entry["port"] <= port <= entry.get("endPort", entry["port"])


def _selects(selector, labels):
    assert selector.keys() <= {"matchLabels"}
    return selector.get("matchLabels", {}).items() <= labels.items()


class Pods(Machine):
    """One replica of each workload, with the Secrets that the API server holds."""

    def __init__(self, image, manifests, stored):
        super().__init__(image, self._find)
        self._manifests, self._secrets = manifests, stored
        self.containers = {}

    def up(self):
        for name in (*self._manifests.all("StatefulSet"), *self._manifests.all("Deployment")):
            self.start(self.prepare(name))
        for container in self.containers.values():
            self.wait_until_healthy(container)

    def prepare(self, name, only=("",)):
        """Run the pod's init containers. Gives its main one, with the variables that start as in `only`."""
        spec = self._manifests.pods[name]["spec"]
        for first in spec.get("initContainers", []):
            self.execute(self._container(name, spec, first))
        (main,) = spec["containers"]
        container = self.containers[name] = self._container(name, spec, main)
        container.environment = {
            key: text for key, text in container.environment.items() if key.startswith(only)
        }
        return container

    def _files(self, volume):
        if "configMap" in volume:
            data = self._manifests.all("ConfigMap")[volume["configMap"]["name"]]["data"]
            return {file: text.encode() for file, text in data.items()}
        if "secret" not in volume:
            return {}
        data = self._secrets[volume["secret"]["secretName"]]
        chosen = volume["secret"].get("items")
        return {item["path"]: data[item["key"]] for item in chosen} if chosen else data

    def _container(self, name, spec, entry):
        entrypoint = self._image.entrypoint if is_ours(entry["image"]) else []
        # The variables that a command names are all addresses of pods.
        command = [
            re.sub(r"\$\(\w+\)", HOST, word) for word in (*entry.get("command", entrypoint), *entry["args"])
        ]
        container = Container(name, entry["image"], command, self._manifests.environment(entry))
        volumes = {volume["name"]: volume for volume in spec["volumes"]}
        for mount in entry["volumeMounts"]:
            folder = container.volumes[mount["mountPath"]] = self.volume(f"{name}-{mount['name']}")
            for file, data in self._files(volumes.get(mount["name"], {})).items():
                (folder / file).write_bytes(data)
                os.chmod(folder / file, 0o600)
        probe = entry.get("readinessProbe", {})
        if "httpGet" in probe:
            ports = {port["name"]: port["containerPort"] for port in entry["ports"]}
            container.check = (ports[probe["httpGet"]["port"]], probe["httpGet"]["path"])
        elif "tcpSocket" in probe:
            container.check = probe["tcpSocket"]["port"]
        elif probe:
            container.check = probe["exec"]["command"]
        return container

    def _find(self, caller, host, port):
        service = self._manifests.all("Service")[host.removesuffix(".veilml.svc")]["spec"]
        assert port in [entry["port"] for entry in service["ports"]]
        (name,) = [
            name
            for name, pod in self._manifests.pods.items()
            if pod["metadata"]["labels"] == service["selector"]
        ]
        assert self._manifests.allows(caller or {}, name, port), f"{caller} may not reach {name}"
        return name, port
