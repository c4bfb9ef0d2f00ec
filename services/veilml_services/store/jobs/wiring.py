"""Adds clustering to a model-store."""

from veilml_protos import clustering_pb2, job_store_pb2
from veilml_services.common.server import Listener, Service
from veilml_services.settings import StoreSettings
from veilml_services.store.database import Database
from veilml_services.store.jobs.leasing import JobStore
from veilml_services.store.jobs.notifier import Notifier
from veilml_services.store.jobs.public import Clustering
from veilml_services.store.jobs.upkeep import UPKEEP_SECONDS, Upkeep


def serve_jobs(
    service: Service, settings: StoreSettings, database: Database, public: Listener, private: Listener
) -> None:
    notifier = Notifier()
    public.add(Clustering(database, settings, notifier), clustering_pb2.DESCRIPTOR)
    private.add(JobStore(database, notifier), job_store_pb2.DESCRIPTOR)
    service.every(UPKEEP_SECONDS, Upkeep(database, notifier, settings.peer_seconds).run)
    service.at_stop(notifier.close)
