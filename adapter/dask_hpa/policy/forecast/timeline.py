"""When each block of tasks would run on given slots. Its cost does not grow with the number of tasks."""

import heapq
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dask_hpa.policy.demand.tasks import EPSILON, Block, Shape
from dask_hpa.policy.tuning import POUR_FROM

Slots = list[tuple[float, float]]  # When some are free, in seconds from now, and how many.


class Span(NamedTuple):
    ready: float  # Its inputs are done.
    end: float


def forecast(blocks: Sequence[Block], slots: Mapping[Shape, Slots]) -> list[Span]:
    """Blocks take slots after their parents, and otherwise the longest tasks first."""
    free = {shape: sorted(each) for shape, each in slots.items()}
    spans = [Span(math.inf, math.inf)] * len(blocks)
    for index, block in sorted(enumerate(blocks), key=lambda each: each[1].rank):
        ready = max((spans[parent].end for parent in block.parents), default=math.inf if block.depth else 0.0)
        if not block.tasks:
            spans[index] = Span(ready, max(block.running, default=math.inf))
        elif ready < math.inf and (heap := free.get(block.shape)):
            end = max(_run(heap, block.tasks, block.seconds, ready), ready + block.seconds, *block.running)
            spans[index] = Span(ready, end)
    return spans


def _run(heap: Slots, tasks: float, seconds: float, ready: float) -> float:
    """Gives each task the slot that is free first, and returns when the last one ends."""
    total, end = sum(count for _, count in heap), ready
    if tasks > POUR_FROM * total:
        return _pour(heap, tasks * seconds, ready) + seconds / 2 * (total > 1)
    while tasks > EPSILON:
        at, count = heapq.heappop(heap)
        while heap and heap[0][0] <= max(at, ready) and count < tasks:
            count += heapq.heappop(heap)[1]
        taken, end = min(count, tasks), max(at, ready) + seconds
        if count - taken > EPSILON:
            heapq.heappush(heap, (at, count - taken))
        heapq.heappush(heap, (end, taken))
        tasks -= taken
    return end


def _pour(heap: Slots, work: float, ready: float) -> float:
    """Many tasks spread like water: they fill the earliest slots up to one common time."""
    level, count = heapq.heappop(heap)
    level = max(level, ready)
    while heap and (needed := max(0.0, heap[0][0] - level) * count) < work:
        at, more = heapq.heappop(heap)
        level, work, count = max(level, at), work - needed, count + more
    heapq.heappush(heap, (level + work / count, count))
    return level + work / count
