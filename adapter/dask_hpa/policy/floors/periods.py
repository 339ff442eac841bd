"""When a schedule's period next runs."""

import math
from datetime import datetime, timedelta
from itertools import chain, islice
from zoneinfo import ZoneInfo

from cronsim import CronSim
from msgspec import Struct

from dask_hpa.model.cluster import Period


class Span(Struct, frozen=True):
    start: float
    end: float
    due: bool = False


def span_of(period: Period, now: float) -> Span:
    """The one that is running, or else the next. It lasts from a start to the first end after that.

    Starts and ends are paired as a wall clock shows them, or those in the hour that spring skips would fall
    together. Such a time comes an hour late, and one that autumn repeats counts the first time.
    """
    zone = ZoneInfo(period.timezone)
    wall = datetime.fromtimestamp(int(now), zone).replace(tzinfo=None)
    last = islice(CronSim(period.start, wall + timedelta(seconds=1), reverse=True), 1)
    for start in chain(last, CronSim(period.start, wall)):
        if (end := next(CronSim(period.end, start), None)) is None:
            break
        starts, ends = (at.replace(tzinfo=zone, fold=0).timestamp() for at in (start, end))
        if ends > now:
            return Span(starts, ends)
    return Span(math.inf, math.inf)
