"""Sending work. The sidecar routes, retries and stores it."""

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from typing_extensions import Self, Unpack

from ._http import Http, Request
from ._locate import Folder, gateway_address, named_address
from ._stream import AsyncStream
from ._task import AsyncTask
from ._wire import encode, query_of, result_of, segment
from .models import Options, Outcome, TaskFilter, TaskView

# Set while a handler runs, so that even a client of its own continues the trace.
current_traceparent: ContextVar[str | None] = ContextVar("traceparent", default=None)


class AsyncRequests:
    """What the mesh and a handler's context can both do."""

    def __init__(self, http: Http, parent: str | None = None) -> None:
        self._http = http
        self._headers = {"reach-parent": parent} if parent else {}

    async def call(self, capability: str, payload: object = None, **options: Unpack[Options]) -> Any:
        """Calls a capability and gives its result. Cancelling the await cancels the call."""
        return result_of(await self._http.send(self._work(f"call/{segment(capability)}", payload, options)))

    def stream(
        self,
        capability: str,
        payload: object = None,
        *,
        on_restart: Callable[[], object] | None = None,
        **options: Unpack[Options],
    ) -> AsyncStream:
        """A call with its chunks. If a retry voids chunks that were read, it calls `on_restart`, or else raises."""
        request = self._work(f"call/{segment(capability)}", payload, options)
        headers = {**request.headers, "accept": "text/event-stream"}
        return AsyncStream(self._http, replace(request, headers=headers), on_restart)

    async def broadcast(self, capability: str, payload: object = None, **options: Unpack[Options]) -> list[Outcome]:
        """Calls every agent that matches."""
        response = await self._http.send(self._work(f"broadcast/{segment(capability)}", payload, options))
        return [Outcome.model_validate(outcome) for outcome in response.json()["outcomes"]]

    async def submit(self, capability: str, payload: object = None, **options: Unpack[Options]) -> AsyncTask:
        """Stores a task, and returns once it is on disk."""
        return await self._store(self._work(f"submit/{segment(capability)}", payload, options))

    async def run(
        self,
        workflow: str | Mapping[str, Any],
        input: object = None,
        *,
        break_before: Sequence[str] = (),
        **options: Unpack[Options],
    ) -> AsyncTask:
        """Starts a workflow, given as a definition, its YAML text or a saved name."""
        pauses = {"break_before": [break_before] if isinstance(break_before, str) else break_before}
        body = {"workflow": workflow, "input": input, **(pauses if break_before else {})}
        return await self._store(self._work("runs", body, options))

    def task(self, id: str) -> AsyncTask:
        """A handle on any task."""
        return AsyncTask(self._http, self._headers, {"id": id})

    async def tasks(self, **filter: Unpack[TaskFilter]) -> list[TaskView]:
        """Newest first, without payloads. For the next page, pass the last one's id as `before`."""
        response = await self._http.send(Request("GET", "/v1/tasks", query=query_of(filter)))
        return [TaskView.model_validate(task) for task in response.json()["tasks"]]

    async def agents(self, *, all: bool = False) -> list[dict[str, Any]]:
        """The cards of the agents that are online, and with `all` of those that have left."""
        response = await self._http.send(Request("GET", "/v1/agents", query={"all": all}))
        return list(response.json()["agents"])

    async def _store(self, request: Request) -> AsyncTask:
        return AsyncTask(self._http, self._headers, (await self._http.send(request)).json())

    def _work(self, route: str, payload: object, options: Options) -> Request:
        query = query_of(options)
        headers = dict(self._headers)
        if trace_id := query.pop("trace_id", None):
            headers["x-trace-id"] = segment(trace_id)
        ambient = None if headers else current_traceparent.get()
        if traceparent := query.pop("traceparent", ambient):
            headers["traceparent"] = segment(traceparent)
        return Request("POST", f"/v1/{route}", encode(payload), query, headers)


class AsyncMesh(AsyncRequests):
    """A caller for asyncio. It finds its sidecar on first use.

    That is `url` and `token`, else REACH_SIDECAR_URL and REACH_TOKEN, else the gateway of the mesh
    folder: `dir`, REACH_DIR or `.agent-reach`.
    """

    def __init__(self, url: str | None = None, token: str | None = None, *, dir: Folder = None) -> None:
        super().__init__(Http(lambda: named_address(url, token, dir) or gateway_address(dir)))

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
