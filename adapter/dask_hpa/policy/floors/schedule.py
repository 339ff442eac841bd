"""Pods by the clock. They are asked for early enough to be ready when a period starts."""

import math
from datetime import datetime
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from dask_hpa import text
from dask_hpa.model.cluster import Period
from dask_hpa.model.status import Floor
from dask_hpa.policy.floors.periods import Span, span_of
from dask_hpa.policy.forecast.allocation import Allocation, Claims
from dask_hpa.policy.forecast.prices import Prices
from dask_hpa.policy.inputs import LastingState
from dask_hpa.policy.observe.tolerance import to_ask_for
from dask_hpa.policy.observe.views import GroupView
from dask_hpa.policy.tuning import LEAST_LEAD
from dask_hpa.reasons import Cause, because


class Spans(LastingState, frozen=True):
    of: dict[Period, Span] = {}


def floor(view: GroupView, allocation: Allocation) -> Claims:
    if not (periods := view.group.settings.schedule):
        return
    prices, now, spans = Prices.of(view, allocation.rules), allocation.now, {}
    lead = max(LEAST_LEAD, 2 * prices.startup) + prices.period
    for each in periods:
        span = view.recall(Spans).of.get(each)
        if span is None or now >= span.end:
            span = span_of(each, now)
        # It stays due although the pods that it starts shorten the measured start-up.
        spans[each] = replace(span, due=True) if now >= span.start - lead else span
        view.look_again_at(span.end if spans[each].due else span.start - lead)
    view.remember(Spans(spans))
    period = max((each for each in periods if spans[each].due), key=lambda each: each.pods, default=None)
    if period is None:
        following = min(periods, key=lambda each: spans[each].start)
        yield because(Cause.NEXT_PERIOD, _asks(following, spans[following], view))
    elif allocation.has_scheduler:
        early = ", and they start early to be ready" if now < spans[period].start else ""
        sentence = _asks(period, spans[period], view) + early
        yield Floor("schedule", to_ask_for(view, period.pods), "by its schedule", sentence, Cause.SCHEDULED)


def _asks(period: Period, span: Span, view: GroupView) -> str:
    if span.start == math.inf:
        return "its schedule has no further period"
    zone = ZoneInfo(period.timezone)
    start, end = (f"{datetime.fromtimestamp(at, zone):%a %H:%M}" for at in (span.start, span.end))
    capped = f", of which it may have {view.most_pods:,}" * (period.pods > view.most_pods)
    return f"its schedule asks for {text.count(period.pods, 'pod')} from {start} to {end} ({zone}){capped}"
