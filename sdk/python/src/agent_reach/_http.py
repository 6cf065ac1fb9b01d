"""Requests to one sidecar. Only the mesh's own timeouts limit a wait."""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import httpx

from ._locate import Address
from .errors import (
    AgentUnavailableError,
    BrokerUnavailableError,
    OutcomeUnknownError,
    ReachError,
    SetupError,
    WorkCancelledError,
)

# How long a sidecar may be away, while it starts or restarts, before a request gives up.
PATIENCE = 15.0
RETRY_PAUSE = 0.1


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    body: bytes | None = None
    query: Mapping[str, Any] = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict)


def is_away(error: ReachError) -> bool:
    """The sidecar is down, or is starting or stopping."""
    return isinstance(error, BrokerUnavailableError) or isinstance(error.__cause__, httpx.TransportError)


class Http:
    def __init__(self, locate: Callable[[], Address]) -> None:
        self._locate = locate
        self._address: Address | None = None
        self._clients: dict[asyncio.AbstractEventLoop, httpx.AsyncClient] = {}
        self._closed = False

    @property
    def address(self) -> Address:
        self._address = self._address or self._locate()
        return self._address

    async def once(self, request: Request, *, stream: bool = False) -> httpx.Response:
        """Any failure is a ReachError. With `stream`, the caller reads and closes the response."""
        client, address = self._client(), self.address
        headers = {**request.headers, "authorization": f"Bearer {address.token}"}
        url = address.url + request.path
        try:
            built = client.build_request(
                request.method, url, params=request.query or None, headers=headers, content=request.body
            )
            response = await client.send(built, stream=stream)
            if response.is_success:
                return response
            await response.aread()
        except httpx.TransportError as error:
            # A restarted sidecar may have another port.
            with suppress(SetupError):
                self._address = self._locate()
            raise self.explain(error) from error
        try:
            failure = ReachError.from_json(response.json())
        except (ValueError, KeyError, TypeError):
            answer = f"{response.status_code} {response.text[:100]!r}"
            failure = SetupError(f"{address.url} answered {answer}. Check that it is a sidecar's URL.")
        raise failure

    async def send(self, request: Request, *, stream: bool = False) -> httpx.Response:
        """Like `once`, but waits out a sidecar that is away. A POST that may have arrived is not sent again."""
        away_since: float | None = None
        while True:
            sent_at = time.monotonic()
            try:
                return await self.once(request, stream=stream)
            except ReachError as error:
                if not is_away(error) or (request.method == "POST" and not error.not_started):
                    raise
                now = time.monotonic()
                was_back = isinstance(error, OutcomeUnknownError) and now - sent_at > 1
                if away_since is None or was_back:
                    away_since = now
                if now - away_since > PATIENCE:
                    raise
            await asyncio.sleep(RETRY_PAUSE)

    def explain(self, error: httpx.TransportError) -> ReachError:
        if self._closed:
            return _closed()
        where, cause = f"The sidecar at {self.address.url}", str(error) or type(error).__name__
        if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
            fix = "Start it, or correct REACH_SIDECAR_URL."
            return AgentUnavailableError(f"{where} cannot be reached ({cause}). {fix}", not_started=True)
        return OutcomeUnknownError(
            f"{where} broke off ({cause}), so the work may or may not have run. "
            "To make a repeat safe, give it an idempotency_key."
        )

    async def aclose(self) -> None:
        self._closed = True
        if client := self._clients.pop(asyncio.get_running_loop(), None):
            await client.aclose()

    def _client(self) -> httpx.AsyncClient:
        """Connections belong to one event loop, and a client at module level may meet several."""
        if self._closed:
            raise _closed()
        loop = asyncio.get_running_loop()
        if loop not in self._clients:
            self._clients = {other: client for other, client in self._clients.items() if not other.is_closed()}
            # A limit on connections would deadlock nested work. With a transport of our own, httpx
            # ignores HTTP_PROXY, so the token never goes to a proxy.
            transport = httpx.AsyncHTTPTransport(
                limits=httpx.Limits(max_connections=None, max_keepalive_connections=32)
            )
            self._clients[loop] = httpx.AsyncClient(transport=transport, timeout=httpx.Timeout(None, connect=10))
        return self._clients[loop]


def _closed() -> ReachError:
    return WorkCancelledError("This connection to the mesh is closed. Open another.")
