"""The number follows what workers can really do."""

import pytest
from msgspec.structs import replace

from dask_hpa.model.cluster import Crash
from dask_hpa.model.reading import Running, TaskKind, Worker
from dask_hpa.model.status import Activity
from dask_hpa.reasons import Cause
from tests.unit.world import (
    GPU,
    World,
    causes,
    decide,
    group,
    pending,
    pod,
    reading,
    settle,
    worker,
    workers,
)

STALLED = {
    Cause.WORKER_PAUSED: {"status": "paused"},
    Cause.WORKER_RETIRING: {"status": "closing_gracefully"},
    Cause.CANCELLED_TASK: {"cancelled": 1},
}


@pytest.mark.parametrize("cause", STALLED)
def test_a_worker_that_takes_no_task_is_no_capacity_and_keeps_no_pod(cause):
    cpu = group(pods=1)
    crew = workers(cpu, **STALLED[cause])
    waiting = decide(cpu, [TaskKind(unstarted=1, seconds=0.1)], crew)
    assert (waiting.wanted, cause in causes(waiting), Cause.LONG_TASK in causes(waiting)) == (2, True, False)
    assert decide(cpu, [], crew).wanted == 0


def test_one_cancelled_task_stalls_one_thread_or_the_only_gpu():
    cpu, gpu = group(pods=1, threads=4), group(pods=1, threads=4, resources=GPU)
    assert decide(cpu, [TaskKind(unstarted=3)], workers(cpu, cancelled=1)).wanted == 1
    assert decide(cpu, [TaskKind(unstarted=4)], workers(cpu, cancelled=1)).wanted == 2
    assert decide(gpu, [TaskKind(GPU, unstarted=1)], workers(gpu, cancelled=1)).wanted == 2


def test_a_task_that_runs_on_a_paused_worker_buys_no_pod():
    cpu = group(pods=1)
    decision = decide(cpu, [TaskKind(seconds=900)], workers(cpu, status="paused", tasks=1))
    assert (decision.wanted, decision.pods[0].activity) == (1, Activity.LONG_TASK)


def test_a_paused_fixed_group_passes_its_work_on():
    fixed, cpu = group("fixed", 1, hpas=()), group(low=0)
    assert decide([fixed, cpu], [TaskKind(unstarted=1)], workers(fixed, status="paused"))[1].wanted == 1


@pytest.mark.parametrize("state", [{"status": "paused", "keys": 1}, {"cancelled": 1}])
def test_a_shrink_takes_the_stalled_pod_first(state):
    cpu = group(pods=[pod("healthy"), pod("stalled")])
    decision = settle(cpu, reading([], [worker(cpu, 0), worker(cpu, 1, **state)]))
    assert decision.served <= 1
    assert [each.name for each in decision.pods if each.cost] == ["stalled"]


def test_one_gpu_worker_outside_any_group_counts_for_one_slot():
    gpu, outsider = group("gpu", low=0, resources=GPU), Worker("x", "10.9.9.9", 1, resources=GPU)
    assert decide(gpu, [TaskKind(GPU, unstarted=50)], [outsider]).wanted == 49
    assert decide(gpu, [TaskKind(unstarted=50)], [replace(outsider, resources={})]).wanted == 49


@pytest.mark.parametrize("make", [pending, pod], ids=["init", "main"])
def test_a_crash_loop_is_a_fault_and_its_work_moves_on(make):
    first = group("first", [make("crashing", crash=Crash("setup", "3 restarts"))], priority=1)
    crashing, fallback = decide([first, group(low=0)], [TaskKind(unstarted=1)])
    assert (causes(crashing), fallback.wanted) == ([Cause.CRASH_LOOP], 1)
    assert "kubectl logs crashing -c setup --previous" in crashing.reasons[0].cure


def test_an_unmapped_worker_that_may_be_in_one_of_our_pods_is_not_counted_beside_it():
    unjoined, stray = group(pods=1, high=9), Worker("stray", "10.9.9.9", 1)
    world, seen = World(), reading([TaskKind({}, 4, 100.0)], [stray])
    assert world.see(unjoined, seen).wanted == 3
    assert world.see(unjoined, seen, 400).wanted == 4


@pytest.mark.parametrize(("silent", "pods"), [(59, 3), (60, 4)])
def test_an_unmapped_worker_that_has_fallen_silent_is_no_capacity(silent, pods):
    stray = Worker("stray", "10.9.9.9", 1, silent=silent)
    assert decide(group(low=0), [TaskKind({}, 4, 100.0)], [stray]).wanted == pods


@pytest.mark.parametrize(("silent", "held"), [(8, False), (9, True)])
def test_a_task_goes_on_ageing_while_its_worker_is_silent(silent, held):
    cpu = group(pods=1)
    decision = decide(cpu, [TaskKind({}, 0, 1.0)], workers(cpu, tasks=1, age=1.0, silent=silent))
    assert (Cause.LONG_TASK in causes(decision)) == held


@pytest.mark.parametrize(
    ("length", "short_at", "long_at"), [(None, 4.9, 5), (1.0, 4.9, 5), (4.0, 7.9, 8), (29.0, 29.9, 30)]
)
def test_a_task_turns_long_when_it_is_old_or_overdue(length, short_at, long_at):
    cpu = group(pods=1)
    seen = [
        decide(cpu, [TaskKind({}, 0, length)], workers(cpu, tasks=1, age=age)) for age in (short_at, long_at)
    ]
    assert [Cause.LONG_TASK in causes(decision) for decision in seen] == [False, True]


def test_a_pod_with_one_paused_process_of_two_is_half_a_pod():
    cpu = group(pods=1, processes=2)
    seen = [worker(cpu, 0, name="cpu-p0-0", status="paused"), worker(cpu, 0, name="cpu-p0-1")]
    assert [decide(cpu, [TaskKind({}, tasks, 100.0)], seen).wanted for tasks in (1, 3)] == [1, 2]


@pytest.mark.parametrize(("unmapped", "pods"), [(1, 4), (2, 3)])
def test_workers_of_no_group_count_for_their_free_slots_only(unmapped, pods):
    others = [Worker(f"laptop-{n}", "elsewhere", 2, running=(Running(0, 1, 40.0),)) for n in range(unmapped)]
    assert decide(group(low=0), [TaskKind({}, 5, 100.0)], others).wanted == pods


@pytest.mark.parametrize(("resources", "pods"), [({}, 2), (GPU, 3)])
def test_without_the_probe_an_unmapped_worker_counts_only_if_it_has_no_resources(resources, pods):
    other = Worker("laptop", "elsewhere", 1, resources=resources)
    assert decide(group(low=0), [TaskKind({}, 3, 100.0)], [other], source="stock").wanted == pods
