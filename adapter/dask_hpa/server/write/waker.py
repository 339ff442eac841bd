"""Take groups from and to zero, and make room under a quota, which the HPA can't."""

import logging

from dask_hpa import text
from dask_hpa.model.decision import Decision
from dask_hpa.server.write import calls
from dask_hpa.server.write.writer import Writer

log = logging.getLogger(__name__)


class Waker(Writer[None]):
    def has_work(self, decision: Decision, now: float) -> bool:
        return decision.actions.cross_zero_to is not None or decision.actions.resize is not None

    async def act(self, decision: Decision) -> None:
        if resize := decision.actions.resize:
            if await calls.scale(self.kube, decision, resize.replicas) and resize.event:
                await self._announce(decision, resize.event, resize.message)
            return
        size = decision.actions.cross_zero_to
        if size is None or not await calls.scale(self.kube, decision, size):
            return
        if size:
            floor = max(decision.status.floors, key=lambda floor: floor.pods)
            need = floor.sentence if floor.cause else "tasks are waiting"
            reason, counter, message = "Woke", "wakes", f"scaled from 0 to {size}: {need}"
        else:
            idle = text.duration(decision.status.window or 0)
            reason, counter, message = "Slept", "sleeps", f"scaled to 0 after {idle} with no work or data"
        self.telemetry.add(decision.status.uid, counter)
        await self._announce(decision, reason, message)

    async def _announce(self, decision: Decision, reason: str, message: str) -> None:
        log.info("%s: %s", decision.status, message)
        await calls.post_event(self.kube, decision.status, reason, message, once=decision.actions.version)
