"""Under a ResourceQuota, idle pods give way to the waiting work of another group of their scheduler."""

import re
from collections.abc import Collection

from dask_hpa.model.cluster import Hpa
from dask_hpa.model.decision import Resize
from dask_hpa.policy.demand.load import Loads
from dask_hpa.policy.inputs import State
from dask_hpa.policy.observe.views import GroupView
from dask_hpa.policy.shrink.steps import Shrink
from dask_hpa.policy.tuning import QUOTA_SETTLES, YIELD_FOR

_EXCEEDED = re.compile(r"exceeded quota: [^,]+, requested: (\S+)")


class Refused(State, frozen=True):
    others: int = 0  # The other groups' pods.
    freed: bool = False  # They have become fewer.
    lowered: int = 0  # The size to go back to.


def is_refused(view: GroupView) -> bool:
    return "exceeded quota" in view.group.create_failure and view.group.replicas > len(view.active)


def quota_holders(refused: GroupView, views: Collection[GroupView]) -> list[GroupView]:
    exceeded = _EXCEEDED.search(refused.group.create_failure)
    # Such as requests.nvidia.com/gpu=1, which pods without one have no part in.
    only_devices = exceeded and all(re.search(r"\.\w+/", part) for part in exceeded[1].strip(",").split(","))
    others = (view for view in views if view is not refused and view.group.pods)
    return [view for view in others if view.shape.accelerated or not only_devices]


def track_yielding(view: GroupView, loads: Loads) -> None:
    for other, load in () if view.group.frozen else loads.items():
        needs_pods = is_refused(other) and not other.group.frozen and load.now > len(other.active)
        if view.lately(other.group.uid, needs_pods and view in quota_holders(other, loads), YIELD_FOR):
            view.yields_to = other.group.name


def give_way(view: GroupView, shrink: Shrink) -> Resize | None:
    """A shrink like any other, but for the HPA's window."""
    replicas, size = view.group.replicas, max(shrink.size, shrink.safe)
    if not view.yields_to or size >= min(replicas, len(view.active)):
        return None
    message = f"scaled from {replicas} to {size}: a quota keeps out pods that {view.yields_to} needs"
    return Resize(size, "GaveWay", message)


def ask_again(view: GroupView, hpa: Hpa, views: Collection[GroupView]) -> tuple[Resize | None, bool]:
    """A ReplicaSet retries a refused pod after minutes, but at once when its size changes.

    So when room has been freed, one refused pod is taken off the size and put back. Also returns whether
    that is under way.
    """
    past, replicas = view.recall(Refused), view.group.replicas
    if not (past.lowered or is_refused(view)):
        return None, False
    others = sum(len(other.group.pods) for other in views if other is not view)
    freed, lowered, resize = past.freed or others < past.others, past.lowered, None
    may_lower = view.scalable and hpa.may_shrink and replicas > (0 if view.woken_by_us else hpa.minimum)
    if not view.lately("quota", others < past.others and not lowered, QUOTA_SETTLES):
        if lowered:
            resize, lowered = (Resize(lowered), lowered) if replicas == lowered - 1 else (None, 0)
        elif freed and may_lower:
            resize, freed, lowered = Resize(replicas - 1), False, replicas
            view.lately("quota", True, QUOTA_SETTLES)
    view.remember(Refused(others, freed, lowered))
    return resize, bool(lowered)
