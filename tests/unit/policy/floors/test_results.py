"""Pods for results: for their memory, and to take them from workers that leave or expire."""

import pytest
from msgspec.structs import replace

from dask_hpa.model.cluster import Lifetime
from dask_hpa.model.reading import TaskKind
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
    worker,
    workers,
)

LEAVING = {"status": "closing_gracefully", "keys": 3, "sole_keys": 3, "bytes": 100}


def test_a_big_import_leaves_less_room_for_results_and_one_workers_leak_does_not():
    cpu = group(pods=4, memory=10 * GIB)
    assert decide(cpu, [], workers(cpu, keys=1, bytes=GIB * 3 // 2)).wanted == 1
    assert decide(cpu, [], workers(cpu, keys=1, bytes=GIB * 3 // 2, overhead=4 * GIB)).wanted == 2
    assert decide(cpu, [], workers(cpu, keys=1, bytes=GIB * 3 // 2, overhead=9 * GIB)).wanted == 3
    assert decide(cpu, [], workers(cpu, keys=1, bytes=9, overhead=9 * GIB)).wanted == 1
    leak = [worker(cpu, 0, keys=1, bytes=GIB, overhead=7 * GIB), *workers(cpu, 1, keys=1, bytes=GIB)]
    assert decide(cpu, [], leak).wanted == 1


def test_without_the_probe_unexplained_memory_keeps_pods_for_a_while_and_adds_none():
    cpu, world = group(pods=3), World()
    seen = reading([], workers(cpu, keys=1, bytes=40, unweighed=3 * GIB), "stock")
    assert [world.see(cpu, seen, after).wanted for after in (1, 899, 1, 1)] == [3, 3, 1, 1]


def test_results_that_no_other_group_takes_get_a_pod_of_their_own_group_for_good():
    cpu, world = group(pods=1), World()
    gpu = group("gpu", [pod("old", terminating=True)], low=0, resources=GPU)
    seen = reading([], [*workers(cpu), worker(gpu, 0, **LEAVING)])
    assert [world.see([cpu, gpu], seen, after)[1].wanted for after in (1, 9, 1, 60)] == [0, 0, 1, 1]

    gpu = group("gpu", 1, low=0, resources=GPU)
    settled = reading([], [*workers(cpu), *workers(gpu, keys=3, sole_keys=3, bytes=100)])
    assert world.see([cpu, gpu], settled, 900)[1].wanted == 1
    world.see([cpu, gpu], reading([], [*workers(cpu), *workers(gpu)]))
    assert world.see([cpu, gpu], settled)[1].wanted == 0


@pytest.mark.parametrize(
    ("report", "pods"),
    [
        ({"device_limit": 16 * GIB, "device_bytes": 6 * GIB}, 3),
        ({"device_limit": 80 * GIB, "device_bytes": 6 * GIB}, 1),
        ({"device_limit": 16 * GIB, "device_bytes": GIB}, 1),
        ({}, 4),
    ],
    ids=["small GPUs", "large GPUs", "mostly on the host", "no report"],
)
def test_results_in_gpu_memory_keep_the_gpus_that_they_need(report, pods):
    gpu = group("gpu", 4, memory=256 * GIB, resources=GPU)
    assert decide(gpu, [], workers(gpu, keys=1, bytes=6 * GIB, **report), device_data=True).wanted == pods


def test_a_few_megabytes_on_gpus_of_unknown_size_keep_one_pod():
    gpu = group("gpu", 2, resources=GPU)
    assert decide(gpu, [], workers(gpu, keys=1, bytes=6 * 2**20), device_data=True).wanted == 1


def test_a_copy_that_makes_progress_buys_no_pod_and_a_stuck_one_buys_one():
    cpu, world = group(pods=[pod("old", terminating=True), pod("full")]), World()

    def wanted(keys, after, of=cpu):
        crew = [worker(of, 0, **LEAVING | {"sole_keys": keys}), *workers(of, 1, keys=1)]
        return world.see(of, reading([], crew), after)

    assert [wanted(keys, 8).wanted for keys in (3, 2, 1, 1)] == [1] * 4
    stuck = wanted(1, 2)
    assert (stuck.wanted, Cause.STRANDED in causes(stuck)) == (2, True)
    assert wanted(1, 60, group(pods=[*cpu.pods, pod("new")])).wanted == 2


def test_a_worker_that_leaves_with_no_deletion_gets_a_recipient_at_once():
    cpu = group(pods=1)
    decision = decide(cpu, [], workers(cpu, **LEAVING))
    assert (decision.wanted, causes(decision)) == (2, [Cause.WORKER_RETIRING, Cause.STRANDED])


@pytest.mark.parametrize(
    ("ages", "wanted"),
    [([3529], 1), ([3530], 2), ([3590, 3580], 3), ([3590, 3570], 2), ([3590, 10], 2), ([None], 2)],
)
def test_results_get_a_pod_that_outlives_their_workers_lifetime(ages, wanted):
    cpu = group(pods=len(ages), lifetime=Lifetime(3600))
    crew = [worker(cpu, index, age=0, keys=int(index == 0)) for index in range(len(ages))]
    crew = [replace(each, age=age) for each, age in zip(crew, ages, strict=True)]
    assert decide(cpu, [], crew).wanted == wanted
    assert decide(cpu, [], [replace(each, keys=0) for each in crew]).wanted == 0


def test_a_stagger_brings_the_successor_forward():
    cpu = group(pods=1, lifetime=Lifetime(3600, 600))
    assert decide(cpu, [], [replace(worker(cpu, 0, keys=1), age=2930)]).wanted == 2


@pytest.mark.parametrize(("gib", "pods"), [(2, [1, 0]), (3, [1, 1])])
def test_results_are_charged_to_a_cheaper_group_only_if_one_of_its_workers_has_room(gib, pods):
    cpu, gpu = group(pods=1, processes=2), group("gpu", 1, low=0, memory=64 * GIB, resources=GPU)
    seen = [*workers(cpu), *workers(gpu, keys=1, bytes=gib * GIB)]
    assert [max(d.wanted, d.status.minimum) for d in decide([cpu, gpu], [], seen)] == pods


def test_results_stay_when_the_cheaper_group_is_full_at_its_maximum():
    gpu = group("gpu", 1, low=0, memory=64 * GIB, resources=GPU)
    numbers = []
    for high in (2, 3):
        cpu = group(pods=2, high=high)
        seen = [*workers(cpu, keys=1, bytes=2 * GIB), *workers(gpu, keys=1, bytes=2 * GIB)]
        numbers.append([decision.wanted for decision in decide([cpu, gpu], [], seen)])
    assert numbers == [[2, 1], [3, 0]]


@pytest.mark.parametrize(
    ("cheaper", "pods"),
    [
        ({}, [2, 0]),
        ({"paused": True}, [2, 2]),
        ({"high": 1}, [1, 1]),
        ({"high": 1, "processes": 2}, [1, 0]),
        ({"replicas": 2, "create_failure": "exceeded quota: team"}, [1, 1]),
    ],
    ids=["it can grow", "paused", "at its maximum", "two workers in a pod", "blocked"],
)
def test_results_are_charged_only_to_memory_that_the_cheaper_group_can_get(cheaper, pods):
    cpu, gpu = group("cpu", 1, **cheaper), group("gpu", 2, resources=GPU)
    seen = [*workers(cpu), *workers(gpu, keys=1, bytes=2 * GIB)]
    assert [decision.for_data for decision in decide([cpu, gpu], [], seen)] == pods


def test_results_start_no_cheaper_pod_while_their_group_has_work():
    world, cpu, gpu = World(), group("cpu", low=0), group("gpu", 1, resources=GPU)
    seen = reading([TaskKind(GPU, 5, 1.0)], workers(gpu, tasks=1, keys=1, bytes=1))
    assert [world.see([cpu, gpu], seen, after=100)[0].wanted for _ in range(2)] == [0, 0]


def test_a_draining_pods_results_count_towards_how_far_memory_may_grow_the_group():
    cpu = group(pods=[pod("stays"), pod("leaves", terminating=True)])
    assert decide(cpu, [], workers(cpu, keys=1, sole_keys=1, bytes=8 * GIB)).for_data == 4


@pytest.mark.parametrize(
    ("fields", "pods"),
    [({"sole_keys": 1}, 2), ({"sole_keys": 1, "actors": 1}, 0), ({"sole_keys": 1, "status": "paused"}, 0)],
)
def test_only_a_leaving_workers_own_results_need_a_recipient(fields, pods):
    cpu = group(pods=1)
    decision = decide(cpu, [], workers(cpu, **{"status": "closing_gracefully", "keys": 1} | fields))
    assert sum(floor.pods for floor in decision.floors if floor.name == "recipient") == pods


@pytest.mark.parametrize(("device_data", "pods"), [(False, [1, 0]), (True, [0, 1])])
def test_results_of_a_gpu_group_stay_with_it_only_if_some_are_in_its_devices(device_data, pods):
    cpu, gpu = group(pods=1), group("gpu", 1, resources=GPU)
    crew = [*workers(cpu), *workers(gpu, keys=1, bytes=2**20)]
    assert [each.for_data for each in decide([cpu, gpu], [], crew, device_data=device_data)] == pods


def test_results_are_not_left_to_an_equally_dear_group():
    first, second = group("a", 1), group("b", 1)
    crew = [*workers(first), *workers(second, keys=1, bytes=2**20)]
    assert [each.for_data for each in decide([first, second], [], crew)] == [0, 1]


@pytest.mark.parametrize(("size", "pods"), [(GIB // 4, 1), (3 * GIB, 4)])
def test_with_no_memory_limit_a_worker_is_trusted_with_a_gibibyte_or_what_one_holds(size, pods):
    cpu = group(pods=4, memory=None)
    assert decide(cpu, [], workers(cpu, keys=1, bytes=size)).for_data == pods


def test_a_worker_with_no_results_needs_no_successor():
    cpu = group(pods=2, lifetime=Lifetime(3600))
    crew = [replace(worker(cpu, 0), age=3590), replace(worker(cpu, 1, keys=1), age=10)]
    assert decide(cpu, [], crew).wanted == 1


def test_only_a_leaving_workers_results_count_as_stuck():
    cpu, world = group(pods=[pod("old", terminating=True), pod("stays")]), World()
    crew = [worker(cpu, 0, status="closing_gracefully"), worker(cpu, 1, keys=3, sole_keys=3)]
    assert [world.see(cpu, reading([], crew), after).wanted for after in (1, 60)] == [1, 1]


@pytest.mark.parametrize(("staying", "pods"), [(0, 1), (1, 0)])
def test_without_the_probe_results_count_as_stuck_only_where_no_pod_is_left(staying, pods):
    cpu, world = group(pods=[pod("old", terminating=True), pod("stays")][: 1 + staying], low=0), World()
    seen = reading([], [worker(cpu, 0, **LEAVING), *workers(cpu, 1)], "stock")
    floors = [world.see(cpu, seen, after).floors for after in (1, 60)][-1]
    assert sum(floor.pods for floor in floors if floor.name == "recipient") == pods


def test_unexplained_memory_keeps_only_the_pods_that_it_would_fill():
    cpu = group(pods=4)
    assert decide(cpu, [], workers(cpu, keys=1, bytes=40, unweighed=GIB), source="stock").wanted == 2


def test_the_smallest_holders_results_go_first_to_a_cheaper_group_with_little_room():
    cpu, gpu = group(pods=1, high=1), group("gpu", 3, resources=GPU, memory=64 * GIB)
    sizes = [GIB * 3 // 2, GIB, GIB]
    crew = [*workers(cpu), *(worker(gpu, n, keys=1, bytes=size) for n, size in enumerate(sizes))]
    assert decide([cpu, gpu], [], crew)[0].data_bytes == 2 * GIB


@pytest.mark.parametrize(
    ("cheaper", "holder"),
    [
        ({"replicas": 1, "create_failure": "exceeded quota: team"}, {}),
        ({"hpas": ()}, {}),
        ({}, {"actors": 1}),
    ],
    ids=["blocked", "fixed at zero", "the holder stays anyway"],
)
def test_abandoned_results_stay_where_no_cheaper_pod_would_come_or_help(cheaper, holder):
    world, cpu, gpu = World(), group(low=0, **cheaper), group("gpu", 1, low=0, resources=GPU)
    seen = reading([], workers(gpu, keys=1, bytes=9, **holder))
    assert [world.see([cpu, gpu], seen, after=100)[1].for_data for _ in range(2)] == [1, 1]


def test_results_that_outgrow_the_group_keep_the_pods_that_were_asked_for():
    cpu = group(pods=[pod("full"), *map(pending, "abcd")])
    assert decide(cpu, [], workers(cpu, stop=1, keys=1, bytes=20 * GIB)).for_data == 5


def test_a_worker_is_never_filled_beyond_the_share_at_which_dask_spills():
    cpu = group(pods=2, memory=10 * GIB)
    assert decide(cpu, [], workers(cpu, keys=1, bytes=GIB * 13 // 4)).for_data == 2


@pytest.mark.parametrize(("unweighed", "pods"), [(1, 2), (3 * GIB, 4)])
def test_unexplained_memory_never_lowers_what_the_known_results_need(unweighed, pods):
    cpu = group(pods=4)
    assert (
        decide(cpu, [], workers(cpu, keys=1, bytes=GIB, unweighed=unweighed), source="stock").for_data == pods
    )


def test_results_that_need_more_pods_than_have_joined_get_them_without_the_probe_too():
    cpu = group(pods=2)
    assert decide(cpu, [], workers(cpu, keys=1, bytes=4 * GIB, unweighed=1), source="stock").for_data == 4


def test_what_is_in_gpu_memory_takes_no_host_memory():
    gpu = group("gpu", 4, memory=GIB, resources=GPU)
    crew = workers(gpu, keys=1, bytes=6 * GIB, device_bytes=6 * GIB, device_limit=80 * GIB)
    assert decide(gpu, [], crew, device_data=True).wanted == 1


def test_only_results_in_a_gpu_are_kept_from_other_groups_and_trusted_less():
    fixed, cpu = group("fixed", 1, hpas=()), group(pods=2)
    crew = [*workers(fixed), *workers(cpu, keys=1, bytes=GIB // 2)]
    assert [each.for_data for each in decide([fixed, cpu], [], crew, device_data=True)] == [1, 0]
    gpu = group("gpu", 2, resources=GPU)
    assert decide(gpu, [], workers(gpu, keys=1, bytes=GIB // 2)).for_data == 1


@pytest.mark.parametrize(("ready_for", "pods"), [(3590, 3), (3600 + 3590, 3), (100, 2)])
def test_without_the_probe_a_workers_age_is_guessed_from_its_pod(ready_for, pods):
    pair = [pod("a", created=START - 3595), pod("b", created=START - 5 - ready_for)]
    cpu = group(pods=pair, lifetime=Lifetime(3600))
    assert decide(cpu, [], [worker(cpu, 0, keys=1), worker(cpu, 1)], source="stock").wanted == pods
