"""The agent's endpoint, spoken to as a sidecar speaks to it after a lost reply."""

import asyncio

import httpx
import pytest
from conftest import until

from agent_reach import Agent, AsyncContext, _deliveries


@pytest.fixture
async def door(mesh):
    agent, release, seen = Agent("door"), asyncio.Event(), []

    @agent.capability
    async def enter(ctx: AsyncContext):
        seen.append(ctx.envelope)
        await release.wait()
        return len(seen)

    async with agent, httpx.AsyncClient(transport=httpx.ASGITransport(agent), base_url="http://agent") as client:
        headers = {"authorization": agent._endpoint.authorization}
        task = await agent.mesh.submit("enter")
        await asyncio.to_thread(until, lambda: seen)
        envelope = {**seen[0].model_dump(mode="json"), "report_url": "http://sidecar/v1/reports/none"}

        async def post(**fields):
            return (await client.post("/", json={**envelope, **fields}, headers=headers)).json()

        yield post, release, task, seen
        release.set()


async def test_a_delivery_enters_its_handler_once_and_its_outcome_can_be_asked_for(door):
    post, release, task, seen = door
    repeat = asyncio.create_task(post())
    assert (await post(action="query_task"))["status"] == "running"
    release.set()
    assert [await task.result(), await repeat, await post()] == [1, 1, 1]
    assert await post(action="query_task", delivery_id=None) == {"status": "completed", "result": 1}
    assert (await post(action="query_task", delivery_id="other"))["status"] == "unknown"

    await post(action="cancel_task", delivery_id="overtaken")
    assert (await post(delivery_id="overtaken"))["code"] == "CANCELLED"
    assert len(seen) == 1


def test_kept_outcomes_are_bounded_and_the_store_knows_what_it_dropped(monkeypatch):
    monkeypatch.setattr(_deliveries, "_KEPT_BYTES", 3000)
    recent = _deliveries.Recent(len)
    opened = recent.complete_since
    for key in "abcd":
        recent.put(key, key * 600)
    assert [recent.get(key) is not None for key in "abcd"] == [False, True, True, True]
    assert recent.complete_since > opened
