"""Delete pods that the scheduler has dropped, so that they are replaced."""

import logging

from dask_hpa import clock
from dask_hpa.model.decision import Decision
from dask_hpa.server.write import calls
from dask_hpa.server.write.writer import Writer

log = logging.getLogger(__name__)

# In multiples of the reaper's grace: 10 s, 1 h and 2 h by default.
FIRST_PAUSE = 1 / 30
LONGEST_PAUSE = 12
FORGIVEN_AFTER = 24


class Reaper(Writer[tuple[float, float]]):
    """One pod at a time, and ever more slowly: if replacements fail too, deleting is no cure.

    It remembers when it last deleted one, and the pause that follows.
    """

    def has_work(self, decision: Decision, now: float) -> bool:
        at, pause = self.memory.get(decision.status.uid, (0.0, 0.0))
        return decision.actions.reap is not None and now >= at + pause

    async def act(self, decision: Decision) -> None:
        if decision.actions.reap is None or not self.has_work(decision, clock.now()):
            return
        name, pod_uid = decision.actions.reap
        if not await calls.delete_pod(self.kube, decision.status.namespace, name, pod_uid):
            return
        at, pause = self.memory.get(decision.status.uid, (0.0, 0.0))
        grace = self.config.reaper_grace
        again = clock.now() - at < FORGIVEN_AFTER * grace
        pause = min(2 * pause, LONGEST_PAUSE * grace) if again else FIRST_PAUSE * grace
        self.memory[decision.status.uid] = clock.now(), pause
        self.telemetry.add(decision.status.uid, "reaped_pods")
        message = f"deleted pod {name}: it was Running, but the scheduler listed no worker of it"
        log.warning("%s: %s", decision.status, message)
        await calls.post_event(self.kube, decision.status, "Reaped", message, once=pod_uid, warning=True)
