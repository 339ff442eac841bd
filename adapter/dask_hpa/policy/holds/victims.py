"""A lower value is withheld while the ReplicaSet would remove the wrong pod, and during a rollout."""

from collections.abc import Sequence

from dask_hpa.model.status import Tier
from dask_hpa.policy.forecast.allocation import Allocation
from dask_hpa.policy.holds.step import Step
from dask_hpa.policy.inputs import State, lasted, since
from dask_hpa.policy.observe.views import GroupView, PodView
from dask_hpa.policy.shrink.order import is_useless, real_order
from dask_hpa.reasons import Cause, because

STUCK_AFTER = 120.0


class Withheld(State, frozen=True):
    since: float | None = None


def hold(view: GroupView, wanted: int, value: int, allocation: Allocation) -> Step:
    if wanted >= view.group.replicas:
        return Step(value)
    rolling = in_rollout(view)
    safe = view.group.replicas if rolling else min(view.group.replicas, _safe_size(real_order(view.active)))
    began = since(view.recall(Withheld).since, safe > max(value, view.minimum or 0), allocation.now)
    if began is None:
        return Step(max(value, safe))
    if rolling:
        reason = because(Cause.ROLLOUT, "the size is held while a rollout replaces pods")
    elif lasted(began, STUCK_AFTER, allocation.now):
        cure = "check that busy pods are Ready and that the adapter may patch pods"
        reason = because(Cause.MARKS_STUCK, "a shrink would remove a busy pod", cure)
    else:
        reason = because(Cause.MARKING, "the size is held until the pods to remove are marked")
    return Step(safe, reason, Withheld(began))


def in_rollout(view: GroupView) -> bool:
    """Costs compare only within one ReplicaSet, and pods without our label are out of sight."""
    owners = {each.pod.owner for each in view.active}
    mixed = len(owners) > 1 and any(each.tier is Tier.HELD for each in view.active)
    return mixed or view.group.status_replicas > len(view.active)


def _safe_size(order: Sequence[PodView]) -> int:
    """The least size that removes no held pod, no busy one that is not yet ranked, no working pod ahead
    of a stalled one, and no possible straggler ahead of an idle one."""
    last_idle = max((position for position, each in enumerate(order) if each.tier < Tier.BUSY), default=-1)
    last_useless = max((position for position, each in enumerate(order) if is_useless(each)), default=-1)
    for position, each in enumerate(order):
        unranked = each.tier is Tier.BUSY and each.pod.cost is None
        unranked |= each.lingers and position < last_idle
        if each.tier is Tier.HELD or unranked or (each.tier > Tier.ABSENT and position < last_useless):
            return len(order) - position
    return 0
