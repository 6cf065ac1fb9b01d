"""One real mesh for the whole run. `node scripts/setup.mjs` builds the program that it needs."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

import agent_reach
from agent_reach import Mesh

CLI = ["node", str(Path(__file__).parents[3] / "dist" / "cli.js")]


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return value


def wait_for_line(process, text):
    said = []
    for line in process.stdout:
        if text in line:
            return line
        said.append(line)
    pytest.fail(f"{process.args} never printed {text!r}. It printed:\n{''.join(said)}")


def start(command, **env):
    env = {**os.environ, "PYTHONPATH": str(Path(agent_reach.__file__).parents[1]), "PYTHONUNBUFFERED": "1", **env}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(command, env=env, encoding="utf-8", **pipes)


def sidecar_of(name):
    """The newest entry that a sidecar of this agent wrote into the mesh folder."""
    entries = [json.loads(path.read_text()) for path in Path(os.environ["REACH_DIR"]).glob("tokens/*.json")]
    return max((e for e in entries if e["agent_id"].startswith(name)), key=lambda entry: entry["started_at"])


@pytest.fixture(scope="session")
def mesh(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in ("REACH_SIDECAR_URL", "REACH_TOKEN", "NATS_URL", "NATS_CREDS"):
            patch.delenv(name, raising=False)
        patch.setenv("REACH_DIR", str(tmp_path_factory.mktemp("网格 mesh")))
        patch.setenv("REACH_LOG_LEVEL", "silent")
        with start([*CLI, "up", "--port", "0", "--nats-port", "0", "--lease", "3s"]) as up:
            try:
                wait_for_line(up, "Ctrl-C")
                with Mesh() as caller:
                    yield caller
            finally:
                up.terminate()


@pytest.fixture
def launch(mesh):
    """Starts a process that is killed when the test ends. A string is a Python program."""
    processes = []

    def launch(command, ready, **env):
        processes.append(start([sys.executable, "-c", command] if isinstance(command, str) else command, **env))
        wait_for_line(processes[-1], ready)
        return processes[-1]

    yield launch
    for process in processes:
        with process:
            process.kill()
