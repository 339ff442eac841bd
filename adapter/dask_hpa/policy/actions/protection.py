"""Keep node autoscalers from consolidating a held pod's node, since a drain might not save that pod.

`dask-hpa/protect-busy` extends this to every busy pod. The same write raises the pod's deletion cost, so that
it also goes last in a shrink that is not ours, as by `kubectl scale`.
"""

from dask_hpa import names
from dask_hpa.model.cluster import Pod
from dask_hpa.model.status import Tier
from dask_hpa.policy.actions.marks import Annotations, cost_of
from dask_hpa.policy.inputs import LastingState
from dask_hpa.policy.observe.views import GroupView
from dask_hpa.policy.tuning import PROTECTION_LASTS


class LastNeeded(LastingState, frozen=True):
    pods: dict[str, float] = {}  # By UID.


def protect(view: GroupView, now: float) -> dict[str, Annotations]:
    """The annotations to change, by pod UID."""
    group, past = view.group, view.recall(LastNeeded).pods
    changes, last_needed = release_from_leaving_nodes(view), {}
    for each in view.active:
        pod = each.pod
        # Unless a node's departure can be seen, the protection could keep its pods from ever draining.
        needs = (each.tier is Tier.HELD and group.sees_nodes) or (each.busy and group.settings.protect_busy)
        if pod.protected:
            last_needed[pod.uid] = now if needs else past.get(pod.uid, now)
            if now - last_needed[pod.uid] >= PROTECTION_LASTS:
                changes[pod.uid] = _released(pod)
        elif needs and not pod.node_leaving:
            ours = {k: value for k, value in names.PROTECTIONS.items() if k not in pod.others_protections}
            if ours:
                changes[pod.uid] = {**ours, names.PROTECTED: ",".join(ours)}
                changes[pod.uid] |= cost_of(names.PROTECTED_COST) if pod.cost is None else {}
    view.remember(LastNeeded(last_needed))
    return changes


def release_from_leaving_nodes(view: GroupView) -> dict[str, Annotations]:
    """Even with no reading, or in a pause: Karpenter evicts no protected pod, so it would die undrained."""
    pods = (each.pod for each in view.active)
    return {pod.uid: _released(pod) for pod in pods if pod.protected and pod.node_leaving}


def _released(pod: Pod) -> Annotations:
    cost = cost_of(None) if pod.our_cost == names.PROTECTED_COST else {}
    return dict.fromkeys((*pod.protected, names.PROTECTED)) | cost
