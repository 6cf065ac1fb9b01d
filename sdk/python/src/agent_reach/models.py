"""The options that go to the mesh, and the records that come from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, PlainValidator
from typing_extensions import TypedDict

from .errors import ReachError

Duration: TypeAlias = str | timedelta
"""Text such as `500ms`, `30s` or `7d`, or a timedelta. A bare number is refused, because it has no unit."""

TaskState: TypeAlias = Literal[
    "pending", "routing", "delivered", "ack_received", "input_required", "completed", "failed", "cancelled", "expired"
]


class Options(TypedDict, total=False):
    """The keyword arguments of a call, a task or a run."""

    priority: int | Literal["low", "normal", "high"] | None
    timeout: Duration | None
    ttl: Duration | None
    delay: Duration | None
    retries: int | None
    backoff: Duration | Sequence[Duration] | None
    idempotency_key: str | None
    requires: Sequence[str] | None
    prefers: Sequence[str] | None
    attributes: Mapping[str, str | float | bool] | None
    target: str | None
    profile: str | None
    session: str | None
    tenant: str | None
    budget: str | None
    callback: str | None
    traceparent: str | None
    trace_id: str | None


class TaskFilter(TypedDict, total=False):
    state: TaskState
    capability: str
    tenant: str
    trace_id: str
    parent_id: str
    before: str
    limit: int


class _Record(BaseModel):
    # A newer sidecar's fields come through.
    model_config = ConfigDict(extra="allow", frozen=True, defer_build=True)


_Error: TypeAlias = Annotated[ReachError, PlainValidator(ReachError.from_json)]


class Envelope(_Record):
    """Who sent a piece of work, and how. `message_id` and `idempotency_key` stay the same across attempts."""

    message_id: str
    trace_id: str
    parent_id: str | None
    source_agent: str
    target_agent: str
    capability: str
    priority: int
    expires_at: datetime
    idempotency_key: str
    attempt: int
    tenant: str
    path: list[str]
    delivery_id: str
    durable: bool


class Question(_Record):
    id: str
    question: Any = None
    answer: Any = None


class TaskView(_Record):
    """A task, or a workflow's run, at one moment."""

    id: str
    state: TaskState
    capability: str
    priority: int
    tenant: str
    trace_id: str
    parent_id: str | None = None
    source_agent: str
    idempotency_key: str
    attempt: int
    agent: str | None = None
    created_at: datetime
    updated_at: datetime
    input: Any = None
    result: Any = None
    error: _Error | None = None
    usage: dict[str, float] = {}
    questions: list[Question] = []

    @property
    def finished(self) -> bool:
        return self.state in ("completed", "failed", "cancelled", "expired")


class Outcome(_Record):
    """One agent's answer to a broadcast."""

    agent: str
    result: Any = None
    error: _Error | None = None


@dataclass(frozen=True)
class StateEvent:
    id: str
    task: TaskView


@dataclass(frozen=True)
class ChunkEvent:
    """When `attempt` rises, the earlier chunks are void."""

    id: str
    attempt: int
    chunk: Any
