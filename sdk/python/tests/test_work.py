"""Calls, tasks, streams and runs, from blocking and asyncio callers to blocking and asyncio handlers."""

import asyncio
import pickle
import queue
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from decimal import Decimal
from pathlib import Path

import pytest
from conftest import CLI, until

import agent_reach as reach
from agent_reach import Agent, AsyncContext, AsyncMesh, ChunkEvent, Context, Mesh, Payload

agent = Agent("worker:test", capacity=1)
news = queue.Queue()
runs = Counter()
both = pytest.mark.parametrize("kind", ["sync", "async"])


@agent.capability
def envelope(ctx):
    return ctx.envelope


@agent.capability("sync.nest")
def nest(ctx: Context):
    own_client = Mesh().call("outside")
    return [ctx.envelope.message_id, ctx.call("envelope"), ctx.submit("envelope").result(), own_client]


@agent.capability("async.nest")
async def nest_async(ctx: AsyncContext):
    async with AsyncMesh() as mesh:
        own_client = await mesh.call("outside")
    task = await ctx.submit("envelope")
    return [ctx.envelope.message_id, await ctx.call("envelope"), await task.result(), own_client]


@agent.capability("sync.hold")
def hold(ctx: Context):
    try:
        news.put("started")
        ctx.emit("holding")
        ctx.sleep(600)
    except reach.ReachError as reason:
        news.put(reason.code)


@agent.capability("async.hold")
async def hold_async(ctx: AsyncContext):
    try:
        news.put("started")
        await ctx.emit("holding")
        await asyncio.sleep(600)
    except asyncio.CancelledError:
        news.put(ctx.cancelled.code)


@agent.capability("sync.spell")
def spell(text: str):
    yield from text


@agent.capability("async.spell")
async def spell_async(text: str):
    for letter in text:
        yield letter


@agent.capability("sync.ask")
def ask(ctx: Context):
    ctx.usage(input_tokens=3, output_tokens=4, cost=Decimal("0.25"), currency="CNY")
    return ctx.ask("哪个城市？", id="city")


@agent.capability("async.ask")
async def ask_async(ctx: AsyncContext):
    await ctx.usage(input_tokens=3, output_tokens=4, cost=0.25, currency="CNY")
    return await ctx.ask("哪个城市？", id="city")


@agent.capability
def fail_once(key: str, error: str, ctx: Context):
    runs[key] += 1
    # Work that has sent a chunk gets a new attempt's number in any case.
    if error != "NotStartedError":
        ctx.emit(f"run {runs[key]}")
    if runs[key] == 1:
        raise getattr(reach, error, ValueError)("纸用完了")
    return ctx.envelope.attempt


@agent.capability
def relay(to: str, ctx: Context):
    return ctx.call(to, {"to": to})


@agent.capability
def add(numbers: Payload[list[int]]) -> int:
    return sum(numbers)


@pytest.fixture(scope="module", autouse=True)
def running(mesh):
    outside = Agent("outside:test")
    outside.capability(envelope, name="outside")
    with agent, outside:
        yield


@pytest.fixture(autouse=True)
def healthy(mesh):
    """Failures in a row would have the agent ejected."""
    yield
    mesh.submit("add", []).result()


def heard():
    return news.get(timeout=60)


@both
def test_nested_work_carries_trace_parent_and_priority_and_borrows_the_only_slot(mesh, kind):
    trace_id = "ab" * 16
    parent, *nested, own_client = mesh.call(f"{kind}.nest", priority="high", trace_id=trace_id)
    for child in nested:
        assert (child["trace_id"], child["parent_id"], child["priority"]) == (trace_id, parent, 8)
    assert own_client["trace_id"] == trace_id


def test_options_reach_the_mesh(mesh):
    options = {"requires": ["add", "relay"], "attributes": {"地区": "华南"}, "backoff": ["1s", timedelta(seconds=2)]}
    seen = mesh.call("envelope", tenant="租户", idempotency_key="键 &1", priority=None, **options)
    assert (seen["tenant"], seen["idempotency_key"], seen["priority"]) == ("租户", "键 &1", 5)
    for bad, said in [({"timeout": 30}, "no unit"), ({"idempotencyKey": "a"}, "idempotencyKey")]:
        with pytest.raises(reach.InvalidInputError, match=said):
            mesh.call("envelope", **bad)
    with pytest.raises(reach.InvalidInputError, match="JSON"):
        mesh.call("add", [float("inf")])


def test_one_key_makes_one_task(mesh):
    first, again = (mesh.submit("add", [1, 2], idempotency_key="sum") for _ in range(2))
    assert (again.id, first.duplicate, again.duplicate) == (first.id, False, True)
    assert mesh.task(first.id).result() == first.wait().result == 3
    assert first.status(input=True).input == [1, 2]
    assert until(lambda: [task.id for task in mesh.tasks(trace_id=first.trace_id)]) == [first.id]
    replayed = first.replay()
    assert (replayed.id != first.id, replayed.result()) == (True, 3)
    with pytest.raises(reach.IdempotencyConflictError):
        mesh.submit("add", [9], idempotency_key="sum")


@both
def test_a_cancel_reaches_the_handler(mesh, kind):
    task = mesh.submit(f"{kind}.hold")
    assert heard() == "started"
    assert not task.wait(timedelta(milliseconds=10)).finished
    assert task.cancel().state == "cancelled"
    assert heard() == "CANCELLED"
    with pytest.raises(reach.WorkCancelledError):
        task.result()


@both
def test_a_timeout_reaches_the_handler(mesh, kind):
    task = mesh.submit(f"{kind}.hold", timeout="1s")
    assert isinstance(task.wait().error, reach.WorkTimeoutError)
    assert [heard(), heard()] == ["started", "TIMEOUT"]


@both
def test_a_generator_streams(mesh, kind):
    text = "你\u2028好\n\x85!"
    stream = mesh.stream(f"{kind}.spell", {"text": text})
    assert list(stream) == stream.result() == list(text)

    task = mesh.submit(f"{kind}.spell", {"text": text})
    *events, last = task.events()
    chunks = [event for event in events if isinstance(event, ChunkEvent)]
    assert ([event.chunk for event in chunks], last.task.state) == (list(text), "completed")
    assert [e.chunk for e in task.events(after=chunks[2].id) if isinstance(e, ChunkEvent)] == list(text[3:])


def test_leaving_a_stream_cancels_the_call(mesh):
    stream = mesh.stream("sync.hold")
    for _ in stream:
        break
    assert [heard(), heard()] == ["started", "CANCELLED"]
    with pytest.raises(reach.WorkCancelledError):
        stream.result()


def test_two_attempts_are_never_joined(mesh):
    chunks, options = [], {"retries": 1, "backoff": "1ms"}
    stream = mesh.stream("fail_once", {"key": "told", "error": ""}, on_restart=chunks.clear, **options)
    for chunk in stream:
        chunks.append(chunk)
    assert (chunks, stream.result()) == (["run 2"], 2)
    with pytest.raises(reach.AgentError, match="on_restart"):
        list(mesh.stream("fail_once", {"key": "untold", "error": ""}, **options))
    task = mesh.submit("fail_once", {"key": "stored", "error": ""}, **options)
    assert [(e.attempt, e.chunk) for e in task.events() if isinstance(e, ChunkEvent)][-1] == (2, "run 2")


@both
def test_a_task_asks_and_reports_its_usage(mesh, kind):
    task = mesh.submit(f"{kind}.ask")
    (question,) = until(lambda: task.status().questions)
    assert (question.id, question.question) == ("city", "哪个城市？")
    task.answer({"城市": "广州"})
    done = task.wait()
    assert (done.result, done.usage["tokens"], done.usage["CNY"]) == ({"城市": "广州"}, 7, 0.25)


def test_an_exception_fails_the_task_once_and_a_retry_runs_it_again(mesh):
    task = mesh.submit("fail_once", {"key": "plain", "error": ""})
    with pytest.raises(reach.AgentError, match="ValueError: 纸用完了") as raised:
        task.result()
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (runs["plain"], copy.code, copy.trace_id) == (1, "AGENT_ERROR", task.trace_id)
    task.retry()
    assert (task.wait().state, runs["plain"]) == ("completed", 2)


@pytest.mark.parametrize(("error", "seen"), [("PermanentError", "AgentError"), ("ForbiddenError", "ForbiddenError")])
def test_some_exceptions_are_never_retried(mesh, error, seen):
    with pytest.raises(getattr(reach, seen), match="纸用完了"):
        mesh.call("fail_once", {"key": error, "error": error}, retries=2, backoff="1ms")
    assert runs[error] == 1


def test_work_that_did_not_start_spends_no_attempt(mesh):
    assert mesh.submit("fail_once", {"key": "idle", "error": "NotStartedError"}).result() == 1
    assert runs["idle"] == 2


def test_a_nested_failure_does_not_blame_the_caller(mesh):
    with pytest.raises(reach.AgentError, match="Nested work failed with INVALID_INPUT"):
        mesh.call("relay", {"to": "add"})
    with pytest.raises(reach.DelegationLimitError):
        mesh.call("relay", {"to": "relay"})


def test_every_code_has_its_exception():
    source = (Path(CLI[1]).parents[1] / "protocol" / "errors.ts").read_text()
    codes = re.findall(r"^  ([A-Z_]+): \[\d+, (\w+)\]", source, re.MULTILINE)
    errors = [reach.ReachError.from_json({"code": code, "detail": ""}) for code, _ in codes]
    assert [(error.code, str(error.retryable).lower()) for error in errors] == codes
    assert len({type(error) for error in errors} - {reach.ReachError}) == len(codes) > 20


WORKFLOW = """
name: sums
steps:
  each: { capability: add, for_each: input }
  all: { capability: add, needs: [each], input: "${steps.each}" }
output: "${steps.all}"
"""


def test_workflows_and_broadcasts(mesh):
    assert mesh.run(WORKFLOW, [[1, 2], [2**60]]).result() == 2**60 + 3
    paused = mesh.run({"name": "one", "steps": {"sum": {"capability": "add"}}}, break_before=["sum"])
    until(lambda: paused.status().state == "input_required")
    assert paused.cancel().state == "cancelled"
    assert [(one.agent, one.result, one.error) for one in mesh.broadcast("add", [4])] == [(agent.id, 4, None)]


def test_threads_share_a_client(mesh):
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(lambda n: mesh.call("add", [n, n]), range(64))) == list(range(0, 128, 2))


async def test_an_asyncio_caller(mesh):
    async with AsyncMesh() as caller:
        assert await asyncio.gather(*(caller.call("add", [n, 1]) for n in range(120))) == list(range(1, 121))
        stream = caller.stream("async.spell", {"text": "你好"})
        assert [chunk async for chunk in stream] == await stream.result() == ["你", "好"]
        assert await (await caller.run(WORKFLOW, [[1], [2]])).result() == 3
        with pytest.raises(reach.NoCandidateError):
            await caller.call("nobody.offers.this")

        call = asyncio.create_task(caller.call("async.hold"))
        assert await asyncio.to_thread(heard) == "started"
        call.cancel()
        assert await asyncio.to_thread(heard) == "CANCELLED"
        # As in a notebook, whose loop is always running.
        assert mesh.call("add", [5]) == 5
    with pytest.raises(reach.WorkCancelledError, match="closed"):
        await caller.call("add", [])


def test_an_async_client_outlives_an_event_loop(mesh):
    caller = AsyncMesh()
    assert [asyncio.run(caller.call("add", [n])) for n in range(2)] == [0, 1]
