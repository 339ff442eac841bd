"""A pod that may be deleted gets the lowest deletion cost."""

from dask_hpa import names
from dask_hpa.policy.observe.views import GroupView
from dask_hpa.policy.shrink.steps import Shrink

Annotations = dict[str, str | None]


def cost_of(cost: int | None) -> Annotations:
    return dict.fromkeys((names.DELETION_COST, names.OUR_COST), None if cost is None else str(cost))


def marks_to_write(view: GroupView, shrink: Shrink) -> dict[str, Annotations]:
    """By pod UID. A mark that someone else overwrites is written again."""
    emptied = {each.pod.uid for each in shrink.emptied}
    marks = dict[str, Annotations]()
    for each in view.active:
        pod = each.pod
        if pod.uid in emptied:
            if pod.cost != names.LEAVING_COST:
                marks[pod.uid] = cost_of(names.LEAVING_COST)
        # While a pod is aside, a number may be on its way that counts on its mark.
        elif not each.aside and names.LEAVING_COST in (pod.our_cost, pod.cost if emptied else None):
            marks[pod.uid] = cost_of(None)
    return marks
