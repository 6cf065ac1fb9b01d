"""What a handler can do while it runs."""

import logging
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from typing_extensions import TypedDict, Unpack

from ._attempt import Attempt, log
from ._mesh import AsyncRequests
from ._sync import Requests
from ._wire import encode
from .errors import ReachError
from .models import Envelope


class Usage(TypedDict, total=False):
    tokens: int | None
    input_tokens: int | None
    output_tokens: int | None
    cost: float | Decimal | None
    currency: str | None


class _AboutWork:
    _attempt: Attempt

    @property
    def envelope(self) -> Envelope:
        return self._attempt.envelope

    @property
    def traceparent(self) -> str:
        """The W3C header that continues this trace in a request to another service."""
        return self._attempt.traceparent

    @property
    def cancelled(self) -> ReachError | None:
        """Why the work should stop: a cancel, a timeout or preemption. None while it is wanted."""
        return self._attempt.reason

    @property
    def log(self) -> "logging.LoggerAdapter[logging.Logger]":
        """Its records carry `trace_id` and `message_id`."""
        return logging.LoggerAdapter(log, {"trace_id": self.envelope.trace_id, "message_id": self.envelope.message_id})


class AsyncContext(_AboutWork, AsyncRequests):
    """For an `async def` handler. Work sent through it is nested: it inherits the trace, priority and tenant."""

    def __init__(self, attempt: Attempt) -> None:
        super().__init__(attempt.http, attempt.envelope.message_id)
        self._attempt = attempt

    async def emit(self, chunk: object) -> None:
        """Sends a chunk ahead of the result."""
        await self._attempt.chunks.add(encode(chunk, "The chunk"))

    async def ask(self, question: object, *, id: str | None = None) -> Any:
        """Pauses a task until a person answers. The answer is recorded, so a later attempt gets it at once."""
        return await self._attempt.ask(encode(question, "The question"), id)

    async def usage(self, **spent: Unpack[Usage]) -> None:
        """Adds to what this work has spent."""
        given: Mapping[str, object] = spent
        report = {name: float(n) if isinstance(n, Decimal) else n for name, n in given.items() if n is not None}
        await self._attempt.chunks.sent()
        await self._attempt.report("usage", encode(report, "The usage"))


class Context(_AboutWork, Requests):
    """For a plain `def` handler. Work sent through it is nested: it inherits the trace, priority and tenant.

    A thread cannot be interrupted, so once the work is cancelled every method raises the reason.
    """

    def __init__(self, attempt: Attempt) -> None:
        self._context = AsyncContext(attempt)
        super().__init__(self._context, attempt.block)
        self._attempt = attempt

    def emit(self, chunk: object) -> None:
        """Sends a chunk ahead of the result."""
        self._block(self._context.emit(chunk))

    def ask(self, question: object, *, id: str | None = None) -> Any:
        """Pauses a task until a person answers. The answer is recorded, so a later attempt gets it at once."""
        return self._block(self._context.ask(question, id=id))

    def usage(self, **spent: Unpack[Usage]) -> None:
        """Adds to what this work has spent."""
        self._block(self._context.usage(**spent))

    def sleep(self, seconds: float) -> None:
        """Like `time.sleep`, but raises as soon as the work is cancelled."""
        self._attempt.aborted.wait(seconds)
        if self.cancelled:
            raise self.cancelled
