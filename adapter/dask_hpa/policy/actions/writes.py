"""What the leader should write for one group. It sets the size only where an HPA can't."""

from dask_hpa.model.cluster import Hpa
from dask_hpa.model.decision import Actions, Resize
from dask_hpa.model.status import Activity
from dask_hpa.policy.actions import quota
from dask_hpa.policy.actions.annotations import patches
from dask_hpa.policy.demand.load import Loads
from dask_hpa.policy.observe.views import GroupView
from dask_hpa.policy.shrink.steps import LOWERED, Shrink
from dask_hpa.policy.tuning import LATE_AFTER_STARTUPS, WAKING_LASTS


def writes(view: GroupView, loads: Loads, shrink: Shrink | None) -> Actions:
    if view.group.frozen or not view.scheduler.fresh:
        return Actions(patches=patches(view, None))
    reap = _to_reap(view) if shrink or view.group.sized_by else None
    if view.hpa is None or shrink is None:
        return Actions(patches=patches(view, shrink), reap=reap)
    retry, retrying = quota.ask_again(view, view.hpa, loads)
    rest_of_wake = _finish_waking(view, wanted := loads[view].wanted)
    resize = retry or quota.give_way(view, shrink) or (None if retrying else rest_of_wake)
    crossing = None if resize or retrying else _cross_zero(view, view.hpa, wanted, shrink)
    view.lately(LOWERED, crossing == 0 or bool(resize and resize.replicas < len(view.active)), view.told.lag)
    return Actions(view.group.version, patches(view, shrink), crossing, reap, resize)


def _finish_waking(view: GroupView, wanted: int) -> Resize | None:
    """The reading that woke a group may have seen only the first tasks of a loop of `submit`."""
    waking = view.woken_by_us and view.lately("asleep", not view.group.replicas, WAKING_LASTS)
    size = min(wanted, view.most_pods)
    return Resize(size) if waking and 0 < view.group.replicas < size else None


def _cross_zero(view: GroupView, hpa: Hpa, wanted: int, shrink: Shrink) -> int | None:
    # From Kubernetes 1.36, `minReplicas: 0` wakes only a group that this very HPA took to zero.
    # At any other zero it says ScalingDisabled, which is inactive with no complaint.
    dormant = hpa.minimum == 0 and not hpa.active and not hpa.message
    if view.group.replicas == 0 and wanted > 0 and (view.woken_by_us or dormant):
        return min(max(wanted, hpa.minimum), hpa.maximum)
    sleeps = view.woken_by_us and shrink.window.at_rest and shrink.safe == 0
    return 0 if sleeps and 0 < view.group.replicas <= hpa.minimum else None


def _to_reap(view: GroupView) -> tuple[str, str] | None:
    """The pod that was dropped first, once no doubt is left. One that never joined may only be slow."""
    if not (view.group.may_reap and view.scheduler.present) or view.scheduler.unmapped:
        return None
    grace = max(view.rules.reaper_grace, LATE_AFTER_STARTUPS * (view.startup or 0))
    dropped = [each for each in view.active if each.activity is Activity.DROPPED and each.absent_for >= grace]
    first = min(dropped, key=lambda each: (-each.absent_for, each.pod.name), default=None)
    return (first.pod.name, first.pod.uid) if first else None
