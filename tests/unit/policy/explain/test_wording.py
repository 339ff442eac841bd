"""Each finding says what is so of this very group."""

import pytest

from dask_hpa.model.cluster import HookFailure, Hpa, Problem
from dask_hpa.model.reading import ClientWaits, Shrinks, Stage, TaskKind, Worker
from dask_hpa.policy import History, Rules, Snapshot, plan
from tests.unit.world import START, World, group, pending, pod, reading, with_hpa, worker, workers

ONE, PROBLEM = group(pods=1), Problem("it is odd", "mend it")
WAITING = {"workers": 1, "pollers": ("10.0.0.9",)}


def words(of, kinds=(), crew=None, **fields):
    decision = World().see(of, reading(kinds, workers(of) if crew is None else crew, **fields))
    return " | ".join([r.message for r in decision.reasons] + [f.sentence for f in decision.floors])


@pytest.mark.parametrize(
    ("of", "fields", "finding"),
    [
        (group(conflict=PROBLEM), {}, "it is odd; mend it"),
        (group(drift=PROBLEM), {}, "it is odd; mend it"),
        (group(hpas=(Hpa("b", 1, 2), Hpa("a", 1, 2))), {}, "several HPAs target it (a, b)"),
        (group(hpas=()), {}, "no HPA targets it"),
        (group(observe=True), {}, "annotation to scale"),
        (group(observe=True, sized_by="Gateway"), {}, "annotation to allow reaping"),
        (group(has_drain=False), {}, "data holders and busy pods are kept"),
        (group(has_drain=False), {"shrinks": Shrinks()}, "an eviction loses their work"),
        (ONE, {"unplaced": 2}, "a named worker is missing for 2 tasks"),
        (ONE, {"unplaced": 2, "source": "stock"}, "a resource or a named worker is missing"),
        (ONE, {}, "the minimum is 1"),
        (ONE, {"finished": 5}, "tasks have run since the last reading"),
        (ONE, {"kinds": [TaskKind({}, 3, 100.0)]}, "its tasks need 3"),
        (ONE, {"kinds": [TaskKind({}, 99, 100.0)]}, "it needs 99 pods, and the maximum is 50"),
        (group(pods=1, prefer="speed"), {"kinds": [TaskKind({}, 99, 900.0)]}, "the work could use 99 pods"),
        (ONE, {"waits": ClientWaits(workers=1)}, "a client waits for a worker, as in scatter"),
        (ONE, {"waits": ClientWaits(workers=2)}, "a client is in wait_for_workers"),
        (ONE, {"waits": ClientWaits(**WAITING)}, "a client at 10.0.0.9 is in wait_for_workers"),
        (ONE, {"waits": ClientWaits(**WAITING, preparing=True)}, "at 10.0.0.9 waited for these workers"),
    ],
)
def test_a_finding_is_worded(of, fields, finding):
    assert finding in words(of, **fields)


def test_an_awake_group_at_the_hpas_minimum_says_so():
    awake = with_hpa(group(pods=2, low=0), minimum=2)
    assert "while it is awake, it has at least 2" in words(awake, finished=1)


def test_a_sound_group_has_no_complaint():
    full = group(pods=2, high=2, create_failure="exceeded quota: team")
    busy = World().see(with_hpa(full, message="old"), reading([TaskKind({}, 0, 1.0)], workers(full, tasks=1)))
    assert busy.reasons == ()


def test_several_pods_are_named_by_the_first():
    two = group(pods=2)
    assert "it keeps 2 pods, such as cpu-p0, for an actor" in words(two, crew=workers(two, actors=1))


@pytest.mark.parametrize(
    ("fields", "cure"),
    [
        ({}, "delete it to get a new one"),
        ({"may_reap": False}, "delete it to get a new one, or set the chart's reaper=delete"),
        (
            {"may_reap": False, "sized_by": "it"},
            "delete it to get a new one, or set the chart's gateway=reap",
        ),
    ],
)
def test_a_dropped_pods_cure_names_the_setting_that_would_reap_it(fields, cure):
    world, cpu = World(), group(pods=[pod("a")], **fields)
    world.see(cpu, reading([], [worker(cpu, 0)]))
    world.see(cpu, reading())
    assert world.see(cpu, reading(), after=60).reasons[0].cure == cure


@pytest.mark.parametrize("doing", ["seceded", "actors", "shuffle"])
def test_a_pod_is_busy_without_a_running_task(doing):
    decision = World().see(ONE, reading([], workers(ONE, **{doing: 1})))
    assert (decision.counts.busy, decision.pods[0].tasks) == (1, doing == "seceded")


def test_a_status_tells_where_its_reading_came_from_and_judges_no_pod_without_one():
    decision = World().see(ONE, reading([], workers(ONE), abilities=("holds",)))
    assert (decision.source, decision.abilities) == ("probe", ("holds",))
    assert World().miss(ONE).pods == ()


@pytest.mark.parametrize(
    ("of", "fields", "untrue"),
    [
        (ONE, {"unplaced": 2}, "a resource"),
        (group(pods=[pending("a", waiting="ErrImagePull")]), {"crew": []}, "it waits for"),
        (ONE, {"crew": workers(ONE, status="paused")}, "is leaving"),
        (ONE, {"crew": [*workers(ONE), Worker("laptop", "elsewhere", 1)]}, "no pod is known"),
        (ONE, {"kinds": [TaskKind({}, 99, 100.0)]}, "more pods would"),
        (group(prefer="balance"), {"kinds": [TaskKind({}, 200, 2.0)]}, "more would"),
        (ONE, {"stages": (Stage(1, {"TPU": 1.0}),)}, "no group offers"),
    ],
)
def test_a_finding_is_left_out_where_it_is_not_so(of, fields, untrue):
    assert untrue not in words(of, **fields)


def test_a_group_with_no_work_says_so():
    assert "there are no tasks for it" in words(ONE)


def test_a_stalled_pod_is_named_in_the_pods_for_tasks():
    decision = World().see(ONE, reading([TaskKind({}, 1, 100.0)], workers(ONE, status="paused")))
    assert (decision.floors[0].pods, decision.floors[0].purpose) == (2, "for tasks, with 1 stalled")


@pytest.mark.parametrize(
    ("shrinks", "effect"), [(Shrinks(), "an eviction may lose work"), (None, "are kept")]
)
def test_a_failed_drain_matters_to_a_shrink_only_without_the_probe(shrinks, effect):
    assert effect in words(group(hook_failures=(HookFailure("a", START, "Crashed"),)), shrinks=shrinks)


def test_a_scheduler_that_is_yet_to_be_read_holds_the_size():
    (decision,), _ = plan(Snapshot((ONE,)), History(), Rules(), START)
    assert decision.status.error.endswith("so the size is held: it has not been read yet")


def test_a_gateway_cluster_says_why_a_pod_with_no_worker_is_not_reaped():
    world, theirs = World(), group(pods=1, hpas=(), sized_by="Gateway")
    for after in (1, 400):
        decision = world.see(theirs, reading([], [Worker("stray", "10.9.9.9", 1)]), after)
    assert any("so no pod is reaped" in reason.message for reason in decision.reasons)
