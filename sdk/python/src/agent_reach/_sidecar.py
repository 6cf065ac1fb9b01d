"""Runs a sidecar for an agent that was not given one."""

import asyncio
import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ._attempt import log
from ._locate import Address
from ._threads import in_thread
from .errors import SetupError

_READY = re.compile(r"^(\S+) is ready at (http\S+)$")
_START_SECONDS = 60


def _command(folder: Path) -> list[str]:
    """The program that runs the local mesh, so that the versions match, or else an installed one."""
    with suppress(OSError, ValueError, KeyError):
        command = [str(word) for word in json.loads((folder / "pids.json").read_bytes())["command"]]
        if all(map(os.path.exists, command)):
            return command
    if found := shutil.which("agent-reach") or shutil.which("agent-reach", path=Path("node_modules/.bin").resolve()):
        return [found]
    raise SetupError(
        f"No mesh is running in {folder}. Start one with `agent-reach up`, set REACH_DIR to its folder, "
        "or set REACH_SIDECAR_URL and REACH_TOKEN. With NATS_URL, put `agent-reach` on the PATH."
    )


def _pass_on(lines: Iterable[str]) -> None:
    for line in lines:
        sys.stderr.write(line)


class OwnSidecar:
    """It is started again if it dies, and ends with this process however that ends, because its input closes."""

    def __init__(self, agent_id: str, group: str | None, folder: Path, grace: float) -> None:
        self._identity = {"agent_id": agent_id, "group": group}
        self._folder = folder
        self._grace = grace
        self._process: subprocess.Popen[str] | None = None
        self._stopping = False
        self.address = Address("", secrets.token_hex(32))

    async def start(self) -> None:
        with tempfile.TemporaryDirectory() as temporary:
            manifest = self._write_manifest(temporary)
            flags = ["--port", "0", "--grace", f"{round(self._grace * 1000)}ms", "--stop-with-stdin"]
            given = {"REACH_DIR": str(self._folder), "REACH_TOKEN": self.address.token, "REACH_REPORT_URL": ""}
            process = self._process = _spawn([*_command(self._folder), "sidecar", str(manifest), *flags], given)
            try:
                agent_id, url = await asyncio.wait_for(in_thread(lambda: _await_ready(process)), _START_SECONDS)
            except BaseException as error:
                process.kill()
                if isinstance(error, asyncio.TimeoutError):
                    raise SetupError("The agent's sidecar did not start in time. Check that NATS is up.") from None
                raise
        # Under the same id, a successor asks for the outcomes of the work in hand.
        self._identity = {"agent_id": agent_id}
        self.address = Address(url, self.address.token)

    def _write_manifest(self, folder: str) -> Path:
        manifest = Path(folder, "agent.json")
        manifest.write_text(json.dumps(self._identity))
        return manifest

    async def revive(self) -> None:
        if self._process and self._process.poll() is not None and not self._stopping:
            log.warning("The sidecar (pid %d) ended. Starting it again.", self._process.pid)
            await self.start()

    def begin_to_stop(self) -> None:
        """It leaves the index and hands back what waits, and serves the running work until that has ended."""
        self._stopping = True
        if self._process and self._process.stdin:
            self._process.stdin.close()

    async def stop(self) -> None:
        self.begin_to_stop()
        if process := self._process:
            try:
                await in_thread(lambda: process.wait(10))
            except subprocess.TimeoutExpired:
                process.kill()


def _spawn(command: list[str], env: dict[str, str]) -> "subprocess.Popen[str]":
    return subprocess.Popen(
        command,
        env={"REACH_LOG_LEVEL": "warn", **os.environ, **env},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        # Ctrl-C then reaches only the agent, which stops the two in order.
        start_new_session=True,
    )


def _await_ready(process: "subprocess.Popen[str]") -> tuple[str, str]:
    said: list[str] = []
    for line in process.stdout or ():
        if ready := _READY.match(line):
            _pass_on(said)
            threading.Thread(target=_pass_on, args=(process.stdout,), daemon=True).start()
            return ready[1], ready[2]
        said.append(line)
    process.wait()
    reason = "".join(said).strip().removeprefix("error: ") or "it gave no reason"
    raise SetupError(f"The agent's sidecar did not start: {reason}")
