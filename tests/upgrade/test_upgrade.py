import json

import pandas as pd
import pytest

import veilml
from veilml.local.pair import NAMES

MODELS = ("iris", "wards", "spam")
on_both_sides = pytest.mark.parametrize("side", NAMES)


@pytest.fixture(autouse=True)
def home(upgraded, monkeypatch):
    monkeypatch.setenv("VEILML_HOME", str(upgraded.folder / "home"))


def cluster_client(upgraded, account):
    return veilml.ClusterClient(*(upgraded.connect(side, account) for side in NAMES))


@on_both_sides
def test_the_catalogue_grants_and_audit_log_are_whole(upgraded, side):
    with upgraded.connect(side, "alice") as alice:
        assert {model.name: model.version for model in alice.models()} == {"iris": 2, "wards": 1, "spam": 1}
        iris = alice.model("alice/iris")
        assert ([info.version for info in iris.versions], iris.info.description) == ([2, 1], "About iris")
        grants = {grant.user: grant for grant in alice.grants("wards")}
        assert (grants["bob"].remaining_rows, grants["bob"].used_rows, grants["bob"].revoked) == (
            940,
            60,
            False,
        )
        assert grants["carol"].revoked
        events = [[event.action, event.model, event.user, event.rows] for event in alice.audit()]
        recorded = upgraded.facts[side]["audit"]
        assert len(recorded) >= 10 and events[-len(recorded) :] == recorded


@on_both_sides
def test_passwords_invitations_and_revocations_hold(upgraded, side):
    stack, facts = upgraded.stacks[side], upgraded.facts[side]
    stack.connect().register("dave", "a new password", invitation=facts["invitation"])
    carol = stack.connect()
    carol.login("carol", facts["password"])
    with pytest.raises(veilml.VeilError) as refusal:
        carol.classifier(upgraded.folder / f"{side}-wards.token").predict(upgraded.folder / "wards.csv")
    assert refusal.value.reason is veilml.Reason.GRANT_REVOKED


@on_both_sides
def test_old_accounts_logins_and_grants_gain_what_is_new(upgraded, release, side):
    with upgraded.connect(side, "alice") as alice, upgraded.connect(side, "bob") as bob:
        (login,) = [login for login in bob.logins() if login.current]
        assert (login.created is None, login.method) == (release.version == "0.1.0", "password")
        assert bob.create_key("backend").secret
        assert all(model.listed for model in bob.models())
        (old,) = [grant for grant in alice.grants("spam") if grant.user == "bob"]
        topped = alice.top_up("spam", "bob", 10)
        assert (topped.id, topped.remaining_rows, topped.expires) == (old.id, old.remaining_rows + 10, None)
        assert old.id
        assert sum(line.rows for line in bob.usage("alice/wards")) >= 60


@on_both_sides
@pytest.mark.parametrize("name", MODELS)
def test_tokens_and_keys_give_the_same_labels(upgraded, side, name):
    token, rows = upgraded.folder / f"{side}-{name}.token", pd.read_csv(upgraded.folder / f"{name}.csv")
    with upgraded.connect(side, "bob") as bob, bob.classifier(token) as classifier:
        assert classifier.predict(rows[:1]).tolist() == upgraded.facts["labels"][name][:1]
        assert classifier.predict(rows).tolist() == upgraded.facts["labels"][name]


def test_a_released_client_still_classifies_a_row(upgraded, release):
    labels = json.loads(release.run("classify", upgraded.folder))
    assert labels == {name: upgraded.facts["labels"][name][:1] for name in ("wards", "spam")}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_file_predicts_alike_and_publishes_under_its_old_token(upgraded, name):
    model, rows = veilml.load_model(upgraded.folder / f"{name}.json"), upgraded.folder / f"{name}.csv"
    assert model.predict(rows).tolist() == upgraded.facts["labels"][name]
    token = upgraded.folder / f"south-{name}.token"
    with upgraded.connect("south", "alice") as alice, upgraded.connect("south", "bob") as bob:
        before = alice.model(f"alice/{name}").info.version
        alice.publish(model, name=name, token=token)
        with bob.classifier(token) as classifier:
            assert classifier.predict(rows).tolist() == upgraded.facts["labels"][name]
            assert classifier.version == before + 1


@pytest.mark.parametrize("job", ["finished", "open"])
def test_a_job_gives_the_result_that_the_release_gave(upgraded, job):
    jobs = upgraded.facts["jobs"]
    if job == "open":
        cluster_client(upgraded, "bob").join(jobs["open"], jobs["bobs_rows"])
    for account, labels in jobs["labels"].items():
        result = cluster_client(upgraded, account).result(jobs[job], timeout=200)
        assert result.labels_.tolist() == labels
        assert result.cluster_centers_.tolist() == jobs["centroids"]
        assert result.n_iter_ == jobs["iterations"]


def test_the_command_uses_its_saved_logins(upgraded):
    output = upgraded.command("classify", "iris.csv", "--token", "south-iris.token")
    assert output.splitlines()[1:] == upgraded.facts["labels"]["iris"]
    jobs = upgraded.facts["jobs"]
    output = upgraded.command("cluster", "result", jobs["finished"])
    assert list(map(int, output.split()[1:])) == jobs["labels"]["bob"]
