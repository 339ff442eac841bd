"""Under a ResourceQuota, idle pods give way to the waiting work of another group of their scheduler."""

import re

from dask_hpa import text
from dask_hpa.model.decision import Resize
from dask_hpa.model.status import Tier
from dask_hpa.policy.actions.zero import is_woken_by_us
from dask_hpa.policy.forecast.allocation import Allocation
from dask_hpa.policy.inputs import State, lasted
from dask_hpa.policy.observe.views import GroupView
from dask_hpa.policy.shrink.order import real_order
from dask_hpa.reasons import Cause, Reason, because

YIELD_FOR = 30.0  # After the last refusal, so that the room is not taken back before it is used.
SETTLE = 1.5  # For Kubernetes to count a change: a pod that has left the quota, or a new size.
RETRY_NOTE = "it asked again for pods that a quota had refused"

_EXCEEDED = re.compile(r"exceeded quota: [^,]+, requested: (\S+)")


class Yielding(State, frozen=True):
    to: str = ""
    seen: float = 0.0


class Refused(State, frozen=True):
    others: int = 0  # The other groups' pods.
    freed: float | None = None  # When they last became fewer.
    lowered: tuple[int, float] | None = None  # The size to go back to, and when it was left.


def _is_refused(view: GroupView) -> bool:
    return "exceeded quota" in view.group.create_failure and view.group.replicas > len(view.active)


def _holders(refused: GroupView, allocation: Allocation) -> list[GroupView]:
    exceeded = _EXCEEDED.search(refused.group.create_failure)
    # Such as requests.nvidia.com/gpu=1, which pods without one have no part in.
    only_devices = exceeded and all(re.search(r"\.\w+/", part) for part in exceeded[1].strip(",").split(","))
    return [
        view
        for view in allocation.groups
        if view is not refused and view.group.pods and (view.shape.accelerated or not only_devices)
    ]


def track_yielding(view: GroupView, allocation: Allocation) -> Yielding | None:
    for other in filter(_is_refused, allocation.groups):
        if other.group.frozen or allocation.work[other].now <= len(other.active):
            continue
        if view in _holders(other, allocation):
            return Yielding(other.group.name, allocation.now)
    past = view.recall(Yielding)
    return past if past.to and not lasted(past.seen, YIELD_FOR, allocation.now) else None


def lowest_size(view: GroupView, served: int) -> int:
    """The size that the group would have without its window."""
    hpa = view.group.hpa
    if hpa is None or not hpa.may_shrink:
        return view.group.replicas
    if served == 0 and is_woken_by_us(view):
        return 0
    return min(view.group.replicas, max(served, hpa.minimum, 1))


def give_way(view: GroupView, yielding: Yielding, served: int, now: float) -> Resize | None:
    replicas, size = view.group.replicas, lowest_size(view, served)
    for position, each in enumerate(real_order(view.active)):
        if each.tier >= Tier.BUSY:
            size = max(size, len(view.active) - position)
            break
    if yielding.seen < now or size >= len(view.active) or size >= replicas:
        return None
    message = f"scaled from {replicas} to {size}: a quota keeps out pods that {yielding.to} needs"
    return Resize(size, "GaveWay", message)


def ask_again(view: GroupView, allocation: Allocation) -> tuple[Resize | None, Refused | None]:
    """A ReplicaSet retries a refused pod after minutes, but at once when its size changes.

    So when room has been freed, one refused pod is taken off the size and put back.
    """
    past, replicas, now = view.recall(Refused), view.group.replicas, allocation.now
    if not past.lowered and not _is_refused(view):
        return None, None
    others = sum(len(other.group.pods) for other in allocation.groups if other is not view)
    freed = now if others < past.others else past.freed
    if past.lowered:
        size, at = past.lowered
        if not lasted(at, SETTLE, now):
            return None, Refused(others, freed, past.lowered)
        if replicas == size - 1:
            return Resize(size), Refused(others, freed, past.lowered)
        return None, Refused(others, freed)
    if lasted(freed, SETTLE, now) and view.scalable and lowest_size(view, 0) < replicas:
        return Resize(replicas - 1), Refused(others, None, (replicas, now))
    return None, Refused(others, freed)


def reasons_of_quota(view: GroupView, yielding: Yielding | None, allocation: Allocation) -> list[Reason]:
    reasons = []
    if _is_refused(view) and (holders := _holders(view, allocation)):
        listed = ", ".join(
            f"{other.group.name} has {text.count(len(other.group.pods), 'pod')} ({other.counts.busy} busy)"
            for other in holders
        )
        reasons.append(because(Cause.QUOTA_SHARED, f"other groups use the quota: {listed}"))
    if yielding:
        finding = f"it keeps no idle pods while a quota keeps out pods that {yielding.to} needs"
        reasons.append(because(Cause.GIVING_WAY, finding))
    return reasons
