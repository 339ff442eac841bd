"""Buy the pods that will have work when they join and, with a preference, save more than they cost."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from dask_hpa.policy.demand.load import Loads
from dask_hpa.policy.demand.routes import Route
from dask_hpa.policy.demand.tasks import EPSILON, Block, Shape
from dask_hpa.policy.forecast.capacity import Capacity
from dask_hpa.policy.forecast.prices import Prices
from dask_hpa.policy.forecast.timeline import Span, forecast
from dask_hpa.policy.tuning import KEEP_STARTUPS, LONG_TASK, SHORTEST_HOLD, SIZE_STEP

Capacities = Mapping[Shape, Capacity]


class Choice(NamedTuple):
    """Slots for one shape of task, with those that are there but without those of long tasks."""

    buy: float  # For runnable tasks.
    buy_ahead: float = 0.0  # For waiting tasks.
    keep: float = 0.0  # For waiting tasks that will soon be runnable.


def choose(routes: list[Route], blocks: list[Block], capacities: Capacities, loads: Loads) -> list[Choice]:
    """`blocks` are all the work ahead."""
    buys = [_on_arrival(route, blocks, capacities[route.demand.shape]) for route in routes]
    # With no preference, waiting is dearer than any pod.
    return [
        _weigh(buy, route, blocks, capacities, loads) if route.settings.prefer else Choice(buy)
        for route, buy in zip(routes, buys, strict=True)
    ]


def _on_arrival(route: Route, ahead: list[Block], capacity: Capacity) -> float:
    """The slots that would still have tasks to run when new pods join."""
    view, blocks, target = route.view, route.demand.blocks, route.settings.target_duration
    joined = sum(pool.joined * slots for pool, slots in route.slots.items())
    backlog = sum(block.tasks * block.seconds for block in blocks)
    if not (view and joined and backlog):
        return route.needed
    # A backlog that outlives its forecast is being refilled. It is taken to go on for as long again.
    measured = max((block.seconds for block in blocks if block.tasks and block.turns_over), default=0)
    present, name = max(joined, capacity.present), ("backlog", route.demand.shape, bool(measured))
    view.lately(name, True, min(LONG_TASK, backlog / present + measured) + SHORTEST_HOLD)  # As in a loop.
    if (overdue := view.timer(name, backlog / present)) > 0:
        for index, block in enumerate(ahead):
            if block.shape == route.demand.shape and block.turns_over:  # Others are only slow.
                ahead[index] = replace(block, tasks=block.tasks * (1 + overdue * present / backlog))
        return route.needed

    startup = view.startup or 0  # With no evidence, growth is not put off.
    lasting = sum(block.slots(target) for block in blocks if block.seconds >= startup)
    brief = sum(block.seconds * (block.tasks + block.short) for block in blocks if block.seconds < startup)
    done = max(0.0, joined - lasting - route.seated) * startup
    return lasting + (route.needed - lasting) * (1 - done / brief if done < brief else 0)


def _weigh(buy: float, route: Route, blocks: list[Block], capacities: Capacities, loads: Loads) -> Choice:
    """Finds the pods with the least sum of the job's wait and their own cost, and looks ahead."""
    assert route.home and route.view
    shape, per_pod, load = route.demand.shape, route.slots[route.home], loads[route.view]
    capacity, runnable, prices = capacities[shape], route.needed + route.seated, Prices.of(route.view)
    waiting = [index for index, block in enumerate(blocks) if block.shape == shape and block.depth]

    def width(indexes: Iterable[int]) -> float:
        """Stages of one depth can run side by side."""
        levels: dict[int, float] = defaultdict(float)
        for index in indexes:
            levels[blocks[index].depth] += blocks[index].slots(route.settings.target_duration)
        return max(levels.values(), default=0.0)

    load.widest += (widest := max(runnable, width(waiting)) / per_pod)
    load.seconds += sum(block.seconds * block.size for block in route.demand.blocks) / per_pod
    saturated = capacity.spare < EPSILON and runnable >= capacity.present
    if saturated or (not waiting and buy + route.seated <= capacity.present):
        return Choice(buy * route.settings.has_target)

    def spans_with(more: float) -> list[Span]:
        """Slots for this shape. The others get all that they could have."""
        slots = {key: each.plus(more if key == shape else each.spare) for key, each in capacities.items()}
        return forecast(blocks, slots)

    fastest, spans = spans_with(capacity.spare), spans_with(0)
    # Running tasks and other shapes end no sooner with more pods, and must not make the wait seem free.
    ours = (index for index, block in enumerate(blocks) if block.shape == shape and block.tasks)
    possible = [index for index in ours if fastest[index].end < math.inf]

    def end(spans: Sequence[Span]) -> float:
        return max((spans[index].end for index in possible), default=0.0)

    # A pod that is asked for now is of use to the tasks that are there when it comes.
    due = [index for index in waiting if fastest[index].ready <= prices.delay + prices.period]
    ahead = width(index for index in due if spans[index].end > prices.delay)
    useful = min(max(buy + route.seated, ahead) - capacity.present, capacity.spare)
    worth, ends, best, pods = prices.second_worth(widest), end(spans), 0, 0
    while pods < (most := math.ceil(useful / per_pod - EPSILON)):
        pods = min(most, max(pods + 1, int(pods * SIZE_STEP)))
        sooner = end(spans_with(pods * per_pod))
        if worth * sooner + pods * prices.start_cost < worth * ends + best * prices.start_cost:
            best, ends = pods, sooner

    horizon = KEEP_STARTUPS * prices.delay + prices.period
    soon = [index for index in waiting if fastest[index].ready <= horizon]
    load.waiting += round(sum(blocks[index].tasks for index in soon))
    load.ready_in = min([load.ready_in, *(fastest[index].ready for index in soon)])
    load.passed_up = max(load.passed_up, (max(0.0, ends - end(fastest)), ends))
    bought = capacity.present + best * per_pod if best else 0.0
    now, later, keep = (max(0.0, slots - route.seated) for slots in (bought, min(bought, ahead), width(soon)))
    return Choice(buy if route.settings.has_target else min(route.needed, now), later, keep)
