import json
import shutil

import pytest

import veilml
from tests.deploy import journeys
from tests.deploy.kubernetes import DRY_RUN, MAKE_SECRETS, OUTSIDE, Manifests, Pods, pods_of
from tests.deploy.tools import DEPLOY, SERVICES, run
from veilml_services import settings

DNS_CACHE_SECONDS = 30
SETTINGS = {
    "model-store": settings.StoreSettings,
    "key-holder": settings.KeyHolderSettings,
    "protocol-runner": settings.RunnerSettings,
}


@pytest.fixture(scope="module", params=["trial", "production"])
def manifests(request):
    return Manifests(request.param)


@pytest.fixture(scope="module")
def trial():
    return Manifests("trial")


def test_the_api_server_accepts_the_manifests(api, manifests):
    assert "deployment.apps/protocol-runner created" in api.kubectl(*DRY_RUN, input=manifests.text)


def test_the_pods_pass_the_restricted_profile(api, trial):
    for pod in pods_of(trial):
        api.kubectl(*DRY_RUN, input=json.dumps(pod))
    del pod["spec"]["securityContext"]
    refused = api.attempt("kubectl", *DRY_RUN, input=json.dumps(pod))
    assert "Forbidden" in refused.stderr and 'violates PodSecurity "restricted' in refused.stderr


def test_the_pods_classify(api, image, trial, folder):
    with Pods(image, trial, api.secrets()) as pods:
        pods.up()
        invitation = pods.execute(pods.containers["model-store"], ["veilml-service", "invite"]).strip()
        with veilml.connect(pods.from_outside("model-store.veilml.svc", 7440), folder / "ca.crt") as client:
            with pytest.raises(veilml.VeilError) as refusal:
                client.register("alice", journeys.PASSWORD)
            assert refusal.value.reason.name == "REGISTRATION_CLOSED"
            client.register("alice", journeys.PASSWORD, invitation=invitation)
            journeys.assert_classifies(client, journeys.publish(client))
        for name in SERVICES:
            (container,) = trial.pods[name]["spec"]["containers"]
            for probe in ("startupProbe", "livenessProbe"):
                assert pods.get(name, 9464, container[probe]["httpGet"]["path"])


def test_the_overlay_in_the_docs_runs_the_gateway(api, image, tmp_path):
    manifests_copy = shutil.copytree(DEPLOY / "kubernetes", tmp_path / "kubernetes")
    (overlay := manifests_copy / "mine").mkdir()
    page = (DEPLOY.parent / "docs/browser.md").read_text()
    (overlay / "kustomization.yaml").write_text(page.partition("```yaml\n")[2].partition("```")[0])
    manifests = Manifests(overlay)
    assert "deployment.apps/gateway created" in api.kubectl(*DRY_RUN, input=manifests.text)
    (pod,) = (pod for pod in pods_of(manifests) if pod["metadata"]["name"] == "gateway")
    api.kubectl(*DRY_RUN, input=json.dumps(pod))
    assert not any(manifests.allows("gateway", *end) for end in [("model-store", 7441), ("key-holder", 7442)])

    run("veilml-service", "init", tmp_path / "public", "--certificate", "site", env=api.environment)
    public = {name: (tmp_path / "public/site" / name).read_bytes() for name in ("tls.crt", "tls.key")}
    with Pods(image, manifests, api.secrets() | {"gateway-public-tls": public}) as pods:
        pods.up()
        journeys.assert_serves_pages(pods.from_outside("gateway", 7445), tmp_path / "public/ca.crt")


def test_only_the_key_holder_has_its_key_and_no_pod_has_the_authoritys(api, trial, folder):
    stored = api.secrets()

    def holders(file):
        return {
            name
            for name, pod in trial.pods.items()
            for volume in pod["spec"]["volumes"]
            if "secret" in volume and file.read_bytes() in stored[volume["secret"]["secretName"]].values()
        }

    assert holders(folder / "keys.json") == {"key-holder"}
    assert holders(folder / "passwords" / "database") == {"model-store", "postgres"}
    assert holders(folder / "passwords" / "redis") == {"protocol-runner", "redis"}
    assert not any((folder / "ca" / "ca.key").read_bytes() in files.values() for files in stored.values())
    for name, pod in trial.pods.items():
        assert holders(folder / name / "tls.key") == {name}
        assert pod["spec"]["automountServiceAccountToken"] is False
    names = journeys.names_in(stored["protocol-runner"]["tls.crt"])
    assert {"protocol-runner.veilml.svc", "runner.example.org"} <= set(names)


def test_making_secrets_again_never_loses_a_key(api, folder, tmp_path):
    before = api.secrets()
    run(MAKE_SECRETS, folder, env=api.environment)
    assert "not made in" in api.attempt(MAKE_SECRETS, tmp_path / "another").stderr
    assert api.secrets() == before

    shutil.copytree(folder, tmp_path / "old")
    run("veilml-service", "rotate-key", env=api.environment | {"VEILML_KEY_FILE": str(folder / "keys.json")})
    (folder / "extra" / "model-store").mkdir(parents=True)
    (folder / "extra" / "model-store" / "database-ca.crt").write_text("theirs")
    run(MAKE_SECRETS, folder, env=api.environment)
    assert "lacks the key" in api.attempt(MAKE_SECRETS, tmp_path / "old").stderr
    after = api.secrets()
    assert len(json.loads(after["key-holder-keys"]["keys.json"])["keys"]) == 2
    assert after["model-store"] == before["model-store"] | {"database-ca.crt": b"theirs"}


def test_who_reaches_what(trial):
    callers = {name: name for name in (*trial.pods, "stranger")}
    callers |= {"outside": OUTSIDE, "prometheus": {"veilml-metrics": "allowed"}}
    clients = {"outside", "prometheus"}
    reached = {
        (name, port["containerPort"]): {
            label for label, caller in callers.items() if trial.allows(caller, name, port["containerPort"])
        }
        for name, pod in trial.pods.items()
        for port in pod["spec"]["containers"][0]["ports"]
    }
    assert reached == {
        ("key-holder", 7442): {"protocol-runner"},
        ("model-store", 7441): {"protocol-runner", "key-holder"},
        ("model-store", 7440): clients,
        ("protocol-runner", 7443): clients,
        ("redis", 6379): {"protocol-runner"},
        ("postgres", 5432): {"model-store"},
        **{(name, 9464): {"prometheus"} for name in SERVICES},
    }
    assert not any(trial.allows("key-holder", OUTSIDE, port) for port in (53, 443, 5432, 6379, 7441))
    assert trial.allows("key-holder", {"kubernetes.io/metadata.name": "kube-system"}, 53)


def test_a_peer_reaches_only_the_runners():
    production = Manifests("production")
    assert [name for name in SERVICES if production.allows(OUTSIDE, name, 7444)] == ["protocol-runner"]
    assert [name for name in SERVICES if production.allows(name, OUTSIDE, 7444)] == ["protocol-runner"]
    assert not production.allows(OUTSIDE, "key-holder", 7442)


def test_services_survive_a_rollout_and_a_drained_node(manifests):
    (scaler,) = (found["spec"] for found in manifests.all("HorizontalPodAutoscaler").values())
    for name in SERVICES:
        deployment = manifests.workloads[name]["spec"]
        if name == scaler["scaleTargetRef"]["name"]:
            assert scaler["minReplicas"] >= 2 and "replicas" not in deployment
        else:
            assert deployment["replicas"] >= 2
        assert manifests.all("PodDisruptionBudget")[name]["spec"]["selector"] == deployment["selector"]
        assert manifests.all("Service")[name]["spec"]["clusterIP"] == "None"
        pod = deployment["template"]["spec"]
        (container,) = pod["containers"]
        assert container["resources"]["limits"].keys() == container["resources"]["requests"].keys()

        given = manifests.environment(container)
        fields = {key.removeprefix("VEILML_").lower(): value for key, value in given.items()}
        # An unknown name is an error here, though a service would ignore it.
        chosen = SETTINGS[name](
            **{key: value for key, value in fields.items() if not key.endswith("password_file")}
        )
        assert deployment["minReadySeconds"] > DNS_CACHE_SECONDS
        assert (
            DNS_CACHE_SECONDS
            < chosen.drain_seconds
            < pod["terminationGracePeriodSeconds"] - chosen.shutdown_seconds
        )
