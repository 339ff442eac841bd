"""Charge each shape's work to the groups that should run it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from dask_hpa.model.reading import Reading, Worker
from dask_hpa.model.status import Share
from dask_hpa.policy.demand.routes import Pool, Route, fill, pools_of, route_of, whole_pods
from dask_hpa.policy.demand.tasks import Demand, shape_of
from dask_hpa.policy.forecast.worth import Choice, choose
from dask_hpa.policy.inputs import Rules, State, lasted, since
from dask_hpa.policy.observe.views import GroupView

UNMEASURED_STARTUP = 5.0  # Optimistic: with no evidence, growth is not put off.


@dataclass(slots=True)
class Work:
    """A group's part of the work, in pods."""

    now: int = 0  # If pods came at once.
    on_arrival: int = 0  # For what is left when new pods join.
    ahead: int = 0  # To start for tasks that still wait for others.
    soon: int = 0  # To keep for such tasks.
    meanwhile: int = 0  # To keep until the pods of a preferred group have joined.
    stands_in_for: str = ""  # A preferred group that can't get pods.
    shares: list[Share] = field(default_factory=list)
    choices: list[Choice] = field(default_factory=list)  # Only a group with a preference has them.
    covered: bool = False  # Workers outside it can run some of them now.


class Backlog(State, frozen=True):
    """Since when the work has exceeded a size that has not changed."""

    size: tuple[int, int] = (0, 0)  # Replicas, and joined pods.
    since: float | None = None


def _short_since(view: GroupView) -> float | None:
    past = view.recall(Backlog)
    return past.since if past.size == (view.group.replicas, view.counts.joined) else None


def place(
    demands: Sequence[Demand],
    reading: Reading,
    views: Sequence[GroupView],
    unmapped: Sequence[Worker],
    rules: Rules,
    now: float,
) -> tuple[dict[GroupView, Work], list[Demand]]:
    """Each group's work, and the demand that fits nowhere."""
    work = {view: Work() for view in views}
    if not demands and not reading.stages:
        return work, []
    pools = pools_of(views, unmapped)
    coming = {shape_of(stage.resources) for stage in reading.stages} - {demand.shape for demand in demands}
    routes = [route_of(demand, pools) for demand in (*demands, *map(Demand, sorted(coming)))]
    homeless = [route.demand for route in routes if not route.slots and route.demand.batches]
    routes = sorted((route for route in routes if route.slots), key=lambda route: len(route.slots))

    needed = [route.demand.slots(route.settings.target_duration) for route in routes]
    choices = choose(routes, needed, reading, rules, now)
    later = [
        _on_arrival(route, slots, choices.get(route), rules, now)
        for route, slots in zip(routes, needed, strict=True)
    ]
    charged, parts = fill(routes, needed, pools)
    charged_later = charged if later == needed else fill(routes, later, pools)[0]

    spills = any(route.chain and route.chain[-1] is not route.home for route in routes)
    charged_now = fill(routes, needed, pools, joined_only=True)[0] if spills else {}

    for pool in pools:
        if not (view := pool.view):
            continue
        mine = work[view]
        mine.now, mine.on_arrival = whole_pods(charged[pool], pool), whole_pods(charged_later[pool], pool)
        if mine.now > (replicas := view.group.replicas):
            view.remember(Backlog((replicas, view.counts.joined), since(_short_since(view), True, now)))
        for route, slots, part in zip(routes, needed, parts, strict=True):
            if pool in route.slots and route.demand.batches:
                mine.covered |= any(other.joined for other in route.slots if other is not pool)
                mine.shares.append(_share(route, slots, part.get(pool, 0.0), pool))
        for route, part in zip(routes, parts, strict=True):
            if route.view and pool is not route.home and pool.scalable and pool in route.chain:
                mine.meanwhile = min(view.counts.joined, whole_pods(charged_now[pool], pool))
                if route.view.blocked and part.get(pool):
                    mine.stands_in_for = route.view.group.name
        mine.choices = [choice for route, choice in choices.items() if route.home is pool]
    if choices and reading.stages:
        _place_coming(work, routes, choices, pools)
    return work, homeless


def _share(route: Route, slots: float, here: float, pool: Pool) -> Share:
    demand = route.demand
    figures = round(demand.seconds, 1), round(slots + route.seated, 2), round(here, 2)
    return Share(dict(demand.shape), demand.running, demand.unstarted, *figures, route.slots[pool])


def _on_arrival(route: Route, needed: float, choice: Choice | None, rules: Rules, now: float) -> float:
    if (home := route.view) is None:
        return needed
    if choice and not route.settings.has_target:
        return max(0.0, min(needed, choice.buy - route.seated))
    startup = UNMEASURED_STARTUP if home.startup is None else home.startup
    if lasted(_short_since(home), max(startup, rules.hpa_period), now):
        return needed  # The backlog outlived its forecast: it is being refilled.
    present = sum(pool.joined * slots for pool, slots in route.slots.items())
    return route.demand.slots_on_arrival(route.settings.target_duration, startup, present)


def _place_coming(
    work: dict[GroupView, Work], routes: Sequence[Route], choices: dict[Route, Choice], pools: Sequence[Pool]
) -> None:
    def pods(slots: dict[Route, float]) -> dict[GroupView, int]:
        charged, parts = fill(routes, [max(0.0, slots.get(r, 0.0) - r.seated) for r in routes], pools)
        used = {pool for route, part in zip(routes, parts, strict=True) if slots.get(route) for pool in part}
        return {pool.view: whole_pods(charged[pool], pool) for pool in used if pool.view}

    for view, number in pods({route: choice.buy_ahead for route, choice in choices.items()}).items():
        work[view].ahead = number
    for view, number in pods({route: choice.keep for route, choice in choices.items()}).items():
        work[view].soon = number
