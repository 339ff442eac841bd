"""A TCP balancer, standing for a Service."""

import asyncio
import contextlib
import itertools
from collections.abc import Sequence

Address = tuple[str, int]


class Forwarder:
    """Hands each connection to the next backend that takes it. With no backends it refuses them."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self._backends: Sequence[Address] = ()
        self._turns = itertools.count()
        self._server: asyncio.Server | None = None
        self._handlers: set[asyncio.Task[None]] = set()  # The loop holds them only weakly.

    async def lead_to(self, backends: Sequence[Address]) -> None:
        self._backends = backends
        if backends and not self._server:
            self._server = await asyncio.start_server(self._forward, *self.address)
        elif self._server and not backends:
            self._server.close()
            self._server = None

    async def _forward(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if handler := asyncio.current_task():
            self._handlers.add(handler)
            handler.add_done_callback(self._handlers.discard)
        # Python 3.11 logs a traceback for a handler that ends cancelled, as all do when the loop closes.
        with contextlib.closing(writer), contextlib.suppress(asyncio.CancelledError):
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
