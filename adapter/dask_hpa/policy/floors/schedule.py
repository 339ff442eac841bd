"""Pods by the clock. They are asked for early enough to be ready when a period starts."""

import math
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import chain, islice
from typing import NamedTuple
from zoneinfo import ZoneInfo

from cronsim import CronSim

from dask_hpa import text
from dask_hpa.model.cluster import Period
from dask_hpa.model.status import Floor
from dask_hpa.policy.demand.load import Load
from dask_hpa.policy.observe.views import GroupView
from dask_hpa.policy.tuning import LEAST_LEAD
from dask_hpa.reasons import Cause, because


class Span(NamedTuple):
    start: float
    end: float


def floor(view: GroupView, load: Load) -> Iterator[Floor]:
    if not (periods := view.group.settings.schedule):
        return
    now, lead = view.now, max(LEAST_LEAD, 2 * view.expected_startup) + view.rules.hpa_period
    spans = {each: span_of(each, now // 60 * 60) for each in periods}
    # A period stays due although the pods that it starts shorten the measured start-up.
    due = [each for each, (start, end) in spans.items() if view.lately(each, now >= start - lead, end - now)]
    if not due:
        following = min(periods, key=lambda each: spans[each].start)
        load.reasons.append(because(Cause.NEXT_PERIOD, _asks(following, spans[following], view)))
    elif view.scheduler.present:
        period = max(due, key=lambda each: each.pods)
        early = ", and they start early to be ready" if now < spans[period].start else ""
        sentence = _asks(period, spans[period], view) + early
        yield Floor("schedule", view.to_ask_for(period.pods), "by its schedule", sentence, Cause.SCHEDULED)


@lru_cache(maxsize=1 << 12)  # A cron expression counts in minutes, so each is worked out once a minute.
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


def _asks(period: Period, span: Span, view: GroupView) -> str:
    if span.start == math.inf:
        return "its schedule has no further period"
    zone = ZoneInfo(period.timezone)
    start, end = (f"{datetime.fromtimestamp(at, zone):%a %H:%M}" for at in span)
    capped = f", of which it may have {view.most_pods:,}" * (period.pods > view.most_pods)
    return f"its schedule asks for {text.count(period.pods, 'pod')} from {start} to {end} ({zone}){capped}"
