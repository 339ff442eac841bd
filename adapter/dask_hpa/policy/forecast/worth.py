"""Buy the pods that will have work when they join and, with a preference, save more than they cost."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from dask_hpa.policy.demand.routes import Route
from dask_hpa.policy.demand.tasks import EPSILON, Block, Shape
from dask_hpa.policy.forecast.capacity import Capacity
from dask_hpa.policy.forecast.prices import Prices
from dask_hpa.policy.forecast.timeline import Span, forecast
from dask_hpa.policy.inputs import Rules
from dask_hpa.policy.observe.timers import timer
from dask_hpa.policy.tuning import KEEP_STARTUPS, SIZE_STEP


@dataclass(slots=True)
class Choice:
    """For one shape of task. The first three are in slots, and count those that are there."""

    buy: float  # For runnable tasks, other than long ones that have their slots.
    buy_ahead: float = 0.0  # For waiting tasks.
    keep: float = 0.0  # For waiting tasks that will soon be runnable.
    waiting: int = 0  # Those tasks,
    ready_in: float = 0.0  # and when the first of them can run.
    ends_in: float = 0.0
    passed_up: int = 0  # Further pods that the work could use,
    would_save: float = 0.0  # and the seconds that they would save.
    widest: float = 0.0  # The pods that any stage of the work could use.
    opening: tuple[float, float] = (0.0, 0.0)  # The pod-seconds, and the width, of what can start early.


class Job(NamedTuple):
    """All the work ahead, and the slots for each shape of it."""

    blocks: list[Block]
    capacities: Mapping[Shape, Capacity]

    def spans(self, shape: Shape, more: float) -> list[Span]:
        """With `more` slots for this shape, and all that the others could have."""
        slots = {
            key: each.plus(more if key == shape else each.spare) for key, each in self.capacities.items()
        }
        return forecast(self.blocks, slots)


def choose(routes: Sequence[Route], job: Job, rules: Rules, now: float) -> list[Choice]:
    choices = [Choice(_on_arrival(route, job, now)) for route in routes]
    for route, choice in zip(routes, choices, strict=True):
        if route.view and route.settings.prefer:  # With none, waiting is dearer than any pod.
            _weigh(choice, route, job, Prices.of(route.view, rules))
    return choices


def _on_arrival(route: Route, job: Job, now: float) -> float:
    """The slots that would still have tasks to run when new pods join."""
    view, blocks, target = route.view, route.demand.blocks, route.settings.target_duration
    joined = sum(pool.joined * slots for pool, slots in route.slots.items())
    backlog = sum(block.tasks * block.seconds for block in blocks)
    if not (view and joined and backlog):
        return route.needed
    # A backlog that outlives its forecast is being refilled. It is taken to go on for as long again.
    present = max(joined, job.capacities[route.demand.shape].present)
    if (overdue := timer(view, ("backlog", route.demand.shape), now, backlog / present)) > 0:
        for index, block in enumerate(job.blocks):
            if block.shape == route.demand.shape and block.turns_over:  # Others are only slow.
                job.blocks[index] = replace(block, tasks=block.tasks * (1 + overdue * present / backlog))
        return route.needed

    startup = view.startup or 0  # With no evidence, growth is not put off.
    lasting = sum(block.slots(target) for block in blocks if block.seconds >= startup)
    brief = sum(block.seconds * (block.tasks + block.short) for block in blocks if block.seconds < startup)
    done = max(0.0, joined - lasting - route.seated) * startup
    return lasting + (route.needed - lasting) * (1 - done / brief if done < brief else 0)


def _weigh(choice: Choice, route: Route, job: Job, prices: Prices) -> None:
    """Finds the pods with the least sum of the job's wait and their own cost, and looks ahead."""
    assert route.home
    shape, blocks, per_pod = route.demand.shape, job.blocks, route.slots[route.home]
    capacity, runnable = job.capacities[shape], route.needed + route.seated
    waiting = [index for index, block in enumerate(blocks) if block.shape == shape and block.depth]

    def width(indexes: Iterable[int]) -> float:
        """Stages of one depth can run side by side."""
        levels: dict[int, float] = defaultdict(float)
        for index in indexes:
            levels[blocks[index].depth] += blocks[index].slots(route.settings.target_duration)
        return max(levels.values(), default=0.0)

    def opening(stages: Sequence[int]) -> tuple[float, float]:
        early = [block for index, block in enumerate(blocks) if index in stages or not block.depth]
        seconds = sum(block.seconds * block.size for block in early if block.shape == shape)
        return seconds / per_pod, max(runnable, width(stages)) / per_pod

    choice.widest, choice.opening = max(runnable, width(waiting)) / per_pod, opening(())
    saturated = capacity.spare < EPSILON and runnable >= capacity.present
    if saturated or (not waiting and choice.buy + route.seated <= capacity.present):
        choice.buy *= route.settings.has_target
        return

    fastest, spans = job.spans(shape, capacity.spare), job.spans(shape, 0)
    # Running tasks and unrelated work end no sooner with more pods, and must not make the wait seem free.
    affected: set[int] = set()
    for index, block in enumerate(blocks):  # Parents come first.
        if block.shape == shape or not affected.isdisjoint(block.parents):
            affected.add(index)
    possible = [index for index in affected if fastest[index].end < math.inf and blocks[index].tasks]

    def end(spans: Sequence[Span]) -> float:
        return max((spans[index].end for index in possible), default=0.0)

    # A pod that is asked for now is of use to the tasks that are there when it comes.
    due = [index for index in waiting if fastest[index].ready <= prices.delay + prices.period]
    ahead = width(index for index in due if spans[index].end > prices.delay)
    useful = min(max(choice.buy + route.seated, ahead) - capacity.present, capacity.spare)
    worth = prices.second_worth(choice.widest)
    best, least = 0, worth * end(spans)
    for pods in _sizes(math.ceil(useful / per_pod - EPSILON)):
        tried = job.spans(shape, pods * per_pod)
        if (cost := worth * end(tried) + pods * prices.start_cost) < least:
            best, spans, least = pods, tried, cost

    bought = capacity.present + best * per_pod if best else 0.0
    if not route.settings.has_target:
        choice.buy = max(0.0, min(route.needed, bought - route.seated))
    horizon = KEEP_STARTUPS * prices.delay + prices.period
    soon = [index for index in waiting if fastest[index].ready <= horizon]
    choice.buy_ahead, choice.keep, choice.opening = min(bought, ahead), width(soon), opening(due)
    choice.waiting = round(sum(blocks[index].tasks for index in soon))
    choice.ready_in = min((fastest[index].ready for index in soon), default=0.0)
    choice.ends_in, choice.would_save = end(spans), max(0.0, end(spans) - end(fastest))
    choice.passed_up = max(0, math.ceil(min(runnable - capacity.present, capacity.spare) / per_pod) - best)


def _sizes(most: int) -> Iterator[int]:
    pods = 0
    while pods < most:
        pods = min(most, max(pods + 1, int(pods * SIZE_STEP)))
        yield pods
