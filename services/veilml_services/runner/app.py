from veilml_common.concurrency import WORKERS, FairSemaphore, keep_large_blocks
from veilml_protos import classification_pb2
from veilml_protos.store_internal_pb2_grpc import StoreInternalServiceStub
from veilml_services.common.leasing import REPORT_SECONDS
from veilml_services.common.roles import KEY_HOLDER, RUNNER, STORE
from veilml_services.common.server import Service
from veilml_services.runner.access import MAINTENANCE_SECONDS, Access
from veilml_services.runner.classification import Classification
from veilml_services.runner.jobs.wiring import serve_jobs
from veilml_services.runner.key_holder_client import KeyHolderClient
from veilml_services.runner.session_store import open_session_store
from veilml_services.runner.sessions import Sessions
from veilml_services.runner.tickets import Tickets
from veilml_services.settings import RunnerSettings


def run() -> None:
    settings = RunnerSettings.load()
    service = Service(RUNNER, settings)

    access = Access(StoreInternalServiceStub(service.identity.channel(settings.store_address, STORE)))
    service.watch(STORE, access.read_epoch)
    service.every(MAINTENANCE_SECONDS, access.maintain)
    service.every(REPORT_SECONDS, access.report_spare_rows)
    service.at_exit(access.close)

    key_holder = KeyHolderClient(service.identity.channel(settings.key_holder_address, KEY_HOLDER))
    service.watch(KEY_HOLDER, key_holder.refresh)

    session_store = open_session_store(settings)
    if settings.redis_url.get_secret_value():
        service.watch("redis", session_store.check)

    keep_large_blocks()
    cpu = FairSemaphore(WORKERS)
    sessions = Sessions(session_store, key_holder.sealing_key, settings.session_seconds)
    tickets = Tickets(key_holder.sealing_key, access, session_store)
    public = service.listen(settings.listen, authenticate=access.authenticate)
    public.add(
        Classification(sessions, tickets, access, key_holder, cpu, settings.max_streams),
        classification_pb2.DESCRIPTOR,
    )
    serve_jobs(service, settings, cpu)
    service.run()
