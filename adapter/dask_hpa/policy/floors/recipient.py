"""One more pod for results that a leaving worker can't place.

The other workers may be full, or of another image. And a worker whose pod failed its liveness probe
leaves with no deletion, so Kubernetes starts nothing in its place.
"""

from dask_hpa.model.reading import Worker
from dask_hpa.model.status import Floor
from dask_hpa.policy.floors.claim import Claim
from dask_hpa.policy.forecast.allocation import Allocation
from dask_hpa.policy.forecast.data import Immovable, holders
from dask_hpa.policy.inputs import State
from dask_hpa.policy.observe.views import GroupView
from dask_hpa.reasons import Cause

STUCK_AFTER = 10.0


class Waiting(State, frozen=True):
    keys: int = 0  # That only leaving workers have.
    since: float = 0.0  # That number has not changed.
    pods: int = 0  # Fixed when they got stuck, so that one pod is added and no more.


def _is_leaving(worker: Worker) -> bool:
    return worker.status == "closing_gracefully" and worker.sole_keys > worker.actors


def floor(view: GroupView, allocation: Allocation) -> Claim:
    states: list[State] = []
    if view.recall(Immovable).shown and not any(holders(view)):
        states.append(Immovable(False))
    if not view.draining and not view.stalled:
        return Claim(None, states)
    leavers = [w for each in (*view.active, *view.draining) for w in each.workers if _is_leaving(w)]
    if not leavers:
        return Claim(None, states)

    past, keys = view.recall(Waiting), sum(worker.sole_keys for worker in leavers)
    began, pods = past.since if past.keys == keys else allocation.now, past.pods
    # A stock scheduler does not show copies, so there a long copy looks like none.
    shows_progress = allocation.reading.source == "probe" or not view.counts.joined
    if not pods and shows_progress and allocation.now - began >= STUCK_AFTER:
        pods = view.counts.joined + 1
        if any(other.counts.joined for other in allocation.groups if other is not view):
            states.append(Immovable(True))
    states.append(Waiting(keys, began, pods))

    retiring = sum(any(map(_is_leaving, each.workers)) for each in view.active)
    if not (pods := max(pods, retiring and retiring + 1)):
        return Claim(None, states)
    sentence = "a leaving worker has results that no other worker has taken"
    return Claim(
        Floor("recipient", pods, "to take a leaving worker's results", sentence, Cause.STRANDED), states
    )
