"""Work on the scheduler's event loop, in slices too short to delay it."""

import asyncio
import logging
import time
from collections.abc import Iterator

SLICE, LONGEST_SLICE = 0.002, 0.005  # Seconds of work before the scheduler gets its loop back.
SLICE_SHARE = 0.05  # Of a turn of a busy loop, or a reading would wait through too many of them.

Steps = Iterator[None]  # Work that may be interrupted wherever it yields.

logger = logging.getLogger("distributed.dask_hpa")


async def in_slices(steps: Steps) -> float:
    """Runs the steps without holding the loop for long. Returns the CPU time that they took."""
    spent, began, pause_at = 0.0, time.thread_time(), time.perf_counter() + SLICE
    for _ in steps:
        if time.perf_counter() > pause_at:
            spent += time.thread_time() - began
            paused = time.perf_counter()
            await asyncio.sleep(0)
            began, resumed = time.thread_time(), time.perf_counter()
            pause_at = resumed + min(max(SLICE, SLICE_SHARE * (resumed - paused)), LONGEST_SLICE)
    return spent + time.thread_time() - began
