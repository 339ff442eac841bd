"""What a pod's workers turn out to be."""

from msgspec.structs import replace

from dask_hpa.model.reading import TaskKind
from tests.unit.world import GIB, START, World, group, pod, reading, worker, workers

TASKS = [TaskKind({}, 24, 600.0)]


def slots(decision):
    return decision.shares[0].slots_per_pod


def test_a_pod_has_the_processes_that_joined():
    cpu = group(pods=1)
    crew = [worker(cpu, 0, name=f"cpu-p0-{number}") for number in range(3)]
    assert slots(World().see(cpu, reading(TASKS, crew))) == 3


def test_only_the_newest_pods_tell_the_shape_and_only_until_the_template_changes():
    world, cpu = World(), group(pods=[pod("z", owner="old"), pod("a", created=START - 5)])
    assert slots(world.see(cpu, reading(TASKS, [worker(cpu, 0, threads=8), worker(cpu, 1, threads=4)]))) == 4
    empty = replace(cpu, pods=())
    assert slots(world.see(empty, reading(TASKS))) == 4
    assert slots(world.see(replace(empty, shape=replace(cpu.shape, threads=2)), reading(TASKS))) == 2


def test_a_workers_memory_limit_wins_over_the_templates_if_it_has_one():
    cpu = group(pods=8, memory=10 * GIB)
    seen = (reading([], workers(cpu, keys=1, bytes=GIB, memory_limit=limit)) for limit in (5 * GIB, 0))
    assert [World().see(cpu, each).for_data for each in seen] == [3, 2]
