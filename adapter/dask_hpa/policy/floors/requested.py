"""Pods for clients that are inside a `dask_hpa.request` block. Requests to one group share its pods."""

from dask_hpa import text
from dask_hpa.model.status import Activity, Floor
from dask_hpa.policy.floors.claim import Claim
from dask_hpa.policy.forecast.allocation import Allocation
from dask_hpa.policy.observe.tolerance import to_ask_for
from dask_hpa.policy.observe.views import GroupView, named
from dask_hpa.reasons import Cause, because


def floor(view: GroupView, allocation: Allocation) -> Claim:
    asked = [
        each.request.pods for each in allocation.clients.requests if each.view is view and not each.refusal
    ]
    kept = (
        [each for each in view.active if each.activity is Activity.KEPT]
        if allocation.clients.requests
        else []
    )
    reasons = [because(Cause.KEPT, f"it keeps {named(kept)}, for a client's request")] if kept else []
    if not asked:
        return Claim(reasons=reasons)
    sentence = f"a client has asked for {text.count(max(asked), 'pod')}, until its request block ends"
    pods = to_ask_for(view, max(asked))
    return Claim(Floor("requested", pods, "for a request", sentence, Cause.REQUESTED), reasons=reasons)
