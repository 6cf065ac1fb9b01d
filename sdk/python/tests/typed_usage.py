"""Checked by mypy and never run. Each ignore comment marks a mistake that the types must catch."""

from typing_extensions import assert_type

from agent_reach import Agent, AsyncMesh, AsyncTask, Mesh, Payload, Task, TaskView

agent = Agent("typed", capacity=2)
Agent("typed", capacty=2)  # type: ignore[call-arg]


@agent.capability
def total(prices: Payload[list[float]]) -> float:
    return sum(prices)


@agent.capability("大写", idempotent=True)
async def shout(text: str) -> str:
    return text.upper()


async def use(mesh: Mesh, async_mesh: AsyncMesh) -> None:
    assert_type(total([1.0]), float)
    assert_type(await shout("a"), str)
    assert_type(mesh.submit("total", [1], priority="high"), Task)
    assert_type(await async_mesh.run("saved"), AsyncTask)
    assert_type(mesh.task("id").wait("1s"), TaskView)
    mesh.call("total", timeout=30)  # type: ignore[arg-type]
    mesh.call("total", idempotencyKey="a")  # type: ignore[call-arg]
