"""Adds clustering to a runner that has peers."""

from functools import partial
from importlib.util import find_spec

from veilml_common.concurrency import FairSemaphore
from veilml_core.errors import InputError
from veilml_protos import job_store_pb2, peer_pb2
from veilml_protos.job_store_pb2_grpc import JobStoreServiceStub
from veilml_services.common import metrics
from veilml_services.common.roles import STORE
from veilml_services.common.server import Service
from veilml_services.runner.jobs.attempt import outcome_word
from veilml_services.runner.jobs.dispatcher import Dispatcher
from veilml_services.runner.jobs.peer import load_peers
from veilml_services.runner.jobs.spread.placement import Resources
from veilml_services.settings import RunnerSettings

ASK_SECONDS = 1.0


def serve_jobs(service: Service, settings: RunnerSettings, cpu: FairSemaphore) -> None:
    if not (peers := load_peers(settings, service.identity)):
        return
    if settings.ray_address and not find_spec("ray"):
        raise InputError("VEILML_RAY_ADDRESS is set, but Ray is not installed.", "Install veilml[ray].")
    for outcome in filter(None, job_store_pb2.AttemptOutcome.values()):
        metrics.JOB_ATTEMPTS.labels(outcome_word(outcome))
    store = JobStoreServiceStub(service.identity.channel(settings.store_address, STORE))
    dispatcher = Dispatcher(Resources(settings, service.identity, store, cpu), peers)
    # The peers' CAs are trusted on this port alone, which serves nothing else.
    listener = service.listen(settings.peer_listen, client_ca=b"\n".join(peer.ca for peer in peers.values()))
    listener.add(dispatcher, peer_pb2.DESCRIPTOR)
    service.every(0, dispatcher.take_job)
    for peer in peers.values():
        service.every(ASK_SECONDS, partial(dispatcher.ask, peer))
    service.at_stop(dispatcher.stop)
