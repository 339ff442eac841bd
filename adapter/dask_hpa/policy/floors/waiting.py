"""Pods for a client that waits for workers before it submits anything."""

from dask_hpa.model.status import Floor
from dask_hpa.policy.floors.claim import Claim
from dask_hpa.policy.forecast.allocation import Allocation
from dask_hpa.policy.observe.tolerance import to_ask_for
from dask_hpa.policy.observe.views import GroupView
from dask_hpa.reasons import Cause


def floor(view: GroupView, allocation: Allocation) -> Claim:
    if not (pods := to_ask_for(view, allocation.clients.waited_for.get(view, 0))):
        return Claim()
    sentence = "a client waits in scatter or wait_for_workers"
    if allocation.reading.waits.workers > 1:
        sentence = "a client waits in wait_for_workers, so the workers are doubled until it has enough"
    return Claim(Floor("waiting", pods, "for a waiting client", sentence, Cause.CLIENT_WAITING))
