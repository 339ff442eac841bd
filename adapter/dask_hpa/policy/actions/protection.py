"""`dask-hpa/protect-busy`: keep node autoscalers from removing a busy pod's node."""

from dask_hpa import names
from dask_hpa.model.cluster import Pod
from dask_hpa.policy.inputs import LastingState
from dask_hpa.policy.observe.views import GroupView

RELEASE_AFTER = 30.0  # Protection outlasts the gaps between tasks.

Annotations = dict[str, str | None]


class LastBusy(LastingState, frozen=True):
    pods: dict[str, float] = {}  # By UID.


def protect(view: GroupView, now: float) -> tuple[dict[str, Annotations], LastBusy]:
    """The annotations to change, by pod UID."""
    wanted, past = view.group.settings.protect_busy, view.recall(LastBusy).pods
    changes, last_busy = {}, {}
    for each in view.active:
        pod, protects = each.pod, wanted and not each.pod.node_leaving
        if protects and (each.busy or pod.protected):
            last_busy[pod.uid] = now if each.busy else past.get(pod.uid, now)
        if pod.protected:
            if not protects or now - last_busy[pod.uid] >= RELEASE_AFTER:
                changes[pod.uid] = _released(pod)
        elif protects and each.busy:
            ours = {
                key: value for key, value in names.PROTECTIONS.items() if key not in pod.others_protections
            }
            if ours:
                changes[pod.uid] = {**ours, names.PROTECTED: ",".join(ours)}
    return changes, LastBusy(last_busy)


def release_from_leaving_nodes(view: GroupView) -> dict[str, Annotations]:
    """Even with no reading, or in a pause: Karpenter evicts no protected pod, so it would die undrained."""
    pods = (each.pod for each in view.active)
    return {pod.uid: _released(pod) for pod in pods if pod.protected and pod.node_leaving}


def _released(pod: Pod) -> Annotations:
    return dict.fromkeys((*pod.protected, names.PROTECTED))
