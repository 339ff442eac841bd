"""Take groups from and to zero, which the HPA can't."""

import logging

from dask_hpa import text
from dask_hpa.control.writer import Writer
from dask_hpa.kube import writes
from dask_hpa.model.decision import Decision

log = logging.getLogger(__name__)


class Waker(Writer):
    def has_work(self, decision: Decision, now: float) -> bool:
        return decision.cross_zero_to is not None

    async def act(self, decision: Decision) -> None:
        size = decision.cross_zero_to
        if size is None or not await writes.scale(self.kube, decision, size):
            return
        if size:
            need = "results need a home" if decision.for_data > decision.for_work else "tasks are waiting"
            reason, counter, message = "Woke", "wakes", f"scaled from 0 to {size}: {need}"
        else:
            idle = text.duration(decision.window or 0)
            reason, counter, message = "Slept", "sleeps", f"scaled to 0 after {idle} with no work or data"
        self.telemetry.add(decision.uid, counter)
        log.info("%s/%s: %s", decision.namespace, decision.name, message)
        await writes.post_event(self.kube, decision, reason, message, once=decision.version)
