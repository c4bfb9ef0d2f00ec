"""A service's life: its listeners, its background work, its health, and a graceful end."""

import gc
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2
from grpc_reflection.v1alpha import reflection, reflection_pb2

from veilml_common.transport import channels
from veilml_core.errors import Reason, VeilError
from veilml_services.common import heap, logs, metrics
from veilml_services.common.callers import Authenticate, ForProbes, Policy, policy_of
from veilml_services.common.calls import Method
from veilml_services.common.deadlines import TICK_SECONDS, Deadlines
from veilml_services.common.logs import describe, log
from veilml_services.common.monitor import cannot_listen, serve_monitor
from veilml_services.common.tls import Identity, OutOfDate
from veilml_services.settings import ServiceSettings

CERTIFICATE = "certificate"
CHECK_SECONDS = 2.0
_RECHECK_SECONDS = 0.05
_NO_ANSWER = (Reason.UNREACHABLE, Reason.TIMED_OUT)
_SERVING, _NOT_SERVING = health_pb2.HealthCheckResponse.SERVING, health_pb2.HealthCheckResponse.NOT_SERVING


class _Health(health.HealthServicer):  # type: ignore[misc]
    def List(self, _request: object, context: grpc.ServicerContext) -> Any:
        names = list(self._server_status)
        statuses = {name: self.Check(health_pb2.HealthCheckRequest(service=name), context) for name in names}
        return health_pb2.HealthListResponse(statuses=statuses)


class Listener:
    """One port with threads of its own, so that a flood on one port cannot starve another."""

    def __init__(self, server: grpc.Server, deadlines: Deadlines, authenticate: Authenticate | None) -> None:
        self.server = server
        self.service_names = [health.SERVICE_NAME, reflection.SERVICE_NAME]
        self._deadlines, self._authenticate = deadlines, authenticate

    def add(self, servicer: object, proto: Any) -> None:
        """Serve the service of `proto`, a module's DESCRIPTOR.

        Each method of the servicer declares its policy (see callers.py), and raises VeilError.
        """
        self._add(servicer, proto, policy_of)

    def add_probe(self, servicer: object, proto: Any) -> None:
        """Serve one of gRPC's own services to anyone who can connect."""
        self._add(servicer, proto, lambda _behaviour: ForProbes())

    def _add(self, servicer: object, proto: Any, find_policy: Callable[[Any], Policy]) -> None:
        (service,) = proto.services_by_name.values()
        handlers = {}
        for method in service.methods:
            behaviour = getattr(servicer, method.name)
            wrapped = Method(method, behaviour, find_policy(behaviour), self._authenticate, self._deadlines)
            handlers[method.name] = wrapped.handler
        self.server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(service.full_name, handlers)]
        )
        self.server.add_registered_method_handlers(service.full_name, handlers)
        if service.full_name not in self.service_names:
            self.service_names.append(service.full_name)


def new_server(settings: ServiceSettings, max_message: int = channels.MAX_MESSAGE_BYTES) -> grpc.Server:
    options = {
        "grpc.so_reuseport": 0,
        "grpc.max_receive_message_length": max_message,
        "grpc.keepalive_time_ms": 3 * channels.KEEPALIVE_MS,
        "grpc.keepalive_timeout_ms": channels.KEEPALIVE_TIMEOUT_MS,
        "grpc.keepalive_permit_without_calls": 1,
        "grpc.http2.min_ping_interval_without_data_ms": channels.KEEPALIVE_MS // 2,
        # A client looks for new replicas only when a connection ends. Its calls in progress go on.
        "grpc.max_connection_age_ms": int(settings.connection_age_seconds * 1000),
        "grpc.server_handshake_timeout_ms": 20_000,
    }
    threads = ThreadPoolExecutor(settings.threads, "call")
    return grpc.server(threads, options=list(options.items()), maximum_concurrent_rpcs=settings.max_calls)


class Service:
    def __init__(self, role: str, settings: ServiceSettings) -> None:
        heap.share_heaps()
        logs.configure(role, settings.log_level)
        self.identity = Identity.load(settings.tls_dir, role)
        self._settings = settings
        self._deadlines = Deadlines(settings)
        self._health = _Health()
        self._health.set("", _NOT_SERVING)
        self._listeners: list[Listener] = []
        self._loops: list[Callable[[], None]] = []
        self._handovers: list[Callable[[], object]] = []
        self._cleanups: list[Callable[[], object]] = []
        self._awaited = {"start"}
        self._problems: dict[str, VeilError] = {}
        self._stopping = False
        self._stopped = threading.Event()
        metrics.ACTIVE_CALLS.set_function(lambda: len(self._deadlines.active))
        metrics.CERTIFICATE_EXPIRY.set_function(lambda: self.identity.expiry)
        for reason in Reason:
            metrics.REFUSALS.labels(reason.name)  # a series that starts at 0 shows its first increase
        self.every(TICK_SECONDS, self._deadlines.enforce)
        self.watch(CERTIFICATE, self._check_certificate)

    def listen(
        self,
        address: str,
        *,
        max_message: int = channels.MAX_MESSAGE_BYTES,
        client_ca: bytes | None = None,
        authenticate: Authenticate | None = None,
    ) -> Listener:
        """With `client_ca`, only callers that it has certified can connect.

        Without `authenticate`, the port takes no account's credential.
        """
        server = new_server(self._settings, max_message)
        try:
            server.add_secure_port(address, self.identity.server_credentials(client_ca))
        except RuntimeError:
            raise cannot_listen(address) from None
        self._listeners.append(Listener(server, self._deadlines, authenticate))
        log.info("listening", address=address, mutual_tls=client_ca is not None)
        return self._listeners[-1]

    def every(self, seconds: float, work: Callable[[], object]) -> None:
        """Repeat `work` in a thread of its own, whether or not it fails."""

        def loop() -> None:
            while not self._stopped.wait(seconds):
                _attempt(work)

        self._loops.append(loop)

    def watch(self, dependency: str, check: Callable[[], object]) -> None:
        """Report on a dependency through health, metrics and the log; `check` raises VeilError.

        The service is ready once each dependency has answered. It stays ready through an outage, which
        no other replica would be spared, so that callers are told the cause.
        """

        def loop() -> None:
            pause, first_pause = 0.0, _RECHECK_SECONDS
            while not self._stopped.wait(pause):
                self._report(dependency, _attempt(check))
                first_pause = min(first_pause * 1.03, CHECK_SECONDS)
                pause = first_pause if dependency in self._awaited else CHECK_SECONDS

        self._awaited.add(dependency)
        self._loops.append(loop)

    def at_stop(self, handover: Callable[[], object]) -> None:
        """Run `handover` when a stop begins, to end calls that would not end by themselves."""
        self._handovers.append(handover)

    def at_exit(self, cleanup: Callable[[], object]) -> None:
        """Run `cleanup` after the last call has ended."""
        self._cleanups.append(cleanup)

    def run(self) -> None:
        """Serve until SIGTERM or SIGINT."""
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._interrupt)
        try:
            self._start()
            while True:
                time.sleep(1)  # Python runs a handler only here, even if another thread took the signal
        except KeyboardInterrupt:
            self._stop()

    def _interrupt(self, _number: int, _frame: object) -> None:
        if not self._stopping:
            self._stopping = True
            raise KeyboardInterrupt

    def _start(self) -> None:
        serve_monitor(self._settings.metrics_listen, self._readiness)
        for listener in self._listeners:
            listener.add_probe(self._health, health_pb2.DESCRIPTOR)
            listener.add_probe(
                reflection.ReflectionServicer(listener.service_names), reflection_pb2.DESCRIPTOR
            )
            listener.server.start()
        gc.freeze()  # what start-up made lives for ever, and need not be searched again
        for loop in self._loops:
            threading.Thread(target=loop, daemon=True).start()
        self._answered("start")

    def _stop(self) -> None:
        log.info("stopping")
        self._health.enter_graceful_shutdown()
        for handover in self._handovers:
            _attempt(handover)
        time.sleep(self._settings.drain_seconds)
        for ended in [listener.server.stop(self._settings.shutdown_seconds) for listener in self._listeners]:
            ended.wait()
        self._stopped.set()
        for cleanup in self._cleanups:
            _attempt(cleanup)
        log.info("stopped")

    def _check_certificate(self) -> None:
        try:
            self.identity.files.reload()
        finally:
            self.identity.check_dates()  # the graver problem, if there are two

    def _report(self, dependency: str, problem: VeilError | None) -> None:
        metrics.DEPENDENCY_UP.labels(dependency).set(problem is None)
        self._health.set(dependency, _NOT_SERVING if problem else _SERVING)
        before = self._problems.get(dependency)
        if problem is None:
            if self._problems.pop(dependency, None):
                log.info("dependency is up", dependency=dependency)
        else:
            self._problems[dependency] = problem
            if before is None or before.reason is not problem.reason:
                starting = dependency in self._awaited and problem.reason in _NO_ANSWER
                (log.info if starting else log.error)(
                    "waiting for a dependency" if starting else "dependency is down",
                    dependency=dependency,
                    reason=problem.reason.name,
                    problem=str(problem),
                )
        if dependency in self._awaited and (problem is None or problem.reason not in _NO_ANSWER):
            self._answered(dependency)

    def _answered(self, dependency: str) -> None:
        self._awaited.discard(dependency)
        if not self._awaited:
            for name in ("", *(name for listener in self._listeners for name in listener.service_names)):
                self._health.set(name, _SERVING)
            log.info("ready")

    def _readiness(self) -> tuple[bool, str]:
        problems = self._problems.copy()
        if self._stopping:
            state = "stopping"
        elif isinstance(problems.get(CERTIFICATE), OutOfDate):
            state = "not ready"  # no caller can connect, and another replica may have a good certificate
        else:
            state = "starting" if self._awaited else "ready"
        lines = [f"{name}: {problem}" for name, problem in problems.items()]
        return state == "ready", "\n".join([state, *lines])


def _attempt(work: Callable[[], object]) -> VeilError | None:
    try:
        work()
    except VeilError as error:
        return error
    except Exception as error:
        log.error("background work failed", **describe(error))
        return VeilError(Reason.INTERNAL, "The check failed.")
    return None
