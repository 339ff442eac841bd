"""Runs a step at the start, and again whenever one of a few named objects changes."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Iterable
from typing import NoReturn

from dask_hpa.kube.client import Kube, KubeError
from dask_hpa.kube.watch import Watch
from dask_hpa.kube.wire import Object

log = logging.getLogger(__name__)

RESYNC = 60.0  # In case a watch is refused.
PAUSE = 0.25  # Between steps, so that a fight with another writer stays slow.
MAX_BACKOFF = 8.0


async def follow(
    kube: Kube, paths: Iterable[str], purpose: str, step: Callable[[], Awaitable[float | None]]
) -> NoReturn:
    """`step` reads the objects itself, and may return the seconds after which it is due anyway."""
    changed = asyncio.Event()
    backoff, complaint = PAUSE, ""

    def note(_: object) -> None:
        changed.set()

    async with asyncio.TaskGroup() as tasks:
        for path in paths:
            collection, _, name = path.rpartition("/")
            watch = Watch(kube, collection, Object, note, note, fields=f"metadata.name={name}", optional=True)
            tasks.create_task(watch.run())
        while True:
            changed.clear()
            try:
                due = await step()
                backoff, complaint = PAUSE, ""
            except (KubeError, ValueError) as error:
                due = backoff = min(2 * backoff, MAX_BACKOFF)
                lost_a_race = isinstance(error, KubeError) and error.code == 409
                if not lost_a_race and str(error) != complaint:
                    complaint = str(error)
                    log.warning("can't %s: %s", purpose, complaint)
            await asyncio.sleep(PAUSE)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(RESYNC if due is None else min(due, RESYNC)):
                    await changed.wait()
