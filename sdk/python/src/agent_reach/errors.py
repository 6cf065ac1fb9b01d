"""One exception for each of the mesh's error codes."""

from collections.abc import Mapping
from typing import Any, ClassVar

_MAX_DETAIL = 4000


class ReachError(Exception):
    """Programs read the class or `code`. People read `detail`, which gives the cause and then the next step."""

    code: str = "INTERNAL"
    retryable: bool = False
    """The same request may succeed later."""
    not_started: bool = False
    """The work certainly did not start."""
    retry_after_ms: float | None = None
    trace_id: str | None = None

    _by_code: ClassVar[dict[str, type["ReachError"]]] = {}
    _from_mesh = False

    def __init__(self, detail: str, *, retryable: bool | None = None, not_started: bool | None = None) -> None:
        super().__init__(detail)
        self.detail = detail
        if retryable is not None:
            self.retryable = retryable
        if not_started is not None:
            self.not_started = not_started

    def __init_subclass__(cls) -> None:
        ReachError._by_code.setdefault(cls.code, cls)

    @staticmethod
    def from_json(problem: Mapping[str, Any]) -> "ReachError":
        kind = ReachError._by_code.get(problem["code"], ReachError)
        error = kind(problem["detail"], retryable=problem.get("retryable"), not_started=problem.get("not_started"))
        error.code = problem["code"]
        error.retry_after_ms = problem.get("retry_after_ms")
        error.trace_id = problem.get("trace_id")
        error._from_mesh = True
        return error

    def to_json(self) -> dict[str, Any]:
        hint = {} if self.retry_after_ms is None else {"retry_after_ms": self.retry_after_ms}
        flags = {"retryable": self.retryable, "not_started": self.not_started}
        return {"code": self.code, "detail": self.detail[:_MAX_DETAIL], **flags, **hint}


class InternalError(ReachError):
    """A fault in the mesh itself."""

    code = "INTERNAL"


class InvalidInputError(ReachError):
    """The payload or an option cannot be used. A handler may raise it to turn its caller down."""

    code = "INVALID_INPUT"


class UnauthorizedError(ReachError):
    """The token is not this sidecar's."""

    code = "UNAUTHORIZED"


class BudgetExceededError(ReachError):
    """The work has spent its budget."""

    code = "BUDGET_EXCEEDED"


class ForbiddenError(ReachError):
    """The access policy, or the agent, does not allow this."""

    code = "FORBIDDEN"


class NotFoundError(ReachError):
    """There is no such task, workflow or agent."""

    code = "NOT_FOUND"


class NoCandidateError(ReachError):
    """No agent offers the capability, or none fits the request."""

    code = "NO_CANDIDATE"


class ConflictError(ReachError):
    """The request does not fit the present state."""

    code = "CONFLICT"


class IdempotencyConflictError(ReachError):
    """The idempotency key was used with another payload."""

    code = "IDEMPOTENCY_CONFLICT"


class WorkCancelledError(ReachError):
    """The work was cancelled."""

    code = "CANCELLED"


class ExpiredError(ReachError):
    """The task waited for longer than its ttl."""

    code = "EXPIRED"


class PayloadTooLargeError(ReachError):
    """A payload is over the limit."""

    code = "PAYLOAD_TOO_LARGE"


class BusyError(ReachError):
    """A queue is full. `retry_after_ms` says when to try again."""

    code = "BUSY"
    retryable = True


class SetupError(ReachError):
    """The mesh or its sidecar cannot be found or started."""

    code = "SETUP"


class AgentError(ReachError):
    """The handler failed."""

    code = "AGENT_ERROR"
    retryable = True


class OutcomeUnknownError(ReachError):
    """The work may or may not have run."""

    code = "OUTCOME_UNKNOWN"


class AgentUnavailableError(ReachError):
    """An agent, or this process's sidecar, cannot be reached."""

    code = "AGENT_UNAVAILABLE"
    retryable = True


class BrokerUnavailableError(ReachError):
    """The sidecar cannot reach NATS, or is starting or stopping."""

    code = "BROKER_UNAVAILABLE"
    retryable = True


class RegistryUnavailableError(ReachError):
    """The change needs the registry, which is down."""

    code = "REGISTRY_UNAVAILABLE"
    retryable = True


class PreemptedError(ReachError):
    """More urgent work took the slot."""

    code = "PREEMPTED"
    retryable = True


class WorkTimeoutError(ReachError):
    """The work ran for longer than its timeout."""

    code = "TIMEOUT"
    retryable = True


class DelegationLimitError(ReachError):
    """Nested work went too deep or too wide."""

    code = "DELEGATION_LIMIT"


class PermanentError(AgentError):
    """Raised by a handler for a failure that another attempt would not mend. It is never retried."""

    retryable = False


class NotStartedError(AgentError):
    """Raised by a handler that failed before it did anything. The work is tried elsewhere, spending no attempt."""

    not_started = True


# As true of a piece of work as of the work nested in it.
_INHERITED = {"AGENT_ERROR", "DELEGATION_LIMIT", "BUDGET_EXCEEDED", "OUTCOME_UNKNOWN"}
# With these a handler may turn down its own caller. From nested work they would blame the wrong party.
_REFUSALS = {"INVALID_INPUT", "FORBIDDEN", "NOT_FOUND", "CONFLICT", "PAYLOAD_TOO_LARGE"}


def failure_of(raised: BaseException) -> ReachError:
    """What a handler's exception means to the mesh. Only a NotStartedError says that the handler did nothing."""
    if not isinstance(raised, ReachError):
        return AgentError(f"{type(raised).__name__}: {raised}".removesuffix(": "))
    info = raised.to_json() | {"not_started": isinstance(raised, NotStartedError)}
    if raised.code not in _INHERITED and (raised._from_mesh or raised.code not in _REFUSALS):
        nested = "Nested work failed with " if raised._from_mesh else ""
        info |= {"code": "AGENT_ERROR", "detail": f"{nested}{raised.code}: {raised.detail}"}
    return ReachError.from_json(info)
