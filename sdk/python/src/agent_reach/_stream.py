"""A call whose chunks are read as they come."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Any

import httpx
from typing_extensions import Self

from ._http import Http, Request
from ._wire import server_events
from .errors import AgentError, OutcomeUnknownError, ReachError, WorkCancelledError


class AsyncStream:
    """The chunks of a call, and then its result. The call starts when it is first read. Leaving the loop cancels it."""

    def __init__(self, http: Http, request: Request, on_restart: Callable[[], object] | None) -> None:
        self._on_restart = on_restart
        self._has_given_chunks = False
        self._result: Any = None
        self._failure: ReachError | None = WorkCancelledError("The stream was left before its result.")
        self._chunks = self._read(http, request)

    async def __aiter__(self) -> AsyncGenerator[Any, None]:
        async with aclosing(self._chunks):
            async for chunk in self._chunks:
                self._has_given_chunks = True
                yield chunk

    async def result(self) -> Any:
        """Skips the chunks that have not been read."""
        self._has_given_chunks = False
        async for _ in self._chunks:
            pass
        if self._failure:
            raise self._failure
        return self._result

    async def aclose(self) -> None:
        await self._chunks.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _read(self, http: Http, request: Request) -> AsyncGenerator[Any, None]:
        try:
            async with aclosing(await http.send(request, stream=True)) as response:
                self._failure, left = OutcomeUnknownError("The stream ended without a result."), self._failure
                async for name, data, _ in server_events(response):
                    if name == "error":
                        raise ReachError.from_json(data)
                    if name == "result":
                        self._result, self._failure = data, None
                    elif name == "attempt" and self._has_given_chunks:
                        self._restart()
                    elif name == "chunk":
                        try:
                            yield data
                        except GeneratorExit:
                            self._failure = left
                            raise
        except httpx.TransportError as error:
            self._failure = http.explain(error)
        except ReachError as error:
            self._failure = error
        if self._failure:
            raise self._failure

    def _restart(self) -> None:
        if not self._on_restart:
            raise AgentError(
                "The work started again, so the chunks so far are void. Pass on_restart to drop them and read on."
            )
        self._has_given_chunks = False
        self._on_restart()
