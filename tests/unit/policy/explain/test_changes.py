"""Who changed a group's size, and why."""

import pytest

from dask_hpa import names
from dask_hpa.model.reading import TaskKind
from dask_hpa.reasons import Cause
from tests.unit.world import (
    World,
    backlog,
    causes,
    group,
    reading,
    with_hpa,
    workers,
)


def test_changes_of_size_are_kept_with_their_cause():
    two, five, world = group(pods=2), group(pods=5), World()
    world.see(two, backlog(5, two))
    world.see(five, backlog(2, five))
    world.see(five, backlog(2, five), after=80)
    world.see(two, backlog(2, two))
    assert [change.why for change in world.see(five, backlog(2, five)).changes] == [
        "the group needed 5 pods",
        "the group needed at most 2 pods for 60 s",
        "something other than this metric set it",
    ]


@pytest.mark.parametrize(
    ("old", "new", "manager", "low", "why"),
    [
        (0, 3, names.WAKER_MANAGER, 0, "the group needed 3 pods"),
        (1, 0, names.WAKER_MANAGER, 0, "the group needed no pods for 60 s"),
        (2, 50, "kube-controller-manager", 1, "the group needed 50 pods or more"),
        (1, 2, "kube-controller-manager", 2, "the HPA enforced its limits"),
        (0, 2, names.ATTACH_MANAGER, 0, "`dask-hpa attach` set it"),
        (2, 3, "kubectl", 1, "something other than this metric set it (kubectl)"),
    ],
)
@pytest.mark.parametrize("tasks", [0, 3], ids=["behind", "abreast"])
def test_a_change_has_one_cause_whatever_this_replica_had_read(old, new, manager, low, why, tasks):
    world = World()
    world.see(group(replicas=old, low=low), reading([TaskKind(unstarted=tasks)]))
    (change,) = world.see(group(replicas=new, low=low, scaled_by=manager), reading()).changes
    assert change.why == why


@pytest.mark.parametrize(("tasks", "why"), [(0, "the group needed no pods"), (1, "something other")])
def test_a_replica_that_has_just_started_knows_a_sleep_although_it_records_no_manager(tasks, why):
    world, awake, kinds = World(), with_hpa(group(pods=1, low=0), active=False), [TaskKind({}, tasks)]
    world.see(awake, reading(kinds, workers(awake)))
    assert why in world.see(group(low=0), reading(kinds)).status.changes[-1].why


@pytest.mark.parametrize(
    ("old", "new", "tasks", "why"),
    [
        (1, 2, 0, "the HPA enforced its limits"),
        (9, 6, 9, "the HPA enforced its limits"),
        (2, 4, 4, "the group needed 4 pods"),
        (4, 3, 3, "the group needed at most 3 pods for 60 s"),
        (2, 5, 4, "something other than this metric set it (keda)"),
        (5, 3, 4, "something other than this metric set it (keda)"),
        (1, 3, 0, "something other than this metric set it (keda)"),
        (9, 4, 9, "something other than this metric set it (keda)"),
        (2, 4, None, "something other than this metric set it (keda)"),
    ],
)
def test_an_autoscaler_of_another_name_is_credited_only_with_what_the_metric_asked(old, new, tasks, why):
    world, before = World(), group(replicas=old, low=2, high=6)
    if tasks is None:
        world.miss(before)
    else:
        world.see(before, reading([TaskKind({}, tasks, 100.0)]))
    (change,) = world.see(group(replicas=new, low=2, high=6, scaled_by="keda"), reading()).changes
    assert change.why == why


@pytest.mark.parametrize(
    ("trouble", "cause"),
    [
        ("starting", Cause.SCHEDULER_STARTING),
        ("kubernetes", Cause.WATCH_BEHIND),
        ("scheduler", Cause.STALE_SCHEDULER),
    ],
)
def test_a_missing_reading_is_blamed_on_its_real_cause(trouble, cause):
    decision = World().miss(group(pods=2), trouble=trouble)
    assert (decision.served, causes(decision), cause.is_fault) == (None, [cause], trouble != "starting")
