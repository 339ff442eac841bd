"""A TCP balancer, standing for a Service."""

import asyncio
import contextlib
import itertools
from collections.abc import Coroutine, Sequence

Address = tuple[str, int]


class Forwarder:
    """Hands each connection to the next backend that takes it. With no backends it refuses them."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self._backends: Sequence[Address] = ()
        self._turns = itertools.count()
        self._listening: asyncio.Task[object] | None = None
        self._tasks: set[asyncio.Task[object]] = set()  # The loop holds them only weakly.

    async def lead_to(self, backends: Sequence[Address]) -> None:
        self._backends = backends
        if backends and not self._listening:
            server = await asyncio.start_server(self._accept, *self.address)
            # Tied to a task, since a loop that ends cancels its tasks but leaves a listener accepting.
            self._listening = self._spawn(asyncio.Event().wait(), then_close=server)
        elif self._listening and not backends:
            listening, self._listening = self._listening, None
            listening.cancel()
            await asyncio.wait([listening])

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """No coroutine: Python 3.11 logs a traceback for one that ends cancelled."""
        self._spawn(self._forward(reader, writer), then_close=writer)

    def _spawn(
        self, work: Coroutine[None, None, object], then_close: asyncio.Server | asyncio.StreamWriter
    ) -> asyncio.Task[object]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: then_close.close())  # Also if it is cancelled before it starts.
        return task

    async def _forward(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        backends, turn = self._backends, next(self._turns)
        for offset in range(len(backends)):
            try:
                far = await asyncio.open_connection(*backends[(turn + offset) % len(backends)])
            except OSError:
                continue
            with contextlib.closing(far[1]):
                await asyncio.gather(_copy(reader, far[1]), _copy(far[0], writer))
            return


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
        writer.write_eof()
    except (OSError, RuntimeError):
        writer.close()
