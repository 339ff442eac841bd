"""Pods for tasks that wait for others, and will be runnable before a pod could be started for them."""

from dask_hpa import text
from dask_hpa.model.status import Floor
from dask_hpa.policy.floors.claim import Claim
from dask_hpa.policy.forecast.allocation import Allocation
from dask_hpa.policy.forecast.prices import Prices
from dask_hpa.policy.observe.views import GroupView
from dask_hpa.reasons import Cause


def floor(view: GroupView, allocation: Allocation) -> Claim:
    work = allocation.work[view]
    pods = max(work.ahead, min(work.soon, view.group.replicas))
    if view.shape.threads is None or view.shape.processes is None:
        pods = min(pods, max(1, view.group.replicas))
    if not pods or not view.group.settings.prefer:
        return Claim()
    choices = [choice for choice in work.choices if choice.waiting]
    if not choices:
        sentence = "waiting tasks will soon need more pods than the group before it can give"
    else:
        sentence = (
            f"{text.count(sum(choice.waiting for choice in choices), 'waiting task')} will start to be "
            f"runnable in about {text.duration(min(choice.ready_in for choice in choices))}, and a new pod "
            f"takes {'' if view.startup else 'perhaps '}"
            f"{text.duration(Prices.of(view, allocation.rules).startup)}"
        )
    return Claim(Floor("coming", pods, "for tasks that are coming", sentence, Cause.COMING))
