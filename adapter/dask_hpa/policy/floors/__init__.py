"""A group wants the largest of its floors.

A rule gives its floor, whose sentence becomes a reason while it decides the size, and any other reasons.
"""

from dask_hpa.policy.floors import asked, results, schedule, warm, work
from dask_hpa.policy.floors.claim import Claims
from dask_hpa.policy.forecast.allocation import Allocation
from dask_hpa.policy.observe.views import GroupView


def _schedule(view: GroupView, allocation: Allocation) -> Claims:
    floor, states, reasons = schedule.floor(view, allocation)
    for state in states:
        view.remember(state)
    yield from filter(None, (floor, *reasons))


# Of floors that tie, the first is named as the cause.
FLOORS = (
    work.runnable,
    work.held,
    results.data,
    results.recipient,
    results.expiry,
    asked.requested,
    asked.waiting,
    asked.warm_up,
    _schedule,
    work.coming,
    warm.floor,
)
