"""What the HPA is told over time: peaks, outages, zero and the brakes."""

import pytest
from msgspec.structs import replace

from dask_hpa.model.reading import Shrinks, TaskKind
from dask_hpa.policy.shrink.window import Recent
from dask_hpa.reasons import Cause
from dask_hpa.server.store import Unknown
from tests.unit.world import (
    GPU,
    START,
    World,
    backlog,
    causes,
    decide,
    group,
    patched,
    pod,
    reading,
    settle,
    with_hpa,
    worker,
    workers,
)


def test_a_peak_holds_for_one_period_and_never_grows_the_group():
    cpu, world = group(pods=4), World()
    assert world.see(cpu, backlog(9, cpu)).served == 9
    assert world.see(cpu, backlog(0, cpu), after=15).served == 4
    assert world.see(cpu, backlog(0, cpu), after=2).served == 0


def test_the_last_good_reading_is_served_for_30_s_and_causes_no_writes():
    cpu, world = group(pods=4), World()
    world.see(cpu, backlog(2, cpu))
    world.see(cpu, backlog(2, cpu), after=1)
    aging = world.miss(cpu, after=29)
    assert (world.store.hand_out(aging.status, world.now), aging.patches) == (2, ())
    with pytest.raises(Unknown, match="expired"):
        world.store.hand_out(aging.status, world.now + 2)
    stale = world.miss(cpu, after=2)
    assert causes(stale) == [Cause.STALE_SCHEDULER]
    with pytest.raises(Unknown, match=r"ns/cpu.*timed out"):
        world.store.hand_out(stale.status, world.now)


def test_a_scheduler_with_no_pod_for_ten_minutes_is_a_known_zero():
    cpu, world = group(pods=1, low=0), World()
    since = world.now
    assert world.miss(cpu, after=599, absent_since=since).served is None
    gone = world.miss(cpu, absent_since=since)
    assert (gone.wanted, causes(gone)[0]) == (0, Cause.NO_SCHEDULER)
    cpu = patched(cpu, world.miss(cpu, after=60, absent_since=since))
    assert world.miss(cpu, absent_since=since).cross_zero_to == 0


def test_a_group_at_zero_wakes_within_its_maximum_or_says_that_it_never_will():
    work = [TaskKind(GPU, 9)]
    assert decide(group(low=0, high=4, resources=GPU), work).cross_zero_to == 4
    dormant = decide(group(resources=GPU), work)
    assert (dormant.cross_zero_to, causes(dormant)[0]) == (None, Cause.CANNOT_WAKE)


def test_zero_is_left_to_keda():
    decision = decide(with_hpa(group(low=0), crosses_zero=True), [TaskKind({}, 2)])
    assert (decision.served, decision.cross_zero_to) == (2, None)


def test_each_group_sleeps_after_its_own_window():
    groups, world = [group("cpu", 1, low=0), group("gpu", 1, low=0, window=1500, resources=GPU)], World()
    idle = reading([], [*workers(groups[0]), *workers(groups[1])])

    def sizes(after):
        marked = list(map(patched, groups, world.see(groups, idle, after)))
        return [each.cross_zero_to for each in world.see(marked, idle, after=0)]

    assert [sizes(after) for after in (1, 59, 1141, 300)] == [[None, None], [None, None], [0, None], [0, 0]]


def test_the_window_to_zero_runs_beside_the_hpas_and_an_outage_restarts_it():
    three, one, world = group(pods=3, low=0), group(pods=1, low=0), World()
    world.see(three, backlog(0, three))
    assert world.see(three, backlog(0, three), after=60).cross_zero_to is None
    one = patched(one, world.see(one, backlog(0, one)))
    assert world.see(one, backlog(0, one)).cross_zero_to == 0
    world.miss(one, after=31)
    assert world.see(one, backlog(0, one)).cross_zero_to is None


def test_the_end_of_the_window_is_foretold():
    cpu, world = group(pods=4), World()
    world.see(cpu, backlog(4, cpu))
    last_high = world.now
    low = world.see(cpu, backlog(1, cpu), after=20)
    assert (low.window_ends, causes(low)) == (last_high + 16.5 + 60, [Cause.WINDOW])


@pytest.mark.parametrize(("brake", "cause"), [("paused", Cause.PAUSED), ("observe", Cause.OBSERVING)])
@pytest.mark.parametrize(("pods", "tasks"), [(4, 1), (4, 9), (0, 3)])
def test_a_brake_shows_the_wanted_size_and_changes_nothing(brake, cause, pods, tasks):
    cpu = group(pods=pods, low=0, protect_busy=True, **{brake: True})
    decision = World().see(cpu, backlog(tasks, cpu))
    assert (decision.wanted, decision.served, causes(decision)[0]) == (tasks, pods, cause)
    assert (decision.patches, decision.cross_zero_to) == ((), None)


@pytest.mark.parametrize("paused", [True, False])
def test_a_held_group_does_not_ratchet_up_in_a_surge(paused):
    surging = group(pods=[pod(f"p{n}", owner=f"rs{n % 2}") for n in range(21)], replicas=20, paused=paused)
    present = [worker(surging, 0, actors=1), *workers(surging, 1)]
    assert decide(with_hpa(surging, down_tolerance=0.1), [], present).served is None
    assert decide(surging, [], present).served == 20


def test_a_deployment_whose_watch_lags_behind_its_pods_holds():
    """The HPA has grown it to 20, so 8 would be a shrink that no gate has checked."""
    behind, world = group(pods=20, replicas=5, status_replicas=5), World()
    assert world.see(behind, backlog(8, behind)).served == 8, "watches are never quite in step"
    held = world.see(behind, backlog(8, behind), after=5)
    assert (held.served, held.patches, causes(held)[0]) == (None, (), Cause.WATCH_BEHIND)
    assert "more pods than its Deployment counts" in held.error
    caught_up = group(pods=20)
    assert world.see(caught_up, backlog(8, caught_up)).served == 20


@pytest.mark.parametrize(("after", "size"), [(2, 6), (5, None)])
def test_a_wake_follows_tasks_that_are_still_being_submitted(after, size):
    world = World()
    assert world.see(group(low=0, high=6), reading([TaskKind({}, 2, 100.0)])).cross_zero_to == 2
    waking = group(low=0, high=6, replicas=2)
    resize = world.see(waking, reading([TaskKind({}, 9, 100.0)]), after).actions.resize
    assert (resize and resize.replicas) == size


@pytest.mark.parametrize(("prefer", "held_for"), [(None, 16), ("balance", 2)])
def test_a_peak_is_held_for_a_period_or_with_a_preference_for_a_moment(prefer, held_for):
    world, cpu = World(), group(pods=4, startup=65, prefer=prefer)
    busy = reading([TaskKind({}, 0, 20.0)], workers(cpu, tasks=1))
    for _ in range(2):  # Too long a job for a new group to keep its pods warm.
        world.see(cpu, busy, after=100)
    assert [world.see(cpu, reading([], workers(cpu)), after).served for after in (held_for, 1)] == [4, 0]


def test_a_rollout_holds_the_size_unless_every_pod_is_empty():
    cpu = group(pods=[pod("old"), pod("new", owner="next")])
    assert settle(cpu, reading([], workers(cpu))).served == 0
    with_results = settle(cpu, reading([], [worker(cpu, 0, keys=1), worker(cpu, 1)]))
    assert with_results.served == 2 and Cause.ROLLOUT in causes(with_results)


def test_a_rollout_whose_new_pods_cannot_even_be_made_holds_the_size_too():
    cpu = group(pods=2, template="next")
    assert settle(cpu, reading([], [worker(cpu, 0, keys=1), worker(cpu, 1)])).served == 2


def test_a_group_that_may_sleep_says_when_its_last_pod_goes():
    for low, ends in (0, START + 61), (1, None):
        cpu = group(pods=1, low=low)
        assert decide(cpu, [], workers(cpu)).status.window_ends == ends


@pytest.mark.parametrize(("tasks", "ignored"), [(17, False), (18, True), (22, True), (23, False)])
def test_the_tolerance_works_both_ways_and_includes_its_edges(tasks, ignored):
    cpu = with_hpa(group(pods=20), up_tolerance=0.1, down_tolerance=0.1)
    decision = decide(cpu, [TaskKind({}, tasks, 100.0)], workers(cpu))
    assert (Cause.TOLERANCE in causes(decision)) == ignored


def test_the_window_starts_again_when_the_group_grows():
    world, two, five = World(), group(pods=2), group(pods=5)
    world.see(two, backlog(0, two))
    assert world.see(five, backlog(0, five), after=30).status.window_ends == world.now + 60


@pytest.mark.parametrize("outage", [False, True], ids=["adapter starts", "outage ends"])
def test_a_low_number_is_served_early_only_while_the_hpa_has_a_high_one_in_its_window(outage):
    cpu, world = group(pods=5, window=300), World()
    if outage:
        world.see(cpu, backlog(5, cpu))
        world.miss(cpu, after=360)
    world.hpa_reads = False
    assert [world.see(cpu, backlog(0, cpu), after=60).served for _ in range(2)] == [5, 5]
    world.hpa_reads = True
    assert [world.see(cpu, backlog(0, cpu), after).served for after in (1, 1, 288, 2)] == [5, 0, 0, 5]


def test_the_hpas_minimum_is_not_counted_on_since_it_can_be_lowered_at_any_moment():
    three, one = group(pods=3, low=3, window=0), group(pods=1, window=0)
    assert [settle(each, backlog(0, each)).served for each in (three, one)] == [3, 0]


def test_a_replica_that_sees_a_wake_before_the_tasks_serves_the_new_size():
    world, idle = World(), reading()
    world.see(group(low=0, window=10, prefer="balance"), idle, after=100)
    assert world.see(group(low=0, window=10, prefer="balance", replicas=3), idle, after=100).served == 3


def test_a_wake_gives_at_least_the_hpas_minimum_and_follows_no_further_than_the_work():
    world, asleep = World(), with_hpa(group(low=0, high=9), minimum=3)
    assert world.see(asleep, backlog(1)).cross_zero_to == 3
    assert world.see(replace(asleep, replicas=3), backlog(5)).resize.replicas == 5


def test_a_group_that_keda_woke_is_left_to_it():
    world, asleep = World(), with_hpa(group(low=0), crosses_zero=True)
    world.see(asleep, backlog(1))
    assert world.see(replace(asleep, replicas=1), backlog(5)).resize is None


def test_a_group_that_may_not_sleep_is_never_taken_to_zero():
    cpu = with_hpa(group(pods=1, low=0), crosses_zero=True)
    decision = settle(cpu, backlog(0, cpu))
    assert (decision.served, decision.cross_zero_to) == (0, None)


def test_where_the_hpa_goes_to_zero_the_last_pod_is_guarded_too():
    cpu, world = with_hpa(group(pods=1, window=0), crosses_zero=True), World()
    not_yet_aside = reading([], workers(cpu), shrinks=Shrinks())
    assert [world.see(cpu, not_yet_aside, after).served for after in (1, 20)] == [1, 1]


@pytest.mark.parametrize(("replicas", "counted"), [(2, 4), (4, 2)], ids=["shrinking", "growing"])
def test_a_watch_is_not_behind_while_either_count_of_the_deployment_covers_the_pods(replicas, counted):
    cpu, world = group(pods=4, replicas=replicas, status_replicas=counted), World()
    assert not any(world.see(cpu, backlog(4, cpu), after).has(Cause.WATCH_BEHIND) for after in (1, 9))


def test_what_is_remembered_of_demand_does_not_grow_with_time():
    recent = Recent()
    for second in range(1000):
        recent = recent.plus(5, 60, second)
    assert len(recent.highs) == 1
    for second in range(1000, 2000):
        recent = recent.plus(2000 - second, 60, second)
    assert len(recent.highs) == 60


def test_a_group_that_keda_takes_to_zero_has_no_minimum_and_can_be_woken():
    decision = decide(with_hpa(group(), crosses_zero=True), [TaskKind({}, 2)])
    assert (decision.minimum, decision.served, causes(decision)) == (0, 2, [])


def test_a_paused_group_foretells_no_shrink():
    cpu = group(pods=4, paused=True)
    assert decide(cpu, [], workers(cpu)).window_ends is None


def test_a_peak_keeps_the_last_pod_even_with_no_window():
    cpu, world = group(pods=1, low=0, window=0), World()
    world.see(cpu, backlog(1, cpu))
    assert [world.see(cpu, backlog(0, cpu), after).cross_zero_to for after in (16, 1)] == [None, 0]
