"""A pod to take over from workers that `--lifetime` is about to end.

Dask moves an expiring worker's results if another worker is there, and drops them if none is.
"""

from dask_hpa import text
from dask_hpa.model.status import Floor
from dask_hpa.policy.floors.claim import Claim
from dask_hpa.policy.forecast.allocation import Allocation
from dask_hpa.policy.observe.startup import UNMEASURED_PATIENCE
from dask_hpa.policy.observe.views import GroupView, PodView
from dask_hpa.reasons import Cause

TOGETHER = 20.0  # Workers that expire this close to each other can't save each other's results.


def floor(view: GroupView, allocation: Allocation) -> Claim:
    lifetime = view.group.lifetime
    if lifetime is None or not allocation.data[view].held:
        return Claim()
    joined = [each for each in view.active if each.workers]
    left = [(lifetime.seconds - _age(each, lifetime.seconds, allocation.now), each) for each in joined]
    soonest = min((at for at, each in left if any(worker.keys for worker in each.workers)), default=None)
    lead = lifetime.stagger + 2 * (view.startup or UNMEASURED_PATIENCE) + 4 * allocation.rules.hpa_period
    ages_known = all(worker.age is not None for each in joined for worker in each.workers)
    if soonest is None or (ages_known and soonest > lead):
        return Claim()
    pods = allocation.data[view].pods + sum(abs(at - soonest) < TOGETHER for at, _ in left)
    sentence = f"workers end after {text.duration(lifetime.seconds)}, and their results need a pod that stays"
    return Claim(Floor("expiry", pods, "to outlast the workers' lifetime", sentence, Cause.EXPIRY))


def _age(each: PodView, lifetime: float, now: float) -> float:
    """Only the probe knows it. The pod's own age is a guess, since its worker restarts."""
    guess = (now - (each.pod.ready_since or now)) % lifetime
    return max(guess if worker.age is None else worker.age for worker in each.workers)
