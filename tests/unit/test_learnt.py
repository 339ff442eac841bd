"""What is learnt, on its way into the stored format and back."""

import contextlib
import copy
import functools
import gzip
import json
import operator
import random
import uuid
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from dask_hpa.cli import history, usage
from dask_hpa.model.decision import Decision
from dask_hpa.model.reading import TaskKind
from dask_hpa.model.status import Report
from dask_hpa.policy import History, Rules, Snapshot
from dask_hpa.policy.forecast.arrivals import Arrivals, Band, Return
from dask_hpa.policy.observe.startup import Startups
from dask_hpa.policy.tuning import RETURNS_KEPT
from dask_hpa.server.collect.planner import Planner
from dask_hpa.server.learnt import codec
from dask_hpa.server.learnt.recall import in_full
from dask_hpa.server.learnt.shard import FORGET_AFTER, SETTLES_IN, Learnt, Shard
from dask_hpa.server.learnt.usage import DAY, HOUR, Usage
from dask_hpa.server.store import Store
from dask_hpa.server.telemetry import Telemetry
from tests.unit.world import START, Decided, World, backlog, group, reading, workers


class Process(World):
    """One replica's planning, with its own memory."""

    def __init__(self, now=START):
        super().__init__()
        self.now, self.store = now, Store()
        self.learnt, self.telemetry = self.store.learnt, Telemetry(self.store)
        self.planner = Planner(self.learnt, self.telemetry)

    def _plan(self, groups, **fields):
        listed = tuple(groups) if isinstance(groups, list) else (groups,)
        snapshot = Snapshot(listed, self.last, self.read_at, **fields)
        planned, self.history = self.planner.plan(snapshot, self.history, Rules(), self.now)
        decisions = []
        for decision in planned:
            self.store.put(decision.status)
            status = in_full(self.learnt, decision.status, self.now, history=self.now)
            decisions.append(Decided(Decision(status, decision.actions)))
        return decisions if isinstance(groups, list) else decisions[0]

    def read_from(self, other):
        for ours, theirs in zip(self.learnt.shards, other.learnt.shards, strict=True):
            assert load(ours, theirs.take(other.now)[0]) == []
        return self


def load(shard, body):
    document = codec.decode(codec.compress(body))
    return [
        name
        for uid, states in document.groups.items()
        for name in shard.merge(uid, states, document.saved, START)
    ]


def stored(**states):
    return json.dumps({"saved": START, "groups": {"uid-cpu": states}}).encode()


def test_version_1_is_read_as_it_was_written():
    shard = Shard()
    bucket = [1, 2, 3, 4, 5, 6]
    body = stored(
        Startups={"watched": [40, 50], "readied": [7]},
        Usage={"since": 9, "hours": {"27": bucket}, "days": {"1": bucket}},
    )
    assert load(shard, body) == []
    assert shard.entries["uid-cpu"].states == {
        Startups: Startups((40, 50), (7,)),
        Usage: Usage(9, {27: tuple(bucket)}, {1: tuple(bucket)}),
    }
    assert codec.kinds().keys() >= {"Arrivals", "Startups", "Usage"}, "a renamed state is lost in an upgrade"


def test_what_commit_0f349aa_stored_opens_whole():
    """Its own planner and codec wrote the file, after eight jobs and a shortage of nodes."""
    packed = Path(__file__).with_name("state-of-0f349aa.json.gz").read_bytes()
    process, cpu = Process(START + 401), group(pods=4, low=0, high=4, window=0, prefer="balance")
    shard = process.learnt.shards[2]
    assert load(shard, gzip.decompress(packed)) == []
    assert shard.entries[cpu.uid].foreign == {}
    before, after = (
        json.loads(body)["groups"][cpu.uid] for body in (gzip.decompress(packed), shard.take(START)[0])
    )
    assert before.keys() == after.keys() == {"Startups", "Usage", "Arrivals", "Shortage"}
    assert all(after[kind].items() >= before[kind].items() for kind in before)

    status = process.see(cpu, reading([], workers(cpu)))
    assert (status.used.day["busy"], status.wanted) == (604, 4)


def test_a_new_process_keeps_pods_warm_as_the_old_one_would_have():
    cpu, old = group(pods=4, low=0, high=4, window=0, startup=60, prefer="balance"), Process()
    idle, busy = reading([], workers(cpu)), reading([TaskKind({}, 40, 20.0)], workers(cpu, tasks=1))
    for _ in range(8):
        for seen, seconds in ((idle, 30), (busy, 20)):
            for _ in range(seconds // 10):
                old.see(cpu, seen, after=10)
    old.see(cpu, idle)

    new, blank = Process(old.now).read_from(old), Process(old.now)
    assert new.learnt.of(cpu.uid).keys() >= {Arrivals, Startups, Usage}
    assert new.learnt.of(cpu.uid) == old.learnt.of(cpu.uid)
    assert new.see(cpu, idle).wanted == old.see(cpu, idle).wanted > blank.see(cpu, idle).wanted


def test_what_is_learnt_follows_a_group_to_another_scheduler():
    process, cpu = Process(), group(pods=1, startup=42)
    process.see(cpu, reading([], workers(cpu)))
    process.history = History()
    assert process.see(group(), reading()).startup == 42


def test_a_bad_state_spoils_no_other_and_a_newer_kind_is_passed_on():
    shard = Shard()
    body = stored(Startups={"watched": [40], "added_later": 1}, Usage={"hours": {"1": [1]}}, Novel=[1, "a"])
    assert load(shard, body) == ["Usage"]
    written = json.loads(shard.take(START)[0])["groups"]["uid-cpu"]
    assert written == {"Startups": {"watched": [40], "readied": []}, "Novel": [1, "a"]}


@pytest.mark.parametrize(
    "packed",
    [
        b"text",
        gzip.compress(stored())[:-9],
        gzip.compress(b"[]"),
        gzip.compress(b"\xff"),
        gzip.compress(stored() + b" " * 3 * codec.MOST_BYTES),
    ],
    ids=["no gzip", "cut short", "another shape", "no text", "too large"],
)
def test_damage_is_a_value_error(packed):
    with pytest.raises(ValueError, match=r"\w"):
        codec.decode(packed)


def test_stored_state_that_breaks_the_policy_is_dropped(caplog):
    process, cpu = Process(), group(pods=1, prefer="balance")
    process.learnt.shard(cpu.uid).note(cpu.uid, "ns", Startups(watched=("no number",)), START)
    for _ in range(2):
        assert process.see(cpu, reading([], workers(cpu))).startup == 5
    assert caplog.text.count("is dropped") == 1


def test_a_change_is_stored_once_it_has_settled_and_an_idle_group_is_never_stored_again():
    process, cpu = Process(), group(low=0)
    process.see(cpu, reading())
    shard = process.learnt.shard(cpu.uid)
    shard.take(process.now)
    process.see(cpu, reading(), after=20)
    assert shard.due == float("inf")

    shard.note(cpu.uid, "ns", Startups((1.0,)), START)
    shard.note(cpu.uid, "ns", Startups((1.0, 2.0)), START + 4)
    assert shard.due == START + SETTLES_IN
    shard.take(shard.due)
    assert shard.due == START + 4 + SETTLES_IN, "a slower replica may count the last pod twice until then"
    shard.take(shard.due)
    assert shard.due == float("inf")


def test_a_deleted_group_is_forgotten():
    shard = Shard()
    for uid, seen in (("deleted", START), ("present", START), ("present", START + FORGET_AFTER)):
        shard.note(uid, "ns", Startups((1.0,)), seen)
    shard.forget_the_gone(START + FORGET_AFTER + 1)
    assert json.loads(shard.take(START)[0])["groups"].keys() == {"present"}


def fullest_states():
    """Of a group that has used up to 512 pods, at every hour of a week."""
    numbers, now = random.Random(1), 1.8e9 + 0.123456
    returns = lambda: tuple(Return(*numbers.choices(range(9999), k=3)) for _ in range(RETURNS_KEPT))  # noqa: E731
    used = Usage()
    for hour in range(9 * 24):
        used = used.plus(tuple(numbers.uniform(0, 1e6) for _ in range(6)), now + hour * HOUR)
    bands = tuple(Band(2**power, now, now, returns(), now) for power in range(10))
    spans = tuple(numbers.uniform(1, 900) for _ in range(7))
    return Arrivals(bands, now), Startups(spans, spans), used


def test_a_thousand_groups_fit():
    learnt, states, numbers = Learnt(), fullest_states(), random.Random(2)
    for _ in range(1000):
        uid = str(uuid.UUID(int=numbers.getrandbits(128)))
        for state in states:
            learnt.shard(uid).note(uid, "ns", state, START)
    assert [shard.take(START)[1] for shard in learnt.shards] == [[]] * len(learnt.shards)


def test_a_namespace_with_too_many_groups_crowds_out_only_its_own():
    shard, states = Shard(), fullest_states()
    for namespace, groups in (("greedy", 400), ("modest", 20)):
        for number in range(groups):
            for state in states:
                shard.note(f"{namespace}-{number}", namespace, state, START)
    body, left_out = shard.take(START)
    assert len(body) <= codec.MOST_BYTES
    assert {uid.partition("-")[0] for uid in left_out} == {"greedy"}


@pytest.mark.parametrize(
    ("saved", "stored_returns", "taken"), [(200, 1, True), (50, 3, True), (50, 2, False), (50, 1, False)]
)
def test_stored_gaps_replace_a_replicas_own_if_they_are_newer_or_more(saved, stored_returns, taken):
    ours = Arrivals((Band(1, 0.0, returns=(Return(1, 1, 1),) * 2),), changed=100)
    stored = Arrivals((Band(1, 0.0, returns=(Return(9, 9, 9),) * stored_returns),))
    assert ours.merged(stored, saved) == (stored if taken else ours)


ODD = st.sampled_from(
    [-30, 0, 0.5, 7, START, START + 10**6, 2**31, 1e308, -1e308, 10**400, None, True, "", "\ud800", [], {}]
)


def leaves(value, path=()):
    yield path
    for key, each in (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    ):
        yield from leaves(each, (*path, key))


@functools.cache
def sound_states():
    packed = Path(__file__).with_name("state-of-0f349aa.json.gz").read_bytes()
    process, cpu = Process(), group(pods=4, price=1)
    for pods in 1, 4, 2:
        process.see(replace(cpu, replicas=pods), reading([], workers(cpu)), after=10)
    history = json.loads(process.learnt.history_shard(cpu.uid).take(START)[0])
    learnt = json.loads(gzip.decompress(packed))
    learnt["groups"][cpu.uid]["Startups"]["watched"] = [40]
    return json.dumps([learnt, history])


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.data())
def test_no_stored_value_stops_a_group_or_is_believed_when_absurd(data):
    documents = json.loads(sound_states())
    states = data.draw(st.sampled_from(documents))["groups"]["uid-cpu"]
    for _ in range(data.draw(st.integers(1, 2))):
        kind = data.draw(st.sampled_from(sorted(states)))
        *path, last = data.draw(st.sampled_from(list(leaves(states[kind], (kind,)))))
        functools.reduce(operator.getitem, path, states)[last] = copy.copy(data.draw(ODD))

    process, cpu = Process(START + 401), group(pods=4, low=0, high=4, window=0, prefer="balance")
    for shard, document in zip(
        (process.learnt.shard(cpu.uid), process.learnt.history_shard(cpu.uid)), documents, strict=True
    ):
        with contextlib.suppress(ValueError):  # The keeper then writes the ConfigMap again.
            load(shard, json.dumps(document).encode())
    assert process.see(cpu, backlog(4, cpu)).wanted == 4
    process.see(cpu, reading([], workers(cpu)), after=10)
    status = process.see(cpu, reading([], workers(cpu)), after=DAY)
    assert status.wanted == 0, "no pod is kept warm for good"
    assert status.startup is None or 1 <= status.startup <= 900
    assert status.history[-1].at <= process.now + 5 and status.history[-1].size == 4

    report = Report(process.now, (in_full(process.learnt, status.status, process.now, DAY * 7, DAY),))
    report = msgspec.json.decode(msgspec.json.encode(report), type=Report)
    assert usage.summary(report, False, DAY) and list(history.listing(*report.items, report.now, 7 * DAY))
    assert load(Shard(), process.learnt.history_shard(cpu.uid).take(process.now)[0]) == []
