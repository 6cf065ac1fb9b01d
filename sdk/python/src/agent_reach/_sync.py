"""The same requests for code that blocks. Each runs its asyncio twin on an event loop in another thread."""

from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any

from typing_extensions import Self, Unpack

from ._locate import Folder
from ._mesh import AsyncMesh, AsyncRequests
from ._stream import AsyncStream
from ._task import AsyncTask
from ._threads import Block, in_background, iterate
from .models import ChunkEvent, Duration, Options, Outcome, StateEvent, TaskFilter, TaskView


class Stream:
    """The chunks of a call, and then its result. The call starts when it is first read. Leaving the loop cancels it."""

    def __init__(self, stream: AsyncStream, block: Block) -> None:
        self._stream = stream
        self._block = block

    def __iter__(self) -> Generator[Any, None, None]:
        return iterate(self._block, self._stream.__aiter__())

    def result(self) -> Any:
        """Skips the chunks that have not been read."""
        return self._block(self._stream.result())

    def close(self) -> None:
        self._block(self._stream.aclose())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Task:
    """A task or a workflow's run. Waits carry on across a restart of the sidecar."""

    def __init__(self, task: AsyncTask, block: Block) -> None:
        self._task = task
        self._block = block
        self.id = task.id
        self.trace_id = task.trace_id
        self.duplicate = task.duplicate

    def __repr__(self) -> str:
        return f"<Task {self.id}>"

    def result(self) -> Any:
        """Waits. Raises if the task failed, expired or was cancelled."""
        return self._block(self._task.result())

    def status(self, *, input: bool = False) -> TaskView:
        return self._block(self._task.status(input=input))

    def wait(self, duration: Duration | None = None) -> TaskView:
        """The task once it has finished, or as it is after `duration`."""
        return self._block(self._task.wait(duration))

    def events(self, *, after: str | None = None) -> Generator[StateEvent | ChunkEvent, None, None]:
        """Its states and chunks, until it has finished. `after` resumes after an event's id."""
        return iterate(self._block, self._task.events(after=after))

    def answer(self, value: object, question_id: str | None = None) -> TaskView:
        """Answers `ctx.ask` or an approval. The id is needed only if several questions are open."""
        return self._block(self._task.answer(value, question_id))

    def cancel(self) -> TaskView:
        """Cancels it, and the work nested in it."""
        return self._block(self._task.cancel())

    def retry(self) -> TaskView:
        """Runs a failed task again, under the same id and key."""
        return self._block(self._task.retry())

    def replay(self) -> "Task":
        """Runs its input as a new task."""
        return Task(self._block(self._task.replay()), self._block)


class Requests:
    """What the mesh and a handler's context can both do."""

    def __init__(self, requests: AsyncRequests, block: Block) -> None:
        self._requests = requests
        self._block = block

    def call(self, capability: str, payload: object = None, **options: Unpack[Options]) -> Any:
        """Calls a capability and gives its result."""
        return self._block(self._requests.call(capability, payload, **options))

    def stream(
        self,
        capability: str,
        payload: object = None,
        *,
        on_restart: Callable[[], object] | None = None,
        **options: Unpack[Options],
    ) -> Stream:
        """A call with its chunks. If a retry voids chunks that were read, it calls `on_restart`, or else raises."""
        return Stream(self._requests.stream(capability, payload, on_restart=on_restart, **options), self._block)

    def broadcast(self, capability: str, payload: object = None, **options: Unpack[Options]) -> list[Outcome]:
        """Calls every agent that matches."""
        return self._block(self._requests.broadcast(capability, payload, **options))

    def submit(self, capability: str, payload: object = None, **options: Unpack[Options]) -> Task:
        """Stores a task, and returns once it is on disk."""
        return Task(self._block(self._requests.submit(capability, payload, **options)), self._block)

    def run(
        self,
        workflow: str | Mapping[str, Any],
        input: object = None,
        *,
        break_before: Sequence[str] = (),
        **options: Unpack[Options],
    ) -> Task:
        """Starts a workflow, given as a definition, its YAML text or a saved name."""
        return Task(self._block(self._requests.run(workflow, input, break_before=break_before, **options)), self._block)

    def task(self, id: str) -> Task:
        """A handle on any task."""
        return Task(self._requests.task(id), self._block)

    def tasks(self, **filter: Unpack[TaskFilter]) -> list[TaskView]:
        """Newest first, without payloads. For the next page, pass the last one's id as `before`."""
        return self._block(self._requests.tasks(**filter))

    def agents(self, *, all: bool = False) -> list[dict[str, Any]]:
        """The cards of the agents that are online, and with `all` of those that have left."""
        return self._block(self._requests.agents(all=all))


class Mesh(Requests):
    """A caller that blocks, which threads may share. It finds its sidecar on first use.

    That is `url` and `token`, else REACH_SIDECAR_URL and REACH_TOKEN, else the gateway of the mesh
    folder: `dir`, REACH_DIR or `.agent-reach`.
    """

    def __init__(self, url: str | None = None, token: str | None = None, *, dir: Folder = None) -> None:
        self._mesh = AsyncMesh(url, token, dir=dir)
        super().__init__(self._mesh, in_background)

    def close(self) -> None:
        self._block(self._mesh.aclose())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
