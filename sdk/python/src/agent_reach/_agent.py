"""An agent: functions, and the sidecar through which the mesh reaches them."""

import asyncio
import signal
import sys
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import timedelta
from typing import Any, Literal, TypeVar, overload

from starlette.types import Receive, Scope, Send
from typing_extensions import Self, TypedDict, Unpack

from ._attempt import log
from ._capability import Capability, CapabilityOptions, normalize_tag
from ._deliveries import Deliveries
from ._endpoint import Endpoint, response_of
from ._http import Http, Request
from ._listener import listening
from ._locate import Folder, mesh_folder, named_address, running_sidecar
from ._mesh import AsyncRequests
from ._sidecar import OwnSidecar
from ._threads import in_background
from ._wire import encode
from .errors import AgentUnavailableError, ReachError, SetupError

F = TypeVar("F", bound=Callable[..., Any])

_REPEAT_SECONDS = 1


class AgentOptions(TypedDict, total=False):
    """As in a manifest."""

    group: str
    description: str
    version: str
    weight: float
    tier: Literal["primary", "backup"]
    capacity: int
    queue_limit: int
    backlog_limit: int
    rate_limit: str


class Agent:
    """Offers functions to the mesh. Serve it with `run()`, `with`, `async with`, or as a FastAPI `lifespan`.

    It uses the sidecar that `url` and `token`, or REACH_SIDECAR_URL and REACH_TOKEN, name. With none, it starts
    its own. `endpoint` is for an agent that is mounted in a web application: the URL of the mount.
    """

    def __init__(
        self,
        agent_id: str | None = None,
        *,
        url: str | None = None,
        token: str | None = None,
        dir: Folder = None,
        endpoint: str | None = None,
        grace: timedelta = timedelta(seconds=25),
        **options: Unpack[AgentOptions],
    ) -> None:
        if not isinstance(grace, timedelta):
            raise TypeError(f"grace is {grace!r}. Give a timedelta, such as timedelta(seconds=25).")
        self.id = agent_id
        """The whole id, once the agent has started."""
        self._declared_id = agent_id
        self._url, self._token, self._dir = url, token, dir
        # Without the slash, the application would answer with a redirect.
        self._mount_url = endpoint and endpoint.rstrip("/") + "/"
        self._grace = grace.total_seconds()
        self._options = options
        self._capabilities: dict[str, Capability] = {}
        self._endpoint: Endpoint | None = None
        self._http: Http | None = None
        self._running: AsyncExitStack | None = None

    @overload
    def capability(self, function: F, /, *, name: str | None = None, **options: Unpack[CapabilityOptions]) -> F: ...
    @overload
    def capability(
        self, tag: str | None = None, /, *, name: str | None = None, **options: Unpack[CapabilityOptions]
    ) -> Callable[[F], F]: ...
    def capability(self, given: Any = None, /, *, name: str | None = None, **options: Unpack[CapabilityOptions]) -> Any:
        """Offers a function, under its own name or the one given. The function itself is left as it is."""

        def offer(function: F) -> F:
            tag = name or (given if isinstance(given, str) else str(getattr(function, "__name__", "<lambda>")))
            if tag == "<lambda>":
                raise TypeError('This function has no name. Give one: agent.capability(function, name="…").')
            if self._running:
                raise RuntimeError(f'"{tag}" comes too late. Add every capability before the agent starts.')
            if normalize_tag(tag) in self._capabilities:
                raise ValueError(f'"{tag}" is offered twice. Remove one, or rename it.')
            self._capabilities[normalize_tag(tag)] = Capability(tag, function, options)
            return function

        return offer(given) if callable(given) else offer

    @property
    def mesh(self) -> AsyncRequests:
        """Sends work as this agent, from outside a handler: from a web route, for instance."""
        if not self._http:
            raise SetupError("The agent is not running. In FastAPI, pass lifespan=agent.lifespan to the application.")
        return AsyncRequests(self._http)

    def run(self) -> None:
        """Serves until SIGTERM or Ctrl-C, and then lets running work finish. A second signal ends it at once."""
        try:
            asyncio.run(self._serve())
        except ReachError as error:
            raise SystemExit(f"error: {error}") from None

    @asynccontextmanager
    async def lifespan(self, _app: object = None) -> AsyncIterator[None]:
        """Runs the agent for as long as a FastAPI or Starlette application."""
        async with self:
            yield

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """The agent as an ASGI application, for `app.mount`."""
        idle = AgentUnavailableError("The agent is not running. Pass lifespan=agent.lifespan.", not_started=True)
        await (self._endpoint or response_of(idle))(scope, receive, send)

    def __enter__(self) -> Self:
        return in_background(self.__aenter__())

    def __exit__(self, *_: object) -> None:
        in_background(self.__aexit__())

    async def __aenter__(self) -> Self:
        if self._running:
            raise RuntimeError("The agent is already running.")
        if not self._capabilities:
            raise SetupError("The agent offers nothing. Put @agent.capability above a function.")
        async with AsyncExitStack() as stack:
            await self._start(stack)
            self._running = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        running, self._running = self._running, None
        if running:
            await running.aclose()
        self._http = self._endpoint = None

    async def _serve(self) -> None:
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        signals = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()

        def on_signal(*_: object) -> None:
            for number in signals:
                signal.signal(number, signal.SIG_DFL)
            loop.call_soon_threadsafe(stop.set)

        earlier = {number: signal.signal(number, on_signal) for number in signals}
        try:
            async with self:
                print(f"{self.id} is ready: {', '.join(self._capabilities)}", file=sys.stderr, flush=True)
                await stop.wait()
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)

    async def _start(self, stack: AsyncExitStack) -> None:
        """What is pushed on `stack` is undone in reverse."""
        # A second sidecar with this very id would be refused, so one that was started by hand is used.
        given = named_address(self._url, self._token, self._dir) or running_sidecar(
            self._dir, lambda entry: entry.agent_id == self._declared_id and entry.generated
        )
        own = OwnSidecar(self._declared_id or "agent", self._options.get("group"), mesh_folder(self._dir), self._grace)
        if not given:
            await own.start()
        http = self._http = Http(lambda: given or own.address)
        stack.push_async_callback(http.aclose)
        stack.push_async_callback(own.stop)
        identity = (await http.send(Request("GET", "/v1/agent"))).json()

        endpoint = self._endpoint = Endpoint(Deliveries(self._capabilities), http, mounted=bool(self._mount_url))
        url = self._mount_url or await stack.enter_async_context(
            listening(endpoint, http.address.url, identity.get("endpoint"))
        )
        stack.push_async_callback(endpoint.stop, self._grace)
        stack.callback(own.begin_to_stop)
        manifest = {
            **self._options,
            "agent_id": self._declared_id,
            "capabilities": [capability.declared for capability in self._capabilities.values()],
            "endpoint": url,
            "control": True,
            "headers": {"authorization": endpoint.authorization},
        }
        body = encode(manifest, "The agent")
        self.id = (await http.send(Request("PUT", "/v1/agent", body))).json()["agent_id"]
        stack.callback(asyncio.create_task(_stay_attached(http, body, own)).cancel)


async def _stay_attached(http: Http, manifest: bytes, own: OwnSidecar) -> None:
    """A restarted sidecar knows nothing of this process until it is told again. A repeat displaces no successor."""
    complaint = None
    while True:
        await asyncio.sleep(_REPEAT_SECONDS)
        try:
            await own.revive()
            await asyncio.wait_for(http.once(Request("PUT", "/v1/agent", manifest, headers={"if-none-match": "*"})), 30)
            complaint = None
        except (ReachError, OSError, asyncio.TimeoutError) as error:
            if repr(error) != complaint:
                log.warning("%s", str(error) or "The sidecar does not answer.")
            complaint = repr(error)
