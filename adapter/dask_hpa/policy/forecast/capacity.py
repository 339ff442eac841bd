"""The slots that one shape of task has now, has on the way, and could have."""

from collections import defaultdict
from itertools import chain, islice, repeat
from typing import NamedTuple

from dask_hpa.policy.demand.routes import Route
from dask_hpa.policy.demand.tasks import EPSILON
from dask_hpa.policy.forecast.prices import Prices
from dask_hpa.policy.forecast.timeline import Slots


class Capacity(NamedTuple):
    slots: Slots
    present: float  # Those that have joined, or have been asked for.
    spare: float  # That could be asked for as well.
    delay: float  # Until one that is asked for now is free.

    def plus(self, more: float) -> Slots:
        return [*self.slots, (self.delay, more)] if more > EPSILON else self.slots


def capacity_of(route: Route, share: float) -> Capacity:
    """`share` is this shape's part of pods that run other shapes too."""
    free, idle = defaultdict[float, float](float), 0.0
    for pool in route.chain:
        per_pod = route.slots[pool] * share
        idle += pool.joined * per_pod
        if view := pool.view:
            startup, usable = view.expected_startup, view.usable
            ages = [view.now - p.pod.created for p in view.active if not p.workers and not p.blocked]
            for age in islice(chain(sorted(ages)[::-1], repeat(0)), max(0, usable - view.counts.joined)):
                free[round(max(startup - age, age / 10))] += per_pod  # A late one will be a little later.
            if pool.scalable and usable < pool.room:
                break  # It can grow, and later groups only stand in until it has.
    running = [each for block in route.demand.blocks for each in block.running.items()]
    for left, tasks in sorted(running, reverse=True):  # The others run on workers that are leaving.
        busy = min(tasks, idle)
        free[left] += busy
        idle -= busy
    free[0] += idle
    present, most = sum(free.values()), sum(pool.limit * route.slots[pool] for pool in route.chain)
    delay = Prices.of(route.view).delay if route.view else 0.0
    slots = [each for each in free.items() if each[1] > EPSILON]
    return Capacity(slots, present, max(0, most - present), delay)
