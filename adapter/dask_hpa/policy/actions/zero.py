"""Take a group to and from zero. Every other step is the HPA's."""

from dask_hpa.model.cluster import Hpa
from dask_hpa.model.decision import Resize
from dask_hpa.policy.inputs import State, lasted, since
from dask_hpa.policy.observe.views import GroupView

WAKING_LASTS = 4.0


class Unwanted(State, frozen=True):
    since: float | None = None


class Asleep(State, frozen=True):
    last: float | None = None


def is_woken_by_us(view: GroupView) -> bool:
    hpa = view.group.hpa
    return hpa is not None and view.group.settings.scale_to_zero and not hpa.crosses_zero


def finish_waking(view: GroupView, wanted: int, now: float) -> tuple[Resize | None, Asleep | None]:
    """The reading that woke a group may have seen only the first tasks of a loop of `submit`."""
    last = view.recall(Asleep).last if view.group.replicas else now
    if last is None or lasted(last, WAKING_LASTS, now) or not is_woken_by_us(view):
        return None, None
    size = min(wanted, view.most_pods)
    return Resize(size) if 0 < view.group.replicas < size else None, Asleep(last)


def track_unwanted(view: GroupView, wanted: int, now: float) -> Unwanted:
    return Unwanted(since(view.recall(Unwanted).since, wanted == 0, now))


def cross_zero(view: GroupView, wanted: int, served: int, unwanted: Unwanted, now: float) -> int | None:
    """The size that the waker should set."""
    group, hpa = view.group, view.group.hpa
    if hpa is None:
        return None
    ours = is_woken_by_us(view)
    if group.replicas == 0 and wanted > 0 and (ours or _lies_dormant(hpa)):
        return min(max(wanted, hpa.minimum), hpa.maximum)
    if not ours:
        return None
    at_rest = served == 0 and lasted(unwanted.since, hpa.down_window, now)
    return 0 if at_rest and 0 < group.replicas <= hpa.minimum else None


def _lies_dormant(hpa: Hpa) -> bool:
    """From Kubernetes 1.36, `minReplicas: 0` wakes only a group that this very HPA took to zero.

    At any other zero it says ScalingDisabled, which is inactive with no complaint.
    """
    return hpa.minimum == 0 and not hpa.active and not hpa.message
