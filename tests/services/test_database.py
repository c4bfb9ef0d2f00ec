import gzip
import stat
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from tests.servers import eventually
from tests.services.wire import Caller, refused, runner_access, service_command
from veilml_core.errors import Reason
from veilml_services.store import migrations
from veilml_services.store.backup import restore_backup, write_backup
from veilml_services.store.database import Database
from veilml_services.store.tables import metadata


@pytest.fixture(params=["sqlite", "postgresql"])
def empty(request, tmp_path):
    if request.param == "sqlite":
        settings = [f"sqlite:///{tmp_path}/store.db"]
    else:
        settings = request.getfixturevalue("postgresql").new_database().values()
    with closing(Database(*settings)) as database:
        yield database


def test_the_migrations_build_the_tables_as_defined(empty):
    with empty.write() as connection:
        migrations.upgrade(connection)
    with empty.read() as connection:
        context = MigrationContext.configure(connection, opts={"compare_server_default": True})
        assert compare_metadata(context, metadata) == []
        assert context.get_current_revision() == migrations.HEAD


def test_an_older_or_newer_database_is_refused(empty):
    with refused(Reason.UNSUPPORTED_VERSION):
        migrations.prepare(empty, migrate=False)
    migrations.prepare(empty, migrate=True)
    migrations.prepare(empty, migrate=False)
    with empty.write() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with refused(Reason.UNSUPPORTED_VERSION):
        migrations.prepare(empty, migrate=True)


def test_a_backup_restores_into_an_empty_stack_on_the_other_database(
    cloud, owner, user, postgresql, own_cloud, tmp_path
):
    table, store = owner.publish(), cloud.processes["model-store"]
    owner.GrantAccess(name="model", user=user.name, rows=100)
    runner_access(cloud).charge(user.secret, user.model_id(owner), 30)
    backup = tmp_path / "backup.gz"
    assert service_command("backup", backup, process=store).returncode == 0
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600

    on_sqlite = store.environment["VEILML_DATABASE_URL"].startswith("sqlite")
    fresh = own_cloud(**(postgresql.new_database() if on_sqlite else {}))
    with refused(Reason.WRONG_PASSWORD):  # which leaves an audit event
        Caller(fresh, owner.name).another_login()
    assert service_command("restore", backup, process=fresh.processes["model-store"]).returncode == 0
    fresh.key_file.write_bytes(cloud.key_file.read_bytes())
    eventually(lambda: fresh.processes["key-holder"].log().count("keys loaded") == 2)

    owner, user = Caller(fresh, owner.name).another_login(), Caller(fresh, user.name, user.secret)
    assert (user.table(owner) == table).all()
    assert user.GetModel(owner=owner.name, name="model").model.grant.remaining_rows == 70
    eventually(lambda: not fresh.processes["key-holder"].readiness()[1])
    owner.publish()
    assert len(owner.ListAuditEvents().events) == 4


def test_a_bad_backup_restores_nothing(sqlite_cloud, empty, tmp_path):
    Caller.register(sqlite_cloud).publish()
    good, bad = tmp_path / "good", tmp_path / "bad"
    with closing(Database(f"sqlite:///{sqlite_cloud.database_file}")) as source:
        count = write_backup(source, good)
        with refused(Reason.BAD_INPUT):
            write_backup(source, good)
    migrations.prepare(empty, migrate=True)
    data = good.read_bytes()
    for reason, content in [
        (Reason.BAD_INPUT, b""),
        (Reason.BAD_INPUT, b"text"),
        (Reason.BAD_INPUT, data[:-3]),
        (Reason.BAD_INPUT, data[:200] + bytes([data[200] ^ 1]) + data[201:]),
        (Reason.UNSUPPORTED_VERSION, gzip.compress(b'{"format": "veilml-backup", "version": 2}')),
    ]:
        bad.write_bytes(content)
        with refused(reason):
            restore_backup(empty, bad)
    assert restore_backup(empty, good) == count
    with refused(Reason.BAD_INPUT):
        restore_backup(empty, good)
