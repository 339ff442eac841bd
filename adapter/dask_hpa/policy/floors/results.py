"""Pods for results: for their memory, and to take them from workers that are leaving."""

from dask_hpa import text
from dask_hpa.model.reading import Worker
from dask_hpa.model.status import Floor
from dask_hpa.policy import tuning
from dask_hpa.policy.forecast.allocation import Allocation, Claims
from dask_hpa.policy.forecast.data import Stranded, holders, pods_for
from dask_hpa.policy.observe.timers import timer
from dask_hpa.policy.observe.views import GroupView, PodView
from dask_hpa.reasons import Cause


def data(view: GroupView, allocation: Allocation) -> Claims:
    """Without the probe, memory that may be results or may be a leak keeps pods, for a while."""
    account = allocation.data[view]
    pods, size = account.pods, text.size(account.bytes)
    if allocation.reading.source == "stock" and (unweighed := sum(w.unweighed for w in holders(view))):
        doubtful = min(pods_for(account.bytes + unweighed, view), view.counts.joined)
        if doubtful > max(pods, 1) and timer(view, "doubt", allocation.now) < tuning.DOUBT_LASTS:
            pods, size = doubtful, f"perhaps {text.size(account.bytes + unweighed)}"
    purpose = f"for {size} of results"
    yield Floor("data", pods, purpose, f"it keeps {text.count(pods, 'pod')} {purpose}", Cause.DATA)


def recipient(view: GroupView, allocation: Allocation) -> Claims:
    """One more pod for results that a leaving worker can't place.

    The other workers may be full, or of another image. And a worker whose pod failed its liveness probe
    leaves with no deletion, so Kubernetes starts nothing in its place.
    """
    past, pods = (
        view.recall(Stranded),
        (*view.active, *view.draining) if view.draining or view.stalled else (),
    )
    if not (keys := sum(w.sole_keys for each in pods for w in each.workers if _is_leaving(w))):
        view.remember(Stranded(0, past.immovable and bool(holders(view))))
        return
    stuck = timer(view, ("unplaced", keys), allocation.now) >= tuning.STRANDED_AFTER
    # A stock scheduler does not show copies, so there a long copy looks like none.
    if stuck and not past.pods and (allocation.reading.source == "probe" or not view.counts.joined):
        refused = any(other.counts.joined for other in allocation.groups if other is not view)
        view.remember(past := Stranded(view.counts.joined + 1, past.immovable or refused))
    retiring = sum(any(map(_is_leaving, each.workers)) for each in view.active)
    if wanted := max(past.pods, retiring and retiring + 1):
        sentence = "a leaving worker has results that no other worker has taken"
        yield Floor("recipient", wanted, "to take a leaving worker's results", sentence, Cause.STRANDED)


def _is_leaving(worker: Worker) -> bool:
    return worker.status == "closing_gracefully" and worker.sole_keys > worker.actors


def expiry(view: GroupView, allocation: Allocation) -> Claims:
    """A pod to take over from workers that `--lifetime` ends. With none, Dask drops their results."""
    lifetime = view.group.lifetime
    if lifetime is None or not allocation.data[view].held:
        return
    joined = [each for each in view.active if each.workers]
    left = [(lifetime.seconds - _age(each, lifetime.seconds, allocation.now), each) for each in joined]
    soonest = min((at for at, each in left if any(worker.keys for worker in each.workers)), default=None)
    startup = view.startup or tuning.UNMEASURED_PATIENCE
    lead = lifetime.stagger + 2 * startup + 4 * allocation.rules.hpa_period
    ages_known = all(worker.age is not None for each in joined for worker in each.workers)
    if soonest is not None and soonest > lead and ages_known:
        view.look_again_at(allocation.now + soonest - lead)
    elif soonest is not None:
        pods = allocation.data[view].pods + sum(abs(at - soonest) < tuning.EXPIRE_TOGETHER for at, _ in left)
        ends = text.duration(lifetime.seconds)
        sentence = f"workers end after {ends}, and their results need a pod that stays"
        yield Floor("expiry", pods, "to outlast the workers' lifetime", sentence, Cause.EXPIRY)


def _age(each: PodView, lifetime: float, now: float) -> float:
    """Only the probe knows it. The pod's own age is a guess, since its worker restarts."""
    guess = (now - (each.pod.ready_since or now)) % lifetime
    return max(guess if worker.age is None else worker.age for worker in each.workers)
