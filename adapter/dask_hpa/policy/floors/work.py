"""Pods for the runnable tasks."""

from dask_hpa import text
from dask_hpa.model.status import Floor
from dask_hpa.policy.floors.claim import Claim
from dask_hpa.policy.forecast.allocation import Allocation
from dask_hpa.policy.observe.views import GroupView
from dask_hpa.reasons import Cause, because


def floor(view: GroupView, allocation: Allocation) -> Claim:
    work, replicas = allocation.work[view], view.group.replicas
    pods = max(min(work.now, replicas), work.on_arrival)
    if view.shape.threads is None or view.shape.processes is None:
        pods = min(pods, max(1, replicas))  # The first pod will show its shape.
    if work.meanwhile > pods:
        pods = work.meanwhile
        sentence = f"it keeps {text.count(pods, 'pod')} at work until a preferred group's pods have joined"
    elif pods:
        sentence = f"its tasks need {pods:,}"
    elif not work.shares:
        sentence = "there are no tasks for it"
    elif work.covered:
        sentence = "other workers cover the tasks it could run"
    else:
        sentence = "the tasks it could run are left to another group"
    stalled = f", with {text.number(view.stalled)} stalled" if pods and view.stalled else ""
    reasons = []
    if pods and work.stands_in_for:
        finding = f"it takes work that {work.stands_in_for} would run, because that group can't get pods"
        reasons.append(because(Cause.FALLBACK, finding))
    return Claim(Floor("work", pods, f"for tasks{stalled}", sentence), reasons=reasons)
