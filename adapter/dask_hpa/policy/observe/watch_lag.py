"""A group with more pods than its Deployment counts holds its size, since one of two watches is behind.

Otherwise the wrong size would be guarded, and the HPA could remove pods that have no mark.
"""

from dask_hpa.policy.inputs import State, lasted, since
from dask_hpa.policy.observe.views import GroupView
from dask_hpa.policy.tuning import WATCH_LAG
from dask_hpa.reasons import Cause, Reason, because


class Outnumbered(State, frozen=True):
    since: float | None = None


def watch_lag(view: GroupView, now: float) -> Reason | None:
    outnumbered = len(view.active) > max(view.group.replicas, view.group.status_replicas)
    began = since(view.recall(Outnumbered).since, outnumbered, now)
    view.remember(Outnumbered(began) if outnumbered else None)
    if not lasted(began, WATCH_LAG, now):
        return None
    why = "the adapter sees more pods than its Deployment counts, so the size is held until they agree"
    return because(Cause.WATCH_BEHIND, why)
