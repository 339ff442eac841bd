"""Charge each worker's results to the group that should keep them."""

import math

from dask_hpa.model.reading import Worker
from dask_hpa.model.status import Tier
from dask_hpa.policy.demand.load import Loads
from dask_hpa.policy.inputs import LastingState
from dask_hpa.policy.observe.views import GroupView
from dask_hpa.policy.tuning import ANY_GPU_TAKES, FILL, LEAST_FILL, PROCESS_FILL, UNKNOWN_MEMORY


class Stranded(LastingState, frozen=True):
    """A leaving worker has found no place for its results."""

    pods: int = 0  # Fixed when they got stuck, so that one pod is added and no more.
    immovable: bool = False  # No other group's worker took them, so none is counted on while any are left.


def charge_data(loads: Loads, device_data: bool) -> None:
    """Dearer groups hand their results to cheaper ones that have room."""
    ranked, payers = sorted(loads, key=lambda view: (view.scalable, view.preference, view.group.name)), set()
    for index, owner in enumerate(ranked):
        workers, takers = holders(owner), []
        stays = owner.recall(Stranded).immovable or (device_data and owner.shape.accelerated)
        if workers and owner.scalable and not stays:
            abandoned = not loads[owner].now and _is_abandoned(owner)
            takers = [other for other in ranked[:index] if _can_take(other, owner, abandoned)]
            workers.sort(key=lambda worker: worker.bytes)
        for worker in workers:
            payer = next((each for each in takers if _has_room(each, loads[each].bytes, worker.bytes)), owner)
            loads[payer].bytes += worker.bytes
            payers.add(payer)
    for view in payers:
        loads[view].for_results = pods_for(loads[view].bytes, view, device_data and view.shape.accelerated)


def holders(view: GroupView) -> list[Worker]:
    staying = [worker for worker in view.workers if worker.keys]
    return staying + [worker for each in view.draining for worker in each.workers if worker.sole_keys]


def _is_abandoned(owner: GroupView) -> bool:
    """Results are usually fetched soon, so a pod is started for them only after a window of idleness."""
    idle = all(each.tier is not Tier.HELD for each in owner.active)
    return idle and owner.hpa is not None and owner.timer("idle") >= owner.hpa.down_window


def _can_take(taker: GroupView, owner: GroupView, abandoned: bool) -> bool:
    if taker.group.frozen or (taker.scalable and taker.preference >= owner.preference):
        return False
    return taker.counts.joined > taker.stalled or (abandoned and taker.scalable and not taker.blocked)


def _has_room(taker: GroupView, charged: int, more: int) -> bool:
    per_worker = FILL * (taker.shape.memory or UNKNOWN_MEMORY)
    pods = taker.most_pods if taker.scalable and not taker.blocked else taker.counts.joined
    return more <= per_worker and charged + more <= per_worker * (taker.shape.processes or 1) * pods


def pods_for(size: int, view: GroupView, on_device: bool = False) -> int:
    """Where no limit is known, a worker is trusted with no more than one is seen to hold."""
    workers = holders(view)
    seen, needed = max([worker.bytes for worker in workers], default=0), 0.0
    if device_limit := min((worker.device_limit for worker in workers if worker.device_limit), default=0):
        on_devices = sum(worker.device_bytes for worker in workers)
        needed, size = on_devices / (FILL * device_limit), size - on_devices
    elif on_device:
        needed = size / max(seen, ANY_GPU_TAKES)
    per_worker: float = max(UNKNOWN_MEMORY, seen)
    if limit := view.shape.memory:
        # What all its workers carry, such as a big import, a new one would carry too. Not so a leak.
        overhead = min([worker.overhead for worker in workers], default=0)
        per_worker = min(FILL * limit, max(LEAST_FILL * limit, PROCESS_FILL * limit - overhead))
    pods = math.ceil(max(needed, size / per_worker) / (view.shape.processes or 1))
    return max(1, min(pods, max(view.group.replicas, 2 * (view.counts.joined + view.counts.draining))))
