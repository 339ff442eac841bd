"""Pods for results: for their memory, and to take them from workers that are leaving."""

from collections.abc import Iterator

from dask_hpa import text
from dask_hpa.model.reading import Worker
from dask_hpa.model.status import Floor
from dask_hpa.policy import tuning
from dask_hpa.policy.demand.load import Load
from dask_hpa.policy.forecast.data import Stranded, holders, pods_for
from dask_hpa.policy.observe.views import GroupView, PodView
from dask_hpa.reasons import Cause


def data(view: GroupView, load: Load) -> Iterator[Floor]:
    """Without the probe, memory that may be results or may be a leak keeps pods, for a while."""
    pods, size = load.for_results, text.size(load.bytes)
    if view.scheduler.reading.source == "stock" and (unweighed := sum(w.unweighed for w in holders(view))):
        doubtful = min(pods_for(load.bytes + unweighed, view), view.counts.joined)
        if doubtful > max(pods, 1) and view.timer("doubt") < tuning.DOUBT_LASTS:
            pods, size = doubtful, f"perhaps {text.size(load.bytes + unweighed)}"
    purpose = f"for {size} of results"
    yield Floor("data", pods, purpose, f"it keeps {text.count(pods, 'pod')} {purpose}", Cause.DATA)


def recipient(view: GroupView, _load: Load) -> Iterator[Floor]:
    """One more pod for results that a leaving worker can't place.

    The other workers may be full, or of another image. And a worker whose pod failed its liveness probe
    leaves with no deletion, so Kubernetes starts nothing in its place.
    """
    past, reading = view.recall(Stranded), view.scheduler.reading
    pods = (*view.active, *view.draining) if view.draining or view.stalled else ()
    if not (keys := sum(w.sole_keys for each in pods for w in each.workers if _is_leaving(w))):
        view.remember(Stranded(0, past.immovable and bool(holders(view))))
        return
    stuck = view.timer(("unplaced", keys)) >= tuning.STRANDED_AFTER
    # A stock scheduler does not show copies, so there a long copy looks like none.
    if stuck and not past.pods and (reading.source == "probe" or not view.counts.joined):
        refused = len(reading.workers) > sum(len(each.workers) for each in pods)
        view.remember(past := Stranded(view.counts.joined + 1, past.immovable or refused))
    retiring = sum(any(map(_is_leaving, each.workers)) for each in view.active)
    if wanted := max(past.pods, retiring and retiring + 1):
        sentence = "a leaving worker has results that no other worker has taken"
        yield Floor("recipient", wanted, "to take a leaving worker's results", sentence, Cause.STRANDED)


def _is_leaving(worker: Worker) -> bool:
    return worker.status == "closing_gracefully" and worker.sole_keys > worker.actors


def expiry(view: GroupView, load: Load) -> Iterator[Floor]:
    """A pod to take over from workers that `--lifetime` ends. With none, Dask drops their results."""
    lifetime = view.group.lifetime
    if lifetime is None or not load.for_results:
        return
    left = [(lifetime.seconds - _age(p, lifetime.seconds, view.now), p) for p in view.active if p.workers]
    soonest = min((at for at, each in left if any(worker.keys for worker in each.workers)), default=None)
    startup = view.startup or tuning.UNMEASURED_PATIENCE
    lead = lifetime.stagger + 2 * startup + 4 * view.rules.hpa_period
    ages_known = all(worker.age is not None for worker in view.workers)
    if soonest is not None and (soonest <= lead or not ages_known):
        pods = load.for_results + sum(abs(at - soonest) < tuning.EXPIRE_TOGETHER for at, _ in left)
        ends = text.duration(lifetime.seconds)
        sentence = f"workers end after {ends}, and their results need a pod that stays"
        yield Floor("expiry", pods, "to outlast the workers' lifetime", sentence, Cause.EXPIRY)


def _age(each: PodView, lifetime: float, now: float) -> float:
    """Only the probe knows it. The pod's own age is a guess, since its worker restarts."""
    guess = (now - (each.pod.ready_since or now)) % lifetime
    return max(guess if worker.age is None else worker.age for worker in each.workers)
