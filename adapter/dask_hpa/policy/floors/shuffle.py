"""A shuffle that waits for pods asks for none of its own. It only says why the job stands still."""

from dask_hpa import text
from dask_hpa.policy.floors.claim import Claim
from dask_hpa.policy.forecast.allocation import Allocation
from dask_hpa.policy.observe.views import GroupView
from dask_hpa.reasons import Cause, because


def floor(view: GroupView, allocation: Allocation) -> Claim:
    missing = view.usable - view.counts.joined
    if not allocation.reading.waits.shuffles or missing <= 0:
        return Claim()
    finding = f"a shuffle waits for {text.count(missing, 'more pod')}, to spread its outputs over them"
    return Claim(reasons=[because(Cause.SHUFFLE_WAITING, finding)])
