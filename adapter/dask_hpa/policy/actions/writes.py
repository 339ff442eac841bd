"""Gather what the leader should write for one group."""

from collections.abc import Mapping

from dask_hpa.model.decision import Actions, PodPatch
from dask_hpa.policy.actions import quota, zero
from dask_hpa.policy.actions.marks import Annotations, marks_to_write
from dask_hpa.policy.actions.protection import protect, release_from_leaving_nodes
from dask_hpa.policy.forecast.allocation import Allocation
from dask_hpa.policy.observe.views import GroupView
from dask_hpa.policy.shrink.steps import Lowered, Shrink


def writes_in_doubt(view: GroupView) -> Actions:
    return Actions(patches=_patches(view, {}, release_from_leaving_nodes(view)))


def writes(view: GroupView, wanted: int, shrink: Shrink, allocation: Allocation) -> Actions:
    group, now = view.group, allocation.now
    if group.frozen or not allocation.fresh:
        return writes_in_doubt(view)
    patches = _patches(view, marks_to_write(view, shrink), protect(view, now))
    if group.hpa is None:
        return Actions(patches=patches)

    retry, retrying = quota.ask_again(view, allocation)
    rest_of_wake = zero.finish_waking(view, wanted, now)
    resize = retry or quota.give_way(view, shrink) or (None if retrying else rest_of_wake)
    crossing = None if resize or retrying else zero.cross_zero(view, group.hpa, wanted, shrink)
    if crossing == 0 or (resize and resize.replicas < len(view.active)):
        view.remember(Lowered(now))
    return Actions(group.version, patches, crossing, resize=resize)


def _patches(
    view: GroupView, marks: Mapping[str, Annotations], protections: Mapping[str, Annotations]
) -> tuple[PodPatch, ...]:
    """The dearest pods' come first."""
    changed = (each for each in view.active if each.pod.uid in marks or each.pod.uid in protections)
    pods = (each.pod for each in sorted(changed, key=lambda each: (-each.tier, each.pod.name)))
    return tuple(PodPatch(p.name, p.uid, protections.get(p.uid, {}) | marks.get(p.uid, {})) for p in pods)
