"""Which pods the reaper deletes."""

from msgspec.structs import replace

from dask_hpa.model.reading import TaskKind, Worker
from dask_hpa.reasons import Cause
from tests.unit.world import (
    START,
    World,
    causes,
    group,
    pod,
    reading,
    workers,
)

LONG, SHORT = [TaskKind({}, 0, 3600)], [TaskKind({}, 0, 0.5)]


def test_the_reaper_waits_for_the_grace_in_unbroken_readings():
    cpu, world = group(pods=2), World()
    world.see(cpu, reading([], workers(cpu)))
    dropped = reading([], workers(cpu, 1))
    world.see(cpu, dropped)
    waiting = world.see(cpu, dropped, after=299)
    assert (waiting.reap, causes(waiting)[0]) == (None, Cause.DROPPED)
    world.miss(cpu)
    assert world.see(cpu, dropped, after=10).reap is None
    assert world.see(cpu, dropped, after=300).reap == ("cpu-p0", "uid-cpu-p0")


def test_the_reaper_waits_three_start_ups():
    cpu, world = group(pods=2, startup=200), World()
    world.see(cpu, reading([], workers(cpu)))
    seen = reading([], workers(cpu, 1))
    world.see(cpu, seen)
    assert world.see(cpu, seen, after=599).reap is None
    assert world.see(cpu, seen).reap
    assert world.see(replace(cpu, settings=replace(cpu.settings, paused=True)), seen).reap is None


def test_a_pod_that_never_joined_is_only_reported_even_beside_one_that_did():
    cpu, world = group(pods=[pod("warm"), pod("downloading-a-model", created=START)]), World()
    seen = reading([], workers(cpu, 0, 1))
    world.see(cpu, seen)
    decision = world.see(cpu, seen, after=9999)
    assert (decision.reap, causes(decision)[0]) == (None, Cause.NEVER_JOINED)


def reaped(cpu, others=()):
    world = World()
    world.see(cpu, reading([], workers(cpu)))
    seen = reading([], [*workers(cpu, 1), *others])
    return [world.see(cpu, seen, after).reap for after in (1, 300)][-1]


def test_nothing_is_reaped_where_that_is_off_or_a_worker_of_no_known_pod_may_be_its_own():
    assert reaped(group(pods=2))
    assert not reaped(group(pods=2, may_reap=False))
    assert not reaped(group(pods=2), [Worker("stranger", "10.9.9.9", 1)])


def test_nothing_is_reaped_while_the_watches_disagree():
    assert not reaped(group(pods=2, replicas=1, status_replicas=1))
