"""Buy the pods that earn their keep: those that save more waiting than they cost to start."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from dask_hpa.model.reading import Reading
from dask_hpa.policy.demand.routes import Route
from dask_hpa.policy.demand.tasks import EPSILON, Shape
from dask_hpa.policy.forecast.blocks import Block, blocks_of
from dask_hpa.policy.forecast.capacity import Capacity, capacity_of
from dask_hpa.policy.forecast.prices import GUESSED_STARTUP, Prices
from dask_hpa.policy.forecast.timeline import Span, forecast
from dask_hpa.policy.inputs import Rules, State
from dask_hpa.policy.observe.views import GroupView

STEP = 1.25  # Between the sizes that are tried.
KEEP_STARTUPS, KEEP_PERIODS = 1.5, 1.0


@dataclass(slots=True)
class Choice:
    """For one shape of task. The first three are in slots, and count those that are there."""

    buy: float = 0.0  # 0 unless it adds some.
    buy_ahead: float = 0.0  # The part of that which waiting tasks call for.
    keep: float = 0.0  # For waiting tasks that will soon be runnable.
    waiting: int = 0  # Those tasks,
    ready_in: float = 0.0  # and when the first of them can run.
    ends_in: float = 0.0
    passed_up: int = 0  # Further pods that the work could use,
    would_save: float = 0.0  # and the seconds that they would save.
    widest: float = 0.0  # The pods that any stage of the work could use.
    opening: tuple[float, float] = (0.0, 0.0)  # The pod-seconds, and the width, of what can start early.


class Due(State, frozen=True):
    """When each shape's backlog should have been started, at a size that has not changed."""

    size: tuple[int, int] = (0, 0)
    at: dict[Shape, float] = {}


def choose(
    routes: Sequence[Route], needed: Sequence[float], reading: Reading, rules: Rules, now: float
) -> dict[Route, Choice]:
    """For the routes whose first group has a preference."""
    if not any(route.settings.prefer for route in routes):
        return {}
    prices = {route.demand.shape: Prices.of(route.view, rules) for route in routes if route.view}
    blocks = blocks_of(reading, lambda shape: prices[shape].startup if shape in prices else GUESSED_STARTUP)
    capacities = {
        route.demand.shape: capacity_of(route, share, blocks, rules, now)
        for route, share in zip(routes, _shares(routes, needed), strict=True)
    }
    _add_refills(routes, blocks, capacities, now)
    fullest = {shape: each.plus(each.most - each.present) for shape, each in capacities.items()}
    earliest = forecast(blocks, range(len(blocks)), fullest)
    order = sorted(range(len(blocks)), key=lambda index: earliest[index].ready)
    fastest = earliest if order == sorted(order) else forecast(blocks, order, fullest)

    def spans(shape: Shape, more: float) -> list[Span]:
        if more == capacities[shape].most - capacities[shape].present:
            return fastest
        return forecast(blocks, order, fullest | {shape: capacities[shape].plus(more)})

    choices = {}
    for route, slots in zip(routes, needed, strict=True):
        if route.settings.prefer:
            shape = route.demand.shape
            choices[route] = _choose(
                route, slots, blocks, partial(spans, shape), capacities[shape], prices[shape]
            )
    return choices


def _choose(
    route: Route,
    needed: float,
    blocks: Sequence[Block],
    spans_with: Callable[[float], list[Span]],
    capacity: Capacity,
    prices: Prices,
) -> Choice:
    assert route.home
    per_pod, runnable = route.slots[route.home], needed + route.seated
    fastest, unaided = spans_with(capacity.most - capacity.present), spans_with(0)
    possible = [index for index, span in enumerate(fastest) if span.end < math.inf]
    mine = [index for index in possible if blocks[index].shape == route.demand.shape]
    waiting = [index for index in mine if blocks[index].depth]

    def width(indexes: Iterable[int]) -> float:
        """Stages of one depth can run side by side."""
        levels: dict[int, float] = defaultdict(float)
        for block in map(blocks.__getitem__, indexes):
            levels[block.depth] += block.tasks * min(1.0, block.seconds / route.settings.target_duration)
        return max(levels.values(), default=0.0)

    def end(spans: Sequence[Span]) -> float:
        return max((spans[index].end for index in possible), default=0.0)

    # A pod that is asked for now is of use to the tasks that are there when it comes.
    due = [index for index in waiting if fastest[index].ready <= prices.delay + prices.period]
    ahead = width(index for index in due if unaided[index].end > prices.delay)
    lasting = any(unaided[index].end > prices.delay for index in mine if not blocks[index].depth)
    useful = min(max(runnable * lasting, ahead), capacity.most) - capacity.present
    widest = max(runnable, width(waiting)) / per_pod
    worth = prices.second_worth(widest)

    best, spans, least = 0, unaided, worth * end(unaided)
    for pods in _sizes(math.ceil(useful / per_pod - EPSILON)):
        tried = spans_with(pods * per_pod)
        if (cost := worth * end(tried) + pods * prices.start_cost) < least:
            best, spans, least = pods, tried, cost

    buy = capacity.present + best * per_pod if best else 0.0
    horizon = KEEP_STARTUPS * prices.delay + KEEP_PERIODS * prices.period
    soon = [index for index in waiting if min(spans[index].ready, fastest[index].ready) <= horizon]
    early = [blocks[index] for index in mine if index in due or not blocks[index].depth]
    work = sum(b.tasks * b.seconds + sum(left * n for left, n in b.running.items()) for b in early)
    return Choice(
        buy=buy,
        buy_ahead=min(buy, ahead),
        keep=width(soon),
        waiting=round(sum(blocks[index].tasks for index in soon)),
        ready_in=min((fastest[index].ready for index in soon), default=0.0),
        ends_in=end(spans),
        passed_up=max(0, math.ceil((min(runnable, capacity.most) - capacity.present) / per_pod) - best),
        would_save=max(0.0, end(spans) - end(fastest)),
        widest=widest,
        opening=(work / per_pod, max(runnable, width(due)) / per_pod),
    )


def _sizes(most: int) -> Iterator[int]:
    pods = 1
    while pods < most:
        yield pods
        pods = max(pods + 1, int(pods * STEP))
    if most > 0:
        yield most


def _shares(routes: Sequence[Route], needed: Sequence[float]) -> list[float]:
    """Shapes that fill the same group split its pods as they split its demand."""
    pods = [
        (slots + route.seated) / route.slots[route.home] if route.home else 0.0
        for route, slots in zip(routes, needed, strict=True)
    ]
    totals: Counter[object] = Counter()
    for route, part in zip(routes, pods, strict=True):
        totals[route.home] += part  # type: ignore[assignment]
    return [part / totals[route.home] if part else 1.0 for route, part in zip(routes, pods, strict=True)]


def _add_refills(
    routes: Sequence[Route], blocks: list[Block], capacities: dict[Shape, Capacity], now: float
) -> None:
    """A backlog that outlives its forecast is being refilled. It is taken to go on for as long again."""
    dues: dict[GroupView, dict[Shape, float]] = defaultdict(dict)
    for route in routes:
        shape, view = route.demand.shape, route.view
        queued = [
            i for i, block in enumerate(blocks) if block.shape == shape and block.tasks and not block.depth
        ]
        if not (view and queued and view.counts.joined and (present := capacities[shape].present)):
            continue
        past, work = view.recall(Due), sum(blocks[index].tasks * blocks[index].seconds for index in queued)
        at = past.at.get(shape) if past.size == (view.group.replicas, view.counts.joined) else None
        dues[view][shape] = at = now + work / present if at is None else at
        for index in queued if now > at else ():
            more = blocks[index].tasks * (now - at) * present / work
            blocks[index] = replace(blocks[index], tasks=blocks[index].tasks + more)
    for view, at_by_shape in dues.items():
        view.remember(Due((view.group.replicas, view.counts.joined), at_by_shape))
