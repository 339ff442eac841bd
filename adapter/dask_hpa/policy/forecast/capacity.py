"""The slots that one shape of task has now, has on the way, and could have."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from dask_hpa.policy.demand.routes import Route
from dask_hpa.policy.demand.tasks import EPSILON
from dask_hpa.policy.forecast.blocks import Block
from dask_hpa.policy.forecast.prices import Prices
from dask_hpa.policy.forecast.timeline import Slots
from dask_hpa.policy.inputs import Rules


@dataclass(slots=True)
class Capacity:
    slots: Slots
    present: float  # Those that have joined, or have been asked for.
    most: float
    delay: float  # Until one that is asked for now is free.

    def plus(self, more: float) -> Slots:
        return [*self.slots, (self.delay, more)] if more > EPSILON else self.slots


def capacity_of(route: Route, share: float, blocks: Sequence[Block], rules: Rules, now: float) -> Capacity:
    """`share` is this shape's part of pods that run other shapes too."""
    free: Counter[float] = Counter()
    joined = coming = 0.0
    slots: Slots = []
    most = sum(pool.limit * route.slots[pool] for pool in route.chain)
    for pool in route.chain:
        per_pod = route.slots[pool] * share
        joined += pool.joined * per_pod
        if view := pool.view:
            startup = Prices.of(view, rules).startup
            usable = view.usable
            ages = [now - each.pod.created for each in view.active if not each.workers and not each.blocked]
            starting = max(0, min(len(ages), usable - view.counts.joined))
            unmade = max(0, usable - view.counts.joined - starting)
            for age in (*sorted(ages, reverse=True)[:starting], *[0.0] * unmade):
                free[round(max(startup - age, age / 10))] += 1
            slots += [(at, pods * per_pod) for at, pods in free.items()]
            coming += free.total() * per_pod
            free.clear()
            if pool.scalable and usable < pool.room:
                break  # It can grow, and later groups only stand in until it has.

    for block in blocks:
        if block.shape == route.demand.shape:
            free.update(block.running)
    idle = joined
    for left in sorted(free, reverse=True):  # The others run on workers that are leaving.
        slots.append((left, min(free[left], idle)))
        idle -= slots[-1][1]
    slots = [(at, count) for at, count in (*slots, (0.0, idle)) if count > EPSILON]
    delay = Prices.of(route.view, rules).delay if route.view else 0.0
    return Capacity(slots, joined + coming, max(most, joined + coming), delay)
