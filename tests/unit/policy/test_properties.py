"""What must hold for any cluster."""

import copy
import math

from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from dask_hpa import names
from dask_hpa.model.reading import TaskKind, Worker
from dask_hpa.policy import Rules, Snapshot, plan
from tests.unit.world import GIB, START, World, decide, group, patched, pending, pod, reading, worker

seeded = settings(derandomize=True, phases=[Phase.generate], max_examples=200, deadline=None)
OFFERS = [{}, {}, {"GPU": 1.0}, {"GPU": 2.0, "MEM": 8.0}, {"MEM": 16.0}]
NEEDS = [{}, {}, {"GPU": 1.0}, {"GPU": 0.5}, {"MEM": 3.0}, {"GPU": 1.0, "MEM": 4.0}, {"TPU": 1.0}]
STATES = [{}, {}, {"keys": 1, "bytes": GIB}, {"actors": 1}, {"shuffle": True}, {"seceded": 1}]
DEFAULTS = {"prefer": "balance", "window": 10}
SETTINGS = [DEFAULTS, DEFAULTS, {"target_duration": 5}, {"target_duration": 60}]

kind = st.builds(
    TaskKind, st.sampled_from(NEEDS), st.integers(0, 60), st.sampled_from([None, 0.01, 1.0, 7.0, 40.0, 900.0])
)


@st.composite
def clusters(draw, blocked=True):
    kinds, groups, present = draw(st.lists(kind, min_size=1, max_size=4)), [], []
    for name in "abc"[: draw(st.integers(1, 3))]:
        startup, joined = draw(st.sampled_from([3, 60])), draw(st.integers(0, 4))
        pods = [
            pod(f"{name}-p{n}", startup, cost=draw(st.sampled_from([None, -300, 100, names.LEAVING_COST])))
            for n in range(joined)
        ]
        born = draw(st.sampled_from([START, START - 999] if blocked else [START]))
        pods += [pending(f"{name}-q{n}", born) for n in range(draw(st.integers(0, 2)))]
        low = draw(st.integers(0, 2))
        made = group(
            name,
            pods,
            low=low,
            high=max(1, low + draw(st.sampled_from([0, 3, 20]))),
            threads=draw(st.sampled_from([1, 4])),
            resources=draw(st.sampled_from(OFFERS)),
            priority=draw(st.sampled_from([None, None, -1, 1])),
            **draw(st.sampled_from(SETTINGS)),
        )
        offer = made.shape.resources
        fitting = [
            i for i, k in enumerate(kinds) if all(offer.get(r, 0) >= n for r, n in k.resources.items())
        ]
        for index in range(joined):
            state = draw(st.sampled_from(STATES))
            if fitting and draw(st.booleans()):
                state = state | {"tasks": 1, "kind": draw(st.sampled_from(fitting))}
                state["age"] = draw(st.sampled_from([0.1, 8.0, 100.0]))
            present.append(worker(made, index, **state))
        groups.append(made)
    return groups, kinds, present


@seeded
@given(clusters(), kind, st.integers(0, 30))
def test_more_work_never_lowers_a_number(cluster, new, extra):
    """With a preference it may start fewer pods: 9 tasks take two rounds on 5 pods, as they do on 8."""
    groups, kinds, present = cluster
    more = [replace(kinds[0], unstarted=kinds[0].unstarted + extra), *kinds[1:], new]
    for before, after in zip(decide(groups, kinds, present), decide(groups, more, present), strict=True):
        most = before.counts.requested if any(each.settings.prefer for each in groups) else math.inf
        assert after.wanted >= min(before.wanted, most)
        assert after.served >= min(before.served, most)


@seeded
@given(clusters(), st.sampled_from(OFFERS), st.integers(1, 4))
def test_capacity_elsewhere_lowers_a_number_by_at_most_that_capacity(cluster, offer, threads):
    """The tasks outlast any start-up, so that one more slot can take only one of them off the new pods.

    With a preference, which buys pods for whole rounds of tasks, one slot can save a round and many pods.
    """
    groups, kinds, present = cluster
    groups = [replace(each, settings=replace(each.settings, prefer=None)) for each in groups]
    kinds = [replace(each, seconds=900.0) for each in kinds]
    outsider = Worker("outsider", "10.9.9.9", threads, resources=offer)
    before, after = (decide(groups, kinds, crew) for crew in (present, [*present, outsider]))
    for alone, helped in zip(before, after, strict=True):
        assert helped.wanted >= alone.wanted - threads


@seeded
@given(clusters(), st.randoms())
def test_the_order_of_the_input_does_not_matter(cluster, chance):
    groups, kinds, present = cluster

    def shuffled(items):
        return chance.sample(list(items), len(items))

    places = shuffled(range(len(kinds)))
    moved = [
        replace(each, running=tuple(replace(r, kind=places.index(r.kind)) for r in each.running))
        for each in shuffled(present)
    ]
    mixed = [replace(each, pods=tuple(shuffled(each.pods))) for each in shuffled(groups)]
    again = decide(mixed, [kinds[index] for index in places], moved)
    assert sorted(again, key=lambda decision: decision.name) == decide(groups, kinds, present)


@seeded
@given(clusters(blocked=False))
def test_no_task_is_counted_twice(cluster):
    groups, kinds, present = cluster
    tasks = sum(k.unstarted for k in kinds) + sum(r.tasks for each in present for r in each.running)
    decisions = decide(groups, kinds, present)
    shares = [share for decision in decisions for share in decision.shares]
    assert sum(share.slots_here for share in shares) <= tasks + 0.01 * len(shares)
    assert sum(decision.data_bytes for decision in decisions) == sum(each.bytes for each in present)


@seeded
@given(clusters())
def test_no_floor_is_broken_and_no_held_pod_can_be_a_victim(cluster):
    groups, kinds, present = cluster
    world, seen = World(), reading(kinds, present)
    pinned = {each.name for each in present if each.actors or each.shuffle or each.seceded}
    pinned |= {each.name for each in present if any(r.age > 30 for r in each.running)}
    world.hpa_reads = False
    for after in (1, 100, 1):
        decisions = world.see(groups, seen, after)
        for each, decision in zip(groups, decisions, strict=True):
            worst = sorted(each.pods, key=lambda p: (p.phase == "Running", p.cost or 0, p.name not in pinned))
            assert not pinned & {p.name for p in worst[: max(0, each.replicas - max(1, decision.served))]}
            assert decision.wanted >= len(pinned & {p.name for p in each.pods})
        assert not any(each.keys for each in present) or any(d.for_data for d in decisions)
        groups = [patched(each, decision) for each, decision in zip(groups, decisions, strict=True)]


@seeded
@given(clusters(), st.floats(31, 1e6), st.booleans())
def test_unknown_never_becomes_zero(cluster, silence, ever_read):
    groups, kinds, present = cluster
    world = World()
    if ever_read:
        world.see(groups, reading(kinds, present))
    for decision in world.miss(groups, after=silence):
        assert (decision.wanted, decision.served, decision.cross_zero_to, decision.reap) == (None,) * 4
        assert not decision.patches


@settings(seeded, max_examples=30)
@given(clusters())
def test_planning_leaves_its_history_unchanged(cluster):
    groups, kinds, present = cluster
    world = World()
    world.see(groups, reading(kinds, present))
    before = copy.deepcopy(world.history)
    plan(Snapshot(tuple(groups), reading(), world.now + 9), world.history, Rules(), world.now + 9)
    assert world.history == before
