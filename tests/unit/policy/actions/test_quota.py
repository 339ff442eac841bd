"""When a refused pod is asked for again, and which groups count as the quota's users."""

import pytest
from msgspec.structs import replace

from dask_hpa.model.reading import ClientWaits, Shrinks, TaskKind
from dask_hpa.reasons import Cause
from tests.unit.world import GPU, World, causes, group, patched, reading, with_hpa, worker, workers

QUOTA = "exceeded quota: team, requested: pods=1, used: pods=2"
DEVICES = "exceeded quota: team, requested: requests.nvidia.com/gpu=1, used: requests.nvidia.com/gpu=1"
TASKS = [TaskKind(GPU, 9, 600.0)]


def refused(failure=QUOTA, **fields):
    return group("gpu", **{"low": 0, "replicas": 2, "resources": GPU, "create_failure": failure} | fields)


def size_set_once_room_is_freed(gpu):
    world = World()
    for pods, after in (1, 1), (0, 1), (0, 2):
        decision, _ = world.see([gpu, group(pods=pods, low=0)], reading(TASKS), after)
    return decision.resize and decision.resize.replicas


@pytest.mark.parametrize(
    ("gpu", "size"),
    [
        (refused(), 1),
        (refused(replicas=1), 0),
        (refused("a webhook denied it"), None),
        (refused(low=2), None),
        (with_hpa(refused(), may_shrink=False), None),
    ],
)
def test_a_size_is_lowered_to_ask_again_only_for_a_quota_and_where_the_hpa_allows(gpu, size):
    assert size_set_once_room_is_freed(gpu) == size


@pytest.mark.parametrize(
    ("failure", "other", "gives_way"),
    [
        (QUOTA, group(pods=2), True),
        (QUOTA, group(pods=0, low=0), False),
        (QUOTA, group(pods=2, paused=True), False),
        (DEVICES, group(pods=2), False),
        (DEVICES, replace(group(pods=2), shape=replace(group().shape, accelerated=True)), True),
    ],
)
def test_only_a_group_that_uses_the_quota_gives_way(failure, other, gives_way):
    _, decision = World().see([refused(failure), other], reading(TASKS, workers(other)))
    assert (Cause.GIVING_WAY in causes(decision)) is gives_way


def test_a_group_gives_way_no_further_than_its_pods_are_marked():
    cpu = group(pods=3, window=0)
    _, decision = World().see([refused(), cpu], reading(TASKS, workers(cpu, tasks=0, actors=1)))
    assert decision.resize is None


def test_a_group_gives_way_only_with_pods_that_are_empty_and_keeps_their_lock_after_the_write():
    cpu, world = group(pods=2), World()

    def see(turn, state, after=1):
        shrinks = Shrinks({"uid-cpu-p0": state} if state else {}, {"uid-cpu": ("",)})
        crew = [worker(cpu, 0, aside=bool(state)), worker(cpu, 1)]
        seen = reading(TASKS, crew, shrinks=shrinks, waits=ClientWaits(turn))
        return world.see([refused(), cpu], seen, after)[1]

    assert [see(1, "").resize, see(2, "", after=20).resize, see(3, "emptying").resize] == [None] * 3
    cpu = patched(cpu, see(4, "empty"))
    assert see(5, "empty").resize.replicas == 1
    assert see(6, "recalled").resize is None and world.history.advice.locks == ("uid-cpu",)


def test_a_group_that_gives_way_keeps_the_pods_that_its_own_tasks_need():
    cpu, world = group(pods=3), World()
    seen = reading([*TASKS, TaskKind({}, 2, 9.0)], workers(cpu))
    for after in (1, 20, 1):
        decision = world.see([refused(), cpu], seen, after)[1]
        cpu = patched(cpu, decision)
    assert decision.resize.replicas == 2


def test_a_paused_group_is_not_resized_to_ask_again():
    assert size_set_once_room_is_freed(refused(paused=True)) is None


def test_an_observed_group_reports_what_it_would_want_and_gives_way_to_nobody():
    cpu, world = group(pods=2, observe=True), World()
    for after in (1, 100):
        decision = world.see([refused(), cpu], reading(TASKS, workers(cpu)), after)[1]
    assert (decision.served, decision.resize) == (2, None)


def test_a_groups_own_leaving_pod_is_no_room_that_another_has_freed():
    world = World()
    for pods, after in (2, 1), (1, 1), (1, 2):
        gpu = refused(pods=pods, replicas=3)
        decision, _ = world.see([gpu, group(pods=1)], reading(TASKS, workers(gpu)), after)
    assert decision.resize is None
