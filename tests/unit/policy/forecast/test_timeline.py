"""The arithmetic behind a preference, on cases that can be worked out by hand."""

import heapq
from collections import Counter
from math import inf

import pytest

from dask_hpa.model.reading import Running, Stage, TaskKind, Worker
from dask_hpa.policy import History, Rules, Snapshot
from dask_hpa.policy.demand.routes import pools_of, route_of
from dask_hpa.policy.demand.tasks import Block, Demand, add_stages, count_demand
from dask_hpa.policy.forecast.arrivals import Arrivals, follow_arrivals
from dask_hpa.policy.forecast.capacity import capacity_of
from dask_hpa.policy.forecast.prices import Prices
from dask_hpa.policy.forecast.timeline import Span, forecast
from dask_hpa.policy.observe.join import observe
from tests.unit.world import GPU, START, group, pending, pod, reading, workers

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


def view_of(of, joined=None):
    seen = reading([], workers(of, stop=joined))
    return observe(Snapshot((of,), seen, START, unbroken_since=START), History(), Rules(), START)[1][0]


def blocks(kind, ages=(), stages=()):
    running = [Worker("w", "", 1, running=(Running(0, 1, age),)) for age in ages]
    views = [view_of(group(pods=1, startup=30)), view_of(group(pods=1, startup=200, resources=GPU))]
    seen = reading([kind], running, stages=stages)
    add_stages(found := count_demand(seen, views, [])[1], seen, views)
    return found


@pytest.mark.parametrize(
    ("kind", "ages", "seconds"),
    [
        (TaskKind({}, 1), [], 20),
        (TaskKind(GPU, 1), [], 100),
        (TaskKind({}, 1), [5, 40], 80),
        (TaskKind({}, 1, 0.2), [], 0.2),
        (TaskKind({}, 1, 2.0, 9.0), [], 9),
        (TaskKind({}, 1, 2.0), [1, 1, 90], 2),
        (TaskKind({}, 1, 2.0), [6, 7, 90], 12),
    ],
)
def test_a_tasks_length_comes_from_its_average_its_peers_or_the_start_up(kind, ages, seconds):
    assert blocks(kind, ages)[0].seconds == seconds


def test_a_running_task_has_its_rest_to_go_or_half_its_age():
    assert blocks(TaskKind({}, 0, 30.0), [10, 10, 80])[0].running == {20: 2, 40: 1}


def test_stages_get_their_parents_depth_and_a_guessed_length():
    stages = (
        Stage(4, behind=(0,)),
        Stage(4, GPU, after=(0,)),
        Stage(40, {}, 0.5, after=(1,), chained=True),
    )
    figures = [(b.tasks, b.seconds, b.parents, b.depth) for b in blocks(TaskKind({}, 6, 1.0), [0, 0], stages)]
    assert figures[1:] == [(4, 4, (0,), 1), (4, 100, (1,), 2), (8, 2.5, (2,), 3)]


def test_capacity_is_the_slots_that_are_free_busy_starting_and_yet_to_be_made():
    pods = [pod("cpu-0", 60), pod("cpu-1", 60), pending("new", START - 20), pending("late", START - 100)]
    cpu = group(pods=pods, replicas=5, threads=4, high=9)
    demand = Demand((), [Block((), 0, 1.0, Counter({5.0: 3, 9.0: 3}))])
    capacity = capacity_of(route_of(demand, pools_of([view_of(cpu, 2)], [])), 0.5)
    assert sorted(capacity.slots) == [(5, 1), (9, 3), (10, 2), (40, 2), (60, 2)]
    assert (capacity.present, capacity.spare, capacity.delay) == (10, 26, 67.5)


TERMS = Prices(wait_worth=1.0, delay=30.0, start_cost=40.0, period=10.0, most=8)


@pytest.mark.parametrize(
    ("work", "width", "warm", "cost"),
    [(80, 8, 0, 8 * 50 + 160), (80, 8, 4, 8 * 20), (1180, 8, 2, 8 * 170 + 240), (10, 0, 0, 40 + 40)],
)
def test_a_job_costs_its_wait_and_the_starts_that_pay(work, width, warm, cost):
    assert TERMS.job_cost(work, width, warm) == cost


def after(gaps, level=1, work=300.0, prices=TERMS):
    """Jobs of 10 s, after each of these gaps. The last one ends at time 0."""
    arrivals, now = Arrivals(), -sum(gaps) - 10 * len(gaps)
    for gap in gaps:
        arrivals = follow_arrivals(arrivals, level, (work, level), prices, now + gap)
        now += gap + 10
        arrivals = follow_arrivals(arrivals, 0, (0, 0), prices, now)
    return arrivals.bands


@pytest.mark.parametrize(
    ("level", "edges"), [(1, [1]), (2, [1, 2]), (3, [1, 2]), (4, [1, 2, 4]), (7, [1, 2, 4, 8])]
)
def test_a_job_counts_for_the_bands_of_which_it_fills_more_than_half(level, edges):
    assert [band.pods for band in after([0], level)] == edges


def test_a_warm_pod_is_worth_the_wait_and_the_start_that_it_saves():
    assert [band.returns[0].worth for band in after([0, 20], 4, 1200.0)] == [70, 70, 70]


@pytest.mark.parametrize(
    ("gaps", "kept", "starts"),
    [
        ([20], 30, False),
        ([60], 0, False),
        ([20, 20, 20], 30, True),
        ([20, 999, 999], 0, False),
        ([8, 8, 8, 65], 15, True),
    ],
)
def test_the_wait_is_the_one_that_would_have_gained_most(gaps, kept, starts):
    (band,) = after([0, *gaps])
    assert (band.until, band.starts) == (kept, starts)


@pytest.mark.parametrize(
    ("gaps", "expected"),
    [
        ([590, 590], None),
        ([590, 590, 590], (590, 595)),
        ([590, 594, 598], (590, 605)),
        ([590, 590, 590, 100], (590, 595)),
        ([590, 590, 590, 100, 200, 300], None),
        ([590, 690, 790], None),
        ([590, 590, 590, 900, 900], None),
        ([20, 20, 20], None),
    ],
)
def test_a_job_is_expected_only_if_most_came_at_one_interval_and_misses_cost_little(gaps, expected):
    assert after([0, *gaps])[0].expected == expected


def test_a_stage_is_not_forecast_to_start_before_its_inputs_or_its_slots_are_there():
    def end(tasks, slots):
        first, second = Block((("GPU", 1),), 1, 100.0), Block((), tasks, 10.0, parents=(0,), depth=1)
        return forecast([first, second], {(("GPU", 1),): [(0.0, 1)], (): slots})[1].end

    assert [end(tasks, [(0.0, 1), (50.0, 1)]) for tasks in (4, 20)] == [120, 205]
    assert end(2, [(0.0, 1), (105.0, 1), (500.0, 1)]) == 115


def test_a_block_ends_no_sooner_than_its_running_tasks():
    assert forecast([Block((), 1, 10.0, Counter({70.0: 1}))], {(): [(0.0, 1)]})[0].end == 70


def test_a_chain_is_never_taken_for_more_chains_than_it_has_tasks():
    stage = Stage(2, {}, 5.0, behind=(0,), chained=True)
    assert blocks(TaskKind({}, 9, 1.0), stages=(stage,))[1].tasks == 2


@pytest.mark.parametrize(("inputs", "guess"), [(0.01, 2), (600.0, 20)])
def test_the_guess_for_an_unknown_stage_is_bounded_both_ways(inputs, guess):
    assert blocks(TaskKind({}, 1, inputs), stages=(Stage(1, behind=(0,)),))[1].seconds == guess


def test_idle_slots_are_free_at_once_and_a_blocked_pod_brings_none():
    cpu = group(pods=[pod("cpu-0"), pending("stuck", START - 999), pending("new", START - 2)])
    capacity = capacity_of(route_of(Demand(()), pools_of([view_of(cpu, 1)], [])), 1.0)
    assert sorted(capacity.slots) == [(0, 1), (3, 1)]


def test_the_bands_end_at_the_maximum():
    assert [band.pods for band in after([0], 99, prices=TERMS._replace(most=6))] == [1, 2, 4, 6]


def test_a_job_wider_than_the_maximum_is_priced_as_one_of_that_width():
    assert TERMS.job_cost(8000, 99, 0) == TERMS.job_cost(8000, 8, 0)
    assert [TERMS.second_worth(width) for width in (0, 99)] == [1, 8]


def test_no_pod_waits_for_a_job_for_more_than_an_hour():
    (band,) = after([0, *[3500] * 9], prices=TERMS._replace(delay=9000.0, start_cost=9000.0))
    assert band.until == 3600


def test_an_unchanged_history_of_jobs_is_not_stored_again():
    first = follow_arrivals(Arrivals(), 1, (9, 1), TERMS, 0)
    assert follow_arrivals(first, 1, (9, 1), TERMS, 50) is first


def test_a_pause_that_was_too_long_to_bridge_costs_only_the_wait():
    (band,) = after([0, 20, 20, 20, 20, 9999])
    assert band.until == 30


def test_slots_that_a_stage_does_not_need_stay_free_for_the_next():
    spans = forecast([Block((), 1, 20.0), Block((), 4, 10.0)], {(): [(0.0, 4)]})
    assert [span.end for span in spans] == [20, 20]


def test_the_span_in_which_a_job_is_expected_allows_for_those_that_were_left_out():
    """Three of five came within 4 s. Each side gets a third of that, and the late one some slack."""
    expected = after([0, 586, 590, 590, 594, 598], work=3000.0)[0].expected
    assert expected == pytest.approx((585, 597.7), abs=0.1)
