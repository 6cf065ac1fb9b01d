"""A port of the agent's own, inside whatever event loop the agent runs on."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from urllib.parse import urlsplit

import uvicorn
from starlette.types import ASGIApp

from .errors import SetupError


class _Server(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        """Signals belong to the program."""
        return nullcontext()


def _port_of(url: str) -> int:
    parts = urlsplit(url)
    return parts.port or (443 if parts.scheme == "https" else 80)


async def _bind(sidecar_url: str, port: int) -> socket.socket:
    """Only on the address from which this process reaches its sidecar: loopback, unless the two are apart."""
    _, writer = await asyncio.open_connection(urlsplit(sidecar_url).hostname, _port_of(sidecar_url))
    host, family = writer.get_extra_info("sockname")[0], writer.get_extra_info("socket").family
    writer.close()
    try:
        bound = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        fix = "Change or remove the endpoint in the sidecar's manifest."
        raise SetupError(f"The agent cannot listen on {host}:{port} ({error}). {fix}") from error
    # asyncio turns Nagle's algorithm off only on a socket that says it is TCP. Left on, it costs each reply 40 ms.
    return socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP, bound.detach())


@asynccontextmanager
async def listening(app: ASGIApp, sidecar_url: str, fixed: str | None) -> AsyncIterator[str]:
    """Gives the endpoint's URL. `fixed` is the one that the sidecar's manifest sets, if it does."""
    with await _bind(sidecar_url, _port_of(fixed) if fixed else 0) as bound:
        # uvicorn's loggers are shared with a host application's server, so they are left as they are.
        config = uvicorn.Config(
            app, interface="asgi3", lifespan="off", ws="none", log_config=None, timeout_graceful_shutdown=5
        )
        server = _Server(config)
        host, port = bound.getsockname()[:2]
        serving = asyncio.create_task(server.serve([bound]))
        try:
            yield fixed or (f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/")
        finally:
            server.should_exit = True
            await serving
