import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from veilml_core.errors import InputError, Reason, VeilError
from veilml_protos import model_store_pb2, store_internal_pb2
from veilml_services.common import heap, logs
from veilml_services.common.roles import STORE
from veilml_services.common.server import Service
from veilml_services.settings import StoreSettings
from veilml_services.store import audit, blobs, internal, migrations, payments, spare_rows
from veilml_services.store.accounts import credentials
from veilml_services.store.checks import DAY
from veilml_services.store.database import Database, parse_url
from veilml_services.store.jobs.wiring import serve_jobs
from veilml_services.store.public import ModelStore

START_SECONDS = 60  # how long to wait for a database that is starting beside the store


def run() -> None:
    settings = StoreSettings.load()
    service = Service(STORE, settings)
    heap.return_large_blocks()
    with closing(_connect(settings, settings.migrate, START_SECONDS)) as database:
        service.watch("database", database.check)
        service.watch("disk", database.check_space)
        service.every(30, lambda: blobs.sweep(database))
        service.every(600, lambda: credentials.sweep(database))
        service.every(600, lambda: spare_rows.sweep(database))
        service.every(600, lambda: payments.sweep(database))
        service.every(1, lambda: audit.log_operator_acts(database))
        service.every(600, lambda: audit.sweep(database, settings.audit_days * DAY))

        public = service.listen(settings.listen, authenticate=partial(credentials.principal_of, database))
        public.add(ModelStore(database, settings), model_store_pb2.DESCRIPTOR)
        private = service.listen(settings.internal_listen, client_ca=service.identity.ca)
        private.add(internal.StoreInternal(database), store_internal_pb2.DESCRIPTOR)
        serve_jobs(service, settings, database, public, private)
        service.run()


@contextmanager
def open_database(*, create: bool = False) -> Iterator[Database]:
    """The store's database, for an operator's command.

    Without `create` it must have this release's tables, so that a command with the wrong settings, or in
    the wrong folder, does not succeed on a database that no store uses.
    """
    settings = StoreSettings.load()
    logs.configure(STORE, settings.log_level)
    url = parse_url(settings.database_url.get_secret_value())
    if not create and url.drivername == "sqlite" and not (path := Path(url.database or "")).exists():
        hint = "Run this in the model-store's folder, or set VEILML_DATABASE_URL as it does."
        raise InputError(f"There is no database at {path.absolute()}.", hint)
    with closing(_connect(settings, create, START_SECONDS if create else 0)) as database:
        yield database


def _connect(settings: StoreSettings, migrate: bool, patience: float) -> Database:
    url, password = settings.database_url.get_secret_value(), settings.database_password.get_secret_value()
    database = Database(url, password, settings.database_connections)
    deadline = time.monotonic() + patience
    while True:
        try:
            migrations.prepare(database, migrate=migrate)
            return database
        except VeilError as error:
            if error.reason is not Reason.UNREACHABLE or database.is_sqlite or time.monotonic() > deadline:
                raise
            logs.log.info("waiting for a dependency", dependency="database", problem=error.message)
            time.sleep(1)
