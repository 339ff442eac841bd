"""Take a group to and from zero. Every other step is the HPA's."""

from dask_hpa.model.cluster import Hpa
from dask_hpa.model.decision import Resize
from dask_hpa.policy.inputs import State, lasted
from dask_hpa.policy.observe.views import GroupView
from dask_hpa.policy.shrink.steps import Shrink
from dask_hpa.policy.tuning import WAKING_LASTS


class Asleep(State, frozen=True):
    last: float | None = None


def finish_waking(view: GroupView, wanted: int, now: float) -> Resize | None:
    """The reading that woke a group may have seen only the first tasks of a loop of `submit`."""
    last = view.recall(Asleep).last if view.group.replicas else now
    if last is None or lasted(last, WAKING_LASTS, now) or not view.woken_by_us:
        return None
    view.remember(Asleep(last))
    size = min(wanted, view.most_pods)
    return Resize(size) if 0 < view.group.replicas < size else None


def cross_zero(view: GroupView, hpa: Hpa, wanted: int, shrink: Shrink) -> int | None:
    """The size that the waker should set."""
    replicas = view.group.replicas
    if replicas == 0 and wanted > 0 and (view.woken_by_us or _lies_dormant(hpa)):
        return min(max(wanted, hpa.minimum), hpa.maximum)
    sleeps = view.woken_by_us and shrink.window.at_rest and shrink.safe == 0
    return 0 if sleeps and 0 < replicas <= hpa.minimum else None


def _lies_dormant(hpa: Hpa) -> bool:
    """From Kubernetes 1.36, `minReplicas: 0` wakes only a group that this very HPA took to zero.

    At any other zero it says ScalingDisabled, which is inactive with no complaint.
    """
    return hpa.minimum == 0 and not hpa.active and not hpa.message
