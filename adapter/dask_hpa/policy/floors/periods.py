"""When a schedule's period next runs."""

import math
from collections.abc import Iterator
from datetime import datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim
from msgspec import Struct

from dask_hpa.model.cluster import Period

# cronsim works in wall time, so within a repeated hour it can be wrong about the order.
CLOCK_CHANGE = 7200.0


class Span(Struct, frozen=True):
    start: float
    end: float
    due: bool = False


def span_of(period: Period, now: float) -> Span:
    """The one that is running, or else the next. It lasts from a start to the first end after that."""
    zone = ZoneInfo(period.timezone)
    before = next(_times(period.start, zone, now - CLOCK_CHANGE, reverse=True), now - CLOCK_CHANGE)
    last, coming = None, math.inf
    for start in _times(period.start, zone, before - CLOCK_CHANGE):
        if start > now:
            coming = start
            break
        last = start
    if last is not None and (end := _end(period, zone, last)) > now:
        return Span(last, end)
    if coming < math.inf and (end := _end(period, zone, coming)) < math.inf:
        return Span(coming, end)
    return Span(math.inf, math.inf)


def _end(period: Period, zone: ZoneInfo, start: float) -> float:
    """A start and an end in the hour that spring skips fall together, and must not leave it on for a day."""
    return next((end for end in _times(period.end, zone, start - CLOCK_CHANGE) if end >= start), math.inf)


def _times(cron: str, zone: ZoneInfo, since: float, reverse: bool = False) -> Iterator[float]:
    return (at.timestamp() for at in CronSim(cron, datetime.fromtimestamp(int(since), zone), reverse))
