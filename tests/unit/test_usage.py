"""How pods' time is split and added up, and how `dask-hpa usage` shows it."""

import click
import pytest
from msgspec.structs import replace
from pytest import approx

from dask_hpa.cli import usage as command
from dask_hpa.model.reading import TaskKind
from dask_hpa.model.status import Floor, Report, Status, Use, Used
from dask_hpa.reasons import Cause
from dask_hpa.server.learnt.recall import former_groups, in_full
from dask_hpa.server.learnt.usage import DAY, HOUR, Usage, pods_by_use
from tests.unit.test_learnt import Process
from tests.unit.world import START, decide, group, pending, pod, reading, worker, workers

BUSY = (1, 0, 0, 0, 0, 0)


def named(split):
    return {use: amount for use, amount in zip(Use, split, strict=True) if amount}


def day_of(process, of):
    seconds = process.learnt.recall(of.uid, Usage).used(process.now).day
    return {use: amount for use, amount in seconds.items() if amount}


def test_each_pod_on_a_node_has_one_use():
    pods = [*(pod(f"p{n}") for n in range(4)), pod("leaving", terminating=True)]
    cpu = group(pods=[*pods, pending("pulling"), pending("no-node", scheduled=False)], memory=1000)
    seen = [
        worker(cpu, 0, tasks=1),
        worker(cpu, 1, keys=1, bytes=900),
        *workers(cpu, 2, 4),
        worker(cpu, 4, tasks=1),
    ]
    status = decide(cpu, [TaskKind()], seen).status
    assert status.floor("data").pods == 2
    assert named(pods_by_use(cpu, status)) == {"busy": 2, "starting": 1, "data": 1, "idle": 2}


@pytest.mark.parametrize("cause", [Cause.WARM, Cause.EXPECTED, Cause.COMING, Cause("AFloorOfALaterRelease")])
def test_pods_are_warm_only_as_far_as_a_floor_keeps_them(cause):
    cpu = group(pods=5)
    status = decide(cpu, [TaskKind()], [worker(cpu, 0, tasks=1), *workers(cpu, 1)]).status
    status = replace(status, floors=(*status.floors, Floor("later", 3, "", "", cause)))
    assert named(pods_by_use(cpu, status)) == {"busy": 1, "warm": 2, "idle": 2}


def test_with_no_drain_every_holder_is_kept_for_its_data():
    cpu = group(pods=3, has_drain=False)
    status = decide(cpu, [], [*workers(cpu, 0, 2, keys=1, bytes=1), worker(cpu, 2)]).status
    assert named(pods_by_use(cpu, status)) == {"data": 2, "idle": 1}


def test_time_goes_to_the_use_that_the_last_plan_found_and_is_unknown_with_no_reading():
    process, cpu = Process(), group(pods=2)
    process.see(cpu, reading([TaskKind()], workers(cpu, tasks=1)))
    process.see(cpu, reading([], workers(cpu)), after=10)
    for _ in range(3):  # The last reading serves for 30 s.
        process.miss(cpu, after=20)
    assert day_of(process, cpu) == {"busy": 20, "idle": 80, "unknown": 40}
    series = 'dask_hpa_pod_seconds_total{group="cpu",namespace="ns",scheduler="scheduler",use="idle"} 80.0'
    assert series in b"".join(process.telemetry.pieces()).decode()


def test_a_replica_that_starts_late_neither_loses_nor_doubles_the_count():
    cpu, old = group(pods=1), Process()
    idle = reading([], workers(cpu))
    for _ in range(11):
        old.see(cpu, idle, after=10)
    new = Process(old.now).read_from(old)
    for _ in range(5):
        for process in (old, new):
            process.see(cpu, idle, after=10)
    assert day_of(new.read_from(old), cpu) == day_of(old.read_from(new), cpu) == {"idle": 150}


@pytest.mark.parametrize("end", [20 * DAY, 20 * DAY + 7.5 * HOUR])
def test_the_day_and_the_week_roll(end):
    usage = Usage()
    for time in range(0, int(end), 1800):
        usage = usage.plus(tuple(1800 * pods for pods in BUSY), time)
    for later, day, week in ((0, 24, 168), (6, 18, 162), (48, 0, 120), (200, 0, 0)):
        used = usage.used(end + later * HOUR)
        assert (used.day["busy"] / HOUR, used.week["busy"] / HOUR) == approx((day, week))
    assert len(usage.hours) <= 25 and len(usage.days) <= 8


def status(name, price, since=START - 8 * DAY, **hours):
    day = {use.value: hours.get(use, 0) * HOUR for use in Use}
    used = Used(since, day, {use: 7 * seconds for use, seconds in day.items()})
    fields = {"namespace": "ns", "uid": name, "scheduler": "s", "wanted": 0, "served": 0}
    return Status(name=name, price=price, used=used, **fields)


def test_the_table_has_money_where_there_is_a_price():
    groups = (
        status("cpu", None, START - HOUR, busy=2, idle=0.001),
        status("gpu", 2.5, busy=3, warm=1, data=0.5),
    )
    lines = [click.unstyle(line) for line in command.summary(Report(START, groups), with_namespaces=False)]
    assert lines[:5] == [
        "Pod-hours in the last day",
        "GROUP  BUSY  STARTING  KEPT WARM  HOLDING DATA   IDLE  TOTAL   COST",
        "cpu    2.00         0          0             0  <0.01   2.00      -",
        "gpu    3.00         0       1.00          0.50      0   4.50  11.25",
        "(all)  5.00         0       1.00          0.50  <0.01   6.50  11.25",
    ]
    assert (lines[6], lines[9].split()[-1]) == ("Pod-hours in the last week", "78.75")
    assert lines[-2] == "The count for cpu began 60 min ago."
    assert "cost of cpu, annotate it with dask-hpa/price" in lines[-1]


def test_json_has_hours_and_money_for_each_use():
    priced, free = (command.described(status("gpu", price, busy=3, unknown=1)) for price in (2, None))
    assert priced["day"]["pod_hours"] == dict.fromkeys(Use, 0) | {"busy": 3, "unknown": 1, "total": 4}
    assert (priced["week"]["cost"]["busy"], priced["week"]["cost"]["total"]) == (42, 56)
    assert free["day"]["cost"] is None


def test_two_counts_merge_into_the_earlier_start_and_every_hour_of_either():
    now = 100 * DAY
    ours = Usage().plus(BUSY, now - 23 * HOUR).plus(BUSY, now)
    theirs = Usage().plus(BUSY, now - 30 * HOUR)
    for hours_ago in range(22, 0, -1):
        theirs = theirs.plus(BUSY, now - hours_ago * HOUR)
    used = ours.merged(theirs, now).used(now + 1)
    assert (used.since, used.day["busy"]) == (now - 30 * HOUR, 24)


def test_counting_begins_with_the_first_plan_even_if_there_is_no_pod():
    assert Usage().plus((0,) * len(Use), 5.0).plus(BUSY, 9.0).used(20.0).since == 5.0


def test_a_spare_pod_counts_for_data_before_it_counts_as_warm():
    cpu = group(pods=4, memory=1000)
    status = decide(cpu, [], [worker(cpu, 0, keys=1, bytes=900), *workers(cpu, 1)]).status
    for later, split in (3, {"data": 2, "warm": 1, "idle": 1}), (9, {"data": 2, "warm": 2}):
        warmed = replace(status, floors=(*status.floors, Floor("warm", later, "", "", Cause.WARM)))
        assert named(pods_by_use(cpu, warmed)) == split


def test_a_stretch_of_time_costs_what_its_pods_did():
    process, asleep, awake = Process(), group(low=0, price=36), group(pods=4, low=0, price=36)
    process.see(awake, reading([TaskKind()], workers(awake, tasks=1)))
    process.see(asleep, reading(), after=500)
    process.see(awake, reading([TaskKind()], workers(awake, tasks=1)), after=500)
    process.see(awake, reading([], workers(awake)), after=100)
    status = process.see(asleep, reading(), after=25).status
    now = process.now + 75

    def last(seconds):
        shown = in_full(process.learnt, status, now, since=seconds)
        lines = command.summary(Report(now, (shown,)), False, seconds)
        return command.described(shown)["recent"]["cost"], [click.unstyle(line) for line in lines]

    cost, lines = last(300)
    assert (cost["busy"], cost["idle"], cost["total"]) == (4, 1, 5)
    assert (lines[0], lines[2].split()[-1], len(lines)) == ("Pod-hours in the last 5 min", "5.00", 3)
    assert last(150)[0]["busy"] == 2
    cost, lines = last(DAY)
    assert (cost["total"], lines[-1]) == (25, "The count for cpu began 20 min ago.")


def test_a_detached_group_keeps_its_cost_for_a_week_and_through_a_restart():
    old, cpu = Process(), group(pods=2, price=180)
    for _ in range(2):
        status = old.see(cpu, reading([], workers(cpu)), after=10).status
    old.planner.end(status, old.now)
    learnt, now = Process().read_from(old).learnt, old.now + 6 * DAY
    learnt.forget_the_gone(now)
    assert former_groups(learnt, "other") == []
    [gone] = (in_full(learnt, each, now) for each in former_groups(learnt, "ns"))
    lines = command.summary(Report(now, (gone,)), False)
    assert lines[6].split() == ["cpu", "(gone)", "0", "0", "0", "0", "0.01", "0.01", "1.00"]

    learnt.forget_the_gone(now + 2 * DAY)
    assert not any(shard.entries for shard in learnt.shards)
    old.see(cpu, reading([], workers(cpu)), after=10)
    assert former_groups(old.learnt, "ns") == [], "it was attached again"


@pytest.mark.parametrize("hold", ["own client", "located", "uncopyable", "no room"])
def test_a_pod_that_a_result_holds_is_not_busy(hold):
    cpu = group(pods=1)
    status = decide(cpu, [], workers(cpu, keys=1, bytes=1, hold=hold)).status
    assert named(pods_by_use(cpu, status)) == {"data": 1}
