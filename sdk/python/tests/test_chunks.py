import asyncio
import threading

import pytest

from agent_reach import Agent, AgentError, AsyncContext

BURST = [f"{n}\n" + "中" * (30_000 if n % 50 == 7 else n) for n in range(300)]
was_read = threading.Event()
agent = Agent("chunks:tests")


@agent.capability("chunks.burst")
async def burst(ctx: AsyncContext):
    for chunk in BURST:
        await ctx.emit(chunk)
    raise RuntimeError("after the last chunk")


@agent.capability("chunks.refused")
async def refused(ctx: AsyncContext):
    deep = []
    for _ in range(130):
        deep = [deep]
    await ctx.emit("fine")
    await ctx.emit(deep)


@agent.capability("chunks.blocking")
async def blocking(ctx: AsyncContext):
    await ctx.emit("first")
    return was_read.wait(30)


async def test_chunks_arrive_in_order_before_the_outcome_or_fail_the_work(mesh):
    def read():
        got = []
        with pytest.raises(AgentError, match="after the last chunk"):
            for chunk in mesh.stream("chunks.burst"):
                got.append(chunk)
        assert got == BURST

        with pytest.raises(AgentError, match="nests"):
            mesh.stream("chunks.refused").result()

        stream = mesh.stream("chunks.blocking")
        for _ in stream:
            was_read.set()
        assert stream.result() is True

    async with agent:
        await asyncio.to_thread(read)
