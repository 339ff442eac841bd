"""Who would go in a shrink, and who should."""

from collections.abc import Sequence

from dask_hpa.model.status import Activity
from dask_hpa.policy.observe.views import PodView

_PHASES = {"Pending": 0, "Unknown": 1}


def _standing(each: PodView) -> tuple[bool, int, bool]:
    """What the ReplicaSet looks at before the cost."""
    pod = each.pod
    return pod.scheduled, _PHASES.get(pod.phase, 2), pod.ready_since is not None


def real_order(pods: Sequence[PodView]) -> list[PodView]:
    """The ReplicaSet's order under the present costs, with every tie going the worst way."""
    return sorted(pods, key=lambda each: (_standing(each), each.pod.cost or 0, -each.tier, each.pod.name))


def intended_order(pods: Sequence[PodView]) -> list[PodView]:
    return sorted(pods, key=lambda each: (_standing(each), each.tier, each.pod.cost or 0, each.pod.name))


def is_useless(each: PodView) -> bool:
    """It is joined and Ready, so nothing but its cost keeps the ReplicaSet from preferring it."""
    return each.activity in (Activity.PAUSED, Activity.CANCELLED) and not is_contested(each)


def is_contested(each: PodView) -> bool:
    return each.pod.our_cost is not None and each.pod.cost != each.pod.our_cost
