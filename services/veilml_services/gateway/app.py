import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import grpc
import uvicorn
from grpc_health.v1 import health_pb2, health_pb2_grpc
from starlette.types import ASGIApp

from veilml_common.origins import parse_origins
from veilml_common.transport.status import translated
from veilml_services.common.logs import log
from veilml_services.common.monitor import cannot_listen
from veilml_services.common.roles import GATEWAY, RUNNER, STORE
from veilml_services.common.server import CHECK_SECONDS, Service
from veilml_services.gateway.admission import admit
from veilml_services.gateway.certificate import Certificate
from veilml_services.gateway.forwarding import Forwarder
from veilml_services.gateway.runners import Runners
from veilml_services.settings import GatewaySettings

CERTIFICATE_RELOAD_SECONDS = 60
IDLE_CONNECTION_SECONDS = 75  # longer than a load balancer's usual minute, so that it closes first


def run() -> None:
    settings = GatewaySettings.load()
    origins = parse_origins(settings.allowed_origins)
    service = Service(GATEWAY, settings)
    store = service.identity.channel(settings.store_address, STORE)
    runners = Runners(settings.protocol_runner_address, partial(service.identity.channel, role=RUNNER))
    service.watch(STORE, partial(_check_store, store))
    service.watch(RUNNER, runners.refresh)

    forwarder = Forwarder(store, runners, ThreadPoolExecutor(settings.max_calls, "call"))
    config = _configure(admit(forwarder, origins, settings))
    if settings.https:
        certificate = Certificate(settings.public_tls_dir or settings.tls_dir)
        config.ssl = certificate.context
        service.every(CERTIFICATE_RELOAD_SECONDS, certificate.reload)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([_listen(settings.listen)],), daemon=True)
    thread.start()
    log.info("listening", address=settings.listen, https=settings.https, origins=origins)

    def finish_calls() -> None:
        server.should_exit = True
        thread.join(settings.shutdown_seconds)

    service.at_exit(finish_calls)
    service.run()


def _check_store(channel: grpc.Channel) -> None:
    with translated("the model-store"):
        health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), timeout=CHECK_SECONDS)


def _configure(application: ASGIApp) -> uvicorn.Config:
    config = uvicorn.Config(
        application,
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=IDLE_CONNECTION_SECONDS,
    )
    config.load()
    return config


def _listen(address: str) -> socket.socket:
    host, _, port = address.rpartition(":")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host.strip("[]"), int(port)), family=family)
    except (OSError, OverflowError):
        raise cannot_listen(address) from None
    # Connections inherit this. Without it, a reply's body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
