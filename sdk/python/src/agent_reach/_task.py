"""A handle on a stored task."""

import asyncio
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from typing import Any

import httpx

from ._http import RETRY_PAUSE, Http, Request, is_away
from ._wire import encode, query_of, result_of, segment, server_events
from .errors import ReachError
from .models import ChunkEvent, Duration, StateEvent, TaskView


class AsyncTask:
    """A task or a workflow's run. Waits carry on across a restart of the sidecar."""

    def __init__(self, http: Http, headers: Mapping[str, str], receipt: Mapping[str, Any]) -> None:
        self._http = http
        self._headers = headers
        self.id: str = receipt["id"]
        self.trace_id: str | None = receipt.get("trace_id")
        """Set on a handle from `submit`, `run` or `replay`."""
        self.duplicate: bool = receipt.get("duplicate", False)
        """The idempotency key had been used, and this is the first task with it."""

    def __repr__(self) -> str:
        return f"<AsyncTask {self.id}>"

    async def result(self) -> Any:
        """Waits. Raises if the task failed, expired or was cancelled. Giving the wait up does not cancel the task."""
        return result_of(await self._http.send(self._request("GET", "/result")))

    async def status(self, *, input: bool = False) -> TaskView:
        return await self._view(self._request("GET", "", input=input))

    async def wait(self, duration: Duration | None = None) -> TaskView:
        """The task once it has finished, or as it is after `duration`."""
        while True:
            task = await self._view(self._request("GET", "", wait="60s" if duration is None else duration))
            if task.finished or duration is not None:
                return task

    async def events(self, *, after: str | None = None) -> AsyncGenerator[StateEvent | ChunkEvent, None]:
        """Its states and chunks, until it has finished. `after` resumes after an event's id."""
        attempt = 1
        while True:
            response = await self._http.send(self._request("GET", "/events", after=after), stream=True)
            try:
                async with aclosing(response):
                    async for name, data, event_id in server_events(response):
                        if name == "error":
                            raise ReachError.from_json(data)
                        if name == "attempt":
                            attempt = data["attempt"]
                        elif name == "chunk":
                            yield ChunkEvent(event_id, attempt, data)
                        elif name == "state":
                            task = TaskView.model_validate(data)
                            attempt = max(attempt, task.attempt)
                            yield StateEvent(event_id, task)
                        after = event_id or after
                return
            except (httpx.TransportError, ReachError) as error:
                if isinstance(error, ReachError) and not is_away(error):
                    raise
            await asyncio.sleep(RETRY_PAUSE)

    async def answer(self, value: object, question_id: str | None = None) -> TaskView:
        """Answers `ctx.ask` or an approval. The id is needed only if several questions are open."""
        return await self._view(self._request("POST", "/answer", encode(value, "The answer"), question=question_id))

    async def cancel(self) -> TaskView:
        """Cancels it, and the work nested in it."""
        return await self._view(self._request("POST", "/cancel"))

    async def retry(self) -> TaskView:
        """Runs a failed task again, under the same id and key."""
        return await self._view(self._request("POST", "/retry"))

    async def replay(self) -> "AsyncTask":
        """Runs its input as a new task."""
        response = await self._http.send(self._request("POST", "/replay"))
        return AsyncTask(self._http, self._headers, response.json())

    def _request(self, method: str, rest: str, body: bytes | None = None, **query: object) -> Request:
        return Request(method, f"/v1/tasks/{segment(self.id)}{rest}", body, query_of(query), self._headers)

    async def _view(self, request: Request) -> TaskView:
        return TaskView.model_validate((await self._http.send(request)).json())
