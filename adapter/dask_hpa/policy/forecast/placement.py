"""Charge each shape's work to the groups that should run it."""

from collections.abc import Sequence

from dask_hpa.model.reading import Reading, Worker
from dask_hpa.model.status import Share
from dask_hpa.policy.demand.load import Loads
from dask_hpa.policy.demand.routes import Pool, Route, fill, pools_of, route_of
from dask_hpa.policy.demand.tasks import Demand, add_stages, count_demand
from dask_hpa.policy.forecast.capacity import capacity_of
from dask_hpa.policy.forecast.worth import choose


def charge_work(reading: Reading, unmapped: Sequence[Worker], loads: Loads) -> list[Demand]:
    """Returns the demand that fits nowhere."""
    views = list(loads)
    demands, blocks = count_demand(reading, views, unmapped)
    if not demands:
        # Tasks that began and ended between two readings keep a pod, in the cheapest group that has one.
        if reading.finished and (crewed := [view for view in views if view.counts.joined]):
            first = min(crewed, key=lambda view: (view.scalable, view.preference, view.group.name))
            loads[first].now = int(not first.timer(("finished", reading.finished)))
        return []
    # An unmapped worker that may be in one of our own pods is no extra capacity.
    pools = pools_of(views, [] if unmapped and any(view.may_hide_a_worker for view in views) else unmapped)
    tried = [route_of(demand, pools) for demand in demands]
    routes = [route for route in tried if route.slots]
    routes.sort(key=lambda route: sum(pool.view is not None for pool in route.slots))  # The choosiest first.
    needed = [route.needed for route in routes]
    charged, parts = fill(routes, needed, pools)

    def share_of_home(route: Route) -> float:
        """Shapes that fill the same group split its pods as they split its demand."""
        home = route.home
        return parts[route, home] / route.slots[home] / charged[home] if home and parts[route, home] else 1.0

    # What comes later can't matter while every group is at its maximum, and has work for all its pods.
    if any(pool.scalable and min(pool.joined, charged[pool]) < pool.limit for pool in pools):
        add_stages(blocks, reading, views)
    capacities = {route.demand.shape: capacity_of(route, share_of_home(route)) for route in routes}
    choices = choose(routes, blocks, capacities, loads)

    def pods(slots: list[float], joined_only: bool = False) -> dict[Pool, int]:
        filled = fill(routes, slots, pools, joined_only)[0] if any(slots) or joined_only else {}
        return {pool: pool.whole(filled.get(pool, 0)) for pool in pools}

    bought = pods([choice.buy for choice in choices])
    ahead, soon = pods([choice.buy_ahead for choice in choices]), pods([choice.keep for choice in choices])
    for pool in pools:
        if not (view := pool.view):
            continue
        load = loads[view]
        load.now, load.on_arrival = pool.whole(charged[pool]), bought[pool]
        if any(choice.keep and pool in route.chain for route, choice in zip(routes, choices, strict=True)):
            load.coming = max(ahead[pool], min(soon[pool], view.group.replicas))
        for route in routes:
            if pool in route.slots and route.demand.blocks:
                load.covered |= any(other.joined for other in route.slots if other is not pool)
                load.shares.append(_share(route, parts[route, pool], pool))
            if route.view and pool is not route.home and pool.scalable and pool in route.chain:
                load.meanwhile = min(view.counts.joined, pods(needed, joined_only=True)[pool])
                if route.view.blocked and parts[route, pool]:
                    load.stands_in_for = route.view.group.name
    return [route.demand for route in tried if not route.slots and route.demand.blocks]


def _share(route: Route, here: float, pool: Pool) -> Share:
    demand = route.demand
    seconds = sum(block.seconds * (block.tasks + block.short) for block in demand.blocks)
    figures = round(seconds, 1), round(route.needed + route.seated, 2), round(here, 2)
    return Share(dict(demand.shape), demand.running, demand.unstarted, *figures, route.slots[pool])
