"""Charge each shape's work to the groups that should run it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from dask_hpa.model.reading import Reading, Worker
from dask_hpa.model.status import Share
from dask_hpa.policy.demand.routes import Pool, Route, fill, pools_of, route_of, whole_pods
from dask_hpa.policy.demand.tasks import Demand, add_stages, count_demand
from dask_hpa.policy.forecast.capacity import capacity_of
from dask_hpa.policy.forecast.worth import Choice, Job, choose
from dask_hpa.policy.inputs import Rules
from dask_hpa.policy.observe.timers import timer
from dask_hpa.policy.observe.views import GroupView


@dataclass(slots=True)
class Work:
    """A group's part of the work, in pods."""

    now: int = 0  # If pods came at once.
    on_arrival: int = 0  # That are worth having by the time that new ones join.
    coming: int = 0  # For tasks that still wait for others.
    meanwhile: int = 0  # To keep until the pods of a preferred group have joined.
    stands_in_for: str = ""  # A preferred group that can't get pods.
    shares: list[Share] = field(default_factory=list)
    choices: list[Choice] = field(default_factory=list)  # For the shapes that come to it first.
    covered: bool = False  # Workers outside it can run some of them now.


def place(
    reading: Reading, views: Sequence[GroupView], unmapped: Sequence[Worker], rules: Rules, now: float
) -> tuple[dict[GroupView, Work], list[Demand]]:
    """Each group's work, and the demand that fits nowhere."""
    work = {view: Work() for view in views}
    demands, blocks = count_demand(reading, views, unmapped)
    if not demands:
        # Tasks that began and ended between two readings keep a pod, in the cheapest group that has one.
        if reading.finished and (crewed := [view for view in views if view.counts.joined]):
            first = min(crewed, key=lambda view: (view.scalable, view.preference, view.group.name))
            work[first].now = int(not timer(first, ("finished", reading.finished), now))
        return work, []
    # An unmapped worker that may be in one of our own pods is no extra capacity.
    pools = pools_of(views, [] if unmapped and any(view.may_hide_a_worker for view in views) else unmapped)
    routes = [route_of(demand, pools) for demand in demands]
    homeless = [route.demand for route in routes if not route.slots and route.demand.blocks]
    routes = [route for route in routes if route.slots]
    routes.sort(key=lambda route: sum(pool.view is not None for pool in route.slots))  # The choosiest first.
    needed = [route.needed for route in routes]
    charged, parts = fill(routes, needed, pools)
    capacities = {
        route.demand.shape: capacity_of(route, _share_of_home(route, part, charged), rules, now)
        for route, part in zip(routes, parts, strict=True)
    }
    # What comes later can't matter while every group is at its maximum, and has work for all its pods.
    if any(pool.scalable and min(pool.joined, charged[pool]) < pool.limit for pool in pools):
        add_stages(blocks, reading, views)
    choices = choose(routes, Job(blocks, capacities), rules, now)

    def pods(slots: list[float], joined_only: bool = False) -> dict[Pool, int]:
        filled = fill(routes, slots, pools, joined_only)[0] if any(slots) or joined_only else {}
        return {pool: whole_pods(filled.get(pool, 0), pool) for pool in pools}

    def beside_long_tasks(slots: list[float]) -> dict[Pool, int]:
        return pods([max(0.0, number - route.seated) for route, number in zip(routes, slots, strict=True)])

    bought = pods([choice.buy for choice in choices])
    ahead = beside_long_tasks([choice.buy_ahead for choice in choices])
    soon = beside_long_tasks([choice.keep for choice in choices])
    for pool in pools:
        if not (view := pool.view):
            continue
        mine = work[view]
        mine.now, mine.on_arrival = whole_pods(charged[pool], pool), bought[pool]
        mine.choices = [choice for route, choice in zip(routes, choices, strict=True) if route.home is pool]
        if any(choice.keep for route, choice in zip(routes, choices, strict=True) if pool in route.chain):
            mine.coming = max(ahead[pool], min(soon[pool], view.group.replicas))
        for route, part in zip(routes, parts, strict=True):
            if pool in route.slots and route.demand.blocks:
                mine.covered |= any(other.joined for other in route.slots if other is not pool)
                mine.shares.append(_share(route, part.get(pool, 0.0), pool))
            if route.view and pool is not route.home and pool.scalable and pool in route.chain:
                mine.meanwhile = min(view.counts.joined, pods(needed, joined_only=True)[pool])
                if route.view.blocked and part.get(pool):
                    mine.stands_in_for = route.view.group.name
    return work, homeless


def _share_of_home(route: Route, part: dict[Pool, float], charged: dict[Pool, float]) -> float:
    """Shapes that fill the same group split its pods as they split its demand."""
    home = route.home
    return part[home] / route.slots[home] / charged[home] if home and part.get(home) else 1.0


def _share(route: Route, here: float, pool: Pool) -> Share:
    demand = route.demand
    seconds = sum(block.seconds * (block.tasks + block.short) for block in demand.blocks)
    figures = round(seconds, 1), round(route.needed + route.seated, 2), round(here, 2)
    return Share(dict(demand.shape), demand.running, demand.unstarted, *figures, route.slots[pool])
