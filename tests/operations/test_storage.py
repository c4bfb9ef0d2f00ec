import os
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import psycopg
import pytest

import veilml
from tests.operations.journeys import classifies, findings, small_model
from tests.servers import PostgreSQL, eventually
from tests.services.test_uploads import start_and_pause
from tests.services.wire import Caller, refused, service_command
from veilml import Reason
from veilml.local.processes import HOST
from veilml_common.transport.status import translated
from veilml_services.common.roles import STORE
from veilml_services.store.database import Database


@pytest.fixture(scope="module")
def postgresql():
    with PostgreSQL() as server:
        yield server


@pytest.fixture
def small_disk():
    with tempfile.TemporaryDirectory() as folder:
        mount = ["mount", "-t", "tmpfs", "-o", "size=48m,mode=0700", "tmpfs", folder]
        if subprocess.run(mount, capture_output=True).returncode:
            pytest.skip("mounting a disk needs root")
        yield Path(folder)
        subprocess.run(["umount", "--lazy", folder], check=True)


def fill(disk):
    with suppress(OSError), open(disk / "someone else's", "wb", buffering=0) as file:
        while file.write(bytes(1 << 16)):
            pass
    assert shutil.disk_usage(disk).free == 0
    return disk / "someone else's"


def connect(settings, **options):
    return psycopg.connect(settings["database_url"], password=settings["database_password"], **options)


def reports_full(stack):
    return "disk is full" in str(stack.processes[STORE].readiness()[1])


def test_a_full_disk_is_reported_and_deleting_still_works(small_disk):
    with veilml.local_stack(redis=False, settings={"database_url": f"sqlite:///{small_disk}/s.db"}) as stack:
        owner = Caller.register(stack)
        owner.Publish(owner.filler("large", 500_000).requests())
        client = veilml.connect(stack.address, stack.ca_file, credential=owner.secret)
        assert findings(stack)["disk"].status == "ok"
        stack.processes[STORE].restart()  # which empties the journal, so that any write needs new space
        eventually(client.models)

        filler = fill(small_disk)
        eventually(lambda: reports_full(stack))
        assert findings(stack)["disk"].status == "failed"
        assert client.delete("large") == [1]
        eventually(lambda: not reports_full(stack))
        assert classifies(client, client.publish(small_model(), name="wards"))
        filler.unlink()
        eventually(lambda: list(small_disk.glob("*.spare")))


def test_a_full_disk_under_postgresql_is_reported(small_disk, postgresql):
    settings = postgresql.new_database()
    shutil.chown(small_disk, "postgres")
    with connect(settings, autocommit=True) as connection:
        name = connection.info.dbname
        connection.execute(f"CREATE TABLESPACE small LOCATION '{small_disk}'")
        connection.execute(f"ALTER DATABASE {name} SET temp_tablespaces = small")
        connection.execute(f"ALTER DATABASE {name} SET default_tablespace = small")
    with veilml.local_stack(redis=False, settings=settings) as stack:
        owner = Caller.register(stack)
        assert not reports_full(stack)
        filler = fill(small_disk)
        with refused(Reason.STORAGE_FULL):
            owner.Publish(owner.filler("large", 100_000).requests())
        eventually(lambda: reports_full(stack))
        assert findings(stack)["disk"].status == "failed"
        filler.unlink()
        eventually(lambda: not reports_full(stack))


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_an_upload_that_a_crash_cut_off_gives_way_to_its_retry(kind, postgresql):
    settings = {"quota_bytes": 1_000_000} | (postgresql.new_database() if kind == "postgresql" else {})
    with veilml.local_stack(redis=False, settings=settings) as stack:
        owner, store = Caller.register(stack), stack.processes[STORE]
        requests = list(owner.filler("model", 25_000).requests())
        call = start_and_pause(owner, requests[:-1])
        assert eventually(lambda: owner.GetAccount().stored_bytes) > 500_000
        store.kill()
        assert call.exception()
        store.start()

        def upload():
            with translated():
                return owner.Publish(requests).model

        with veilml.connect(stack.address, stack.ca_file, credential=owner.secret) as client:
            client.models()
            model = client.connection.retrying(upload)
        assert (model.version, owner.GetAccount().stored_bytes) == (1, model.size_bytes)


def test_it_serves_through_pgbouncer_in_transaction_mode(postgresql, group):
    settings, port = postgresql.new_database(), group.reserve_port()
    (users := postgresql.folder / "users.txt").write_text(f'"veilml" "{postgresql.password}"\n')
    (config := postgresql.folder / "pgbouncer.ini").write_text(
        f"[databases]\n* = host={HOST} port={postgresql.process.address.split(':')[1]}\n[pgbouncer]\n"
        f"listen_addr = {HOST}\nlisten_port = {port}\nunix_socket_dir =\nauth_type = scram-sha-256\n"
        f"auth_file = {users}\npool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
    )
    as_user = ["-u", "postgres"] if os.geteuid() == 0 else []
    group.spawn(["/usr/sbin/pgbouncer", "-q", *as_user, str(config)])
    settings["database_url"] = settings["database_url"].replace(postgresql.process.address, f"{HOST}:{port}")
    eventually(lambda: connect(settings), ignoring=psycopg.OperationalError).close()

    with veilml.local_stack(redis=False, settings=settings) as stack:
        caller = Caller.register(stack)  # it repeats no call, so that none can fail unseen
        client = veilml.connect(stack.address, stack.ca_file, credential=caller.secret)
        token = client.publish(small_model(), name="wards")
        with ThreadPoolExecutor(8) as pool:
            found = pool.map(lambda _: caller.GetModel(owner=caller.name, name="wards"), range(160))
            assert [reply.model.version for reply in found] == [1] * 160
        assert classifies(client, token)
        store = stack.processes[STORE]
        assert service_command("backup", stack.state_dir / "backup.gz", process=store).returncode == 0
        assert store.readiness() == (True, []) and '"error"' not in store.log()


def test_a_command_in_the_wrong_place_makes_no_database(postgresql, tmp_path, monkeypatch):
    (folder := tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(folder)
    for settings in ({}, empty := postgresql.new_database()):
        for command in (["invite"], ["backup", "backup.gz"]):
            done = service_command(*command, **settings)
            assert (done.returncode, done.stdout) == (1, "") and "VEILML_DATABASE_URL" in done.stderr
    assert not list(folder.iterdir())
    with closing(Database(*empty.values())) as database, database.read() as connection:
        assert not connection.exec_driver_sql("SELECT * FROM pg_tables WHERE schemaname = 'public'").all()
    assert str(folder / "veilml.db") in service_command("migrate").stdout
    assert service_command("invite").stdout.strip()
