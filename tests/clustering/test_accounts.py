import secrets

import numpy as np

import veilml
from tests.client.conftest import Shell
from tests.clustering.jobs import points, propose, start
from tests.services.wire import PASSWORD, refused


def test_a_deleted_owner_ends_open_jobs_and_leaves_finished_ones_to_the_others(pair, alice):
    name = f"bob-{secrets.token_hex(3)}"
    logins = [stack.register(name, f"{PASSWORD} {side}") for side, stack in enumerate(pair.stacks)]
    bob = veilml.ClusterClient(*logins)
    finished, still_open = start([bob, alice], points(40)), propose([alice, bob])
    before = alice.result(finished, timeout=200)

    for side, login in enumerate(logins):
        login.delete_account(f"{PASSWORD} {side}")
        assert np.array_equal(alice.result(finished).labels_, before.labels_)
    assert alice.status(still_open).state == "cancelled"
    heir = pair.register(name)
    assert heir.jobs() == []
    with refused(veilml.Reason.JOB_NOT_FOUND):
        heir.result(finished)


def test_the_command_clusters_with_a_key_for_each_server(pair, monkeypatch, tmp_path):
    name, cli = f"ann-{secrets.token_hex(3)}", Shell()
    monkeypatch.setenv("VEILML_HOME", str(tmp_path))
    for stack, prefix in zip(pair.stacks, ("VEILML", "VEILML_PEER"), strict=True):
        monkeypatch.setenv(
            f"{prefix}_CREDENTIAL", stack.register(name).create_key("jobs", ["cluster"]).secret
        )
        monkeypatch.setenv(f"{prefix}_CA_FILE", str(stack.ca_file))
    monkeypatch.setenv("VEILML_SERVER", pair.stacks[0].address)
    assert cli.error("cluster", "list")["reason"] == "NOT_LOGGED_IN"
    peer = "--peer", pair.stacks[1].address
    np.savetxt(rows := tmp_path / "rows.csv", points(40), delimiter=",", header="x,y", comments="")
    bounds = "--bounds", "x=0:10", "--bounds", "y=0:10"
    job = cli.json("cluster", "propose", "-k", 2, *bounds, "--owner", name, *peer)["id"]
    cli("cluster", "join", job, rows, *peer)
    assert len(cli("cluster", "result", job, *peer).stdout.splitlines()) == 41
