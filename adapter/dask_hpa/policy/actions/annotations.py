"""What is written on pods: a mark on those that may be deleted, and protection for those that may not."""

from dask_hpa import names
from dask_hpa.model.cluster import Pod
from dask_hpa.model.decision import PodPatch
from dask_hpa.model.status import Tier
from dask_hpa.policy.observe.views import GroupView, PodView
from dask_hpa.policy.shrink.steps import Shrink
from dask_hpa.policy.tuning import PROTECTION_LASTS

Annotations = dict[str, str | None]


def patches(view: GroupView, shrink: Shrink | None) -> tuple[PodPatch, ...]:
    """The dearest pods' come first. With no `shrink`, the group is paused or its reading is in doubt."""
    emptied, changes = {each.pod.uid for each in shrink.emptied} if shrink else set[str](), []
    for each in view.active:
        # Even in doubt: Karpenter evicts no protected pod, so it would die undrained with its node.
        notes = _released(each.pod) if each.pod.protected and each.pod.node_leaving else {}
        if shrink:
            notes = (notes or _protection(view, each)) | _mark(each, emptied)
        if notes:
            changes.append((-each.tier, each.pod.name, each.pod.uid, notes))
    return tuple(PodPatch(name, uid, notes) for _, name, uid, notes in sorted(changes))


def _mark(each: PodView, emptied: set[str]) -> Annotations:
    """It is the lowest deletion cost. One that someone else overwrites is written again."""
    pod = each.pod
    if pod.uid in emptied:
        return {} if pod.cost == names.LEAVING_COST else _cost(names.LEAVING_COST)
    # While a pod is aside, a number may be on its way that counts on its mark.
    stale = not each.aside and names.LEAVING_COST in (pod.our_cost, pod.cost if emptied else None)
    return _cost(None) if stale else {}


def _protection(view: GroupView, each: PodView) -> Annotations:
    """It keeps node autoscalers from consolidating a held pod's node, since a drain might not save that pod.

    It also raises the deletion cost, so that the pod goes last in a shrink that is not ours.
    """
    group, pod, starting = view.group, each.pod, not (each.workers or each.blocked)
    # Unless a node's departure can be seen, the protection could keep its pods from ever draining.
    needs = (each.tier is Tier.HELD and group.sees_nodes) or (each.busy and group.settings.protect_busy)
    if pod.protected:
        return {} if needs or view.timer(("unneeded", pod.uid)) < PROTECTION_LASTS else _released(pod)
    if not needs or pod.node_leaving or starting:  # A worker that has just left may seem to be its own.
        return {}
    ours = {key: value for key, value in names.PROTECTIONS.items() if key not in pod.others_protections}
    cost = _cost(names.PROTECTED_COST) if pod.cost is None else {}
    return {**ours, names.PROTECTED: ",".join(ours), **cost} if ours else {}


def _released(pod: Pod) -> Annotations:
    cost = _cost(None) if pod.our_cost == names.PROTECTED_COST else {}
    return dict.fromkeys((*pod.protected, names.PROTECTED)) | cost


def _cost(cost: int | None) -> Annotations:
    return dict.fromkeys((names.DELETION_COST, names.OUR_COST), None if cost is None else str(cost))
