"""Which pods are kept from node autoscalers."""

import pytest

from dask_hpa import names
from dask_hpa.model.reading import TaskKind
from tests.unit.world import (
    World,
    decide,
    group,
    patched,
    pod,
    reading,
    worker,
    workers,
)

LONG, SHORT = [TaskKind({}, 0, 3600)], [TaskKind({}, 0, 0.5)]


def test_busy_pods_are_protected_and_released_when_idle():
    cpu, world = group(pods=1, protect_busy=True), World()
    busy = world.see(cpu, reading(SHORT, workers(cpu, tasks=1)))
    assert busy.patches[0].annotations.items() >= names.PROTECTIONS.items()
    cpu, idle = patched(cpu, busy), reading(SHORT, workers(cpu))
    assert not world.see(cpu, idle, after=5).patches
    released = world.see(cpu, idle, after=30).patches[0].annotations
    assert released == dict.fromkeys(
        [*names.PROTECTIONS, names.PROTECTED, names.DELETION_COST, names.OUR_COST]
    )


def test_a_users_own_protection_is_left_alone():
    cpu = group(pods=[pod("a", others_protections=("karpenter.sh/do-not-disrupt",))], protect_busy=True)
    assert (
        "karpenter.sh/do-not-disrupt" not in decide(cpu, SHORT, workers(cpu, tasks=1)).patches[0].annotations
    )


@pytest.mark.parametrize(
    ("tasks", "fields", "sees_nodes", "protected"),
    [
        (LONG, {}, True, True),
        (SHORT, {}, True, False),
        (LONG, {"node_leaving": True}, True, False),
        (LONG, {}, False, False),
    ],
)
def test_by_default_a_held_pod_is_protected_while_its_node_is_seen_to_stay(
    tasks, fields, sees_nodes, protected
):
    cpu = group(pods=[pod("a", **fields)], sees_nodes=sees_nodes)
    assert bool(patched(cpu, decide(cpu, tasks, workers(cpu, tasks=1))).pods[0].protected) == protected


def test_a_node_that_is_going_away_releases_a_held_pod_at_once():
    cpu = group(pods=[pod("a", protected=tuple(names.PROTECTIONS), node_leaving=True)])
    assert patched(cpu, decide(cpu, LONG, workers(cpu, tasks=1))).pods[0].protected == ()


def test_a_held_pod_goes_last_in_a_shrink_that_is_not_ours_and_first_once_it_is_emptied():
    cpu, world = group(pods=2, window=0), World()
    cpu = patched(cpu, world.see(cpu, reading(LONG, [worker(cpu, 0, tasks=1), worker(cpu, 1, tasks=0)])))
    assert [each.cost for each in cpu.pods] == [names.PROTECTED_COST, None]
    for _ in range(2):
        cpu = patched(cpu, world.see(cpu, reading([], [worker(cpu, 0), worker(cpu, 1, keys=1)]), after=30))
    assert [(each.cost, each.protected) for each in cpu.pods] == [(names.LEAVING_COST, ()), (None, ())]


def test_a_pod_that_may_run_an_unmapped_worker_is_protected_only_once_it_is_past_starting():
    world, cpu = World(), group(pods=1)
    seen = reading([], [worker(cpu, 0, name="stranger", actors=1)])
    assert [len(world.see(cpu, seen, after).patches) for after in (1, 300)] == [0, 1]


def test_protection_leaves_a_deletion_cost_that_a_user_set():
    cpu = group(pods=[pod("a", cost=7)])
    assert names.DELETION_COST not in decide(cpu, LONG, workers(cpu, tasks=1)).patches[0].annotations


def test_a_pod_that_its_user_has_protected_in_every_way_is_not_written_to():
    cpu = group(pods=[pod("a", others_protections=tuple(names.PROTECTIONS))])
    assert decide(cpu, LONG, workers(cpu, tasks=1)).patches == ()


def test_an_idle_pod_that_has_joined_is_not_protected():
    cpu = group(pods=1, protect_busy=True)
    assert decide(cpu, [], workers(cpu)).patches == ()


@pytest.mark.parametrize("state", ["busy", "paused", "unread"])
def test_protection_ends_when_the_node_is_going_away(state):
    busy = pod("busy", protected=tuple(names.PROTECTIONS), node_leaving=True)
    cpu = group(pods=[busy, pod("new", node_leaving=True)], protect_busy=True, paused=state == "paused")
    decision = World().miss(cpu) if state == "unread" else decide(cpu, [TaskKind()], workers(cpu, tasks=1))
    (patch,) = decision.patches
    assert (patch.name, patch.annotations) == ("busy", dict.fromkeys((*names.PROTECTIONS, names.PROTECTED)))


def test_protection_lasts_for_as_long_as_the_pod_is_held():
    cpu, world = group(pods=[pod("a", protected=tuple(names.PROTECTIONS))]), World()
    seen = reading(LONG, workers(cpu, tasks=1))
    assert [world.see(cpu, seen, after).patches for after in (1, 600)] == [(), ()]
