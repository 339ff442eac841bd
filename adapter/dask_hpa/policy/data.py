"""The floor that keeps enough memory for the results held."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dask_hpa.model.reading import Worker
from dask_hpa.policy.inputs import lasted
from dask_hpa.policy.roster import Roster

FILL = 0.6  # Dask starts to spill at this share of a worker's limit.
UNKNOWN_MEMORY = 2**30


@dataclass(slots=True)
class Data:
    bytes: int = 0
    held: bool = False
    pods: int = 0


def charge_data(rosters: Sequence[Roster], device_data: bool, now: float) -> dict[str, Data]:
    """Each group's data by its UID. Dearer groups hand theirs to cheaper ones that have room."""
    ranked = sorted(rosters, key=lambda roster: (roster.scalable, roster.cost, roster.group.name))
    data = {roster.group.uid: Data() for roster in ranked}
    for index, owner in enumerate(ranked):
        movable = owner.scalable and not (device_data and owner.shape.accelerated)
        takers = [other for other in ranked[:index] if movable and _can_take(other, owner, now)]
        holders = list(_holders(owner))
        if takers:
            holders.sort(key=lambda worker: worker.bytes)
        for worker in holders:
            payer = owner
            for taker in takers:
                if _has_room(taker, data[taker.group.uid].bytes, worker.bytes):
                    payer = taker
                    break
            account = data[payer.group.uid]
            account.bytes += worker.bytes
            account.held = True
    for roster in ranked:
        account = data[roster.group.uid]
        if account.held:
            account.pods = _pods_for(account.bytes, roster)
    return data


def _holders(roster: Roster) -> Iterator[Worker]:
    yield from (worker for seat in roster.active for worker in seat.workers if worker.keys)
    yield from (worker for seat in roster.draining for worker in seat.workers if worker.sole_keys)


def _can_take(taker: Roster, owner: Roster, now: float) -> bool:
    if taker.group.frozen or (taker.scalable and taker.cost >= owner.cost):
        return False
    if taker.counts.joined:
        return True
    # Results are usually fetched soon; start a pod for them only once the owner has long been idle.
    hpa = owner.group.hpa
    abandoned = hpa is not None and lasted(owner.history.idle_since, hpa.down_window, now)
    return abandoned and taker.scalable and not taker.blocked


def _has_room(taker: Roster, charged: int, more: int) -> bool:
    per_worker = FILL * (taker.shape.memory or UNKNOWN_MEMORY)
    hpa = taker.group.hpa
    pods = hpa.maximum if hpa and taker.scalable and not taker.blocked else taker.counts.joined
    return more <= per_worker and charged + more <= per_worker * (taker.shape.processes or 1) * pods


def _pods_for(size: int, roster: Roster) -> int:
    if roster.shape.memory:
        per_worker = FILL * roster.shape.memory
    else:  # With no limit, trust a worker with as much as one is seen to hold.
        per_worker = max([UNKNOWN_MEMORY, *(worker.bytes for worker in _holders(roster))])
    needed = math.ceil(size / (per_worker * (roster.shape.processes or 1)))
    bound = max(roster.group.replicas, 2 * (roster.counts.joined + roster.counts.draining))
    return max(1, min(needed, bound))
