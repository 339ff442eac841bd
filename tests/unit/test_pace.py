"""How often schedulers are read, and that garbage goes without a long stop."""

import asyncio
import gc
import weakref

import pytest
from msgspec.structs import replace

from dask_hpa.model.reading import ClientWaits, Shrinks, Stage, TaskKind
from dask_hpa.policy import Rules, Snapshot
from dask_hpa.server import garbage
from dask_hpa.server.collect import pace
from tests.unit.world import GPU, World, group, pending, pod, reading, workers


@pytest.mark.parametrize(
    ("schedulers", "pods", "seconds"), [(60, 1000, 1), (100, 1000, 1.5), (100, 7000, 3), (1000, 10_000, 3)]
)
def test_the_interval_stretches_with_the_load(schedulers, pods, seconds):
    assert pace.interval(schedulers, pods) == seconds


def rest(groups, seen, world=None, after=1, **fields):
    """The seconds for which the scheduler may go unread after this reading."""
    world, groups = world or World(), groups if isinstance(groups, list) else [groups]
    seen = replace(seen, **{"fingerprint": "f", "shrinks": Shrinks()} | fields)
    decisions = world.see(groups, seen, after)
    told = {each.uid: world.store.told(each.uid) for each in groups}
    snapshot = Snapshot(tuple(groups), seen, world.now, told=told)
    return max(0, pace.rest_until(snapshot, decisions, world.history, Rules()) - world.now)


FULL, ASLEEP = group(pods=4, high=4), group("gpu", low=0, resources=GPU)


def saturated(tasks=1000, of=FULL):
    return reading([TaskKind({}, tasks, 1.0)], workers(of, tasks=1))


def test_a_saturated_group_rests_for_a_period_or_until_its_backlog_may_end():
    assert rest(FULL, saturated()) == 15
    assert rest(FULL, saturated(24)) == 6
    assert rest(FULL, saturated(0)) == 0


def test_a_full_group_that_only_waits_out_its_window_rests_with_no_backlog():
    full = group(pods=4, high=4, window=300)
    half_busy = reading([TaskKind({}, 0, 1.0)], [*workers(full, stop=2, tasks=1), *workers(full, start=2)])
    world = World()
    rest(full, saturated(of=full), world)
    assert rest(full, half_busy, world, after=20) == 15
    assert rest(full, half_busy, world, fingerprint="") == 0
    assert rest(full, half_busy, world, after=230) == 0


def test_a_group_that_can_grow_does_not_rest_while_it_works():
    assert rest(group(pods=4, high=5), saturated()) == 0


def test_only_a_probe_that_tells_of_a_change_lets_a_group_sleep_unread():
    assert rest(ASLEEP, reading()) == rest([FULL, ASLEEP], saturated()) == 15
    assert rest(ASLEEP, reading(), fingerprint="") == rest([FULL, ASLEEP], saturated(), fingerprint="") == 0
    assert rest(FULL, saturated(), fingerprint="") == 15
    assert rest(FULL, saturated(), fingerprint="", source="stock", shrinks=None) == 0


def test_waiting_tasks_may_be_for_a_sleeping_group():
    stages = (Stage(10, GPU, 1.0, behind=(0,)),)
    assert rest([FULL, ASLEEP], saturated(), stages=stages) == 0


@pytest.mark.parametrize(
    "waits", [ClientWaits(workers=1), ClientWaits(listening=True), ClientWaits(shuffles=1)]
)
def test_there_is_no_rest_while_a_client_waits(waits):
    assert rest(FULL, saturated(), waits=waits) == 0


def test_there_is_no_rest_while_a_pod_starts_drains_or_is_aside():
    assert rest(group(pods=[*FULL.pods, pending("new")], high=5), saturated()) == 0
    assert rest(group(pods=[*FULL.pods, pod("old", terminating=True)], high=4), saturated()) == 0
    assert rest(FULL, saturated(), shrinks=Shrinks({FULL.pods[0].uid: "emptying"})) == 0


@pytest.mark.parametrize("size", [1, 4])
def test_an_idle_group_at_its_minimum_rests(size):
    idle, world = group(pods=size, low=size, window=300), World()
    assert [rest(idle, reading([], workers(idle)), world, after=15) for _ in range(5)] == [15] * 5


@pytest.mark.parametrize("low", [0, 1])
@pytest.mark.parametrize("window", [0, 60, 300])
def test_rests_end_before_pods_are_set_aside(window, low):
    def set_aside_at(resting):
        idle, world, step, rests = group(pods=4, low=low, window=window), World(), 1, 0
        while not world.history.advice:
            step = max(1, rest(idle, reading([], workers(idle)), world, step) * resting)
            rests += step > 1
        return world.now, rests

    (late, rests), (soon, _) = set_aside_at(True), set_aside_at(False)
    assert late <= soon + 1 and (rests > 10 or window < 300)


def test_there_is_no_rest_once_the_hpas_window_may_stop_covering_a_lower_number():
    idle, world = group(pods=4, low=4, window=300), World()
    rest(idle, reading([], workers(idle)), world)
    world.hpa_reads = False
    assert rest(idle, reading([], workers(idle)), world, after=100) == 15
    assert rest(idle, reading([], workers(idle)), world, after=175) == 0


async def test_a_cycle_that_outlives_the_young_collections_still_goes(monkeypatch):
    class Node:
        pass

    monkeypatch.setattr(garbage, "YOUNG_EVERY", 0.01)
    monkeypatch.setattr(garbage, "ALL_EVERY", 0.1)
    collecting = asyncio.create_task(garbage.collect_often())
    try:
        await asyncio.sleep(0)
        node = Node()
        node.itself, alive = node, weakref.ref(node)
        gc.collect(1)
        del node
        async with asyncio.timeout(60):
            while alive():
                await asyncio.sleep(0.01)
    finally:
        collecting.cancel()
        await asyncio.wait([collecting])
    assert gc.isenabled()
