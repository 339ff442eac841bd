"""A TCP relay whose connections can die without a word, as they do behind a NAT or a balancer."""

import asyncio
import contextlib


class Relay:
    def __init__(self, sandbox, target):
        self.address = sandbox.addresses.node, sandbox.addresses.free_port()
        self._background, self._target = sandbox.background, target
        self._era = 0
        self._server = self._background.start(asyncio.start_server(self._relay, *self.address)).result()

    def silence(self):
        """The open connections stay open and carry nothing more. New ones work."""
        self._era += 1

    def close(self):
        async def close():
            self._server.close()

        self._background.start(close()).result()

    async def _relay(self, reader, writer):
        era = self._era

        async def copy(source, sink):
            with contextlib.suppress(OSError):
                while data := await source.read(1 << 16):
                    if era == self._era:
                        sink.write(data)
                        await sink.drain()
            if era == self._era:
                sink.close()

        with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.CancelledError):
            far_reader, far_writer = await asyncio.open_connection(*self._target)
            with contextlib.closing(far_writer):
                await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))
