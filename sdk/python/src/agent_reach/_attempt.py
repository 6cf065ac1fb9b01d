"""One delivery of work. What its handler says goes to the delivery's report URL."""

import asyncio
import concurrent.futures
import logging
import threading
from collections.abc import Coroutine
from typing import Any, TypeAlias, TypeVar
from urllib.parse import urlsplit

from ._chunks import Chunks
from ._http import Http, Request
from ._threads import start_on, wait_for
from ._wire import encode, query_of, result_of
from .errors import AgentUnavailableError, ExpiredError, OutcomeUnknownError, ReachError, WorkCancelledError
from .models import Envelope

T = TypeVar("T")
Ending: TypeAlias = bytes | ReachError
"""The result's JSON, or the failure."""

log = logging.getLogger("agent_reach")

# The sidecar that sent the work has gone, or has given the attempt up.
_ORPHANED = (AgentUnavailableError, OutcomeUnknownError, ExpiredError)


def lost_while_paused(what: str) -> ReachError:
    """The handler has run up to its question, so this must not count as work that never started."""
    return OutcomeUnknownError(f"{what} while the handler waited for an answer. The answers are kept for a retry.")


class Attempt:
    def __init__(self, delivery: dict[str, Any], traceparent: str, http: Http) -> None:
        self.payload = delivery.pop("payload", None)
        self._report_path = urlsplit(delivery.pop("report_url")).path
        self.envelope = Envelope.model_validate(delivery)
        self.traceparent = traceparent
        self.http = http
        self._loop = asyncio.get_running_loop()
        self.ending: asyncio.Future[Ending] = self._loop.create_future()
        self.has_asked: asyncio.Future[None] = self._loop.create_future()
        self.open_questions = 0
        self.reason: ReachError | None = None
        self.aborted = threading.Event()
        self.handler: asyncio.Task[None] | None = None
        self.chunks = Chunks(lambda lines: self.report("emit", lines, "application/x-ndjson"))
        self._in_order = asyncio.Lock()
        self._blocked_on: set[concurrent.futures.Future[Any]] = set()

    def abort(self, reason: ReachError) -> None:
        """Ends the attempt at once, whether or not the handler heeds it."""
        if self.ending.done():
            return
        self.reason = reason
        self.aborted.set()
        self.ending.set_result(reason)
        if self.handler:
            self.handler.cancel()
        for future in self._blocked_on.copy():
            future.cancel()

    def block(self, work: Coroutine[Any, Any, T], /) -> T:
        """For a handler in a thread. An abort cancels the work, and is raised in its place."""
        if self.reason:
            work.close()
            raise self.reason
        future = start_on(self._loop, work)
        self._blocked_on.add(future)
        if self.aborted.is_set():
            future.cancel()
        try:
            return wait_for(future)
        except concurrent.futures.CancelledError:
            raise self.reason or WorkCancelledError("The agent has stopped.") from None
        finally:
            self._blocked_on.discard(future)

    async def report(self, verb: str, body: bytes, kind: str = "application/json") -> None:
        request = Request("POST", f"{self._report_path}/{verb}", body, headers={"content-type": kind})
        async with self._in_order:
            try:
                await self.http.once(request)
            except _ORPHANED as error:
                # The work goes on without its sidecar, whose successor asks for the outcome.
                log.debug("The sidecar did not take /%s: %s", verb, error)

    async def report_ending(self, ending: Ending) -> None:
        if isinstance(ending, ReachError):
            await self.report("fail", encode(ending.to_json()))
        else:
            await self.report("complete", ending)

    async def ask(self, question: bytes, question_id: str | None) -> Any:
        await self.chunks.sent()
        self.open_questions += 1
        if not self.has_asked.done():
            self.has_asked.set_result(None)
        try:
            request = Request("POST", f"{self._report_path}/ask", question, query_of({"id": question_id}))
            return result_of(await self.http.once(request))
        except _ORPHANED:
            self.abort(lost_while_paused("The sidecar went away"))
            raise
        finally:
            self.open_questions -= 1
