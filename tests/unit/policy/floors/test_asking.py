"""Floors that people ask for: waiting clients, requests, warm-ups and schedules."""

from datetime import datetime

import pytest
from msgspec.structs import replace

from dask_hpa import names
from dask_hpa.model.advice import Coming
from dask_hpa.model.cluster import Period, WarmUp
from dask_hpa.model.reading import ClientWaits, Request, TaskKind
from dask_hpa.model.status import Tier
from dask_hpa.reasons import Cause
from dask_hpa.workload import InvalidSetting, read_settings
from tests.unit.world import (
    GPU,
    START,
    World,
    decide,
    group,
    pending,
    pod,
    reading,
    wanted,
    with_hpa,
    worker,
    workers,
)

CPU, ON_GPU = group("team-cpu", low=0, high=4), group("team-gpu", low=0, high=2, resources=GPU)


def test_a_waiting_client_wakes_the_cheapest_group_and_never_passes_its_maximum():
    assert wanted([ON_GPU, CPU], waits=ClientWaits(workers=1)) == [0, 1]
    assert wanted([ON_GPU, CPU], waits=ClientWaits(workers=1000)) == [0, 4]
    assert wanted([ON_GPU], waits=ClientWaits(workers=1)) == [1]


def answered(groups, request, seen=()):
    world = World()
    decisions = world.see(groups, reading([], seen, waits=ClientWaits(listening=True, requests=(request,))))
    return decisions, world.history.advice.answers[0]


@pytest.mark.parametrize(
    ("name", "pods"), [("gpu", [0, 2]), ("team-gpu", [0, 2]), ("deployment/team-gpu", [0, 2]), ("", [2, 0])]
)
def test_a_request_goes_to_the_group_that_it_names_or_to_the_cheapest(name, pods):
    decisions, answer = answered([CPU, ON_GPU], Request(1, 2, name))
    assert ([decision.wanted for decision in decisions], answer.refusal) == (pods, "")


@pytest.mark.parametrize(
    ("groups", "asked", "reason"),
    [
        ([CPU, ON_GPU], Request(1, 3, "gpu"), "the maximum of team-gpu is 2 pods"),
        ([CPU, ON_GPU], Request(1, 1, "other-namespace/gpu"), "name one of team-cpu, team-gpu"),
        ([ON_GPU, group("big-gpu", low=0)], Request(1, 1, "gpu"), "stands for several groups"),
        ([group("gpu", low=0, paused=True)], Request(1, 1, "gpu"), "can't grow"),
    ],
)
def test_a_request_that_cannot_be_met_is_refused_and_starts_nothing(groups, asked, reason):
    decisions, answer = answered(groups, asked)
    assert reason in answer.refusal
    assert not any(decision.served or decision.cross_zero_to for decision in decisions)


def test_a_request_that_a_quota_blocks_is_refused_with_the_quota():
    full = group("gpu", low=0, replicas=2, create_failure="exceeded quota: team")
    assert "exceeded quota: team" in answered([full], Request(1, 2, "gpu"))[1].refusal


def test_the_workers_of_a_request_stay_the_same_and_are_the_last_to_go():
    cpu = group(pods=3)
    seen = [*workers(cpu, stop=2), worker(cpu, 2, kept=True)]
    [decision], answer = answered([cpu], Request(1, 1, "", ("cpu-p2",), True), seen)
    assert (decision.wanted, answer.workers, answer.ready) == (1, ("cpu-p2",), 1)
    assert [each.name for each in decision.status.pods if each.tier is Tier.HELD] == ["cpu-p2"]


def test_a_request_that_the_hpa_would_take_for_noise_is_rounded_up():
    cpu = with_hpa(group(pods=20), up_tolerance=0.1)
    assert answered([cpu], Request(1, 21), workers(cpu))[0][0].wanted == 23


def test_the_probe_is_told_of_tasks_that_fit_no_group():
    world, kinds = World(), [TaskKind({"TPU": 1}, 1), TaskKind(GPU, 1)]
    world.see([CPU, ON_GPU], reading(kinds, waits=ClientWaits(listening=True)))
    assert world.history.advice.unfit == ({"TPU": 1},)


def test_a_warm_up_stays_within_the_maximum_and_expires():
    numbers = [decide(group(low=0, high=4, warm=WarmUp(9, START + left))).wanted for left in (60, 0)]
    assert numbers == [4, 0]


def scheduled(period, *moments):
    world, numbers = World(), []
    for moment in moments:
        world.now = datetime.fromisoformat(moment).timestamp() - 1
        numbers.append(world.see(group(low=0, high=8, schedule=(period,)), reading()).wanted)
    return numbers


def test_working_hours_begin_early_enough_and_follow_daylight_saving():
    hours = Period("0 8 * * mon-fri", "0 18 * * mon-fri", "Europe/Berlin", 4)
    friday = ["2026-03-27T06:55Z", "2026-03-27T06:58Z", "2026-03-27T16:59Z", "2026-03-27T17:00Z"]
    after_the_change = ["2026-03-28T12:00Z", "2026-03-30T05:58Z", "2026-03-30T16:00Z"]
    assert scheduled(hours, *friday, *after_the_change) == [0, 4, 4, 0, 0, 4, 0]


def test_a_period_may_cross_midnight_and_a_new_replica_finds_it_under_way():
    assert scheduled(Period("0 22 * * *", "0 4 * * *", "UTC", 2), "2026-01-02T03:00Z") == [2]


def test_a_period_in_the_hour_that_spring_skips_does_not_last_all_day():
    night = Period("10 2 * * *", "40 2 * * *", "Europe/Berlin", 2)
    assert scheduled(night, "2026-03-29T09:00Z", "2026-03-30T00:20Z") == [0, 2]


PERIOD = 'start: "0 8 * * *", end: "0 18 * * *", timezone: Europe/Berlin, pods: 4'


@pytest.mark.parametrize(
    "typed",
    [
        f"{{{PERIOD}}}",
        f"[{{{PERIOD}}}]",
        "- start: 0 8 * * *\n  end: 0  18 * * *\n  timezone: Europe/Berlin\n  pods: '4'\n",
        '[{"start": "0 8 * * *", "end": "0 18 * * *", "timezone": "Europe/Berlin", "pods": 4}]',
    ],
)
def test_a_schedule_may_be_written_as_yaml_or_json(typed):
    expected = Period("0 8 * * *", "0 18 * * *", "Europe/Berlin", 4)
    assert read_settings({names.SCHEDULE: typed}).schedule == (expected,)


@pytest.mark.parametrize(
    ("right", "wrong", "cure"),
    [
        ("Europe/Berlin", "Europe/Berlim", "Europe/Berlin"),
        ("Europe/Berlin", "../../etc/passwd", "time zone"),
        ('"0 8 * * *"', "08:00", "five cron fields"),
        ('"0 8 * * *"', '"0 8 30 2 *"', "correct the cron expression"),
        ('"0 8 * * *"', '"0 18 * * *"', "differs from its start"),
        ("pods", "desiredReplicas", "it has start, end, timezone, pods"),
        ("pods: 4", "pods: -1", "for pods"),
    ],
)
def test_a_wrong_schedule_is_refused_with_its_cure(right, wrong, cure):
    with pytest.raises(InvalidSetting, match=cure):
        read_settings({names.SCHEDULE: f"{{{PERIOD.replace(right, wrong)}}}"})


@pytest.mark.parametrize(
    ("joined", "starting", "workers_wanted", "pods"),
    [
        (0, 0, 5, [2, 0]),
        (1, 0, 4, [1, 0]),
        (1, 0, 8, [2, 0]),
        (1, 1, 16, [2, 2]),
        (2, 0, 4, [1, 0]),
        (3, 0, 20, [3, 2]),
    ],
)
def test_a_waiting_client_gets_whole_pods_of_processes_and_spills_at_the_maximum(
    joined, starting, workers_wanted, pods
):
    have = [*(pod(f"a-{n}") for n in range(joined)), *(pending(f"b-{n}") for n in range(starting))]
    first, second = group("a", have, low=0, high=3, processes=4), group("b", low=0, processes=4)
    seen = [worker(first, n, name=f"a-{n}-{part}") for n in range(joined) for part in range(4)]
    assert wanted([first, second], [], seen, waits=ClientWaits(workers=workers_wanted)) == pods


def test_a_request_with_no_name_takes_a_group_that_is_large_enough_and_then_stays_with_it():
    small, large = group("a", low=0, high=2), group("b", 1, low=0, high=3)
    assert answered([small, large], Request(1, 3), workers(large))[1].group == "b"
    assert answered([small, large], Request(1, 2), workers(large))[1].group == "a"
    assert answered([small, large], Request(1, 2, "", ("b-p0",)), workers(large, kept=True))[1].group == "b"
    assert "the maximum of b is 3" in answered([small, large], Request(1, 4), workers(large))[1].refusal


def test_a_request_takes_working_pods_that_are_whole_and_prefers_those_that_stay_anyway():
    cpu = group(pods=4, processes=2)

    def both(index, **fields):
        return [worker(cpu, index, name=f"cpu-p{index}-{part}", age=0, **fields) for part in range(2)]

    half = replace(both(3, actors=1)[0], age=1.0)
    seen = [*both(0), *both(1, keys=1), *both(2, status="paused", actors=1), half]
    answer = answered([cpu], Request(1, 1), seen)[1]
    assert (answer.workers, answer.ready) == (("cpu-p1-0", "cpu-p1-1"), 0)


@pytest.mark.parametrize(
    ("sibling", "refused"), [({"low": 0}, False), ({"low": 2}, True), ({"paused": True}, True)]
)
def test_a_request_waits_for_a_quota_only_if_a_sibling_will_free_it(sibling, refused):
    cpu, full = (
        group(pods=2, **sibling),
        group("gpu", low=0, replicas=1, create_failure="exceeded quota: team"),
    )
    assert bool(answered([cpu, full], Request(1, 1, "gpu"), workers(cpu))[1].refusal) == refused


@pytest.mark.parametrize(
    ("third", "tasks", "coming"),
    [({}, 0, 4), ({}, 9, 8), ({"created": START - 900}, 9, 2), ({"waiting": "ImagePullBackOff"}, 9, None)],
)
def test_a_shuffle_is_told_of_the_workers_that_will_really_come(third, tasks, coming):
    cpu = group(pods=[pod("cpu-0"), pending("cpu-1"), pending("cpu-2", **third)], processes=2, high=5)
    world, seen = World(), [worker(cpu, 0, name=f"cpu-0-{part}") for part in range(2)]
    world.see(cpu, reading([TaskKind({}, tasks, 100.0)], seen, waits=ClientWaits(listening=True)))
    assert world.history.advice.coming == ((Coming(coming, {}, 40.0),) if coming else ())


def test_outside_its_periods_a_schedule_tells_the_next_one_and_what_the_maximum_allows():
    periods = (Period("0 22 * * *", "0 23 * * *", "UTC", 1), Period("0 8 * * *", "0 9 * * *", "UTC", 9))
    decision = decide(group(low=0, high=4, schedule=periods))
    told = "its schedule asks for 9 pods from Fri 08:00 to Fri 09:00 (UTC), of which it may have 4"
    assert (decision.wanted, [reason.message for reason in decision.reasons]) == (0, [told])


@pytest.mark.parametrize(
    ("asked", "refusal"),
    [(2, "gpu has 0 pods, and can't grow: "), (3, "the maximum of gpu is 2 pods; ask for fewer")],
)
def test_a_paused_group_refuses_with_the_pause_unless_the_request_is_too_large_anyway(asked, refusal):
    told = answered([group("gpu", low=0, high=2, paused=True)], Request(1, asked, "gpu"))[1].refusal
    assert told.startswith(refusal)
    assert ("pause" in told) == (asked == 2)


@pytest.mark.parametrize(
    ("second", "asked", "ending"),
    [
        ({"waiting": "ImagePullBackOff"}, 2, "refusal"),
        ({"waiting": "ImagePullBackOff"}, 1, None),
        ({"created": START - 900, "scheduled": False, "unschedulable": "0/3 nodes"}, 2, "refusal"),
        ({"created": START - 900}, 2, None),
        ({"scheduled": False, "unschedulable": "0/3 nodes"}, 2, "note"),
        ({}, 2, None),
    ],
    ids=[
        "no image",
        "one pod is enough",
        "no node for long",
        "perhaps a long pull",
        "no node yet",
        "starting",
    ],
)
def test_a_request_is_refused_only_once_a_pod_that_it_needs_will_not_come(second, asked, ending):
    cpu = group(pods=[pod("cpu-0"), pending("cpu-1", **second)])
    answer = answered([cpu], Request(1, asked), workers(cpu, stop=1))[1]
    assert bool(answer.refusal) == (ending == "refusal")
    assert answer.note or ending != "note"


def test_a_request_waits_for_a_starting_pod_although_a_third_gets_no_node():
    homeless = pending("cpu-2", START - 900, scheduled=False, unschedulable="0/3 nodes")
    cpu = group(pods=[pod("cpu-0"), pending("cpu-1"), homeless])
    assert not answered([cpu], Request(1, 2), workers(cpu, stop=1))[1].refusal


def test_a_request_moves_on_from_a_group_that_is_too_small_for_it():
    small, large = group("a", 1, low=0, high=2), group("b", low=0, high=3)
    assert answered([small, large], Request(1, 3, "", ("a-p0",)), workers(small, kept=True))[1].group == "b"


def coming(cpu, seen, tasks=0):
    world = World()
    world.see(cpu, reading([TaskKind({}, tasks, 100.0)], seen, waits=ClientWaits(listening=True)))
    return sum(each.workers for each in world.history.advice.coming)


@pytest.mark.parametrize(
    ("hpa", "more"), [({}, 1), ({"up_tolerance": 0.1}, 0), ({"active": False, "message": "no metric"}, 0)]
)
def test_a_shuffle_does_not_wait_for_a_pod_that_the_hpa_will_not_add(hpa, more):
    cpu = with_hpa(group(pods=20), **hpa)
    assert coming(cpu, workers(cpu), tasks=21) == more


def test_nothing_is_on_its_way_to_a_sleeping_group_or_one_with_no_image():
    assert coming(group(low=0), []) == 0
    assert coming(group(pods=[pending("cpu-0", waiting="ImagePullBackOff")]), [], tasks=1) == 0


@pytest.mark.parametrize(("joined", "age", "more", "pods"), [(1, 1.0, 3, 1), (4, 1.0, 0, 1), (1, 60.0, 0, 2)])
def test_a_pods_other_processes_are_counted_on_only_just_after_its_first(joined, age, more, pods):
    cpu = group(pods=1, processes=4)
    seen = [replace(worker(cpu, 0, name=f"cpu-p0-{part}"), age=age) for part in range(joined)]
    assert coming(cpu, seen) == more
    assert decide(cpu, [], seen, waits=ClientWaits(workers=4)).wanted == pods


@pytest.mark.parametrize(
    ("shuffles", "starting", "told"),
    [(1, 1, ["1 more pod"]), (1, 2, ["2 more pods"]), (1, 0, []), (0, 2, [])],
)
def test_a_waiting_shuffle_is_explained_with_the_pods_that_it_waits_for(shuffles, starting, told):
    cpu = group(pods=[pod("cpu-0"), *(pending(f"new-{n}") for n in range(starting))])
    reasons = decide(cpu, [], workers(cpu, stop=1), waits=ClientWaits(shuffles=shuffles)).reasons
    assert [reason.message for reason in reasons if reason.cause is Cause.SHUFFLE_WAITING] == [
        f"a shuffle waits for {pods}, to spread its outputs over them" for pods in told
    ]


def test_a_warm_up_says_how_long_it_has_left():
    reasons = decide(group(low=0, warm=WarmUp(2, START + 41))).reasons
    assert any("40 s" in reason.message for reason in reasons)


def test_a_schedule_asks_two_start_ups_ahead_for_slow_pods():
    world, numbers = World(), []
    slow = group(pods=1, startup=600, schedule=(Period("0 8 * * *", "0 9 * * *", "UTC", 4),))
    for moment in ("2026-01-02T07:38Z", "2026-01-02T07:41Z"):
        world.now = datetime.fromisoformat(moment).timestamp()
        numbers.append(world.see(slow, reading([], workers(slow))).wanted)
    assert numbers == [0, 4]


def test_a_warm_up_ends_on_time_although_its_scheduler_rests():
    world = World()
    world.see(group(low=0, warm=WarmUp(2, START + 9)), reading())
    assert world.history.due == START + 9


def test_a_warm_up_starts_no_pod_for_a_scheduler_that_is_gone():
    cpu = group(low=0, warm=WarmUp(2, START + 9999))
    assert World().miss(cpu, after=600, absent_since=START).wanted == 0


def test_a_waiting_client_gets_a_pod_in_the_place_of_one_that_is_paused():
    cpu = group(pods=2)
    crew = [worker(cpu, 0, status="paused"), worker(cpu, 1)]
    assert wanted([cpu], [], crew, waits=ClientWaits(workers=1)) == [2]


def test_a_granted_request_keeps_the_pods_that_a_lowered_maximum_allows():
    decisions, _ = answered([CPU], Request(1, 9, granted=True))
    assert decisions[0].wanted == 4


def test_the_operators_name_for_a_group_beats_one_that_only_ends_like_it():
    groups = [
        group(f"{name}-workers", low=0, labels={names.WORKER_GROUP_LABEL: name}) for name in ("a", "b-a")
    ]
    assert answered(groups, Request(1, 1, "a"))[1].group == "a-workers"


def test_a_request_that_no_group_is_large_enough_for_is_refused_by_the_plain_one():
    groups = [CPU, group("gpu", low=0, high=6, resources=GPU)]
    assert "the maximum of team-cpu" in answered(groups, Request(1, 9))[1].refusal


def test_a_waiting_client_that_has_its_workers_keeps_only_those():
    cpu = group(pods=4)
    assert decide(cpu, [], workers(cpu), waits=ClientWaits(workers=2)).wanted == 2


def test_a_waiting_client_keeps_no_starting_pod_that_it_does_not_need():
    cpu = group(pods=[pod("cpu-p0"), *map(pending, "abc")])
    assert decide(cpu, [], workers(cpu, stop=1), waits=ClientWaits(workers=2)).wanted == 2


def test_a_schedule_starts_two_minutes_and_one_pass_early_and_says_so():
    def sentence(moment):
        world, cpu = World(), group(low=0, schedule=(Period("0 8 * * *", "0 9 * * *", "UTC", 2),))
        world.now = datetime.fromisoformat(f"2026-01-05T{moment}Z").timestamp() - 1
        return next((f.sentence for f in world.see(cpu, reading()).floors if f.name == "schedule"), None)

    asks = "its schedule asks for 2 pods from Mon 08:00 to Mon 09:00 (UTC)"
    early = f"{asks}, and they start early to be ready"
    assert [sentence(at) for at in ("07:57:44", "07:57:45", "08:00:00")] == [None, early, asks]


def test_a_schedule_starts_no_pod_for_a_scheduler_that_is_gone():
    always = group(low=0, schedule=(Period("0 0 * * *", "0 0 * * *", "UTC", 2),))
    assert World().see(always, reading()).wanted == 2
    assert World().miss(always, absent_since=START - 600).wanted == 0
