"""A handler's chunks on their way to the sidecar. A request takes a millisecond, so those of a burst share one."""

import asyncio
import time
from collections.abc import Awaitable, Callable

_BURST_SECONDS = 0.001
_BATCH_BYTES = 64 * 1024


class Chunks:
    def __init__(self, send: Callable[[bytes], Awaitable[None]]) -> None:
        self._send = send
        self._batch: list[bytes] = []
        self._batch_bytes = 0
        self._sending: asyncio.Task[None] | None = None
        self._added_at = 0.0

    async def add(self, chunk: bytes) -> None:
        """Outside a burst it waits for the sidecar, because the handler may block the event loop next."""
        is_in_burst = time.monotonic() - self._added_at < _BURST_SECONDS
        if self._sending and self._sending.done():
            await self.sent()
        if not self._batch or self._batch_bytes + len(chunk) > _BATCH_BYTES:
            is_in_burst = is_in_burst and not self._batch and len(chunk) <= _BATCH_BYTES
            self._batch, self._batch_bytes = [], 0
            self._sending = asyncio.create_task(self._send_after(self._sending, self._batch))
        self._batch.append(chunk)
        self._batch_bytes += len(chunk)
        await (asyncio.sleep(0) if is_in_burst else self.sent())
        self._added_at = time.monotonic()

    async def sent(self) -> None:
        """Waits for the chunks so far. Raises, once, if the sidecar refused any."""
        if sending := self._sending:
            await asyncio.wait([sending])
            if self._sending is sending:
                self._sending = None
            sending.result()

    async def _send_after(self, earlier: "asyncio.Task[None] | None", batch: list[bytes]) -> None:
        try:
            if earlier:
                await earlier
        finally:
            if self._batch is batch:
                self._batch = []
        await self._send(b"\n".join(batch))
