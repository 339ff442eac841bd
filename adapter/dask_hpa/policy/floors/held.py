"""Pods that can't be removed: they have an actor, a shuffle or a long task, or work and no drain."""

from dask_hpa import text
from dask_hpa.model.status import Activity, Floor, Tier
from dask_hpa.policy.floors.claim import Claim
from dask_hpa.policy.forecast.allocation import Allocation
from dask_hpa.policy.observe.views import GroupView, named
from dask_hpa.reasons import Cause, because

_HOLDERS = (
    (Cause.ACTOR, "an actor", {Activity.ACTOR}),
    (Cause.SHUFFLE, "a live shuffle", {Activity.SHUFFLE}),
    (Cause.LONG_TASK, "long or pinned tasks", {Activity.LONG_TASK, Activity.SECEDED, Activity.PINNED}),
    (Cause.RESULT, "results that only its worker's own client wants", {Activity.OWN_CLIENT}),
    (Cause.RESULT, "results that a client has located there with who_has", {Activity.LOCATED}),
    (Cause.RESULT, "a result that can't be copied, until it is released", {Activity.UNCOPYABLE}),
    (Cause.RESULT, "results that no other worker has room for", {Activity.NO_ROOM}),
)


def floor(view: GroupView, allocation: Allocation) -> Claim:
    held = [each for each in view.active if each.tier is Tier.HELD]
    reasons = [
        because(cause, f"it keeps {named(pods)}, for {holder}")
        for cause, holder, activities in _HOLDERS
        if (pods := [each for each in held if each.activity in activities])
    ]
    sentence = f"{text.count(len(held), 'pod')} can't be removed"
    return Claim(Floor("held", len(held), "that can't be removed", sentence), reasons=reasons)
