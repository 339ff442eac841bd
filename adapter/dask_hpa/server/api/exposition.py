"""Answers `/metrics` without holding the event loop, however many groups there are."""

import asyncio
import contextlib
import time
from collections.abc import Iterator

from aiohttp import web

from dask_hpa.server.telemetry import Telemetry

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class Exposition:
    def __init__(self, telemetry: Telemetry, for_hpas: bool) -> None:
        self._telemetry, self._for_hpas = telemetry, for_hpas
        self._rendering: asyncio.Task[list[bytes]] | None = None

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        # Scrapes that overlap share one rendering.
        if self._rendering is None or self._rendering.done():
            self._rendering = asyncio.create_task(_made(self._telemetry.pieces(self._for_hpas)))
        return await _send(request, await asyncio.shield(self._rendering))


async def _made(pieces: Iterator[bytes]) -> list[bytes]:
    """On the loop: a thread would take the interpreter from it for 5 ms at every system call."""
    made, pause_at = [], 0.0
    for piece in pieces:
        made.append(piece)
        if (paused := time.perf_counter()) > pause_at:
            await asyncio.sleep(0)
            resumed = time.perf_counter()
            pause_at = resumed + (resumed - paused) / 2  # A third of an overloaded loop, so that it shows.
    return made


async def _send(request: web.BaseRequest, pieces: list[bytes]) -> web.StreamResponse:
    """Piece by piece: a body of megabytes would be copied several times on its way out."""
    response = web.StreamResponse(headers={"Content-Type": CONTENT_TYPE})
    response.content_length = sum(map(len, pieces))
    with contextlib.suppress(ConnectionError):
        await response.prepare(request)
        for piece in pieces if request.method == "GET" else ():
            await response.write(piece)
            await asyncio.sleep(0)
    return response
