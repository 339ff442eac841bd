"""A pod that may be deleted gets the lowest deletion cost. No other pod's cost is set."""

from dask_hpa import names
from dask_hpa.policy.observe.views import GroupView
from dask_hpa.policy.shrink.steps import Shrink

Annotations = dict[str, str | None]

_KEYS = (names.DELETION_COST, names.OUR_COST)


def marks_to_write(view: GroupView, shrink: Shrink) -> dict[str, Annotations]:
    """By pod UID. A mark that someone else overwrites is written again."""
    emptied = {each.pod.uid for each in shrink.emptied}
    marks = dict[str, Annotations]()
    for each in view.active:
        pod = each.pod
        if pod.uid in emptied:
            if pod.cost != names.LEAVING_COST:
                marks[pod.uid] = dict.fromkeys(_KEYS, str(names.LEAVING_COST))
        # While a pod is aside, a number may be on its way that counts on its mark.
        elif not each.aside and names.LEAVING_COST in (pod.our_cost, pod.cost if emptied else None):
            marks[pod.uid] = dict.fromkeys(_KEYS)
    return marks
