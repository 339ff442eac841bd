"""What happened to a group's size and why, from the plans to the stored steps and `dask-hpa history`."""

import random
import uuid

import click
import pytest
from msgspec.structs import replace
from pytest import approx

from dask_hpa import names
from dask_hpa.cli import history as command
from dask_hpa.cli.lookup import meant_by
from dask_hpa.cli.reporting import read_since
from dask_hpa.model.cluster import WarmUp
from dask_hpa.model.reading import ClientWaits, Departure, Request, TaskKind
from dask_hpa.model.status import Step
from dask_hpa.report.history import entries
from dask_hpa.server.learnt import codec, recorder
from dask_hpa.server.learnt.causes import RETRY_NOTE
from dask_hpa.server.learnt.history import SizeHistory
from dask_hpa.server.learnt.recall import former_groups
from dask_hpa.server.learnt.shard import FORGET_AFTER, FORMER_KEPT, Learnt
from dask_hpa.server.learnt.usage import DAY, HOUR
from tests.unit.test_learnt import Process
from tests.unit.world import GIB, START, backlog, group, reading, with_hpa, workers

HPA = "kube-controller-manager"
QUOTA = "exceeded quota: tight, requested: pods=1, used: pods=2, limited: pods=2"


def told(status, now):
    return [entry.sentence for entry in entries(status.history, now)]


def resized(process, of, pods, seen, **fields):
    return process.see(replace(of, replicas=pods, **{"scaled_by": HPA} | fields), seen)


def test_a_replica_that_sees_a_wake_before_the_tasks_still_tells_its_cause():
    process, none, two = Process(), *(group(pods=n, low=0, scaled_by=names.WAKER_MANAGER) for n in (0, 2))
    process.see(none, reading())
    process.now += 5
    process._plan(two, unbroken_since=START)
    assert told(process.see(two, backlog(2)), process.now) == [
        "The size went from 0 to 2 because 2 tasks were waiting or running."
    ]


def test_a_job_is_told_from_its_first_task_to_its_last():
    process, none, two, five = Process(), *(group(pods=n, low=0, scaled_by=HPA) for n in (0, 2, 5))
    process.see(none, backlog(5))
    process.see(five, backlog(5))
    process.see(five, backlog(2, five), after=80)
    process.see(two, backlog(2, two))
    process.see(two, reading([], workers(two)), after=80)
    status = process.see(none, reading())
    assert told(status, process.now) == [
        "The size went from 0 to 5 because 5 tasks were waiting or running.",
        "The size went from 5 to 2 because only 2 tasks were left.",
        "The size went from 2 to 0 because no tasks were left.",
    ]
    assert [(change.old, change.new) for change in status.changes] == [(0, 5), (5, 2), (2, 0)]
    assert [(step.wanted, step.size, step.joined) for step in status.history][:3] == [
        (5, 0, 0),
        (5, 5, 0),
        (2, 5, 5),
    ]


def test_a_request_and_a_warm_up_are_named_when_they_begin_and_end():
    process, cpu = Process(), group(low=0)
    asking = reading(waits=ClientWaits(requests=(Request(1, 4),)))
    process.see(cpu, asking)
    resized(process, cpu, 4, asking)
    warmed = group(low=0, warm=WarmUp(2, START + 100))
    resized(process, warmed, 4, reading())
    resized(process, warmed, 2, reading())
    process.now += 100
    resized(process, warmed, 2, reading())
    assert [change.why for change in resized(process, warmed, 0, reading()).changes] == [
        "a client asked for pods with dask_hpa.request",
        "a client's request ended; it still needed 2 warmed up",
        "the warm-up ended",
    ]


def test_released_results_are_the_cause_of_the_shrink_that_they_allow():
    process, cpu = Process(), group(pods=2)
    process.see(cpu, reading([], workers(cpu, keys=1, bytes=2 * GIB)))
    process.see(cpu, reading([], workers(cpu)))
    assert resized(process, cpu, 1, reading()).changes[-1].why == "results were released"


@pytest.mark.parametrize(
    ("old", "new", "tasks", "manager", "why"),
    [
        (1, 2, 0, HPA, "its minimum is 2"),
        (9, 6, 9, "keda", "its maximum is 6"),
        (0, 2, 1, names.WAKER_MANAGER, "1 task was waiting or running, and it wakes with at least 2"),
        (0, 2, 3, names.ATTACH_MANAGER, "`dask-hpa attach` set it"),
        (2, 4, 4, "keda", "4 tasks were waiting or running"),
        (4, 3, 3, "keda", "only 3 tasks were left"),
        (2, 0, 0, "", "no tasks were left"),
        (2, 0, 1, "", "something other than dask-hpa set it"),
        (2, 3, 3, "kubectl", "something other than dask-hpa set it (kubectl)"),
        (2, 5, 4, "keda", "something other than dask-hpa set it (keda)"),
        (5, 3, 4, "\x1b[2J", r"something other than dask-hpa set it (\x1b[2J)"),
        (2, 4, None, "keda", "something other than dask-hpa set it (keda)"),
        (2, 4, None, HPA, "of something that dask-hpa did not see"),
    ],
)
def test_an_autoscaler_is_credited_only_with_what_the_metric_asked(old, new, tasks, manager, why):
    process, cpu = Process(), with_hpa(group(replicas=old, low=0, high=6), minimum=2)
    if tasks is None:
        process.miss(cpu)
    else:
        process.see(cpu, reading([TaskKind({}, tasks, 3600.0)]))
    assert [change.why for change in resized(process, cpu, new, reading(), scaled_by=manager).changes] == [
        why
    ]


def test_the_steps_that_share_a_quota_say_so():
    process = Process()
    cpu, gpu = (
        group(pods=2, low=0),
        group("gpu", replicas=2, low=0, resources={"GPU": 1}, create_failure=QUOTA),
    )
    seen = reading([TaskKind({"GPU": 1}, 2, 3600.0)], workers(cpu))
    process.see([cpu, gpu], seen)
    cpu = group(low=0, scaled_by=names.WAKER_MANAGER)
    seen = replace(seen, workers=())
    process.see([cpu, gpu], seen)
    for pods in 2, 1, 2:
        giver, taker = process.see(
            [cpu, replace(gpu, replicas=pods, scaled_by=names.WAKER_MANAGER)], seen, after=2
        )
    assert [change.why for change in giver.changes] == [
        "its idle pods gave way to another group under a quota"
    ]
    assert [change.why for change in taker.changes] == [RETRY_NOTE] * 2


def test_shortfalls_outages_and_losses_are_told_with_their_length():
    process, cpu = Process(), group(pods=2, high=6)
    process.see(replace(cpu, replicas=6, create_failure=QUOTA), backlog(6, cpu))
    cpu = group(pods=6, high=6)
    process.see(cpu, backlog(9, cpu), after=600)
    process.see(cpu, reading([TaskKind({}, 6, 3600.0)], workers(cpu), departures=()), after=20)
    left = Departure(1, "cpu-p0", "", 2, 1)
    process.see(cpu, reading([TaskKind({}, 6, 3600.0)], workers(cpu), departures=(left,)))
    status = process.miss(cpu, after=40)
    assert told(status, process.now + 45) == [
        "For 10 min, it was short of pods, at worst 2 of 6: a quota blocks new pods.",
        "For 20 s, it had work for more than its maximum of 6 pods.",
        "Workers that left interrupted 2 tasks and lost 1 result.",
        "For 45 s so far, its need was unknown: its scheduler can't be read, so the size is held.",
    ]


def test_replicas_tell_one_history_whichever_of_them_leads():
    cpu, leader, follower = group(pods=2), Process(), Process(START + 0.4)
    lossless = reading([TaskKind({}, 4, 3600.0)], workers(cpu), departures=())
    lossy = replace(lossless, departures=(Departure(1, "cpu-p0", "", 1, 0),))
    for process in leader, follower:
        process.see(cpu, lossless)
        resized(process, cpu, 4, lossless)
        resized(process, cpu, 4, lossy)
    follower.now += 10
    resized(follower, cpu, 3, lossy, scaled_by="kubectl")  # The leader dies before it sees this.
    follower.read_from(leader)

    restarted = Process(follower.now).read_from(follower)
    restarted._plan(replace(cpu, replicas=3))  # It has yet to read the scheduler.
    restarted.now += 5
    assert told(resized(restarted, cpu, 3, lossy), restarted.now) == [
        "The size went from 2 to 4 because 4 tasks were waiting or running.",
        "Workers that left interrupted 1 task and lost 0 results.",
        "The size went from 4 to 3 because something other than dask-hpa set it (kubectl).",
    ]


def test_a_steady_group_adds_no_step_and_asks_for_no_write():
    process, cpu = Process(), group(pods=2)
    process.see(cpu, backlog(2, cpu))
    shard = process.learnt.history_shard(cpu.uid)
    shard.take(process.now)
    assert len(process.see(cpu, backlog(2, cpu), after=20).history) == 1
    assert shard.due == float("inf")


def test_a_quick_change_amends_the_last_step():
    process, cpu = Process(), group(pods=2)
    process.see(cpu, backlog(2, cpu))
    assert [step.wanted for step in process.see(cpu, reading([], workers(cpu))).history] == [0]


def restless(seconds, every, room, now=1.8e9):
    """A group that changes size at every other step, and has 40 pods once. Also its true pod-seconds."""
    numbers, past, size, busy = random.Random(1), SizeHistory(), 0, 0
    for count in range(seconds // every):
        at, why = now - seconds + count * every, ""
        if count % 2:
            size = 40 if count == 101 else (size + numbers.randint(1, 19)) % 20
            why = "the peak" if size == 40 else f"{numbers.randrange(10**6):,} tasks were waiting or running"
        uses = (size, *(numbers.randrange(9) for _ in range(5)))
        step = Step(at, size, numbers.randrange(99), size, uses, why, tasks=int(count % 100 == 0))
        past, busy = replace(past, steps=(*past.steps, step)).within(room, at), busy + size * every
    return past, busy, now


def test_thinning_keeps_the_whole_day_its_peak_its_cost_and_its_losses():
    past, busy, now = restless(DAY, 15, room=100)
    assert len(past.steps) <= 100 and past.steps[0].at == now - DAY
    assert past.pod_seconds(0, now)["busy"] == approx(busy, rel=0.002)
    assert sum(step.tasks for step in past.steps) == 58
    found = entries(past.steps, now)
    assert any(entry.sentence.endswith("It reached 40 because the peak.") for entry in found)
    assert sum(step.folded or bool(step.why) for step in past.steps) == approx(DAY / 30, rel=0.01)
    assert not any(step.folded for step in past.since(now - 120))


def test_detail_is_given_up_before_any_change_of_the_last_day():
    past, now, size = SizeHistory(), START + DAY, 0
    for at in range(int(START), int(now), 20):
        why = "a job" * (at % 1800 == 0)
        size = 4 - size if why else size
        past = replace(past, steps=(*past.steps, Step(at, size, at % 7, 0, (0,) * 6, why))).within(100, at)
    assert [entry.at % 1800 for entry in entries(past.steps, now)] == [0] * 48


def test_a_history_reaches_back_a_week():
    past, _, now = restless(9 * DAY, HOUR, room=1000)
    assert now - 7 * DAY - 3 * HOUR < past.steps[0].at <= now - 7 * DAY


def test_a_thousand_restless_groups_fit_their_config_maps():
    learnt, numbers = Learnt(), random.Random(2)
    uids = [str(uuid.UUID(int=numbers.getrandbits(128))) for _ in range(1000)]
    shard = learnt.history_shard(uids[0])
    uids = [uid for uid in uids if learnt.history_shard(uid) is shard]
    room = recorder.STEPS_PER_SHARD // len(uids)
    steps = (restless(DAY, 60, room)[0].steps * 2)[:room]
    for uid in uids:  # No two are alike, or they would compress too well.
        own = (
            replace(
                s,
                at=round(s.at + 9 * numbers.random(), 1),
                uses=tuple(round(numbers.uniform(10, 99), 2) for _ in s.uses),
            )
            for s in steps
        )
        shard.note(uid, "ns", SizeHistory(tuple(own), "n" * 63, "g" * 63, "s" * 63, 1.5), START)
    body, left_out = shard.take(START)
    assert left_out == [] and len(codec.compress(body)) < 2**19
    assert len(codec.decode(codec.compress(body)).groups) == len(uids)


def test_only_the_latest_of_many_deleted_groups_are_kept():
    process = Process()
    for number in range(FORMER_KEPT + 5):
        process.planner.end(process.see(group(f"g{number}"), reading()).status, process.now)
    process.learnt.forget_the_gone(process.now + FORGET_AFTER + 1)
    assert process.learnt.former().keys() == {f"uid-g{number + 5}" for number in range(FORMER_KEPT)}


def test_a_deleted_group_is_still_found_by_its_short_name():
    process, labels = (
        Process(),
        {"dask.org/cluster-name": "etl", names.WORKER_GROUP_LABEL: "etl-gpu", "app": "etl"},
    )
    process.planner.end(process.see(group("etl-gpu-workers", labels=labels), reading()).status, process.now)
    [gone] = meant_by("gpu", former_groups(process.learnt, "ns"))
    assert "app" not in gone.labels


def test_the_command_lists_the_stretch_that_was_asked_for():
    process, cpu = Process(), group(pods=1)
    for pods, after in (1, 1), (3, 60), (7, HOUR):
        process.see(cpu, backlog(pods, cpu), after)
        cpu = group(pods=pods, scaled_by=HPA)
        status = process.see(cpu, backlog(pods, cpu)).status
    now = process.now + 60
    status = replace(status, history=process.learnt.history(cpu.uid).since(now - 600))
    heading, *lines = map(click.unstyle, command.listing(status, now, 600))
    assert heading.startswith("cpu in the last 10 min. Times are in ")
    assert [line[17:] for line in lines] == [
        "It had 3 pods.",
        "The size went from 3 to 7 because 7 tasks were waiting or running.",
    ]
    [entry] = command.described(status, now, 600)["entries"]
    assert (entry["kind"], entry["old"], entry["new"], entry["at"]) == ("size", 3, 7, process.now)


@pytest.mark.parametrize("typed", ["6h", " 6 hours ", "6H", "360m", "6h ago", "0.25d"])
def test_since_is_read_as_people_type_it(typed):
    assert read_since(None, None, typed) == 6 * HOUR


@pytest.mark.parametrize("typed", ["", "0", "-1h", "yesterday", "03:00", "9" * 400])
def test_any_other_since_gets_an_example(typed):
    with pytest.raises(click.BadParameter, match="such as 90s"):
        read_since(None, None, typed)
