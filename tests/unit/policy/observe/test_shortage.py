"""Work moves on from a group that gets no nodes, and idle pods give way under a quota."""

import pytest
from msgspec.structs import replace

from dask_hpa import names
from dask_hpa.model.reading import TaskKind
from dask_hpa.policy.observe.startup import Shortage
from dask_hpa.reasons import Cause
from tests.unit.world import (
    GPU,
    START,
    World,
    causes,
    group,
    patched,
    pending,
    pod,
    reading,
    with_hpa,
    worker,
    workers,
)

TASKS = [TaskKind({}, 3, 100.0)]
GPU_TASK = [TaskKind(GPU, 1, 100.0)]
FULL = 'pods "gpu-1" is forbidden: exceeded quota: team, requested: {}, used: pods=3, limited: pods=3'
preferences = pytest.mark.parametrize("prefer", [None, "balance"])


def spot(created, placed=(), prefer=None, **fields):
    homeless = [
        pending(f"spot-{created}-{n}", created, scheduled=False, unschedulable="0/3 nodes", **fields)
        for n in range(3 - len(placed))
    ]
    return group("spot", [*placed, *homeless], low=0, high=3, priority=10, prefer=prefer)


def fallback(world, preferred, after=1):
    prefer = preferred.settings.prefer
    return world.see([preferred, group("ondemand", low=0, high=3, prefer=prefer)], reading(TASKS), after)


@preferences
@pytest.mark.parametrize(("node_ordered", "patience"), [(False, 45), (True, 180)])
def test_work_falls_back_later_when_a_node_has_been_ordered(prefer, node_ordered, patience):
    world, preferred = World(), spot(START, prefer=prefer, node_ordered=node_ordered)
    assert [d.wanted for d in fallback(world, preferred, patience - 1)] == [3, 0]
    first, second = fallback(world, preferred)
    assert (first.wanted, second.wanted) == (3, 3)
    assert Cause.FALLBACK in causes(second)


@preferences
@pytest.mark.parametrize(("later", "falls_back"), [(3000, 3), (4000, 0)])
def test_a_shortage_is_remembered_for_an_hour(prefer, later, falls_back):
    world = World()
    fallback(world, spot(START, prefer=prefer), 50)
    world.see([group("spot", low=0), group("ondemand", low=0)], reading(), later)
    assert fallback(world, spot(world.now, prefer=prefer))[1].wanted == falls_back


@preferences
def test_the_second_job_falls_back_at_once_to_a_group_that_has_run_one(prefer):
    world = World()
    fallback(world, spot(START, prefer=prefer), 50)
    world.see([group(name, low=0, high=3, prefer=prefer) for name in ("spot", "ondemand")], reading(), 100)
    assert fallback(world, spot(world.now, prefer=prefer))[1].wanted == 3


@preferences
def test_a_pods_time_in_a_queue_is_neither_a_shortage_nor_part_of_its_start(prefer):
    world, queued = World(), [pending(f"p{n}", scheduled=False, gates=("kueue",)) for n in range(3)]

    def see(pods, after, joined=False):
        first = group("spot", pods, low=0, high=3, priority=10, prefer=prefer)
        groups = [first, group("ondemand", low=0, high=3, prefer=prefer)]
        return world.see(groups, reading(TASKS, workers(first) * joined), after)

    assert [see(queued, after)[1].wanted for after in (1, 3600)] == [0, 0]
    admitted = [replace(each, gates=(), unschedulable="0/3 nodes") for each in queued]
    assert [see(admitted, after)[1].wanted for after in (44, 1)] == [0, 3]
    assert see([pod(each.name, created=START) for each in queued], 5, joined=True)[0].startup == 50


def test_a_shortage_ends_only_when_more_pods_get_nodes_than_before():
    world, one, two = World(), pending("one"), pending("two")
    fallback(world, spot(START, [one]), 50)
    assert fallback(world, spot(world.now, [one]))[1].wanted == 2
    assert fallback(world, spot(world.now, [one, two]))[1].wanted == 0


@preferences
def test_work_goes_back_to_the_preferred_group_once_its_pods_have_joined(prefer):
    world, tasks = World(), [TaskKind({}, 500, 2.0)]
    ondemand = group("ondemand", 2, low=0, high=2, prefer=prefer)
    asleep = group("spot", low=0, high=3, priority=10, prefer=prefer)
    few = [TaskKind({}, 1, 20.0)]
    first, second = world.see([asleep, ondemand], reading(few, workers(ondemand, tasks=1)))
    assert (first.wanted, second.wanted) == (1 if prefer else 3, 2)

    joined = group("spot", 3, low=0, high=3, priority=10, prefer=prefer)
    seen = [*workers(joined), *workers(ondemand, tasks=1)]
    assert [d.wanted for d in world.see([joined, ondemand], reading(few, seen))] == [3, 0]
    assert world.see([joined, ondemand], reading(tasks, seen))[1].wanted == 2


def refused(requested="pods=1", **fields):
    return group(
        "gpu", low=0, high=1, resources=GPU, replicas=1, create_failure=FULL.format(requested), **fields
    )


def settled(cpu, gpu, seen):
    """The decisions once the pods are marked, and the last peak has passed."""
    world = World()
    for _ in range(3):
        decisions = world.see([cpu, gpu], seen, 20)
        cpu = patched(cpu, decisions[0])
    return decisions


def test_idle_pods_give_way_and_both_groups_say_so():
    cpu = group("cpu", 2, low=0, window=300)
    giver, taker = settled(cpu, refused(), reading(GPU_TASK, workers(cpu)))
    assert giver.actions.resize.replicas == 0
    assert Cause.GIVING_WAY in causes(giver)
    assert any("cpu has 2 pods (0 busy)" in reason.message for reason in taker.reasons)


@pytest.mark.parametrize(
    ("low", "first", "kept"), [(2, {}, 2), (0, {"tasks": 1, "kind": 1}, 1), (0, {"actors": 1}, 1)]
)
def test_the_minimum_and_pods_in_use_do_not_give_way(low, first, kept):
    cpu = group("cpu", 3, low=low, window=300)
    seen = reading([*GPU_TASK, TaskKind({}, 0, 1.0)], [worker(cpu, 0, **first), *workers(cpu, 1)])
    assert settled(cpu, refused(), seen)[0].actions.resize.replicas == kept


@pytest.mark.parametrize(
    ("cpu", "gpu", "tasks"),
    [
        (group("cpu", 2, window=300), refused(), []),
        (group("cpu", 2, window=300), refused("requests.nvidia.com/gpu=1"), GPU_TASK),
        (group("cpu", 2, window=300), refused(paused=True), GPU_TASK),
        (group("cpu", 2, window=300, paused=True), refused(), GPU_TASK),
        (with_hpa(group("cpu", 2, window=300), may_shrink=False), refused(), GPU_TASK),
    ],
    ids=["no work waits", "it holds no GPU", "the other is paused", "it is paused", "shrinking is disabled"],
)
def test_pods_stay_when_leaving_would_be_useless_or_unwanted(cpu, gpu, tasks):
    assert settled(cpu, gpu, reading(tasks, workers(cpu)))[0].actions.resize is None


def test_a_refused_pod_is_asked_for_again_once_when_room_has_been_freed():
    world, gpu, sizes = World(), refused(), []
    world.see([group("cpu", [pod("leaving", terminating=True)], low=0), gpu], reading(GPU_TASK))
    for _ in range(20):
        actions = world.see([group("cpu", low=0), gpu], reading(GPU_TASK))[1].actions
        assert actions.cross_zero_to is None
        if actions.resize:
            gpu = replace(gpu, replicas=actions.resize.replicas)
            sizes.append(gpu.replicas)
    assert sizes == [0, 1]


def test_giving_way_lasts_half_a_minute_beyond_the_refusal():
    world, cpu = World(), group("cpu", 2, low=0, window=300)
    world.see([cpu, refused()], reading(GPU_TASK, workers(cpu)))
    served = [cpu, group("gpu", [pending("gpu-0")], low=0, high=1, resources=GPU)]
    soon, later = (world.see(served, reading(GPU_TASK, workers(cpu)), after)[0] for after in (29, 1))
    assert [Cause.GIVING_WAY in causes(each) for each in (soon, later)] == [True, False]


def test_a_quota_that_has_let_every_pod_in_takes_none_from_a_sibling():
    cpu = group("cpu", 2, low=0, window=300)
    gpu = group("gpu", 1, low=0, high=2, resources=GPU, create_failure=FULL.format("pods=1"))
    seen = reading([TaskKind(GPU, 5, 100.0)], [*workers(cpu), *workers(gpu)])
    assert settled(cpu, gpu, seen)[0].actions.resize is None


def test_a_refused_group_with_no_work_does_not_hide_one_whose_work_waits():
    world, cpu = World(), group("cpu", 2, low=0, window=300)
    idle = group("a", replicas=1, resources={"TPU": 1}, create_failure=FULL.format("pods=1"))
    assert Cause.GIVING_WAY in causes(world.see([idle, cpu, refused()], reading(GPU_TASK, workers(cpu)))[1])


def test_no_size_is_set_when_giving_way_is_over_or_when_every_pod_is_held():
    world, cpu = World(), group("cpu", 2, low=0, window=300)
    for _ in range(3):
        giver = world.see([cpu, refused()], reading(GPU_TASK, workers(cpu)), 20)[0]
        cpu = patched(cpu, giver)
    assert giver.actions.resize.replicas == 0
    admitted = group("gpu", [pending("gpu-0", world.now)], low=0, high=1, resources=GPU)
    assert world.see([cpu, admitted], reading(GPU_TASK, workers(cpu)), 30)[0].actions.resize is None

    large = group("cpu", 2, low=0, window=300, threads=4)
    busy = reading([*GPU_TASK, TaskKind({}, 0, 100.0)], workers(large, tasks=1, kind=1))
    assert settled(large, refused(), busy)[0].actions.resize is None


def test_asking_again_waits_for_each_change_of_size():
    world, cpu, gpu, ours = World(), group("cpu", 2, low=0), refused(), {"scaled_by": names.WAKER_MANAGER}
    world.see([cpu, gpu], reading(GPU_TASK, workers(cpu)))
    sizes = []
    for _ in range(6):
        taker = world.see([group("cpu", low=0, **ours), gpu], reading(GPU_TASK))[1]
        if taker.actions.resize:
            gpu = replace(gpu, replicas=taker.actions.resize.replicas, **ours)
        sizes.append(gpu.replicas)
    assert sizes == [1, 1, 0, 0, 1, 1], "Kubernetes gets time to count each change"


def test_a_full_group_spills_to_an_equal_one_but_not_to_scarcer_resources():
    full = group("a", low=0, high=1)
    for other, pods in ({}, 2), ({"resources": {"licence": 1}}, 0), ({"resources": GPU}, 0):
        second = World().see([full, group("b", low=0, **other)], reading(TASKS))[1]
        assert (second.wanted, Cause.FALLBACK in causes(second)) == (pods, False)


def test_an_ordered_node_is_given_longer_where_start_ups_are_slow():
    world, old = World(), pod("old", 200)
    preferred = spot(START, [old], node_ordered=True)
    seen, ondemand = reading([TaskKind({}, 3, 3600.0)], workers(preferred, stop=1)), group("ondemand", low=0)
    assert [world.see([preferred, ondemand], seen, after)[1].wanted for after in (299, 1)] == [0, 2]


def test_a_shortage_that_goes_on_is_remembered_from_its_latest_sign_and_is_stored_once_a_minute():
    world, seen = World(), []
    for after in (45, 59, 1):
        fallback(world, spot(START), after)
        seen.append(world.history.groups["uid-spot"][Shortage].seen - START)
    assert seen == [45, 45, 105]


def test_of_two_accounts_of_a_shortage_the_later_one_holds():
    ours, stored = Shortage(None, START), Shortage(2, START - 100)
    assert [ours.merged(stored, saved) for saved in (START - 1, START + 1)] == [ours, stored]


def test_a_shortage_ends_when_more_pods_have_nodes_than_it_allowed():
    def blocked(world, placed, homeless, after):
        pods = [pod(f"p{n}") for n in range(placed)]
        pods += [
            pending("new", world.now - waited, scheduled=False, unschedulable="no node")
            for waited in homeless
        ]
        first = group("first", pods, low=0, priority=1)
        seen = reading([TaskKind({}, len(pods), 600.0)], workers(first, stop=placed))
        return world.see([first, group(low=0)], seen, after)[1].wanted

    world = World()
    assert blocked(world, 1, [60], 1) == 1
    blocked(world, 2, [], 1)
    assert blocked(world, 1, [0], 1) == 0
