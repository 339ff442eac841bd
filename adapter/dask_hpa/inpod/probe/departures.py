"""What was lost when workers left: the count that dask-hpa's promise is about."""

import functools
import time
from collections import deque
from typing import Any

from dask_hpa.inpod.probe.needs import text
from dask_hpa.inpod.probe.slices import logger
from dask_hpa.inpod.probe.threads import cancelled_threads, load

REMEMBERED_FOR, MOST_DEPARTURES = 300.0, 2000


class Departures:
    """Wraps the scheduler's `remove_worker`. A plugin is told only when nothing is left to count."""

    def __init__(self, scheduler: Any) -> None:
        self.scheduler, self.serial = scheduler, 0
        self.recent: deque[tuple[float, dict[str, Any]]] = deque(maxlen=MOST_DEPARTURES)
        remove_worker = scheduler.remove_worker

        @functools.wraps(remove_worker)
        async def counted(address: str, *args: Any, **kwargs: Any) -> Any:
            try:
                self.note(scheduler.workers.get(scheduler.coerce_address(address)))
            except Exception:
                logger.exception("dask-hpa: could not count what a worker left behind")
            return await remove_worker(address, *args, **kwargs)

        scheduler.remove_worker = scheduler.handlers["unregister"] = counted

    def note(self, worker: Any) -> None:
        if worker is None or self.scheduler.status.name != "running":
            return
        started = min(load(worker), worker.nthreads - cancelled_threads(worker))
        if worker.status.name == "paused" or worker.resources:  # Tasks may wait beside its free threads.
            reported = sum(task in worker.processing for task in worker.executing)
            started = min(started, max(reported, worker.status.name != "paused"))
        tasks = started + len(worker.long_running)
        results = sum(len(task.who_has) == 1 for task in worker.has_what)
        if tasks or results:
            self.serial += 1
            row = {"serial": self.serial, "name": text(worker.name), "host": text(worker.host)}
            self.recent.append((time.monotonic(), {**row, "tasks": tasks, "results": results}))

    def rows(self) -> list[dict[str, Any]]:
        while self.recent and time.monotonic() - self.recent[0][0] > REMEMBERED_FOR:
            self.recent.popleft()
        return [row for _, row in self.recent]
