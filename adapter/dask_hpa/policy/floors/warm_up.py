"""Pods that `dask-hpa warm` has asked for, until the time in its annotation."""

from dask_hpa import text
from dask_hpa.model.status import Floor
from dask_hpa.policy.floors.claim import Claim
from dask_hpa.policy.forecast.allocation import Allocation
from dask_hpa.policy.observe.tolerance import to_ask_for
from dask_hpa.policy.observe.views import GroupView
from dask_hpa.reasons import Cause


def floor(view: GroupView, allocation: Allocation) -> Claim:
    warm_up = view.group.settings.warm
    if warm_up is None or allocation.now >= warm_up.until or not allocation.has_scheduler:
        return Claim()
    left = text.duration(warm_up.until - allocation.now)
    sentence = f"`dask-hpa warm` has asked for {text.count(warm_up.pods, 'pod')}, for {left} more"
    return Claim(Floor("warm_up", to_ask_for(view, warm_up.pods), "warmed up", sentence, Cause.WARMED))
