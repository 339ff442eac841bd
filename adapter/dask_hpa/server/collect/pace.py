"""When schedulers are read: often while a size may change, and once in an HPA period while none can."""

import asyncio
import math
from collections.abc import Iterable

from dask_hpa.model.decision import Actions, Decision
from dask_hpa.model.reading import Reading
from dask_hpa.model.status import Status
from dask_hpa.policy import History, Rules, Snapshot, Told
from dask_hpa.policy.tuning import STALE_AFTER

INTERVAL, LONGEST_INTERVAL = 1.0, 3.0
SCHEDULER_WEIGHT = 50  # Reading a scheduler costs about as much as planning this many pods.
PODS_PER_SECOND = 4000
LONGEST_REST = STALE_AFTER / 2  # The reading after it may be slow, or fail once, before a value expires.
TICKS = 4  # In an interval.


def interval(schedulers: int, pods: int) -> float:
    """A second, stretched so that the whole load fits into a part of a core even if none of it rests."""
    return min(LONGEST_INTERVAL, max(INTERVAL, (SCHEDULER_WEIGHT * schedulers + pods) / PODS_PER_SECOND))


def on_tick(due: float, interval: float) -> float:
    """A reading that wakes the process by itself finds cold caches, and takes twice the CPU."""
    tick = round(interval) / TICKS
    return round(due / tick) * tick


def rest_until(snapshot: Snapshot, decisions: Iterable[Decision], history: History, rules: Rules) -> float:
    """Until when no reading is needed, unless Kubernetes or the probe tells of a change.

    A stock scheduler never rests, since the ages of its tasks are told from readings in quick succession.
    """
    reading, read_at = snapshot.reading, snapshot.read_at
    if not reading or read_at is None or reading.source == "stock" or snapshot.error or history.advice:
        return 0.0
    if reading.waits.workers or reading.waits.shuffles:
        return 0.0
    working = bool(reading.stages) or any(w.running or w.seceded for w in reading.workers)
    working |= any(kind.unstarted for kind in reading.kinds)
    until = read_at + min(rules.hpa_period, LONGEST_REST)
    for decision in decisions:
        status, counts = decision.status, decision.status.counts
        full = counts.requested >= (status.maximum or math.inf)
        surplus = (status.wanted or 0) < counts.requested
        if working and not (full and surplus):  # With a surplus, only the window's end can change the size.
            until = min(until, read_at + _backlog(reading))
        may_grow = working and not full and (counts.requested or reading.stages)
        # Only a probe that gives a fingerprint would tell of its next task.
        steady = (working and full and not surplus) or (reading.fingerprint and not may_grow)
        settled = counts.joined == counts.requested == len(status.pods)
        if not (steady and settled and decision.actions == Actions(decision.actions.version)):
            return 0.0
        until = min(until, _shrink_nears(status, snapshot.told.get(status.uid, Told()), rules))
    return min(until, history.due)


def _backlog(reading: Reading) -> float:
    """The seconds that the unstarted tasks will last at least."""
    seconds = sum(kind.unstarted * (kind.seconds or 0) for kind in reading.kinds)
    return seconds / max(1, sum(worker.threads for worker in reading.workers))


def _shrink_nears(status: Status, told: Told, rules: Rules) -> float:
    """A period before pods are set aside, or before the HPA's window stops covering a lower number."""
    ends, size = status.window_ends or math.inf, status.counts.requested
    least = 1 if status.minimum else 0  # Such an HPA takes 0 for 1.
    if status.served is not None and max(status.served, least) < size:
        covered = max((at for value, at in told.last.items() if value >= size), default=0.0)
        ends = min(ends, covered + (status.window or 0))
    return ends - 3 * rules.hpa_period - 2 * told.lag


class Turnstile:
    """Lets one through in each turn of the event loop, so that requests are answered in between."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()

    async def wait(self) -> None:
        async with self._lock:
            await asyncio.sleep(0)
