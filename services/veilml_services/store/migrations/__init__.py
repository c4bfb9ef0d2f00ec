"""The database's version. To change a table, add versions/NNNN_name.py, whose revision is NNNN."""

from pathlib import Path

from sqlalchemy import Column, Connection, MetaData, String, Table, func, inspect, select

from veilml_core.errors import Reason, VeilError
from veilml_services.store.database import Database
from veilml_services.store.tables import metadata

FOLDER = Path(__file__).parent
REVISIONS = {path.name[:4] for path in (FOLDER / "versions").glob("[0-9]*.py")}
HEAD = max(REVISIONS)
_ADVISORY_LOCK = 0x7665696C

_version = Table("alembic_version", MetaData(), Column("version_num", String(32), primary_key=True))


def prepare(database: Database, *, migrate: bool) -> None:
    """Make sure that the tables are this release's."""
    with database.read() as connection:
        if _revision(connection) == HEAD:
            return
    if not migrate:
        message = f"The database {database.name} lacks this release's tables."
        hint = "Check VEILML_DATABASE_URL. If it is right, run `veilml-service migrate`."
        raise VeilError(Reason.UNSUPPORTED_VERSION, message, hint)
    with database.write() as connection:
        if not database.is_sqlite:
            connection.execute(select(func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
        if _revision(connection) is None:
            # Importing Alembic would double the first start. A test shows that the result is the same.
            metadata.create_all(connection)
            _version.create(connection)
            connection.execute(_version.insert().values(version_num=HEAD))
        else:
            upgrade(connection)


def rebuild(connection: Connection, revision: str) -> MetaData:
    """Replace this release's tables, with all that they hold, by the empty tables of an earlier revision."""
    metadata.drop_all(connection)
    _version.drop(connection)
    upgrade(connection, revision)
    earlier = MetaData()
    earlier.reflect(connection)
    return earlier


def upgrade(connection: Connection, revision: str = "head") -> None:
    from alembic import command, config

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(FOLDER).replace("%", "%%"))
    command.upgrade(settings, revision)


def _revision(connection: Connection) -> str | None:
    revision = connection.scalar(select(_version)) if inspect(connection).has_table(_version.name) else None
    if revision and revision > HEAD:
        hint = "Upgrade the model-store."
        raise VeilError(Reason.UNSUPPORTED_VERSION, "A newer release has written this database.", hint)
    return revision
