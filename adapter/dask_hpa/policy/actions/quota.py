"""Under a ResourceQuota, idle pods give way to the waiting work of another group of their scheduler."""

import re

from dask_hpa.model.decision import Resize
from dask_hpa.policy.forecast.allocation import Allocation
from dask_hpa.policy.inputs import State, lasted
from dask_hpa.policy.observe.views import GroupView
from dask_hpa.policy.shrink.steps import Shrink
from dask_hpa.policy.tuning import QUOTA_SETTLES, YIELD_FOR

RETRY_NOTE = "it asked again for pods that a quota had refused"

_EXCEEDED = re.compile(r"exceeded quota: [^,]+, requested: (\S+)")


class Yielding(State, frozen=True):
    to: str = ""
    seen: float = 0.0


class Refused(State, frozen=True):
    others: int = 0  # The other groups' pods.
    freed: float | None = None  # When they last became fewer.
    lowered: tuple[int, float] | None = None  # The size to go back to, and when it was left.


def is_refused(view: GroupView) -> bool:
    return "exceeded quota" in view.group.create_failure and view.group.replicas > len(view.active)


def quota_holders(refused: GroupView, allocation: Allocation) -> list[GroupView]:
    exceeded = _EXCEEDED.search(refused.group.create_failure)
    # Such as requests.nvidia.com/gpu=1, which pods without one have no part in.
    only_devices = exceeded and all(re.search(r"\.\w+/", part) for part in exceeded[1].strip(",").split(","))
    return [
        view
        for view in allocation.groups
        if view is not refused and view.group.pods and (view.shape.accelerated or not only_devices)
    ]


def track_yielding(view: GroupView, allocation: Allocation) -> None:
    yielding = view.recall(Yielding)
    for other in filter(is_refused, allocation.groups):
        needs_them = not other.group.frozen and allocation.work[other].now > len(other.active)
        if needs_them and view in quota_holders(other, allocation):
            yielding = Yielding(other.group.name, allocation.now)
    if yielding.to and not view.group.frozen and not lasted(yielding.seen, YIELD_FOR, allocation.now):
        view.remember(yielding)
        view.yields_to = yielding.to


def give_way(view: GroupView, shrink: Shrink) -> Resize | None:
    """A shrink like any other, but for the HPA's window."""
    replicas, size = view.group.replicas, max(shrink.size, shrink.safe)
    if not view.yields_to or size >= min(replicas, len(view.active)):
        return None
    message = f"scaled from {replicas} to {size}: a quota keeps out pods that {view.yields_to} needs"
    return Resize(size, "GaveWay", message)


def ask_again(view: GroupView, allocation: Allocation) -> tuple[Resize | None, bool]:
    """A ReplicaSet retries a refused pod after minutes, but at once when its size changes.

    So when room has been freed, one refused pod is taken off the size and put back. Also returns whether
    that is under way.
    """
    past, hpa, replicas, now = view.recall(Refused), view.group.hpa, view.group.replicas, allocation.now
    if hpa is None or not (past.lowered or is_refused(view)):
        return None, False
    others = sum(len(other.group.pods) for other in allocation.groups if other is not view)
    freed, lowered, resize = now if others < past.others else past.freed, past.lowered, None
    if lowered is None:
        may_lower = view.scalable and hpa.may_shrink and replicas > (0 if view.woken_by_us else hpa.minimum)
        if may_lower and lasted(freed, QUOTA_SETTLES, now):
            resize, freed, lowered = Resize(replicas - 1), None, (replicas, now)
    elif lasted(lowered[1], QUOTA_SETTLES, now):
        resize, lowered = (Resize(lowered[0]), lowered) if replicas == lowered[0] - 1 else (None, None)
    view.remember(Refused(others, freed, lowered))
    return resize, lowered is not None
