"""The two crossings between blocking code and an event loop."""

import asyncio
import contextvars
import functools
import os
import sys
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Generator
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, Protocol, TypeVar

from .errors import ReachError

T = TypeVar("T")


class Block(Protocol):
    def __call__(self, work: Coroutine[Any, Any, T], /) -> T:
        """Runs `work` on an event loop, and holds this thread until it has ended."""


@functools.cache
def _background_loop(_pid: int) -> asyncio.AbstractEventLoop:
    """One for each process, because a thread does not survive a fork."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="agent-reach", daemon=True).start()
    return loop


_starting = threading.Lock()


def in_background(work: Coroutine[Any, Any, T], /) -> T:
    """A `Block` that also works where a loop is already running, as in a notebook."""
    with _starting:
        loop = _background_loop(os.getpid())
    return wait_for(start_on(loop, work))


def start_on(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> Future[T]:
    running = None
    with suppress(RuntimeError):
        running = asyncio.get_running_loop()
    if running is loop:
        work.close()
        raise RuntimeError("This would block the event loop that it waits for. Use AsyncMesh or AsyncContext here.")
    return asyncio.run_coroutine_threadsafe(work, loop)


def wait_for(future: Future[T]) -> T:
    try:
        return future.result()
    finally:
        # After Ctrl-C the work must not go on unseen.
        future.cancel()


def iterate(block: Block, items: AsyncGenerator[T, None]) -> Generator[T, None, None]:
    async def step() -> list[T]:
        async for item in items:
            return [item]
        return []

    async def close() -> None:
        await items.aclose()

    while taken := block(step()):
        try:
            yield taken[0]
        except GeneratorExit:
            # The loop's thread no longer runs once the interpreter is exiting.
            if not sys.is_finalizing():
                # A cancelled handler may block no more, and the loop then closes the items itself.
                with suppress(ReachError):
                    block(close())
            raise


def in_thread(function: Callable[[], T]) -> Awaitable[T]:
    """A thread for each handler. A pool would deadlock nested work, and would hold the process open at exit."""
    future: Future[T] = Future()

    def run() -> None:
        if not future.set_running_or_notify_cancel():
            return
        try:
            future.set_result(function())
        except (StopIteration, SystemExit, KeyboardInterrupt) as error:
            # A future cannot carry the first, and the others would stop the event loop.
            future.set_exception(RuntimeError(f"the handler raised {error!r}"))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return asyncio.wrap_future(future)
