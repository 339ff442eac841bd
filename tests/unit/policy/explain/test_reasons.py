"""The reasons and the counts that a status gives."""

import pytest

from dask_hpa.reasons import Cause
from tests.unit.decisions import said
from tests.unit.world import (
    START,
    World,
    causes,
    decide,
    group,
    pending,
    pod,
    with_hpa,
    worker,
    workers,
)


@pytest.mark.parametrize("move", [True, False])
def test_tasks_that_cannot_reach_a_new_pod_are_named(move):
    cpu = group(pods=1)
    decision, _ = said(cpu, 9, workers(cpu, tasks=1, unstarted=9), tasks_move=move)
    assert any("could not take 9 tasks" in reason.message for reason in decision.reasons) is not move


def test_an_idle_pod_that_a_request_keeps_is_not_busy():
    cpu = group(pods=2)
    decision, _ = said(cpu, crew=[worker(cpu, 0, kept=True), worker(cpu, 1, kept=True, tasks=1)])
    assert decision.counts.busy == 1


@pytest.mark.parametrize("tasks", [0, 1], ids=["idle", "busy"])
def test_a_rollout_is_named_once_whether_or_not_a_shrink_is_due(tasks):
    cpu = group(pods=[pod("old"), pod("new", owner="rs-2")])
    decision, _ = said(cpu, crew=workers(cpu, tasks=tasks, keys=1), after=100)
    assert [reason.cause for reason in decision.reasons].count(Cause.ROLLOUT) == 1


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
    assert (decision.served, [r.cause for r in decision.reasons], cause.is_fault) == (
        None,
        [cause],
        trouble != "starting",
    )


def test_an_hpa_that_cannot_read_its_metric_is_a_fault_unless_its_group_is_asleep():
    def reported(pods, **state):
        cpu = with_hpa(group(pods=pods, low=0), **state)
        return Cause.HPA_INACTIVE in causes(decide(cpu, [], workers(cpu)))

    failing = {"active": False, "message": "unable to get metric"}
    assert [reported(1, **failing), reported(0, **failing), reported(1, active=False)] == [True, False, False]


@pytest.mark.parametrize(("waited", "named"), [(10, False), (900, True)])
def test_a_pod_that_has_a_node_and_does_not_start_is_named_once_it_is_overdue(waited, named):
    cpu = group(pods=[pod("cpu-0"), pending("cpu-1", START - waited, waiting="ContainerCreating")])
    reasons = decide(cpu, [], workers(cpu, stop=1)).reasons
    (told,) = (reason.message for reason in reasons if reason.cause is Cause.STARTING)
    assert ("unusually long for pod cpu-1; `kubectl describe pod cpu-1`" in told) == named
