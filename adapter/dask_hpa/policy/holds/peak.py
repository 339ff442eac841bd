"""A peak is served for one HPA period, up to the present size."""

import math

from dask_hpa.policy.explain.changes import Published
from dask_hpa.policy.forecast.allocation import Allocation
from dask_hpa.policy.forecast.prices import Prices
from dask_hpa.policy.holds.step import Highs, Step, record
from dask_hpa.policy.inputs import LastingState
from dask_hpa.policy.observe.views import GroupView

PERIOD_SLACK = 1.1  # The HPA's samples come a little more than a period apart.
# A group with a preference learns its own gaps, so its hold only bridges the moment between two computations.
SHORTEST_HOLD, HOLD_STARTUPS = 3.0, 0.1


class Peaks(LastingState, frozen=True):
    highs: Highs = ()
    recovered: float = -math.inf


def hold(view: GroupView, wanted: int, value: int, allocation: Allocation) -> Step:
    past, replicas = view.recall(Peaks).highs, view.group.replicas
    # The HPA may have shared our outage, and still show itself active: it gets one sample of the old size.
    recovering = view.recall(Published).served is None and bool(past)
    peak = max(wanted, replicas) if recovering else wanted
    keep = allocation.rules.hpa_period * PERIOD_SLACK
    if (
        view.group.settings.prefer
        and not view.recall(Peaks).recovered + keep > allocation.now
        and not recovering
    ):
        keep = min(keep, max(SHORTEST_HOLD, Prices.of(view, allocation.rules).startup * HOLD_STARTUPS))
    highs = record(past, peak, keep, allocation.now)
    recovered = allocation.now if recovering else view.recall(Peaks).recovered
    return Step(max(value, min(highs[0][1], replicas)), None, Peaks(highs, recovered))
