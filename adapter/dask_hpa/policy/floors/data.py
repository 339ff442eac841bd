"""Pods whose memory the results need."""

from dask_hpa import text
from dask_hpa.model.status import Floor
from dask_hpa.policy.floors.claim import Claim
from dask_hpa.policy.forecast.allocation import Allocation
from dask_hpa.policy.forecast.data import holders, pods_for
from dask_hpa.policy.inputs import State, lasted, since
from dask_hpa.policy.observe.views import GroupView
from dask_hpa.reasons import Cause

DOUBT_LASTS = 900.0


class Doubt(State, frozen=True):
    """Without the probe, memory that may be results or may be a leak keeps pods, for a while."""

    since: float | None = None


def floor(view: GroupView, allocation: Allocation) -> Claim:
    data = allocation.data[view]
    pods, size, doubtful = data.pods, text.size(data.bytes), 0
    if allocation.reading.source == "stock" and (
        unweighed := sum(worker.unweighed for worker in holders(view))
    ):
        doubtful = min(pods_for(data.bytes + unweighed, view), view.counts.joined)
    began = since(view.recall(Doubt).since, doubtful > max(pods, 1), allocation.now)
    if began is not None and not lasted(began, DOUBT_LASTS, allocation.now):
        pods, size = doubtful, f"perhaps {text.size(data.bytes + unweighed)}"
    purpose = f"for {size} of results"
    sentence = f"it keeps {text.count(pods, 'pod')} {purpose}"
    return Claim(Floor("data", pods, purpose, sentence, Cause.DATA), () if began is None else [Doubt(began)])
