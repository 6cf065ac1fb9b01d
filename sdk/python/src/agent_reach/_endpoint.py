"""The HTTP endpoint at which the sidecar delivers work and control messages."""

import asyncio
import json
import secrets
from typing import Any

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from ._attempt import Attempt, Ending
from ._deliveries import Deliveries
from ._http import Http
from ._wire import encode
from .errors import AgentUnavailableError, InvalidInputError, ReachError

_CANCELLED = {"code": "CANCELLED", "detail": "The work was cancelled."}


def response_of(ending: Ending, status: int | None = None) -> Response:
    if not isinstance(ending, ReachError):
        return Response(ending, media_type="application/json")
    headers = {"reach-not-started": "true"} if ending.not_started else None
    status = status or (503 if ending.not_started else 500)
    return Response(encode(ending.to_json()), status, headers, "application/json")


class Endpoint:
    def __init__(self, deliveries: Deliveries, http: Http, *, mounted: bool) -> None:
        self.authorization = f"Bearer {secrets.token_hex(32)}"
        """Only the sidecar is told this, so nothing else can run a handler."""
        self._deliveries = deliveries
        self._http = http
        self._mounted = mounted
        self._reporting: set[asyncio.Task[None]] = set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            response = await self._answer(request)
        except ClientDisconnect:
            return
        except (ValueError, KeyError, TypeError) as error:
            response = response_of(InvalidInputError(f"The sidecar's message cannot be read: {error!r}"), 400)
        await response(scope, receive, send)

    async def stop(self, grace: float) -> None:
        await self._deliveries.stop(grace)
        if self._reporting:
            await asyncio.wait(self._reporting, timeout=5)

    async def _answer(self, request: Request) -> Response:
        if not secrets.compare_digest(request.headers.get("authorization", "").encode(), self.authorization.encode()):
            # A sidecar that has yet to hear from this process still sends its predecessor's secret.
            refusal = "The request lacks the secret that this agent gave its sidecar."
            return response_of(AgentUnavailableError(refusal, not_started=True), 401)
        message = json.loads(await request.body())
        if "action" in message:
            return response_of(self._control(message))

        delivered = Attempt(message, request.headers.get("traceparent", ""), self._http)
        attempt = self._deliveries.take(delivered)
        if not isinstance(attempt, Attempt):
            return response_of(attempt)
        # A host's server stops only when its requests have ended, so none may wait for a person.
        awaited: list[asyncio.Future[Any]] = [attempt.ending, *([attempt.has_asked] if self._mounted else [])]
        await asyncio.wait(awaited, return_when=asyncio.FIRST_COMPLETED)
        if attempt.ending.done() and not await request.is_disconnected():
            return response_of(attempt.ending.result())
        reporting = asyncio.create_task(_report(delivered, attempt))
        self._reporting.add(reporting)
        reporting.add_done_callback(self._reporting.discard)
        return Response(status_code=202)

    def _control(self, message: dict[str, Any]) -> bytes:
        ids = message["message_id"], message.get("delivery_id")
        if message["action"] == "cancel_task":
            self._deliveries.cancel(*ids, ReachError.from_json(message.get("reason") or _CANCELLED))
        found = self._deliveries.find(*ids)
        if isinstance(found, bytes):
            return b'{"status":"completed","result":%b}' % found
        if isinstance(found, ReachError):
            return encode({"status": "failed", "error": found.to_json()})
        return encode({"status": "running" if found else "unknown", "uptime_ms": self._deliveries.uptime_ms})


async def _report(delivered: Attempt, running: Attempt) -> None:
    await delivered.report_ending(await asyncio.shield(running.ending))
