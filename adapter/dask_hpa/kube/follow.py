"""Runs a step at the start, and again whenever one of a few named objects changes."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Iterable
from typing import NoReturn

from dask_hpa.kube.client import TIMEOUT, Kube, KubeError

log = logging.getLogger(__name__)

RESYNC = 60.0  # In case a watch has died silently.
WATCH_SECONDS = 300
PAUSE = 0.25  # Between steps, so that a fight with another writer stays slow.
MAX_BACKOFF = 8.0


async def follow(
    kube: Kube, paths: Iterable[str], purpose: str, step: Callable[[], Awaitable[float | None]]
) -> NoReturn:
    """`step` reads the objects itself, and may return the seconds after which it is due anyway."""
    changed = asyncio.Event()
    backoff, complaint = PAUSE, ""
    async with asyncio.TaskGroup() as tasks:
        for path in paths:
            tasks.create_task(_watch(kube, path, changed))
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


async def _watch(kube: Kube, path: str, changed: asyncio.Event) -> NoReturn:
    # From version 0 a watch opens with the object's present state, so a reconnect misses nothing.
    # With no version it would wait for a quiet resource's cache to catch up with etcd, and fail after 3 s.
    collection, _, name = path.rpartition("/")
    params = {
        "watch": "true",
        "resourceVersion": "0",
        "fieldSelector": f"metadata.name={name}",
        "timeoutSeconds": str(WATCH_SECONDS),
    }
    backoff = 1.0
    while True:
        try:
            async with kube.stream(
                "GET", collection, params=params, timeout=WATCH_SECONDS + TIMEOUT
            ) as reply:
                backoff = 1.0
                async for _chunk in reply.aiter_raw():
                    changed.set()
        except KubeError as error:
            log.debug("the watch on %s ended: %s", path, error)
            backoff = min(2 * backoff, MAX_BACKOFF)
        await asyncio.sleep(backoff)
