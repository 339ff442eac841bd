"""Results that a client has located, as XGBoost does before it counts on those very workers.

A direct `gather` sends the scheduler the same `who_has`. It then fetches the result, which the holder logs.
"""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any
from weakref import WeakSet

from dask_hpa.inpod.probe.slices import Steps, in_slices
from dask_hpa.inpod.probe.wrap import watch_calls
from dask_hpa.inpod.remote import Source, run_remotely

FETCH_BEGINS_WITHIN, CLOCKS_DIFFER, LOG_PATIENCE = 1.0, 0.25, 10.0
MOST_LOOKS = 30  # A fetch is logged only when it ends.

SENT_TO_CLIENTS = Source(
    """lambda dask_worker, since: (lambda log: {
        "sending": dask_worker.transfer_outgoing_count,
        "overflowed": len(log) == log.maxlen and log[0]["start"] > since,
        "keys": [key for sent in log if not sent["who"] and sent["start"] > since for key in sent["keys"]],
    })(dask_worker.transfer_outgoing_log)"""
)


class Located:
    def __init__(self, scheduler: Any, is_leaving: Callable[[Any], bool]) -> None:
        self.scheduler, self.is_leaving = scheduler, is_leaving
        self.tasks: dict[str, WeakSet[Any]] = defaultdict(WeakSet)  # By their holder's address.
        self.fetched: WeakSet[Any] = WeakSet()
        self.asked: Counter[Any] = Counter()  # The fetches that each key's calls would account for.
        self.checking: Counter[Any] = Counter()
        self.first_asked = 0.0

    def watch(self) -> "Located":
        watch_calls(self.scheduler.handlers, "gather", self.note_gather)
        watch_calls(self.scheduler.handlers, "who_has", self.note_who_has)
        return self

    def note_who_has(self, options: dict[str, Any]) -> None:
        s, keys = self.scheduler, options.get("keys") or ()
        for worker in filter(self.is_leaving, s.workers.values() if len(s.running) < len(s.workers) else ()):
            if any(s.tasks.get(key) in worker.has_what for key in keys):
                return  # It is that worker's drain that asks.
        self.first_asked = self.first_asked if self.asked else time.time()
        self.asked.update(keys)

    def note_gather(self, options: dict[str, Any]) -> None:
        """The scheduler's own fetch looks like a client's in the holder's log."""
        for asked in filter(None, (self.asked, self.checking)):
            asked.update(key for key in options["keys"] if key in asked)

    def is_in_doubt(self, task: Any) -> bool:
        return (task.key in self.asked or task.key in self.checking) and task not in self.fetched

    async def one_round(self) -> None:
        since, self.checking, self.asked = self.first_asked - CLOCKS_DIFFER, self.asked, Counter()
        for looks_left in reversed(range(MOST_LOOKS)):
            await asyncio.sleep(FETCH_BEGINS_WITHIN)
            if not await self.check(since, looks_left == 0):
                break

    async def check(self, since: float, last: bool) -> bool:
        """Returns whether some keys are still in doubt."""
        tasks, holders = [], set()

        def find() -> Steps:
            for key in list(self.checking):
                if (task := self.scheduler.tasks.get(key)) and task.who_has:
                    tasks.append(task)
                    holders.update(task.who_has)
                else:
                    del self.checking[key]
                yield

        await in_slices(find())
        logs = dict(zip(holders, await asyncio.gather(*(self.log_of(each, since) for each in holders))))
        fetches = Counter(key for log in logs.values() for key in log["keys"])

        def judge() -> Steps:
            for task in tasks:
                yield
                theirs = {worker: logs[worker] for worker in task.who_has or () if worker in logs}
                if fetches[task.key] >= self.checking[task.key] or any(
                    g["overflowed"] for g in theirs.values()
                ):
                    self.fetched.add(task)
                elif not last and any(log["sending"] for log in theirs.values()):
                    continue
                else:
                    for worker in theirs:
                        self.tasks[worker.address].add(task)
                del self.checking[task.key]

        await in_slices(judge())
        return bool(self.checking)

    async def log_of(self, worker: Any, since: float) -> Any:
        try:
            call = run_remotely(self.scheduler.rpc(worker.address).run, SENT_TO_CLIENTS, since=since)
            return await asyncio.wait_for(call, LOG_PATIENCE)
        except (OSError, asyncio.TimeoutError, ValueError, RuntimeError):
            return {"sending": 1, "overflowed": False, "keys": []}
