"""What the annotator, waker, reaper and announcer share: only the leader acts, on the latest decision."""

import asyncio
import logging
from abc import ABC, abstractmethod
from typing import Generic, TypeVar

from dask_hpa import clock, text
from dask_hpa.config import Config
from dask_hpa.kube.client import Kube, KubeError
from dask_hpa.kube.lease import Lease
from dask_hpa.model.decision import Decision
from dask_hpa.server.telemetry import Telemetry

log = logging.getLogger(__name__)

LONGEST_BACKOFF = 30.0


Memory = TypeVar("Memory")


class Writer(ABC, Generic[Memory]):
    """Each namespace has its own line, so a slow webhook or a flood in one delays no other."""

    def __init__(self, kube: Kube, lease: Lease, telemetry: Telemetry, config: Config) -> None:
        self.kube, self.lease, self.telemetry, self.config = kube, lease, telemetry, config
        self.memory: dict[str, Memory] = {}  # By group, until that is gone.
        self._latest: dict[str, Decision] = {}
        self._lines: dict[str, dict[str, None]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._backoff: dict[str, tuple[float, float]] = {}  # Its length, and its end.

    @abstractmethod
    def has_work(self, decision: Decision, now: float) -> bool: ...

    @abstractmethod
    async def act(self, decision: Decision) -> None: ...

    def notice(self, decision: Decision, now: float) -> None:
        uid, namespace = decision.status.uid, decision.status.namespace
        if not self.has_work(decision, now) or not self.lease.held:
            self._latest.pop(uid, None)
            return
        self._latest[uid] = decision
        if uid in self._backoff and now < self._backoff[uid][1]:
            return
        if namespace not in self._lines:
            self._lines[namespace] = {}
            task = asyncio.create_task(self._work_off(namespace))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        self._lines[namespace][uid] = None

    def latest(self, uid: str) -> Decision | None:
        """The group's newest decision, if it still calls for work from this replica."""
        return self._latest.get(uid) if self.lease.held else None

    def forget(self, uid: str) -> None:
        for known in (self.memory, self._latest, self._backoff):
            known.pop(uid, None)

    def stop(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def _work_off(self, namespace: str) -> None:
        line = self._lines[namespace]
        try:
            while line:
                uid = next(iter(line))
                del line[uid]
                if decision := self.latest(uid):
                    await self._try(decision)
        finally:
            del self._lines[namespace]

    async def _try(self, decision: Decision) -> None:
        try:
            await self.act(decision)
        except KubeError as error:
            last, _ = self._backoff.get(decision.status.uid, (0.25, 0.0))
            wait = max(error.retry_after, min(2 * last, LONGEST_BACKOFF))
            if decision.status.uid in self._latest:
                self._backoff[decision.status.uid] = wait, clock.now() + wait
            job, cause = type(self).__name__.lower(), text.printable(str(error))
            log.warning("%s: the %s will retry in %g s: %s", decision.status, job, wait, cause)
        else:
            self._backoff.pop(decision.status.uid, None)
