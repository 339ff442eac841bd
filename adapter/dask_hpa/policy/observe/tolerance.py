"""The HPA's tolerance: it ignores a small difference between the number and the size."""

import math

from dask_hpa.policy.observe.views import GroupView


def within_tolerance(view: GroupView, served: int) -> bool:
    hpa, replicas = view.group.hpa, view.group.replicas
    if hpa is None or served == replicas or not replicas:
        return False
    return 1 - hpa.down_tolerance <= served / replicas <= 1 + hpa.up_tolerance


def to_ask_for(view: GroupView, pods: int) -> int:
    """The number that makes the HPA give `pods`, or its maximum."""
    pods, hpa, replicas = min(pods, view.most_pods), view.group.hpa, view.group.replicas
    if hpa and pods > replicas and within_tolerance(view, pods):
        return math.floor(replicas * (1 + hpa.up_tolerance) + 1e-9) + 1
    return pods
