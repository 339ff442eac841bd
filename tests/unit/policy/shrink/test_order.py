"""Which pods go, and what is written on them."""

import random

import pytest
from msgspec.structs import replace

from dask_hpa import names
from dask_hpa.model.reading import TaskKind, Worker
from dask_hpa.model.status import Activity, Tier
from dask_hpa.reasons import Cause
from tests.unit.world import (
    START,
    World,
    causes,
    decide,
    group,
    patched,
    pending,
    pod,
    reading,
    worker,
    workers,
)

LONG, SHORT = [TaskKind({}, 0, 3600)], [TaskKind({}, 0, 0.5)]


def order(decision):
    return [verdict.name for verdict in decision.pods]


def settle(of, seen, world=None):
    """The decision once the marks have been written."""
    world = world or World()
    return world.see(patched(of, world.see(of, seen)), seen)


def test_pods_go_in_order_of_what_they_would_lose():
    cpu = group(pods=[*map(pod, "abcde"), pending("f")])
    present = [
        worker(cpu, 0, tasks=1, age=40),
        worker(cpu, 1, tasks=1),
        worker(cpu, 2, keys=1),
        worker(cpu, 3),
    ]
    decision = settle(cpu, reading(SHORT, present))
    assert order(decision) == list("fedcba")
    assert [verdict.cost for verdict in decision.pods] == [-400, -400, -300, -200, -100, 100]


def test_the_busy_three_of_ten_are_the_ones_kept():
    cpu = group(pods=10)
    decision = settle(cpu, reading(LONG, [*workers(cpu, 0, 3, tasks=1), *workers(cpu, 3)]))
    assert (decision.served, order(decision)[-3:]) == (3, ["cpu-p0", "cpu-p1", "cpu-p2"])


def test_a_pod_far_into_a_long_task_is_not_picked():
    cpu = group(pods=2)
    decision = settle(cpu, reading([TaskKind()], [worker(cpu, 0, tasks=1, age=3000), worker(cpu, 1, keys=5)]))
    assert (decision.served, order(decision)[0]) == (1, "cpu-p1")


def test_a_shuffle_keeps_all_its_participants():
    cpu = group(pods=8)
    present = [*workers(cpu, 0, 3, shuffle=True, tasks=1), *workers(cpu, 3, shuffle=True)]
    decision = decide(cpu, SHORT, present)
    assert (decision.served, causes(decision)) == (8, [Cause.SHUFFLE])


def test_plain_data_goes_before_an_actor():
    cpu = group(pods=2)
    decision = settle(cpu, reading([], [worker(cpu, 0, actors=1, keys=1), worker(cpu, 1, keys=50)]))
    assert (decision.served, order(decision)) == (1, ["cpu-p1", "cpu-p0"])


@pytest.mark.parametrize(
    ("name", "host"),
    [
        ("w-1", ""),
        ("w-1-0", ""),
        ("alias-3", ""),
        ("tcp://10.0.0.7:4000", "10.0.0.7"),
        ("tls://w-1.workers.ns.svc:4000", "w-1.workers.ns.svc"),
        ("tls://10-0-0-7.ns.pod:4000", "10-0-0-7.ns.pod"),
    ],
)
def test_workers_map_to_their_pod_however_they_are_named(name, host):
    cpu = group(pods=[pod("w", ip="10.0.0.6"), pod("w-1", ip="10.0.0.7", worker_name="alias")])
    decision = decide(cpu, [], [Worker(name, host, 1, actors=1)])
    assert {verdict.name: verdict.activity for verdict in decision.pods} == {
        "w": Activity.STARTING,
        "w-1": Activity.ACTOR,
    }


def test_an_unmapped_worker_never_makes_a_pod_look_idle():
    cpu, world = group(pods=[pod("a", ip="10.0.0.1"), pod("b", ip="10.0.0.1")]), World()
    seen = reading([], [Worker("tcp://10.0.0.1:1", "10.0.0.1", 1, actors=1)])
    world.see(cpu, seen)
    decision = world.see(cpu, seen, after=1000)
    assert (decision.served, decision.reap) == (2, None)
    assert Cause.UNMAPPED in causes(decision)


def test_a_pod_costs_what_its_dearest_worker_costs():
    cpu = group(pods=1, processes=2)
    present = [worker(cpu, 0, name="cpu-p0-0"), worker(cpu, 0, name="cpu-p0-1", seceded=1)]
    assert decide(cpu, [], present).pods[0].tier is Tier.HELD


def test_a_lower_number_waits_for_the_marks_and_a_trickle_causes_few_writes():
    cpu, world, chance, writes = group(pods=500, high=500, window=300), World(), random.Random(1), 0
    for second in range(280):
        busy = set(chance.sample(range(1, 500), 50))
        present = [worker(cpu, 0, actors=1), *(worker(cpu, n, tasks=int(n in busy)) for n in range(1, 500))]
        decision = world.see(cpu, reading(SHORT, present))
        assert decision.served == (50 if second else 500)
        writes += len(decision.patches)
        cpu = patched(cpu, decision)
    assert writes == 500


def test_stale_marks_are_mended_when_the_shrink_is_due():
    cpu, world = group(pods=2), World()
    cpu = patched(cpu, world.see(cpu, reading(SHORT, [worker(cpu, 0, tasks=1), worker(cpu, 1)])))
    swapped = reading(SHORT, [worker(cpu, 0), worker(cpu, 1, tasks=1)])
    assert not world.see(cpu, swapped, after=20).patches
    cpu = patched(cpu, world.see(cpu, swapped, after=30))
    assert [each.cost for each in cpu.pods] == [Tier.EMPTY, Tier.BUSY]


def test_hopping_short_tasks_cost_a_pod_two_writes_in_a_fall():
    cpu, world, written = group(pods=2), World(), []
    for turn in range(10):
        seen = reading(SHORT, [worker(cpu, 0, tasks=turn % 2), worker(cpu, 1, tasks=1 - turn % 2)])
        decision = world.see(cpu, seen, after=15)
        written += [patch.name for patch in decision.patches]
        cpu = patched(cpu, decision)
    assert sorted(written) == ["cpu-p0", "cpu-p0", "cpu-p1", "cpu-p1"]


def test_a_marked_pod_that_takes_a_long_task_closes_the_gate_until_it_is_marked_again():
    cpu, world = group(pods=3), World()
    cpu = patched(cpu, world.see(cpu, reading([], workers(cpu))))
    seen = reading(LONG, [worker(cpu, 0, tasks=1), *workers(cpu, 1)])
    closed = world.see(cpu, seen)
    assert (closed.served, len(closed.patches)) == (3, 1)
    assert world.see(patched(cpu, closed), seen).served == 1


def test_nothing_is_written_while_no_shrink_is_wanted():
    cpu = group(pods=3, low=3)
    assert not decide(cpu, SHORT, workers(cpu)).patches
    assert not decide(group(pods=3), SHORT, workers(cpu, tasks=1)).patches


def test_an_unmarked_pod_is_never_the_cheapest():
    cpu = group(pods=4)
    decision = settle(cpu, reading(SHORT, [worker(cpu, 0, tasks=1), worker(cpu, 1, keys=1), worker(cpu, 2)]))
    assert all(verdict.cost < 0 for verdict in decision.pods)


def test_a_busy_pod_that_is_not_ready_holds_the_gate_and_is_reported():
    cpu, world = group(pods=[pod("busy", ready_since=None), pod("idle")]), World()
    seen = reading(LONG, [worker(cpu, 0, tasks=1), worker(cpu, 1)])
    cpu = patched(cpu, world.see(cpu, seen))
    decision = world.see(cpu, seen, after=121)
    assert (decision.served, causes(decision)[0]) == (2, Cause.MARKS_STUCK)


def test_a_rollout_holds_the_size_while_costs_cannot_protect_a_busy_pod():
    cpu = group(pods=[pod("old", owner="rs-1"), pod("new", owner="rs-2")])
    decision = settle(cpu, reading(LONG, [worker(cpu, 0, tasks=1), worker(cpu, 1)]))
    assert decision.served == 2
    assert Cause.ROLLOUT in causes(decision)
    assert decide(group(replicas=4, status_replicas=4)).served == 4


def test_without_a_drain_every_pod_with_work_or_data_is_kept():
    cpu = group(pods=3, threads=8, has_drain=False)
    decision = settle(cpu, reading(SHORT, [worker(cpu, 0, tasks=1), worker(cpu, 1, keys=1), worker(cpu, 2)]))
    assert decision.served == 2
    assert Cause.NO_DRAIN in causes(decision)


def test_another_writer_of_costs_is_reported_and_not_fought():
    cpu = group(pods=[pod("busy", cost=-999, our_cost=100), pod("idle", cost=-300, our_cost=-300)])
    decision = decide(cpu, LONG, [worker(cpu, 0, tasks=1), worker(cpu, 1)])
    assert (decision.patches, decision.served, causes(decision)[0]) == ((), 2, Cause.COST_CONFLICT)


def test_busy_pods_are_protected_and_released_when_idle():
    cpu, world = group(pods=1, protect_busy=True), World()
    busy = world.see(cpu, reading(SHORT, workers(cpu, tasks=1)))
    assert busy.patches[0].annotations.items() >= names.PROTECTIONS.items()
    cpu, idle = patched(cpu, busy), reading(SHORT, workers(cpu))
    assert not world.see(cpu, idle, after=5).patches
    released = world.see(cpu, idle, after=30).patches[0].annotations
    assert released == dict.fromkeys([*names.PROTECTIONS, names.PROTECTED])


def test_a_users_own_protection_is_left_alone():
    cpu = group(pods=[pod("a", others_protections=("karpenter.sh/do-not-disrupt",))], protect_busy=True)
    assert (
        "karpenter.sh/do-not-disrupt" not in decide(cpu, SHORT, workers(cpu, tasks=1)).patches[0].annotations
    )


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
    seen = reading([], workers(cpu, 1))
    world.see(cpu, seen)
    assert world.see(cpu, seen, after=599).reap is None
    assert world.see(cpu, seen).reap


def ready_at_once_and_one_new():
    """After a restart of the adapter. Without a readiness probe, pods are Ready long before they join."""
    old, world = group(pods=7, startup=1), World()
    world.see(old, reading([], workers(old)))
    return group(pods=[*old.pods, pod("new", startup=1, created=world.now)]), world


def test_pods_that_were_ready_at_once_do_not_make_a_slow_starter_late():
    cpu, world = ready_at_once_and_one_new()
    seen = reading([], workers(cpu, 0, 7))
    world.see(cpu, seen)
    assert world.see(cpu, seen, after=299).pods[0].activity is Activity.STARTING
    assert world.see(cpu, seen).pods[0].activity is Activity.NEVER_JOINED


def test_one_watched_start_up_outweighs_all_guesses_and_holds_the_reaper_off():
    cpu, world = ready_at_once_and_one_new()
    joined = reading([], workers(cpu))
    assert world.see(cpu, joined, after=250).startup == 250
    grown = group(pods=[*cpu.pods, pod("slower", startup=1, created=world.now)])
    world.see(grown, joined)
    assert world.see(grown, joined, after=749).reap is None
    assert world.see(grown, joined).reap == ("slower", "uid-slower")


def test_the_reaper_spares_a_group_of_which_no_pod_ever_joined():
    cpu, world = group(pods=2), World()
    world.see(cpu, reading())
    decision = world.see(cpu, reading(), after=9999)
    assert (decision.reap, causes(decision)[0]) == (None, Cause.NEVER_JOINED)


def test_the_sibling_rule_cannot_tell_a_slow_starter_from_a_ghost():
    """Which is why the reaper only reports by default."""
    cpu, world = group(pods=[pod("warm"), pod("downloading-a-model", created=START)]), World()
    seen = reading([], workers(cpu, 0, 1))
    world.see(cpu, seen)
    assert world.see(cpu, seen, after=300).reap[0] == "downloading-a-model"
    assert world.see(replace(cpu, settings=replace(cpu.settings, paused=True)), seen).reap is None


@pytest.mark.parametrize(("window", "age", "waits"), [(10, 2.0, True), (10, 0.2, False), (300, 2.0, False)])
def test_a_short_window_does_not_remove_a_possible_straggler_while_another_pod_is_idle(window, age, waits):
    cpu, world, kinds = group(pods=2, window=window), World(), [TaskKind({}, 0, 2.0)]
    cpu = patched(cpu, world.see(cpu, reading(kinds, [worker(cpu, 0), worker(cpu, 1, tasks=1)])))
    swapped = reading(kinds, [worker(cpu, 0, tasks=1, age=age), worker(cpu, 1)])
    decision = world.see(cpu, swapped)
    assert (decision.served, len(decision.patches)) == ((2, 2) if waits else (1, 0))
    assert world.see(patched(cpu, decision), swapped).served == 1


def test_the_pods_that_must_stay_are_marked_first():
    cpu = group(pods=3)
    seen = [worker(cpu, 0), worker(cpu, 1, keys=1), worker(cpu, 2, actors=1)]
    assert [patch.name for patch in decide(cpu, [], seen).patches] == ["cpu-p2", "cpu-p1", "cpu-p0"]


def test_stalled_pods_do_not_wait_for_each_other():
    world, cpu = World(), group(pods=3)
    seen = reading([], [*workers(cpu, stop=2, status="paused"), worker(cpu, 2)])
    cpu = patched(cpu, world.see(cpu, seen))
    assert world.see(cpu, seen).served == 0
