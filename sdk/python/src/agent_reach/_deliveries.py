"""The agent's door: a delivery enters its handler once, however often it arrives, and its ending is kept."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Generic, TypeVar

from ._attempt import Attempt, Ending, log, lost_while_paused
from ._capability import Capability
from ._mesh import current_traceparent
from .errors import AgentUnavailableError, NotStartedError, OutcomeUnknownError, PermanentError, ReachError, failure_of

V = TypeVar("V")

_KEPT_SECONDS = 15 * 60
_KEPT_BYTES = 96 * 1024 * 1024
_ENTRY_BYTES = 400


class Recent(Generic[V]):
    """Keeps values for a while, and drops the oldest first when they grow too large."""

    def __init__(self, size_of: Callable[[V], int]) -> None:
        self._size_of = size_of
        self._entries: OrderedDict[str, tuple[float, int, V]] = OrderedDict()
        self._size = 0
        self.complete_since = time.monotonic()
        """Nothing that was put after this time has been dropped."""

    def get(self, key: str) -> V | None:
        entry = self._entries.get(key)
        return entry[2] if entry else None

    def put(self, key: str, value: V) -> None:
        now, size = time.monotonic(), _ENTRY_BYTES + self._size_of(value)
        self._size += size - self._entries.pop(key, (0, 0))[1]
        self._entries[key] = (now, size, value)
        while self._size > _KEPT_BYTES or next(iter(self._entries.values()), (now,))[0] < now - _KEPT_SECONDS:
            _, (self.complete_since, freed, _) = self._entries.popitem(last=False)
            self._size -= freed


def _size_of(ending: Ending) -> int:
    return len(ending.detail if isinstance(ending, ReachError) else ending)


class Deliveries:
    def __init__(self, capabilities: Mapping[str, Capability]) -> None:
        self._capabilities = capabilities
        self._running: dict[str, Attempt] = {}
        # Apart, so that a flood of calls cannot push out the ending of a task.
        self._ended_tasks = Recent(_size_of)
        self._ended_calls = Recent(_size_of)
        # For a restarted sidecar, which knows only a task's id.
        self._latest_of_task = Recent[str](len)
        self._stopping = False

    @property
    def uptime_ms(self) -> int:
        """The age of these records. With it the sidecar can tell work that never arrived from forgotten work."""
        since = max(self._ended_tasks.complete_since, self._ended_calls.complete_since)
        return int((time.monotonic() - since) * 1000)

    def take(self, attempt: Attempt) -> Attempt | Ending:
        envelope = attempt.envelope
        known = self.find(envelope.message_id, envelope.delivery_id)
        if known is not None:
            return known
        if self._stopping:
            return AgentUnavailableError("The agent is stopping.", not_started=True)
        capability = self._capabilities.get(envelope.capability)
        if not capability:
            fix = "Add one, or take it out of the manifest."
            return NotStartedError(f'{envelope.target_agent} has no handler for "{envelope.capability}". {fix}')
        if envelope.durable:
            self._latest_of_task.put(envelope.message_id, envelope.delivery_id)
        self._running[envelope.delivery_id] = attempt
        attempt.ending.add_done_callback(lambda _: self._keep(attempt))
        attempt.handler = asyncio.create_task(_run(capability, attempt))
        return attempt

    def find(self, message_id: str, delivery_id: str | None) -> Attempt | Ending | None:
        key = delivery_id or self._latest_of_task.get(message_id) or ""
        return self._running.get(key) or self._ended_tasks.get(key) or self._ended_calls.get(key)

    def cancel(self, message_id: str, delivery_id: str | None, reason: ReachError) -> None:
        found = self.find(message_id, delivery_id)
        if isinstance(found, Attempt):
            found.abort(reason)
        elif found is None and delivery_id:
            # The cancel has overtaken the work, which must then not start.
            self._ended_calls.put(delivery_id, reason)

    async def stop(self, grace: float) -> None:
        """Takes nothing new, and returns once everything in hand has ended, by force after `grace` seconds."""
        self._stopping = True
        deadline = time.monotonic() + grace
        while attempts := list(self._running.values()):
            for attempt in attempts:
                if attempt.open_questions:
                    attempt.abort(lost_while_paused("The agent stopped"))
                elif time.monotonic() >= deadline:
                    fix = "Give it a longer grace period."
                    attempt.abort(OutcomeUnknownError(f"The agent stopped before the work had finished. {fix}"))
            await asyncio.wait([attempt.ending for attempt in attempts], timeout=0.05)

    def _keep(self, attempt: Attempt) -> None:
        envelope, ending = attempt.envelope, attempt.ending.result()
        del self._running[envelope.delivery_id]
        # What did not start may be delivered again.
        if not (isinstance(ending, ReachError) and ending.not_started):
            (self._ended_tasks if envelope.durable else self._ended_calls).put(envelope.delivery_id, ending)


async def _run(capability: Capability, attempt: Attempt) -> None:
    current_traceparent.set(attempt.traceparent)
    ending: Ending
    try:
        try:
            ending = await capability.run(attempt)
        finally:
            await attempt.chunks.sent()
    except (Exception, SystemExit, asyncio.CancelledError) as raised:
        ending = failure_of(raised)
        if not attempt.reason and (isinstance(raised, PermanentError) or not isinstance(raised, ReachError)):
            log.error("%s failed in trace %s", attempt.envelope.capability, attempt.envelope.trace_id, exc_info=raised)
    if not attempt.ending.done():
        attempt.ending.set_result(ending)
