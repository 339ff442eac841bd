"""While the HPA is not active, it is told at least the size that the group had.

Its window empties while a metric fails. One good sample of the old size refills it.
"""

from dask_hpa.policy.explain.changes import Published
from dask_hpa.policy.forecast.allocation import Allocation
from dask_hpa.policy.holds.step import Step
from dask_hpa.policy.inputs import State
from dask_hpa.policy.observe.views import GroupView
from dask_hpa.reasons import Cause, because


class Latch(State, frozen=True):
    size: int | None = None


def hold(view: GroupView, wanted: int, value: int, allocation: Allocation) -> Step:
    hpa, replicas, past = view.group.hpa, view.group.replicas, view.recall(Latch).size
    if hpa is None or hpa.active:
        return Step(value)
    size = replicas if past is None or view.recall(Published).served is None else min(past, replicas)
    reason = because(Cause.RECOVERING, "the size is held until the HPA has read the metric again")
    return Step(max(value, size), reason if size > value else None, Latch(size))
