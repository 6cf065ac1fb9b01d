"""Finding a sidecar, stopping, crashing, and living inside a web application."""

import os
import signal
import socket
import threading

import httpx
import pytest
from conftest import CLI, sidecar_of, until, wait_for_line

import agent_reach as reach
from agent_reach import Agent, Mesh

PROGRAM = """
from agent_reach import Agent
agent = Agent({agent_id!r})

@agent.capability({name!r})
def work():
    print("working")
    return input()

agent.run()
"""


def program(name, agent_id=None):
    return PROGRAM.format(name=name, agent_id=agent_id or name)


def is_active(mesh, name):
    return any(card["agent_id"].startswith(name) and card["status"] == "active" for card in mesh.agents())


def tell(process, line):
    process.stdin.write(f"{line}\n")
    process.stdin.flush()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def test_a_caller_finds_its_sidecar(mesh, monkeypatch, tmp_path):
    gateway, folder = sidecar_of("gateway"), os.environ["REACH_DIR"]
    # Nothing listens here, so a request that went to the proxy would fail.
    monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("NO_PROXY", "")
    monkeypatch.setenv("no_proxy", "")
    assert Mesh(gateway["url"]).tasks(capability="none") == []
    monkeypatch.setenv("REACH_DIR", str(tmp_path))
    with pytest.raises(reach.SetupError, match="agent-reach up"):
        Mesh().agents()

    monkeypatch.setenv("REACH_SIDECAR_URL", "127.0.0.1:7701")
    assert Mesh(dir=folder).tasks(capability="none") == []
    with pytest.raises(reach.SetupError, match="not a URL"):
        Mesh().agents()
    monkeypatch.setenv("REACH_SIDECAR_URL", gateway["url"] + "/")
    with pytest.raises(reach.SetupError, match="REACH_TOKEN"):
        Mesh().agents()
    with pytest.raises(reach.UnauthorizedError):
        Mesh(token="wrong").agents()
    monkeypatch.setenv("REACH_TOKEN", gateway["token"] + "\n")
    assert Mesh().tasks(capability="none") == []


@pytest.mark.parametrize(
    ("options", "said"),
    [({"dir": "no-mesh-here"}, "agent-reach up"), ({"agent_id": "a b"}, "agent_id"), ({"capacty": 1}, "capacty")],
)
def test_an_agent_that_cannot_start_says_why(mesh, options, said, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    agent = Agent(**options)
    agent.capability(lambda: None, name="nothing")
    with pytest.raises(reach.ReachError, match=said), agent:
        pass


def test_on_sigterm_an_agent_leaves_finishes_its_work_and_exits(mesh, launch):
    agent = launch(program("graceful"), "is ready")
    task = mesh.submit("graceful")
    wait_for_line(agent, "working")
    agent.terminate()
    until(lambda: not is_active(mesh, "graceful:"))
    tell(agent, "完成")
    assert (task.result(), agent.wait(60)) == ("完成", 0)


def test_a_killed_agent_takes_its_sidecar_along_and_nothing_runs_twice(mesh, launch):
    agent = launch(program("killed"), "is ready")
    task = mesh.submit("killed")
    wait_for_line(agent, "working")
    agent.kill()
    with pytest.raises(reach.OutcomeUnknownError):
        task.result()
    until(lambda: not any(card["agent_id"].startswith("killed:") for card in mesh.agents()))


def test_a_killed_sidecar_is_replaced_and_collects_the_result(mesh, launch):
    agent = launch(program("orphan"), "is ready")
    task = mesh.submit("orphan")
    wait_for_line(agent, "working")
    os.kill(sidecar_of("orphan:")["pid"], signal.SIGKILL)
    tell(agent, "once")
    done = task.wait()
    assert (done.result, done.attempt, done.error) == ("once", 1, None)


def test_an_agent_uses_a_sidecar_that_was_started_by_hand(mesh, launch, tmp_path):
    (tmp_path / "agent.yaml").write_text("agent_id: beside:test:1\n")
    launch([*CLI, "sidecar", str(tmp_path / "agent.yaml"), "--port", "0"], "is ready")
    entry = sidecar_of("beside:")
    named = {"REACH_SIDECAR_URL": entry["url"], "REACH_TOKEN": entry["token"], "REACH_DIR": str(tmp_path)}
    for agent_id, env in [("beside", named), ("beside:test:1", {})]:
        agent = launch(program("beside", agent_id), "beside:test:1 is ready", **env)
        tell(agent, agent_id)
        assert mesh.submit("beside").result() == agent_id
        agent.send_signal(signal.SIGINT)
        assert agent.wait(60) == 0


def test_a_wait_outlives_the_callers_gateway(mesh):
    agent, release = Agent("patient"), threading.Event()
    agent.capability(lambda: release.wait(60), name="patient")
    with agent:
        events = mesh.submit("patient").events()
        next(events)
        os.kill(sidecar_of("gateway")["pid"], signal.SIGKILL)
        release.set()
        assert list(events)[-1].task.result is True


MOUNTED = """
import os, uvicorn
from fastapi import FastAPI
from agent_reach import Agent, AsyncContext

port = int(os.environ["PORT"])
agent = Agent("mounted", endpoint=f"http://127.0.0.1:{port}/reach")
app = FastAPI(lifespan=agent.lifespan)
app.mount("/reach", agent)

@agent.capability("mounted.ask")
async def ask(ctx: AsyncContext):
    return await ctx.ask("Go on?")

uvicorn.run(app, port=port)
"""


def test_an_agent_is_mounted_in_fastapi_and_a_question_does_not_hold_up_its_stop(mesh, launch):
    port = free_port()
    server = launch(MOUNTED, "Uvicorn running", PORT=str(port))
    assert httpx.post(f"http://127.0.0.1:{port}/reach/", json={}, trust_env=False).status_code == 401
    answered, left = mesh.submit("mounted.ask"), mesh.submit("mounted.ask")
    until(lambda: answered.status().questions and left.status().questions)
    answered.answer("是")
    assert answered.result() == "是"
    server.terminate()
    wait_for_line(server, "Finished server process")
    assert left.status().state == "input_required"
