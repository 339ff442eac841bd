"""When blocks of tasks would run, on cases that can be worked out by hand."""

import heapq
from collections import Counter
from math import inf

import pytest

from dask_hpa.policy.demand.tasks import Block
from dask_hpa.policy.forecast.timeline import Span, forecast

SLOTS = [(0.0, 2), (7.0, 1), (25.0, 3), (400.0, 1)]


@pytest.mark.parametrize("first", [1, 4, 9, 21, 60, 500])
@pytest.mark.parametrize("second", [1, 5, 100])
def test_the_forecast_is_close_to_running_each_task_on_the_first_free_slot(first, second):
    free, ends = [at for at, slots in SLOTS for _ in range(slots)], []
    for _ in range(first + second):
        heapq.heapreplace(free, end := free[0] + 10)
        ends.append(end)
    spans = forecast(
        [Block((), first, 10.0), Block((), second, 9.999)], {(): SLOTS}
    )  # The longer goes first.
    slack = 0.01 if max(first, second) <= 21 else 8  # Many tasks are poured, not placed.
    assert [span.end for span in spans] == pytest.approx([ends[first - 1], ends[-1]], abs=slack)


def test_a_stage_starts_when_its_inputs_are_done_and_never_if_they_fit_nowhere():
    def stage(parent):
        return Block((("GPU", 1),), 1, 5.0, parents=(parent,), depth=1)

    homeless, running = Block((("TPU", 1),), 1, 5.0), Block((), 0, 9.0, Counter({3.0: 1, 8.0: 1}))
    blocks = [homeless, stage(0), Block((), 10, 10.0), stage(2), running]
    spans = forecast(blocks, {(): [(0.0, 4)], (("GPU", 1),): [(0.0, 1)]})
    assert spans[1:] == [Span(inf, inf), Span(0, 30), Span(30, 35), Span(0, 8)]


def test_a_stage_is_not_forecast_to_start_before_its_inputs_or_its_slots_are_there():
    def end(tasks, slots):
        first, second = Block((("GPU", 1),), 1, 100.0), Block((), tasks, 10.0, parents=(0,), depth=1)
        return forecast([first, second], {(("GPU", 1),): [(0.0, 1)], (): slots})[1].end

    assert [end(tasks, [(0.0, 1), (50.0, 1)]) for tasks in (4, 20)] == [120, 205]
    assert end(2, [(0.0, 1), (105.0, 1), (500.0, 1)]) == 115


def test_a_block_ends_no_sooner_than_its_running_tasks():
    assert forecast([Block((), 1, 10.0, Counter({70.0: 1}))], {(): [(0.0, 1)]})[0].end == 70


def test_slots_that_a_stage_does_not_need_stay_free_for_the_next():
    spans = forecast([Block((), 1, 20.0), Block((), 4, 10.0)], {(): [(0.0, 4)]})
    assert [span.end for span in spans] == [20, 20]
