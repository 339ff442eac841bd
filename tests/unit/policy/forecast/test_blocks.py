"""What goes into a forecast: the lengths of tasks, and the slots that they can have."""

from collections import Counter

import pytest

from dask_hpa.model.reading import Running, Stage, TaskKind, Worker
from dask_hpa.policy import History, Rules, Snapshot
from dask_hpa.policy.demand.routes import pools_of, route_of
from dask_hpa.policy.demand.tasks import Block, Demand, add_stages, count_demand
from dask_hpa.policy.forecast.capacity import capacity_of
from dask_hpa.policy.observe.join import observe
from tests.unit.world import GPU, START, group, pending, pod, reading, workers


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
