"""A group with more pods than its Deployment counts holds its size, since one of two watches is behind.

Otherwise the wrong size would be guarded, and the HPA could remove pods that have no mark.
"""

from dask_hpa.policy.observe.timers import timer
from dask_hpa.policy.observe.views import GroupView
from dask_hpa.policy.tuning import WATCH_LAG
from dask_hpa.reasons import Cause, Reason, because


def watch_lag(view: GroupView, now: float) -> Reason | None:
    outnumbered = len(view.active) > max(view.group.replicas, view.group.status_replicas)
    if not outnumbered or timer(view, "outnumbered", now) < WATCH_LAG:
        return None
    why = "the adapter sees more pods than its Deployment counts, so the size is held until they agree"
    return because(Cause.WATCH_BEHIND, why)
