"""When each block of tasks would run on given slots. Its cost does not grow with the number of tasks."""

import heapq
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dask_hpa.policy.demand.tasks import EPSILON, Block, Shape
from dask_hpa.policy.tuning import POUR_FROM

Slots = list[tuple[float, float]]  # When some are free, in seconds from now, and how many.


class Span(NamedTuple):
    ready: float  # Its first task is runnable.
    first: float  # That task is done.
    end: float


NEVER = Span(math.inf, math.inf, math.inf)


def forecast(blocks: Sequence[Block], order: Sequence[int], slots: Mapping[Shape, Slots]) -> list[Span]:
    """Blocks take slots in `order`, in which each follows its parents."""
    free = {shape: sorted(each) for shape, each in slots.items()}
    spans = [NEVER] * len(blocks)
    for index in order:
        block, ready, last_input = blocks[index], 0.0, 0.0
        if block.depth:
            inputs = [spans[parent] for parent in block.parents]
            if (last_input := max((span.end for span in inputs), default=math.inf)) == math.inf:
                continue
            ready = max(span.first + (span.end - span.first) * block.share**2 for span in inputs)
        if not block.tasks:
            if block.running:
                spans[index] = Span(0.0, min(block.running), max(block.running))
        elif heap := free.get(block.shape):
            first = max(ready, heap[0][0]) + block.seconds
            end = max(_run(heap, block.tasks, block.seconds, ready), last_input + block.seconds)
            spans[index] = Span(ready, min([first, *block.running]), max([end, *block.running]))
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
