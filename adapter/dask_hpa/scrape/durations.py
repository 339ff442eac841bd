"""How long a stock scheduler's waiting tasks take, from the counters that it keeps by task name."""

from msgspec import Struct

from dask_hpa.model.bounds import MAX_SECONDS
from dask_hpa.scrape.stock_totals import Prefix, Totals

_NONE = Prefix()


class Progress(Struct, frozen=True):
    """What ended between two readings."""

    tasks: float = 0.0
    seconds: float = 0.0


class Durations:
    def __init__(self) -> None:
        self._last: dict[bytes, Prefix] | None = None
        self._at_rest: dict[bytes, Prefix] = {}  # Cancelled tasks never finish, so count from the last lull.
        self._means: dict[bytes, float] = {}

    def update(self, totals: Totals) -> Progress | None:
        """None when there are no counters to compare."""
        last, self._last = self._last, totals.prefixes
        if totals.prefixes is None:
            return None
        tasks = seconds = 0.0
        means = {}
        for name, now in totals.prefixes.items():
            before, mean = (last or {}).get(name, _NONE), self._means.get(name)
            if now.finished < before.finished:  # Client.restart() clears the counters.
                before, mean, self._at_rest = _NONE, None, {}
            finished, spent = now.finished - before.finished, max(0.0, now.seconds - before.seconds)
            if finished >= 1 and spent:
                mean = spent / finished if mean is None else (mean + spent / finished) / 2
            if mean is not None:
                means[name] = min(mean, MAX_SECONDS)
            tasks += finished + max(0.0, now.erred - before.erred)
            seconds += spent
        self._means = means
        if not totals.queued + totals.processing + totals.no_worker:
            self._at_rest = totals.prefixes
        return None if last is None else Progress(tasks, seconds)

    def seconds(self) -> float | None:
        """The mean over the tasks still to do; None while most are of names that never finished."""
        known = unknown = work = 0.0
        for name, now in (self._last or {}).items():
            rest = self._at_rest.get(name, _NONE)
            entered = max(now.queued - rest.queued, now.assigned - rest.assigned)
            left = entered - (now.finished - rest.finished) - (now.erred - rest.erred)
            if left < 1:
                continue
            if name in self._means:
                known += left
                work += left * self._means[name]
            else:
                unknown += left
        return min(work / known, MAX_SECONDS) if known > unknown else None
