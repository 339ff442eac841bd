"""How long each worker's oldest task has run, which a stock scheduler does not say.

A busy worker ages until something shows that its tasks ended. Doubt leaves it older, since age
only ever protects a pod.
"""

from collections.abc import Sequence

from msgspec import Struct

from dask_hpa.scrape.durations import Progress
from dask_hpa.scrape.stock_workers import Row

WINDOW = 10.0
# One new key may be a copy from another worker. This many rises in a window are results.
RISES = 3


class _Busy(Struct, gc=False):
    row: Row
    since: float  # No task here is older.
    rises: tuple[float, ...] = ()
    long_task_seen: float = float("-inf")


class Ages:
    def __init__(self) -> None:
        self._busy: dict[str, _Busy] = {}
        self._then: float | None = None
        self._previous = Progress()
        self._window_start = self._window_work = 0.0

    def age(self, address: str, now: float) -> float:
        return max(0.0, now - self._busy[address].since) if address in self._busy else 0.0

    def update(self, rows: Sequence[Row], progress: Progress | None, mean: float | None, now: float) -> None:
        then = now if self._then is None else self._then
        # The counters and the rows are fetched apart, so a task's end can show in one a reading late.
        recent = progress and Progress(
            progress.tasks + self._previous.tasks, progress.seconds + self._previous.seconds
        )
        floor = self._all_turned_over(rows, progress, then, now)
        busy = {}
        for row in rows:
            if not row.processing:
                continue
            state = busy[row.address] = self._busy.get(row.address) or _Busy(row, max(then, now - WINDOW))
            if _turned_over(state, row, recent, mean or 0.0, then, now):
                state.since = max(state.since, then)
            state.row, state.since = row, max(state.since, floor)
        self._busy, self._then, self._previous = busy, now, progress or Progress()

    def _all_turned_over(
        self, rows: Sequence[Row], progress: Progress | None, then: float, now: float
    ) -> float:
        """A time that no task predates: finished tasks have filled every thread since, so none was stuck."""
        if progress is None:
            self._window_start, self._window_work = now, 0.0
            return float("-inf")
        threads, start = sum(row.threads for row in rows), self._window_start
        self._window_work += min(progress.seconds, threads * (now - then))
        if now - start < WINDOW:
            return float("-inf")
        work, self._window_start, self._window_work = self._window_work, now, 0.0
        return start if work >= (threads - 0.5) * (now - start) else float("-inf")


def _turned_over(
    state: _Busy, row: Row, recent: Progress | None, mean: float, then: float, now: float
) -> bool:
    before, age = state.row, then - state.since
    if min(before.processing, before.threads) > 1:
        # A long task can hide among short ones on other threads, but it swells Dask's estimate.
        if row.occupancy - 2 * mean * row.processing > max(age / 2, 1.0):
            state.long_task_seen = now
        if now - state.long_task_seen < WINDOW:
            return False
    if recent is not None and not recent.tasks:
        return False
    if row.keys > before.keys:
        state.rises = (*state.rises[1 - RISES :], now)
        if len(state.rises) == RISES and now - state.rises[0] <= WINDOW:
            return True
    changed = row.keys != before.keys or row.processing < before.processing
    # Had a task of this age ended, its seconds would be in the counters.
    return changed and recent is not None and recent.seconds >= age / 2
