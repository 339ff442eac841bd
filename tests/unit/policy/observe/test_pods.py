"""Which worker is in which pod, and when a pod is late."""

import pytest

from dask_hpa.model.reading import TaskKind, Worker
from dask_hpa.model.status import Activity, Tier
from dask_hpa.policy import History, Rules, Snapshot
from dask_hpa.policy.observe.join import observe
from dask_hpa.reasons import Cause
from tests.unit.world import (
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

LONG, SHORT = [TaskKind({}, 0, 3600)], [TaskKind({}, 0, 0.5)]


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


def test_one_watched_start_up_outweighs_all_guesses():
    cpu, world = ready_at_once_and_one_new()
    assert world.see(cpu, reading([], workers(cpu)), after=250).startup == 250


@pytest.mark.parametrize("status", ["init", "paused", "closing", "closing_gracefully", "stopped"])
def test_only_a_running_worker_is_capacity(status):
    cpu = group(pods=2)
    assert decide(cpu, [TaskKind({}, 2, 3600)], [worker(cpu, 0, status=status), worker(cpu, 1)]).wanted == 3


@pytest.mark.parametrize(
    ("fields", "activity"),
    [
        ({"hold": "located"}, Activity.LOCATED),
        ({"hold": "a newer probe's word"}, Activity.PINNED),
        ({"unstarted": 1}, Activity.SHORT_TASKS),
        ({"cancelled": 1}, Activity.EMPTY),
        ({"cancelled": 1, "resources": {"GPU": 1}}, Activity.CANCELLED),
        ({"cancelled": 1, "resources": {"GPU": 1}, "tasks": 1}, Activity.SHORT_TASKS),
    ],
)
def test_what_a_worker_of_two_threads_has_decides_its_pods_activity(fields, activity):
    cpu = group(pods=1, threads=2)
    decision = World().see(cpu, reading([TaskKind({}, 0, 1.0)], workers(cpu, **fields)))
    assert decision.pods[0].activity is activity


def test_a_task_is_long_from_half_the_grace_period():
    cpu = group(pods=1, grace=20.0)
    assert World().see(cpu, reading([TaskKind({}, 0, 10.0)], workers(cpu, tasks=1))).for_held == 1


def test_a_pod_whose_worker_left_is_not_taken_for_an_unmapped_workers():
    cpu, world = group(pods=1), World()
    world.see(cpu, reading([], workers(cpu)))
    assert world.see(cpu, reading([], [Worker("x", "", 1, actors=1)])).pods[0].activity is Activity.STARTING


def test_a_name_that_only_begins_like_a_pods_is_not_its_worker():
    cpu = group(pods=[pod("w", worker_name="alias")])
    joined = [decide(cpu, [], [Worker(name, "", 1)]).counts.joined for name in ("w-other", "alias")]
    assert joined == [0, 1]


def test_ready_pods_are_counted():
    assert decide(group(pods=[pod("a"), pod("b", ready_since=None)])).counts.ready == 1


@pytest.mark.parametrize(("startup", "patience"), [(None, 300), (5, 60), (100, 300), (200, 600)])
def test_a_pending_pod_is_late_after_three_start_ups_but_no_sooner_than_a_minute(startup, patience):
    def fallback(waited):
        pods = [*([pod("old", startup)] if startup else []), pending("new", START + 1 - waited)]
        first = group("first", pods, priority=1, high=len(pods), low=0)
        tasks = [TaskKind({}, len(pods), 3600.0)]
        return decide([first, group(low=0)], tasks, workers(first, stop=-1))[1].wanted

    assert [fallback(patience - 1), fallback(patience)] == [0, 1]


def test_a_pods_absence_is_timed_only_once_it_runs():
    old, world = group(pods=1), World()
    seen = reading([], workers(old))
    for after in (1, 400):
        world.see(group(pods=[*old.pods, pending("new")]), seen, after)
    assert world.see(group(pods=[*old.pods, pod("new")]), seen).pods[0].activity is Activity.STARTING


@pytest.mark.parametrize(("took", "measured"), [(0, 1), (5000, 900)])
def test_a_measured_start_up_stays_within_what_can_be_stored(took, measured):
    cpu = group(pods=[pod("new", created=START + 1)])
    assert World().see(cpu, reading([], workers(cpu)), after=1 + took).startup == measured


def test_a_pod_that_was_ready_only_after_an_outage_tells_no_start_up():
    cpu = group(pods=1, startup=950)
    assert decide(cpu, [], workers(cpu)).startup is None


@pytest.mark.parametrize(("resources", "seconds"), [({}, 30), ({"GPU": 1}, 120)])
def test_until_a_start_up_is_measured_a_gpu_pod_is_taken_to_be_slower(resources, seconds):
    snapshot = Snapshot((group(resources=resources),), reading(), START)
    assert observe(snapshot, History(), Rules(), START)[1][0].expected_startup == seconds


def test_only_the_pods_that_are_missing_count_as_refused():
    first = group("first", 2, replicas=3, priority=1, create_failure="exceeded quota: team")
    refused, fallback = decide([first, group(low=0)], [TaskKind({}, 3, 3600.0)], workers(first))
    assert (fallback.wanted, "1 pod" in refused.reasons[0].message) == (1, True)


@pytest.mark.parametrize("state", [{"scheduled": False}, {"unschedulable": "an old message"}])
def test_a_pod_shows_a_shortage_only_if_it_has_no_node_and_was_refused_one(state):
    first = group("first", [pending("new", START - 50, **state)], priority=1)
    assert decide([first, group(low=0)], [TaskKind({}, 1, 3600.0)])[1].wanted == 0
