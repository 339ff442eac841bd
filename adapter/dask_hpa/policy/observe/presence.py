"""Which pods have ever had a worker, and for how long a Running pod has had none."""

from dask_hpa.policy.inputs import LastingState
from dask_hpa.policy.observe.views import GroupView, PodView


class Presence(LastingState, frozen=True):
    joined: frozenset[str] = frozenset()  # Pods' UIDs.
    absent_since: dict[str, float] = {}


def track_presence(
    view: GroupView, unbroken_since: float | None, now: float
) -> tuple[list[PodView], Presence]:
    """Returns the pods that have just joined for the first time. Absence counts only in unbroken readings."""
    past, newcomers, absent_since = view.recall(Presence), [], {}
    for each in view.active:
        uid = each.pod.uid
        each.ever_joined = bool(each.workers) or uid in past.joined
        if each.workers and uid not in past.joined:
            newcomers.append(each)
        if not each.workers and each.pod.phase == "Running" and unbroken_since is not None:
            each.absent_since = absent_since[uid] = max(past.absent_since.get(uid, now), unbroken_since)
    joined = past.joined
    if newcomers or len(joined) > len(view.active):
        joined = frozenset(each.pod.uid for each in view.active if each.ever_joined)
    return newcomers, Presence(joined, absent_since)
