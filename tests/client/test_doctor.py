"""doctor and invitations, on a stack of their own whose parts can be stopped."""

import subprocess
import sys
import time

import pytest

import veilml
from tests.client.conftest import PASSWORD
from veilml.doctor import examine


@pytest.fixture(scope="module")
def stack():
    with veilml.local_stack(settings={"registration": "invited"}) as running:
        yield running


def statuses(report):
    return {check["check"]: check["status"] for check in report["checks"]}


def test_registration_needs_an_invitation(cli, stack):
    error = cli.error("register", "alice", input=PASSWORD)
    assert error["reason"] == "REGISTRATION_CLOSED"
    assert "--invitation" in error["hint"]
    assert statuses(cli.json("doctor"))["login"] == "warning"
    operator = stack.processes["model-store"].environment
    invite = [sys.executable, "-m", "veilml_services", "invite"]
    code = subprocess.check_output(invite, env=operator, text=True).strip()
    cli("register", "alice", "--invitation", code, input=PASSWORD)
    assert set(statuses(cli.json("doctor")).values()) == {"ok"}
    assert (
        cli.error("register", "bob", "--invitation", code, input=PASSWORD)["reason"] == "REGISTRATION_CLOSED"
    )


def test_doctor_names_each_part_that_is_down(cli, stack):
    def finding(check):
        return next(found for found in examine(stack.address, stack.ca_file) if found.check == check)

    for process, check in [
        ("redis", "runner to redis"),
        ("key-holder", "runner to key-holder"),
        ("protocol-runner", "runner"),
        ("model-store", "model-store"),
    ]:
        assert finding(check).status == "ok"
        stack.processes[process].kill()
        while (found := finding(check)).status == "ok":  # a service probes what it needs only now and then
            time.sleep(0.2)
        assert found.status == "failed"
        assert found.fix
        assert "veilml doctor" not in found.fix
    assert f"Cannot reach the model-store at {stack.address}" in cli("doctor", status=1).stdout
