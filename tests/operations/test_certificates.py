import ssl
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509

import veilml
from tests.operations.journeys import classifies, findings, small_model
from tests.servers import eventually
from tests.services.wire import refused, service_command
from veilml import Reason
from veilml_services import initialise as init_module
from veilml_services.common.roles import KEY_HOLDER, RUNNER, STORE
from veilml_services.common.tls import Identity, OutOfDate
from veilml_services.initialise import AUTHORITY_DAYS, CERTIFICATE_DAYS, initialise

ROLES = (STORE, KEY_HOLDER, RUNNER)


def issue_in_the_past(folder, days):
    def in_days(count):
        return datetime.now(UTC) + timedelta(days=count - days)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(init_module, "_in_days", in_days)
        list(initialise(folder))


def certificate(path):
    return x509.load_pem_x509_certificate(path.read_bytes())


def shown_serial(address):
    host, port = address.split(":")
    return x509.load_pem_x509_certificate(
        ssl.get_server_certificate((host, int(port))).encode()
    ).serial_number


def test_expired_certificates_are_named_and_renewed_ones_need_no_restart(tmp_path):
    issue_in_the_past(tmp_path / "state" / "tls", 2000)  # the CA; the stack renews the others
    with veilml.local_stack(tmp_path / "state", redis=False, settings={"connection_age_seconds": 1}) as stack:
        processes, owner = [stack.processes[role] for role in ROLES], stack.register("owner")
        token, started = owner.publish(small_model(), name="wards"), [process.pid for process in processes]

        for role in ROLES:
            (stack.tls_dir / role / "tls.crt").unlink()
        eventually(lambda: all("Cannot read" in str(process.readiness()[1]) for process in processes))
        assert all(process.readiness()[0] for process in processes) and classifies(owner, token)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(init_module, "CERTIFICATE_DAYS", -0.5)
            list(initialise(stack.tls_dir))
        for process in processes:
            eventually(lambda process=process: not process.readiness()[0])
            assert "certificate expired on" in str(process.readiness()[1])
        with refused(Reason.UNREACHABLE) as caught:
            stack.connect().login("owner", "any password")
        assert "has expired" in caught.value.message
        assert "has expired" in findings(stack)["model-store"].detail
        eventually(lambda: "model-store, or its CA, has expired" in str(stack.processes[RUNNER].readiness()))

        assert service_command("init", stack.tls_dir).returncode == 0
        eventually(lambda: all(process.readiness() == (True, []) for process in processes))
        assert shown_serial(stack.address) == certificate(stack.tls_dir / STORE / "tls.crt").serial_number
        assert classifies(owner, token)
        assert [process.pid for process in processes] == started


def test_half_a_renewal_is_not_taken_up(tmp_path):
    list(initialise(tmp_path))
    identity = Identity.load(tmp_path / STORE, STORE)
    before = identity.key
    (tmp_path / STORE / "tls.key").write_bytes((tmp_path / RUNNER / "tls.key").read_bytes())
    with refused(Reason.BAD_INPUT):
        identity.files.reload()
    assert identity.key == before


def test_an_expired_ca_issues_nothing_until_it_is_renewed(tmp_path):
    with refused(Reason.BAD_INPUT):
        issue_in_the_past(tmp_path, AUTHORITY_DAYS + 5)
    done = service_command("init", tmp_path)
    assert done.returncode == 1 and "expired" in done.stderr and "--renew-ca" in done.stderr
    assert not (tmp_path / STORE).exists()

    expired = (tmp_path / "ca.crt").read_bytes()
    assert service_command("init", tmp_path, "--renew-ca").returncode == 0
    Identity.load(tmp_path / STORE, STORE).check_dates()
    (tmp_path / STORE / "ca.crt").write_bytes(expired)
    with pytest.raises(OutOfDate, match="The CA expired"):
        Identity.load(tmp_path / STORE, STORE).check_dates()


def test_no_certificate_outlives_its_ca_and_a_renewed_ca_is_the_same_authority(tmp_path):
    issue_in_the_past(tmp_path, AUTHORITY_DAYS - 10)
    list(initialise(tmp_path))
    old_ca = certificate(tmp_path / "ca.crt")
    assert certificate(tmp_path / STORE / "tls.crt").not_valid_after_utc == old_ca.not_valid_after_utc
    assert not list(initialise(tmp_path))

    list(initialise(tmp_path, renew_ca=True))
    renewed = certificate(tmp_path / STORE / "tls.crt")
    renewed.verify_directly_issued_by(old_ca)
    assert (renewed.not_valid_after_utc - datetime.now(UTC)).days == CERTIFICATE_DAYS - 1
    assert certificate(tmp_path / STORE / "ca.crt") == certificate(tmp_path / "ca.crt") != old_ca
