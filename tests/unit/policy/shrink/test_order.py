"""Which pods go, and what is written on them, where there is no probe to ask."""

import random

import pytest

from dask_hpa import names
from dask_hpa.model.reading import TaskKind
from dask_hpa.reasons import Cause
from tests.unit.world import (
    GPU,
    START,
    World,
    causes,
    decide,
    group,
    patched,
    pending,
    pod,
    reading,
    settle,
    with_hpa,
    worker,
    workers,
)

LONG, SHORT = [TaskKind({}, 0, 3600)], [TaskKind({}, 0, 0.5)]


def order(decision):
    return [verdict.name for verdict in decision.pods]


def test_pods_go_in_order_of_what_they_would_lose():
    cpu = group(pods=[*map(pod, "abcde"), pending("f", created=START + 70)])
    present = [
        worker(cpu, 0, tasks=1, age=40),
        worker(cpu, 1, tasks=1),
        worker(cpu, 2, keys=1),
        worker(cpu, 3),
    ]
    decision = settle(cpu, reading(SHORT, present))
    assert order(decision) == list("fedcba")
    assert [verdict.cost for verdict in decision.pods] == [names.LEAVING_COST] * 4 + [
        None,
        names.PROTECTED_COST,
    ]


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


def test_a_busy_pod_that_is_not_ready_holds_the_gate_and_is_reported():
    cpu, world = group(pods=[pod("busy", ready_since=None), pod("idle")]), World()
    seen = reading(LONG, [worker(cpu, 0, tasks=1), worker(cpu, 1)])
    assert settle(cpu, seen, world).served == 2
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


def marked(decision):
    return [verdict.name for verdict in decision.pods if verdict.cost == names.LEAVING_COST]


def test_only_the_pods_that_go_are_written_to_and_once_however_tasks_hop():
    cpu, world, chance, writes = group(pods=500, high=500, window=300), World(), random.Random(1), 0
    for _ in range(165):
        busy = set(chance.sample(range(500), 50))
        present = [worker(cpu, n, tasks=int(n in busy)) for n in range(500)]
        decision = world.see(cpu, reading(SHORT, present), after=2)
        writes += len(decision.patches)
        cpu = patched(cpu, decision)
    assert (decision.served, writes) == (50, 450)


def test_a_marked_pod_that_takes_a_long_task_holds_the_number_until_another_is_marked():
    cpu, world = group(pods=3, window=0), World()
    world.see(cpu, reading([], workers(cpu)))
    cpu = patched(cpu, world.see(cpu, reading([], workers(cpu)), after=20))
    seen = reading(LONG, [worker(cpu, 0, tasks=1), *workers(cpu, 1)])
    closed = world.see(cpu, seen)
    reopened = world.see(patched(cpu, closed), seen)
    assert (closed.served, reopened.served, marked(reopened)) == (3, 1, ["cpu-p1", "cpu-p2"])


def test_nothing_is_written_while_no_shrink_is_due():
    cpu = group(pods=3, low=3)
    assert not marked(settle(cpu, reading(SHORT, workers(cpu))))
    assert not marked(settle(group(pods=3), reading(SHORT, workers(cpu, tasks=1))))
    assert not marked(settle(with_hpa(group(pods=3), may_shrink=False), reading(SHORT, workers(cpu))))


@pytest.mark.parametrize("overwritten", [None, 7, -5])
def test_a_mark_that_another_writer_changed_is_named_and_written_again(overwritten):
    idle = pod("idle", cost=overwritten, our_cost=names.LEAVING_COST)
    cpu, world = group(pods=[pod("busy", cost=names.LEAVING_COST), idle], window=0), World()
    seen = reading(LONG, [worker(cpu, 0, tasks=1), worker(cpu, 1)])
    world.see(cpu, seen)
    due = world.see(cpu, seen, after=20)
    assert (due.served, causes(due)[0]) == (2, Cause.COST_CONFLICT)
    mended = world.see(patched(cpu, due), seen)
    assert (mended.served, marked(mended)) == (1, ["idle"])


def test_the_costs_of_an_earlier_release_never_pick_a_pod():
    cpu = group(pods=[pod("busy", cost=-300, our_cost=-300), pod("idle", cost=100, our_cost=100)])
    decision = settle(cpu, reading(LONG, [worker(cpu, 0, tasks=1), worker(cpu, 1)]))
    assert (decision.served, marked(decision)) == (1, ["idle"])


def on_nodes(nodes, low):
    return group(pods=[pod(f"p{n}", node=node) for n, node in enumerate(nodes)], low=low)


def test_a_shrink_frees_whole_nodes():
    cpu = on_nodes("abcabcabc", low=6)
    assert marked(settle(cpu, reading([], workers(cpu)))) == ["p0", "p3", "p6"]
    cpu = on_nodes("aaabbc", low=3)
    assert sorted(marked(settle(cpu, reading([], workers(cpu))))) == ["p3", "p4", "p5"]


@pytest.mark.parametrize("kept_by", [{"actors": 1}, {"keys": 1, "bytes": 2 * 2**30}])
def test_a_pod_that_must_stay_or_is_dear_to_empty_outranks_freeing_its_node(kept_by):
    cpu = on_nodes("abb", low=2)
    assert marked(settle(cpu, reading([], [worker(cpu, 0, **kept_by), *workers(cpu, 1)]))) == ["p1"]


def test_a_pod_goes_first_from_the_node_that_it_would_free():
    cpu = group(pods=[pod("a", node="shared"), pod("b", node="to-free")])
    other = group("gpu", [pod("c", node="shared")], resources=GPU)
    world, seen = World(), reading([], [*workers(cpu), *workers(other)])
    world.see([cpu, other], seen)
    assert [patch.name for patch in world.see([cpu, other], seen, after=100)[0].patches] == ["b"]


def test_a_node_with_a_busy_pod_is_not_the_one_to_free():
    cpu = on_nodes("aabbb", low=4)
    seen = reading(SHORT, [worker(cpu, 0, tasks=1), *workers(cpu, 1)])
    assert marked(settle(cpu, seen)) == ["p2"]


def test_in_a_rollout_a_pod_with_results_stays_although_another_group_could_hold_them():
    cpu = group(pods=1)
    gpu = group("gpu", [pod("old"), pod("new", owner="next")], low=0, resources=GPU)
    world, seen = World(), reading([], [*workers(cpu), worker(gpu, 0, keys=1, bytes=9), worker(gpu, 1)])
    world.see([cpu, gpu], seen)
    decision = world.see([cpu, gpu], seen, after=100)[1]
    assert (decision.wanted, decision.served, decision.patches) == (0, 2, ())


def test_in_a_rollout_empty_pods_stay_while_some_are_wanted():
    cpu = group(pods=[pod("old"), pod("new", owner="next")])
    assert not marked(settle(cpu, reading([TaskKind({}, 1, 9.0)], workers(cpu))))


def test_a_marked_pod_stays_chosen_although_it_has_taken_a_short_task():
    cpu = group(pods=[pod("a"), pod("b", cost=names.LEAVING_COST, our_cost=names.LEAVING_COST)], window=0)
    world, seen = World(), reading(SHORT, [worker(cpu, 0), worker(cpu, 1, tasks=1)])
    world.see(cpu, seen)
    assert world.see(cpu, seen, after=20).patches == ()
