"""What the drains of a pod's workers share: the deadlines and the connections."""

import argparse
import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any

from dask_hpa.inpod.drain.logs import log
from dask_hpa.inpod.drain.options import TLS_FLAGS
from dask_hpa.inpod.drain.pod import Pod
from dask_hpa.inpod.drain.remote import DRAINS_ECHO
from dask_hpa.inpod.recipients import Recipients

QUICK_POLL, SLOW_POLL = 0.05, 0.5


def cutoff_after(options: argparse.Namespace) -> float:
    """The seconds after which the drain stops waiting, and saves what it can."""
    usual_reserve = min(max(options.grace / 6, 4), 15, options.grace / 2)
    return float(options.grace - (usual_reserve if options.reserve is None else options.reserve))


class Session:
    def __init__(self, options: argparse.Namespace, pod: Pod, began: float) -> None:
        from distributed.security import Security

        self.options, self.pod, self.began = options, pod, began
        self.deadline, self.cutoff = began + options.grace, began + cutoff_after(options)
        files = {
            field: getattr(options, field) or (pod.launcher and pod.launcher.option(flag))
            for flag, field in TLS_FLAGS.items()
        }
        self.security = Security(**{k: v for k, v in files.items() if v}).get_connection_args("worker")
        self.scheduler: Any = None
        self.lister: Any = None
        self.listing = asyncio.Lock()
        self.recipients = Recipients(self.connect, self.listed_workers, fresh_for=2 * SLOW_POLL)
        self.nannies: dict[int, int] = {}  # By the pid of their command.
        self.said: set[str] = set()

    def connect(self, address: str) -> Any:
        from distributed.core import rpc

        return rpc(address, connection_args=self.security, timeout=self.options.grace)

    def use_scheduler(self, address: str | None) -> None:
        if address and self.scheduler is None:
            self.scheduler, self.lister = self.connect(address), self.connect(address)

    async def listed_workers(self) -> Any:
        async with self.listing:  # One call at a time keeps it to one connection.
            await self.lister.echo(data=DRAINS_ECHO)
            return (await self.lister.identity())["workers"]

    def say_once(self, topic: str, message: str) -> None:
        if topic not in self.said:
            self.said.add(topic)
            log.info("%s", message)

    def poll_period(self) -> float:
        return QUICK_POLL if time.monotonic() - self.began < 3 else SLOW_POLL

    async def persist(self, attempt: Callable[[], Awaitable[Any]]) -> Any:
        """Try until it works. That a peer is gone is decided from sockets, never from errors."""
        while True:
            try:
                return await attempt()
            except Exception as error:
                self.say_once(type(error).__name__, f"trying again after {error!r}")
                await asyncio.sleep(SLOW_POLL)
