"""Which requests the gateway takes: those of the listed origins, and no more than it can hold."""

import asyncio
from collections.abc import Collection
from typing import Any

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from veilml_services.common import metrics
from veilml_services.settings import GatewaySettings

PREFLIGHT_SECONDS = 7200  # the longest that Chromium remembers a preflight
_CONNECT_HEADERS = ("connect-protocol-version", "connect-timeout-ms")
_GRPC_WEB_HEADERS = ("grpc-timeout", "x-grpc-web", "x-user-agent")


def admit(application: Any, origins: Collection[str], settings: GatewaySettings) -> ASGIApp:
    return CORSMiddleware(
        _Admission(application, origins, settings),
        allow_origins=list(origins),
        allow_methods=["POST"],
        allow_headers=["authorization", *_CONNECT_HEADERS, *_GRPC_WEB_HEADERS],
        expose_headers=["grpc-status", "grpc-message", "grpc-status-details-bin"],
        allow_private_network=True,
        max_age=PREFLIGHT_SECONDS,
    )


class _Admission:
    """CORS only keeps an answer from an unlisted page. This also keeps its request from the services."""

    def __init__(self, application: ASGIApp, origins: Collection[str], settings: GatewaySettings) -> None:
        self._application, self._origins, self._settings = application, origins, settings
        self._active = 0
        metrics.ACTIVE_CALLS.set_function(lambda: self._active)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if Headers(scope=scope).get("origin") not in self._origins:
            refusal = PlainTextResponse("The veilml gateway serves only pages of its listed origins.\n", 403)
        elif self._active >= self._settings.max_calls:
            refusal = PlainTextResponse("There are too many calls.\n", 503)
        else:
            return await self._serve(scope, receive, send)
        await refusal(scope, receive, send)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        """A request that takes too long to arrive, or a reply that is not read, is dropped."""
        patience = self._settings.stall_seconds
        body_deadline: float | None = asyncio.get_running_loop().time() + patience

        async def receive_in_time() -> Message:
            nonlocal body_deadline
            try:
                async with asyncio.timeout_at(body_deadline):
                    message = await receive()
            except TimeoutError:
                return {"type": "http.disconnect"}
            if not message.get("more_body"):
                body_deadline = None
            return message

        async def send_in_time(message: Message) -> None:
            async with asyncio.timeout(patience):
                await send(message)

        self._active += 1
        try:
            await self._application(scope, receive_in_time, send_in_time)
        finally:
            self._active -= 1
