"""Plain HTTP for Prometheus and for probes: /metrics, /healthz and /readyz."""

import socket
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from veilml_core.errors import InputError


def serve_monitor(listen: str, readiness: Callable[[], tuple[bool, str]]) -> None:
    """Serve until the process ends."""
    host, _, port = listen.rpartition(":")

    class Handler(BaseHTTPRequestHandler):
        timeout = 5

        def do_GET(self) -> None:
            match self.path.partition("?")[0]:
                case "/metrics":
                    self._reply(200, generate_latest())
                case "/healthz":
                    self._reply(200, b"alive\n")
                case "/readyz":
                    ready, text = readiness()
                    self._reply(200 if ready else 503, f"{text}\n".encode())
                case _:
                    self._reply(404, b"Try /metrics, /healthz or /readyz.\n")

        def _reply(self, status: int, body: bytes) -> None:
            self.send_response(status)
            self.send_header("Content-Type", CONTENT_TYPE_PLAIN_0_0_4)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: Any) -> None:
            """Probes are too many to log."""

    class Server(ThreadingTCPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        allow_reuse_address = daemon_threads = True

        def handle_error(self, request: Any, client_address: Any) -> None:
            """A prober that hangs up is no fault."""

    try:
        server = Server((host.strip("[]"), int(port)), Handler)
    except (OSError, OverflowError):
        raise cannot_listen(listen) from None
    threading.Thread(target=server.serve_forever, args=(60,), name="monitor", daemon=True).start()


def cannot_listen(address: str) -> InputError:
    return InputError(f"Cannot listen on {address}.", "Check that the address is this machine's, and free.")
