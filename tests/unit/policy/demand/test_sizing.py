"""How many pods the work and the data need."""

import pytest
from msgspec.structs import replace

from dask_hpa.model.cluster import PodShape, Problem
from dask_hpa.model.reading import Running, TaskKind, Worker
from dask_hpa.reasons import Cause
from tests.unit.world import (
    GIB,
    GPU,
    START,
    World,
    causes,
    decide,
    group,
    pending,
    pod,
    reading,
    wanted,
    with_hpa,
    worker,
    workers,
)

HOUR = 3600.0


def test_gpu_tasks_raise_the_gpu_group_and_no_other():
    cpu, gpu = group("cpu", 1), group("gpu", low=0, resources=GPU)
    assert wanted([cpu, gpu], [TaskKind(GPU, 4)], workers(cpu)) == [0, 4]


def test_tasks_piled_on_one_gpu_worker_are_all_demand():
    gpu = group("gpu", 1, threads=8, resources=GPU)
    assert decide(gpu, [TaskKind(GPU, 7, 60)], workers(gpu, tasks=1, unstarted=7)).wanted == 8


def test_an_empty_group_is_sized_in_one_step():
    decision = decide(group(low=0, high=300, threads=4), [TaskKind({}, 1000)])
    assert (decision.wanted, decision.cross_zero_to) == (250, 250)


def test_demand_climbs_with_the_age_of_unfinished_tasks():
    cpu = group(pods=1, target_duration=600)
    sizes = [
        decide(cpu, [TaskKind({}, 19)], workers(cpu, tasks=1, age=age)).wanted for age in (1, 30, 100, 300)
    ]
    assert sizes == [2, 3, 8, 20]


@pytest.mark.parametrize("prefer", [None, "balance"])
def test_the_shortest_task_wakes_the_largest_pod(prefer):
    cpu = group(low=0, threads=64, target_duration=3600, prefer=prefer)
    assert decide(cpu, [TaskKind({}, 1, 0.0)]).cross_zero_to == 1


def test_never_more_slots_than_tasks():
    assert decide(group(low=0), [TaskKind({}, 3, HOUR)]).wanted == 3


def test_each_group_aims_for_its_own_duration():
    batch = group("batch", low=0, resources={"BATCH": 1}, target_duration=600)
    quick = group("quick", low=0, resources={"QUICK": 1}, target_duration=30)
    kinds = [TaskKind({"BATCH": 1}, 120, 10), TaskKind({"QUICK": 1}, 120, 10)]
    assert wanted([batch, quick], kinds) == [2, 40]


def test_memory_pressure_grows_only_its_group_and_by_a_bounded_amount():
    cpu, big = group("cpu", low=0), group("big", 2, memory=100 * GIB)
    assert wanted([cpu, big], [], workers(big, keys=9, bytes=85 * GIB)) == [0, 3]
    assert wanted([cpu, big], [], workers(big, keys=9, bytes=5000 * GIB)) == [0, 4]


def test_a_running_shuffle_buys_no_pods_and_the_minimum_prewarms():
    cpu = group(pods=4, low=4)
    decision = decide(cpu, [], [worker(cpu, 0, shuffle=True, pinned=500), *workers(cpu, 1)])
    assert decision.wanted == 1
    assert {Cause.SHUFFLE, Cause.AT_MINIMUM} <= set(causes(decision))


def test_one_extra_long_task_gets_a_pod_or_the_tolerance_is_named():
    cpu = group(pods=20, startup=120)
    state = [TaskKind({}, 1, HOUR)], workers(cpu, tasks=1, age=100)
    assert decide(cpu, *state).served == 21
    assert Cause.TOLERANCE not in causes(decide(cpu, *state))
    assert Cause.TOLERANCE in causes(decide(with_hpa(cpu, up_tolerance=0.1), *state))


def test_held_data_keeps_a_pod():
    cpu = group(pods=5, low=0)
    decision = decide(cpu, [], workers(cpu, keys=1, bytes=100))
    assert (decision.wanted, causes(decision)[0]) == (1, Cause.DATA)


@pytest.mark.parametrize(
    ("shape", "need", "pods"),
    [
        ({"threads": 4, "processes": 2}, {}, 3),
        ({"threads": 8, "processes": 2, "resources": GPU}, GPU, 12),
        ({"threads": 8, "resources": GPU}, {"GPU": 0.25}, 6),
        ({"threads": 8, "resources": {"MEM": 0.3}}, {"MEM": 0.1}, 8),
        ({"threads": 8, "resources": {"GPU": 4, "MEM": 10}}, {"GPU": 1, "MEM": 4}, 12),
    ],
)
def test_a_pods_slots_are_bound_by_its_scarcest_resource(shape, need, pods):
    assert decide(group(low=0, **shape), [TaskKind(need, 24, HOUR)]).wanted == pods


def test_short_tasks_share_slots_and_a_long_one_does_not_inflate_them():
    assert decide(group(low=0), [TaskKind({}, 100, 0.1), TaskKind({}, 1, HOUR)]).wanted == 3


def test_fixed_groups_and_unmapped_workers_are_capacity():
    cpu, fixed = group("cpu", low=0), group("fixed", 2, low=2, high=2)
    present = [*workers(fixed), Worker("laptop", "192.0.2.1", 3)]
    assert wanted([cpu, fixed], [TaskKind({}, 10, HOUR)], present) == [5, 2]


def test_work_spills_at_the_maximum_and_onto_scarce_resources_only_by_choice():
    spot, plain = group("a-spot", low=0, high=4), group("b-plain", low=0, high=3)
    work = [TaskKind({}, 10, HOUR)]
    assert wanted([spot, plain, group("gpu", low=0, resources=GPU)], work) == [7, 3, 0]
    assert wanted([spot, plain, group("gpu", low=0, resources=GPU, priority=-1)], work) == [4, 3, 3]


def test_a_higher_priority_is_used_first():
    assert wanted([group("a", low=0), group("b", low=0, priority=1)], [TaskKind({}, 3, HOUR)]) == [0, 3]


def test_plain_work_takes_gpus_only_when_nothing_else_can_run_it():
    gpu, fixed = group("gpu", low=0, resources=GPU), group("cpu", 1, high=1)
    assert wanted([gpu], [TaskKind({}, 3, HOUR)]) == [3]
    assert wanted([gpu, fixed], [TaskKind({}, 3, HOUR)], workers(fixed)) == [0, 3]


def test_the_shape_with_the_fewest_homes_is_placed_first():
    cpu, gpu = group("cpu", low=0), group("gpu", 2, low=2, high=2, resources=GPU)
    assert wanted([cpu, gpu], [TaskKind({}, 2, HOUR), TaskKind(GPU, 2, HOUR)], workers(gpu)) == [2, 2]


def test_short_plain_tasks_on_gpu_pods_are_charged_to_the_cheaper_group_and_long_ones_stay():
    cpu, gpu = group("cpu", low=0), group("gpu", 2, resources=GPU)
    assert wanted([cpu, gpu], [TaskKind({}, 0, 10)], workers(gpu, tasks=1, age=1)) == [2, 0]
    assert wanted([cpu, gpu], [TaskKind({}, 0, HOUR)], workers(gpu, tasks=1, age=1)) == [0, 2]


def test_blocked_pods_stay_requested_while_their_work_moves_on():
    stuck = [pending(f"s{n}", START - 999, unschedulable="no spot nodes") for n in range(4)]
    spot, plain = group("a-spot", stuck, high=4), group("b-plain", low=0)
    first, second = decide([spot, plain], [TaskKind({}, 4, HOUR)])
    assert (first.wanted, second.wanted, causes(first)[0]) == (4, 4, Cause.UNSCHEDULABLE)
    starting = group("a-spot", [pending(f"s{n}") for n in range(4)], high=4)
    assert wanted([starting, plain], [TaskKind({}, 4, HOUR)]) == [4, 0]


def test_work_that_fits_no_group_is_reported_and_buys_nothing():
    decision = decide(group(low=0), [TaskKind({"TPU": 2}, 7)])
    assert decision.wanted == 0
    assert "TPU=2, needed by 7 tasks" in decision.reasons[0].message


def test_pods_that_would_arrive_too_late_are_not_bought_unless_the_backlog_is_refilled():
    cpu, world = group(pods=2, startup=240), World()
    seen = reading([TaskKind({}, 100, 1)], workers(cpu, tasks=1))
    first = world.see(cpu, seen)
    assert (first.wanted, causes(first)) == (2, [Cause.TOO_LATE])
    assert world.see(cpu, seen, after=241).wanted == 22


def test_start_up_is_measured_from_creation_to_joining():
    world = World()
    world.see(group(pods=[pending("new", START + 1)]), reading())
    cpu = group(pods=[pod("new", created=START + 1)])
    assert world.see(cpu, reading([], workers(cpu)), after=90).startup == 90


def test_an_unknown_shape_starts_one_pod_and_is_then_remembered():
    world, work = World(), [TaskKind({}, 64, HOUR)]
    assert world.see(group(low=0, threads=None), reading(work)).wanted == 1
    one = group(pods=1, low=0, threads=None)
    assert world.see(one, reading(work, workers(one, threads=16))).wanted == 4
    assert world.see(group(low=0, threads=None), reading(work)).wanted == 4


def test_an_annotation_overrides_what_workers_report():
    cpu = group(pods=1, shape=PodShape(1, 2), stated=("threads",))
    assert decide(cpu, [TaskKind({}, 8, HOUR)], workers(cpu, threads=8)).wanted == 4


def test_a_trickle_of_short_tasks_over_many_workers_is_no_floor():
    cpu = group(pods=10, threads=16)
    assert decide(cpu, [TaskKind({}, 0, 0.5)], workers(cpu, tasks=1, age=0.2)).wanted == 1


@pytest.mark.parametrize(
    "state",
    [{"running": (Running(0, 1, 31.0),)}, {"seceded": 1}, {"actors": 1}, {"shuffle": True}, {"pinned": 1}],
)
def test_long_and_pinned_work_keeps_its_pods(state):
    cpu = group(pods=10, threads=16)
    assert decide(cpu, [TaskKind({}, 0, 0.5)], [*workers(cpu, 0, 3, **state), *workers(cpu, 3)]).wanted == 3


def test_a_draining_pods_running_task_is_no_demand_but_its_only_copy_wakes_the_group():
    cpu = group(pods=[pod("last", terminating=True)], low=0)
    kinds = [TaskKind({}, 0, HOUR)]
    assert decide(cpu, kinds, workers(cpu, tasks=1, keys=1)).cross_zero_to is None
    assert decide(cpu, kinds, workers(cpu, keys=1, sole_keys=1, bytes=9)).cross_zero_to == 1
    assert decide(cpu, [TaskKind({}, 2, HOUR)], workers(cpu, unstarted=2)).cross_zero_to == 2


def test_data_on_gpu_pods_is_charged_to_a_cheaper_group_unless_it_lives_on_the_device():
    cpu, gpu = group("cpu", 1), group("gpu", 1, low=0, resources=GPU)
    present = [*workers(cpu), *workers(gpu, keys=1, bytes=100)]
    assert wanted([cpu, gpu], [], present) == [1, 0]
    assert wanted([cpu, gpu], [], present, device_data=True) == [0, 1]


def test_an_empty_cheaper_group_is_woken_for_data_only_after_a_window_of_idleness():
    cpu, gpu, world = group("cpu", low=0), group("gpu", 1, low=0, resources=GPU), World()
    seen = reading([], workers(gpu, keys=1, bytes=100))
    assert [each.wanted for each in world.see([cpu, gpu], seen)] == [0, 1]
    assert [each.wanted for each in world.see([cpu, gpu], seen, after=60)] == [1, 0]


def test_a_wrong_setting_holds_only_its_group():
    broken, sound = (
        group("a", 2, problem=Problem("dask-hpa/threads='x' is wrong", "mend it")),
        group("b", low=0),
    )
    first, second = decide([broken, sound], [TaskKind({}, 5, HOUR)], workers(broken))
    assert (first.served, first.error, second.served) == (None, "; ".join(broken.problem), 3)


def test_a_stock_scheduler_sizes_unrestricted_work_and_holds_groups_with_resources():
    cpu, gpu = group("cpu", 1), group("gpu", 1, resources=GPU)
    present = [worker(cpu, 0, tasks=1, unstarted=3), worker(gpu, 0, tasks=1, unstarted=100)]
    first, second = decide([cpu, gpu], [TaskKind({}, 103, HOUR)], present, source="stock")
    assert (first.served, second.served, causes(second)[0]) == (4, None, Cause.NEEDS_PROBE)


def test_a_stock_schedulers_unassignable_tasks_wake_a_group_once():
    world, empty, one = World(), group(low=0), group(pods=1, low=0)
    waiting = reading(source="stock", unplaced=8)
    assert world.see(empty, waiting).wanted == 8
    assert world.see(one, replace(waiting, workers=tuple(workers(one)))).wanted == 0
    assert world.see(empty, waiting).wanted == 0


def test_tasks_that_run_between_two_readings_keep_a_pod_of_the_cheapest_group_that_has_one():
    cpu, gpu, world = (
        group("cpu", 1, low=0, window=10),
        group("gpu", 1, low=0, window=10, resources=GPU),
        World(),
    )

    def sleeps(finished):
        seen = reading([], [*workers(cpu), *workers(gpu)], finished=finished)
        return [
            decision.wanted == 0 and decision.window_ends <= world.now
            for decision in world.see([cpu, gpu], seen)
        ]

    stream = [sleeps(1 + second // 2) for second in range(60)]
    assert (any(cpu for cpu, _ in stream), stream[-1][1]) == (False, True)
    assert [sleeps(30) for _ in range(30)][-1] == [True, True]


@pytest.mark.parametrize("prefer", [None, "balance"])
@pytest.mark.parametrize("frozen", ["observe", "paused"])
def test_a_frozen_group_reports_the_size_it_would_be_given_and_takes_no_work_from_others(frozen, prefer):
    first, second = group("a", 1, high=8, prefer=prefer, **{frozen: True}), group("b", low=0, prefer=prefer)
    held, other = decide([first, second], [TaskKind({}, 19, HOUR)], workers(first, tasks=1))
    assert (held.wanted, held.served, held.cross_zero_to, other.wanted) == (8, 1, None, 19)


def test_an_observed_group_at_zero_reports_its_size_and_is_not_woken():
    decision = decide(group(low=0, observe=True, prefer="balance"), [TaskKind({}, 5, HOUR)])
    assert (decision.wanted, decision.served, decision.cross_zero_to) == (5, 0, None)


@pytest.mark.parametrize(("tasks_move", "pods"), [(True, [10, 1]), (False, [3, 1])])
def test_no_pod_is_bought_for_tasks_that_cannot_leave_the_worker_they_were_sent_to(tasks_move, pods):
    cpu, gpu = group("cpu", 1), group("gpu", low=0, resources=GPU)
    kinds, crew = [TaskKind(GPU, 1, HOUR), TaskKind({}, 9, HOUR)], workers(cpu, tasks=1, kind=1, unstarted=7)
    assert wanted([cpu, gpu], kinds, crew, tasks_move=tasks_move) == pods


def test_a_pod_has_no_more_slots_than_threads_and_no_number_passes_what_kubernetes_takes():
    gpus = group(pods=1, resources={"GPU": 8.0}, threads=2)
    assert wanted([gpus], [TaskKind(GPU, 6, 600.0)]) == [3]
    assert wanted([group(pods=1)], [TaskKind({}, 10**9, 600.0)]) == [100_000]


@pytest.mark.parametrize(
    ("fixed", "priority", "pods"),
    [(1, None, 0), (1, 0, 4), (0, None, 5)],
    ids=["kept off", "by its priority", "the only one"],
)
def test_plain_tasks_start_gpu_pods_only_by_priority_or_if_no_other_pod_can_come(fixed, priority, pods):
    cpu, gpu = group(pods=fixed, hpas=()), group("gpu", low=0, resources=GPU, priority=priority)
    assert wanted([cpu, gpu], [TaskKind({}, 5, 600.0)])[1] == pods


def test_work_does_not_spill_to_a_gpu_group_that_declares_no_resource():
    gpu = group("gpu", low=0)
    gpu = replace(gpu, shape=replace(gpu.shape, accelerated=True))
    assert wanted([group(low=0, high=2), gpu], [TaskKind({}, 5, 600.0)]) == [5, 0]


def test_of_two_plain_groups_the_one_with_less_memory_for_each_thread_comes_first():
    wide, tall = group("z", low=0, threads=8, memory=8 * GIB), group("a", low=0, memory=4 * GIB)
    assert wanted([wide, tall], [TaskKind({}, 8, 600.0)]) == [1, 0]


def test_a_group_that_was_set_to_zero_gets_no_work_that_another_could_run():
    assert wanted([group("a"), group("b", low=0)], [TaskKind({}, 3, 600.0)]) == [0, 3]


def test_an_unmapped_worker_that_is_paused_is_no_capacity():
    strays = [Worker("stray", "", 4, status="paused")]
    assert wanted([group(low=0)], [TaskKind({}, 4, 600.0)], strays) == [4]


def test_without_the_probe_one_pod_finds_out_whether_waiting_tasks_need_a_gpu():
    assert wanted([group(low=0), group("gpu", low=0, resources=GPU)], source="stock", unplaced=90) == [
        1,
        None,
    ]


def test_a_need_of_zero_limits_no_slot():
    assert wanted([group(low=0, threads=4)], [TaskKind({"GPU": 0.0}, 8, 100.0)]) == [2]


def test_a_fixed_plain_group_keeps_only_plain_tasks_off_gpus():
    fixed = group("fixed", 1, hpas=(), resources={"licence": 1.0})
    gpu = group("gpu", low=0, resources=GPU | {"licence": 1.0})
    assert wanted([fixed, gpu], [TaskKind({"licence": 1.0}, 3, 100.0)], workers(fixed))[1] == 2


def test_a_fixed_gpu_group_does_not_keep_plain_tasks_from_another():
    fixed, gpu = group("fixed", 1, hpas=(), resources=GPU), group("gpu", low=0, resources=GPU)
    assert wanted([fixed, gpu], [TaskKind({}, 3, 100.0)], workers(fixed))[1] == 2


def test_work_that_waits_for_blocked_pods_is_not_charged_to_their_group_twice():
    cpu = group(low=0, replicas=2, create_failure="exceeded quota: team")
    assert wanted([cpu], [TaskKind({}, 3, 100.0)]) == [3]


def test_a_stalled_pod_is_not_wanted_for_another_groups_tasks():
    cpu, gpu = group(pods=1), group("gpu", low=0, resources=GPU)
    assert wanted([cpu, gpu], [TaskKind(GPU, 1, 100.0)], workers(cpu, status="paused")) == [0, 1]


def test_brief_tasks_keep_a_pod_of_a_dearer_group_if_only_that_has_one():
    cpu, gpu = group(low=0), group("gpu", 1, low=0, resources=GPU)
    assert wanted([cpu, gpu], [], workers(gpu), finished=7) == [0, 1]


@pytest.mark.parametrize(("tasks", "pods"), [(90, 4), (290, 41), (1000, 183)])
def test_new_pods_are_bought_only_for_the_tasks_that_will_be_left_when_they_join(tasks, pods):
    cpu = group(pods=4, high=999, startup=30)
    long = [worker(cpu, 0, tasks=1, kind=1, age=40)]
    kinds = [TaskKind({}, tasks, 1.0), TaskKind({}, 0, 3600.0)]
    assert wanted([cpu], kinds, [*long, *workers(cpu, 1)]) == [pods]


def test_a_task_on_a_worker_that_is_leaving_needs_no_other_slot():
    cpu = group(pods=2)
    crew = [worker(cpu, 0, tasks=1, status="closing_gracefully"), worker(cpu, 1, tasks=1)]
    assert decide(cpu, [TaskKind({}, 0, 20.0)], crew).shares[0].running == 1


def test_long_tasks_on_unmapped_workers_of_two_shapes_are_each_counted_once():
    crew = [Worker(f"laptop-{n}", "", n, running=(Running(0, 1, 40.0),) * (n == 1)) for n in (1, 2)]
    assert wanted([group(low=0)], [TaskKind({}, 3, 100.0)], crew) == [1]


def test_tasks_that_cannot_leave_their_worker_are_taken_from_the_kind_that_it_runs():
    cpu = group(pods=1, high=99)
    kinds = [TaskKind({}, 5, 100.0), TaskKind({}, 5, 20.0)]
    decision = decide(cpu, kinds, workers(cpu, tasks=1, kind=1, unstarted=7), tasks_move=False)
    assert (decision.shares[0].unstarted, decision.wanted) == (3, 4)
