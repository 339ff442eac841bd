"""Charge each worker's results to the group that should keep them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from dask_hpa.model.reading import Worker
from dask_hpa.model.status import Tier
from dask_hpa.policy.forecast.placement import Work
from dask_hpa.policy.inputs import LastingState, State, lasted, since
from dask_hpa.policy.observe.views import GroupView

# Shares of a worker's limit. Dask spills when its results pass the first, or its process the second.
FILL, PROCESS_FILL, LEAST_FILL = 0.6, 0.7, 0.2
UNKNOWN_MEMORY = 2**30


class Idleness(State, frozen=True):
    since: float | None = None  # No work, though perhaps data.


class Immovable(LastingState, frozen=True):
    """No other group's worker would take this group's results."""

    shown: bool = False


@dataclass(slots=True)
class Data:
    bytes: int = 0
    held: bool = False
    pods: int = 0


def charge_data(
    views: Sequence[GroupView], work: Mapping[GroupView, Work], device_data: bool, now: float
) -> dict[GroupView, Data]:
    """Dearer groups hand their data to cheaper ones that have room."""
    ranked = sorted(views, key=lambda view: (view.scalable, view.preference, view.group.name))
    data = {view: Data() for view in ranked}
    for index, owner in enumerate(ranked):
        idle = not work[owner].now and not any(each.tier is Tier.HELD for each in owner.active)
        idle_since = since(owner.recall(Idleness).since, idle, now)
        owner.remember(Idleness(idle_since))
        stays = owner.recall(Immovable).shown or (device_data and owner.shape.accelerated)
        cheaper = ranked[:index] if owner.scalable and not stays else ()
        takers = [other for other in cheaper if _can_take(other, owner, idle_since, now)]
        workers = list(holders(owner))
        if takers:
            workers.sort(key=lambda worker: worker.bytes)
        for worker in workers:
            payer = owner
            for taker in takers:
                if _has_room(taker, data[taker].bytes, worker.bytes):
                    payer = taker
                    break
            data[payer].bytes += worker.bytes
            data[payer].held = True
    for view, account in data.items():
        if account.held:
            account.pods = pods_for(account.bytes, view)
    return data


def holders(view: GroupView) -> Iterator[Worker]:
    yield from (worker for each in view.active for worker in each.workers if worker.keys)
    yield from (worker for each in view.draining for worker in each.workers if worker.sole_keys)


def _can_take(taker: GroupView, owner: GroupView, idle_since: float | None, now: float) -> bool:
    if taker.group.frozen or (taker.scalable and taker.preference >= owner.preference):
        return False
    if taker.counts.joined > taker.stalled:
        return True
    # Results are usually fetched soon; start a pod for them only once the owner has long been idle.
    hpa = owner.group.hpa
    abandoned = hpa is not None and lasted(idle_since, hpa.down_window, now)
    return abandoned and taker.scalable and not taker.blocked


def _has_room(taker: GroupView, charged: int, more: int) -> bool:
    per_worker = FILL * (taker.shape.memory or UNKNOWN_MEMORY)
    hpa = taker.group.hpa
    pods = hpa.maximum if hpa and taker.scalable and not taker.blocked else taker.counts.joined
    return more <= per_worker and charged + more <= per_worker * (taker.shape.processes or 1) * pods


def pods_for(size: int, view: GroupView) -> int:
    if limit := view.shape.memory:
        # What all its workers carry, such as a big import, a new one would carry too. Not so a leak.
        overhead = min((worker.overhead for worker in holders(view)), default=0)
        per_worker = min(FILL * limit, max(LEAST_FILL * limit, PROCESS_FILL * limit - overhead))
    else:  # With no limit, trust a worker with as much as one is seen to hold.
        per_worker = max([UNKNOWN_MEMORY, *(worker.bytes for worker in holders(view))])
    needed = math.ceil(size / (per_worker * (view.shape.processes or 1)))
    bound = max(view.group.replicas, 2 * (view.counts.joined + view.counts.draining))
    return max(1, min(needed, bound))
