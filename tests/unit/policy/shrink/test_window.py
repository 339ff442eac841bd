"""What the HPA is told over time: peaks, outages, zero and the brakes."""

import pytest
from msgspec.structs import replace

from dask_hpa import names
from dask_hpa.model.reading import TaskKind
from dask_hpa.reasons import Cause
from dask_hpa.server.store import Unknown, served_value
from tests.unit.world import GPU, START, World, causes, decide, group, pod, reading, with_hpa, worker, workers


def backlog(tasks, of=None):
    return reading([TaskKind({}, tasks, 3600)], workers(of) if of else ())


def test_a_peak_holds_for_one_period_and_never_grows_the_group():
    cpu, world = group(pods=4), World()
    assert world.see(cpu, backlog(9, cpu)).served == 9
    assert world.see(cpu, backlog(0, cpu), after=15).served == 4
    assert world.see(cpu, backlog(0, cpu), after=2).served == 0


def test_the_last_good_reading_is_served_for_30_s_and_causes_no_writes():
    cpu, world = group(pods=4), World()
    world.see(cpu, backlog(2, cpu))
    aging = world.miss(cpu, after=29)
    assert (served_value(aging, world.now), aging.patches) == (2, ())
    with pytest.raises(Unknown, match="expired"):
        served_value(aging, world.now + 2)
    stale = world.miss(cpu, after=2)
    assert causes(stale) == [Cause.STALE_SCHEDULER]
    with pytest.raises(Unknown, match=r"ns/cpu.*timed out"):
        served_value(stale, world.now)


def test_the_first_reading_after_an_outage_shrinks_nothing():
    cpu, world = group(pods=50), World()
    world.see(cpu, backlog(50, cpu))
    failing = with_hpa(cpu, active=False)
    assert world.miss(failing, after=360).served is None
    held = world.see(failing, backlog(0, cpu))
    assert held.served == 50
    assert Cause.RECOVERING in causes(world.see(failing, backlog(0, cpu), after=60))
    assert world.see(cpu, backlog(0, cpu)).served == 0


def test_an_outage_that_the_hpa_could_not_record_still_starts_a_new_window():
    cpu, world = group(pods=5), World()
    world.see(cpu, backlog(5, cpu))
    world.miss(cpu, after=360)
    assert world.see(cpu, backlog(0, cpu)).served == 5
    assert world.see(cpu, backlog(0, cpu), after=17).served == 0


def test_our_own_start_holds_the_size_and_the_hold_never_follows_replicas_upwards():
    cpu, world = with_hpa(group(pods=5), active=False), World()
    assert world.see(cpu, backlog(0, cpu)).served == 5
    assert world.see(replace(cpu, replicas=7), backlog(0, cpu)).served == 5
    assert world.see(cpu, backlog(9, cpu)).served == 9


def test_a_scheduler_with_no_pod_for_ten_minutes_is_a_known_zero():
    cpu, world = group(pods=1, low=0), World()
    since = world.now
    assert world.miss(cpu, after=599, absent_since=since).served is None
    gone = world.miss(cpu, absent_since=since)
    assert (served_value(gone, world.now), causes(gone)[0]) == (0, Cause.NO_SCHEDULER)
    assert world.miss(cpu, after=60, absent_since=since).cross_zero_to == 0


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
    world.see(groups, idle)
    assert [each.cross_zero_to for each in world.see(groups, idle, after=59)] == [None, None]
    assert [each.cross_zero_to for each in world.see(groups, idle, after=1141)] == [0, None]
    assert [each.cross_zero_to for each in world.see(groups, idle, after=300)] == [0, 0]


def test_the_window_to_zero_runs_beside_the_hpas_and_an_outage_restarts_it():
    three, one, world = group(pods=3, low=0), group(pods=1, low=0), World()
    world.see(three, backlog(0, three))
    assert world.see(three, backlog(0, three), after=60).cross_zero_to is None
    assert world.see(one, backlog(0, one)).cross_zero_to == 0
    world.miss(one, after=31)
    assert world.see(one, backlog(0, one)).cross_zero_to is None


def test_the_end_of_the_window_is_foretold():
    cpu, world = group(pods=4), World()
    world.see(cpu, backlog(4, cpu))
    last_high = world.now
    low = world.see(cpu, backlog(1, cpu), after=20)
    assert (low.window_ends, causes(low)) == (last_high + 60, [Cause.WINDOW])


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


def test_a_deployment_whose_watch_lags_behind_its_pods_holds():
    """The HPA has grown it to 20, so 8 would be a shrink that no gate has checked."""
    behind, world = group(pods=20, replicas=5, status_replicas=5), World()
    assert world.see(behind, backlog(8, behind)).served == 8, "watches are never quite in step"
    held = world.see(behind, backlog(8, behind), after=5)
    assert (held.served, held.patches, causes(held)[0]) == (None, (), Cause.WATCH_BEHIND)
    assert "more pods than its Deployment counts" in held.error
    caught_up = group(pods=20)
    assert world.see(caught_up, backlog(8, caught_up)).served == 20


@pytest.mark.parametrize(("tasks", "why"), [(0, "the group needed no pods"), (1, "something other")])
def test_a_replica_that_has_just_started_knows_a_sleep_although_it_records_no_manager(tasks, why):
    world, awake, kinds = World(), with_hpa(group(pods=1, low=0), active=False), [TaskKind({}, tasks)]
    world.see(awake, reading(kinds, workers(awake)))
    assert why in world.see(group(low=0), reading(kinds)).status.changes[-1].why


@pytest.mark.parametrize(("after", "size"), [(2, 6), (5, None)])
def test_a_wake_follows_tasks_that_are_still_being_submitted(after, size):
    world = World()
    assert world.see(group(low=0, high=6), reading([TaskKind({}, 2, 100.0)])).cross_zero_to == 2
    waking = group(low=0, high=6, replicas=2)
    resize = world.see(waking, reading([TaskKind({}, 9, 100.0)]), after).actions.resize
    assert (resize and resize.replicas) == size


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


@pytest.mark.parametrize(("prefer", "held_for"), [(None, 16), ("balance", 6)])
def test_a_peak_is_held_for_a_period_or_with_a_preference_a_tenth_of_a_start_up(prefer, held_for):
    world, cpu = World(), group(pods=4, startup=65, prefer=prefer)
    busy = reading([TaskKind({}, 0, 20.0)], workers(cpu, tasks=1))
    for _ in range(2):  # Too long a job for a new group to keep its pods warm.
        world.see(cpu, busy, after=100)
    assert [world.see(cpu, reading([], workers(cpu)), after).served for after in (held_for, 1)] == [4, 0]


def test_after_an_outage_a_group_with_a_preference_is_held_for_a_whole_period_too():
    world, cpu = World(), group(pods=4, prefer="balance")
    idle = reading([], workers(cpu))
    world.see(cpu, idle)
    assert world.miss(cpu, after=60).served is None
    assert [world.see(cpu, idle, after).served for after in (1, 8, 8, 1)] == [4, 4, 4, 0]


def test_a_size_set_while_the_hpa_is_inactive_is_not_held():
    world, two, five = World(), *(with_hpa(group(pods=pods), active=False) for pods in (2, 5))
    world.see(two, reading([], workers(two)))
    assert world.see(five, reading([], workers(five))).served == 2


def test_a_rollout_of_idle_pods_holds_nothing():
    cpu = group(pods=[pod("old"), pod("new", owner="next")])
    assert Cause.ROLLOUT not in causes(decide(cpu, [], workers(cpu)))


def test_a_group_that_may_sleep_says_when_its_last_pod_goes():
    for low, ends in (0, START + 61), (1, None):
        cpu = group(pods=1, low=low)
        assert decide(cpu, [], workers(cpu)).status.window_ends == ends


@pytest.mark.parametrize(("tasks", "ignored"), [(17, False), (18, True), (22, True), (23, False)])
def test_the_tolerance_works_both_ways_and_includes_its_edges(tasks, ignored):
    cpu = with_hpa(group(pods=20), up_tolerance=0.1, down_tolerance=0.1)
    decision = decide(cpu, [TaskKind({}, tasks, 100.0)], workers(cpu))
    assert (Cause.TOLERANCE in causes(decision)) == ignored


def test_a_size_set_in_an_outage_is_held_until_the_hpa_is_active_again():
    world, two, five = World(), *(with_hpa(group(pods=pods), active=False) for pods in (2, 5))
    world.see(two, backlog(0, two))
    world.miss(five, after=60)
    assert [world.see(five, backlog(0, five), after=30).served for _ in range(2)] == [5, 5]


def test_the_window_starts_again_when_the_group_grows():
    world, two, five = World(), group(pods=2), group(pods=5)
    world.see(two, backlog(0, two))
    assert world.see(five, backlog(0, five), after=30).status.window_ends == world.now + 60
