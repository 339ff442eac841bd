"""Whatever the policy decides, the sentences of `explain` agree with each other and with `status`."""

import re

import click
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from dask_hpa.cli.explain import explanation
from dask_hpa.cli.status import HEADER, overview
from dask_hpa.model.cluster import WarmUp
from dask_hpa.model.reading import ClientWaits, Request, Shrinks, TaskKind
from dask_hpa.model.status import Report
from tests.unit.world import GIB, GPU, START, World, group, patched, pending, pod, reading, with_hpa, worker

WORKERS = [
    {},
    {"tasks": 1},
    {"tasks": 1, "age": 100},
    {"keys": 1, "bytes": 2 * GIB},
    {"keys": 1, "bytes": 1, "hold": "uncopyable"},
    {"kept": True},
    {"actors": 1},
    {"status": "paused"},
    None,  # It has not joined.
]
PODS = [
    *[pod] * 5,
    lambda name: pod(name, terminating=True),
    lambda name: pod(name, owner="new"),
    pending,
    lambda name: pending(name, scheduled=False, unschedulable="no node"),
    lambda name: pending(name, scheduled=False, gates=("kueue.x-k8s.io/admission",)),
]
SETTINGS = [
    {},
    {"prefer": "balance"},
    {"prefer": "cost", "startup": 120},
    {"paused": True},
    {"observe": True, "hpas": ()},
    {"observe": True, "prefer": "balance"},
    {"has_drain": False},
    {"warm": WarmUp(3, START + 500)},
    {"create_failure": "exceeded quota: q, requested: pods=1"},
]
WAITS = [ClientWaits(), ClientWaits(), ClientWaits(workers=1), ClientWaits(requests=(Request(1, 2, "ours"),))]
one_of = st.sampled_from


@st.composite
def scenes(draw):
    """A status after a few readings, the time, the last reading, and whether there is another group."""
    pods = [make(f"p{n}") for n, make in enumerate(draw(st.lists(one_of(PODS), max_size=4)))]
    needs = draw(one_of([{}, GPU]))
    limits = {"low": draw(one_of([0, 1, 2])), "high": draw(one_of([2, 3, 50]))}
    ours = group("ours", pods, resources=needs, **limits, **draw(one_of(SETTINGS)))
    ours = replace(ours, replicas=max(0, ours.replicas + draw(one_of([0, 0, 0, -1, 2]))))
    if ours.hpa:
        ours = with_hpa(
            ours, **draw(one_of([{}, {}, {"minimum": 2}, {"up_tolerance": 0.5, "down_tolerance": 0.5}]))
        )
    crew = [
        worker(ours, index, **doing)
        for index, each in enumerate(pods)
        if each.ready_since and (doing := draw(one_of(WORKERS))) is not None
    ]
    kinds = [TaskKind(needs, draw(one_of([0, 0, 1, 4, 100])), draw(one_of([None, 0.1, 60.0])))]
    seen = reading(kinds, crew, waits=draw(one_of(WAITS)), shrinks=draw(one_of([None, Shrinks()])))
    others = draw(one_of([[], [], [group("other", low=0, resources=needs, priority=1)]]))
    world = World()
    for after in draw(st.lists(one_of([1, 20, 100]), min_size=1, max_size=3)):
        decision = world.see([ours, *others], seen, after)[0]
        ours = patched(ours, decision)
    return decision.status, world.now, seen, bool(others)


@settings(max_examples=300, deadline=None, derandomize=True)
@given(scenes())
def test_no_sentence_contradicts_another_or_the_row_of_status(scene):
    status, now, seen, shared = scene
    lines = [click.unstyle(line) for line in explanation(status, now)]
    words = " ".join(" ".join(lines).split())
    row = dict(zip(HEADER, overview(Report(now, (status,)), False)[1].split(), strict=True))
    wanted, requested, ready, joined, busy, draining = (int(row[name]) for name in HEADER[1:7])

    def said(*patterns):
        """The numbers that the text gives in the place of #."""
        found = (n for each in patterns for n in re.findall(each.replace("#", r"(\d+|none|no)\b"), words))
        return {int(number) if number.isdigit() else 0 for number in found}

    assert said("^ours has # pods?", r"^ours has \d+ of #", "^It has # pods?", "been asked for #") == {
        requested
    }, words
    assert said("it needs #", "The group needs #") == {wanted}, words
    assert said("# (?:is|are) ready") <= {ready}, words
    assert said("# (?:has|have) joined", r"\(# joined", r"has # of \d+ pods? joined") <= {joined}, words
    assert said("# (?:is|are) busy") <= {busy}, words
    assert said("# (?:is|are|more|still) draining") == {draining} - {0}, words
    assert all(number <= wanted for number in said("its tasks need #")), words
    assert all(wanted >= number > requested for number in said("yet to raise it to #")), words
    assert said("the maximum is #", "maximum of #") <= said(r"limits are \d+ to #"), words
    assert said("the minimum is #", "minimum of #") <= said("limits are #"), words
    assert len(set(re.findall(r"(?:window has|wait ends in) ([\d.]+ \w+)", words))) <= 1, words

    staying = {each.name for each in status.pods if each.activity != "draining"}
    assert busy == sum(bool(each.running or each.actors) for each in seen.workers if each.name in staying), (
        words
    )
    if "Of these" in words:
        assert max(ready, joined) <= requested, words
    if re.search("there are no tasks|no tasks to run|No task that", words):
        assert not seen.kinds[0].unstarted and not busy - words.count("hosts an actor"), words
    if "that is its maximum" in words:
        assert said(r"limits are \d+ to #") == {requested}, words
    if re.search("that is its minimum(?! while)", words):
        assert said("limits are #") == {requested}, words
    if re.search("holds (it|each one)", lines[0]):
        assert words.count("kept: ") >= requested, words
    if "to keep the size" in words:
        assert said(r"hpa/ours, for #") == {requested}, words
    if status.has("Paused") or status.has("Observing"):
        assert not re.search(r"yet to (raise|be woken|be scaled)|wait ends|to run\.", words), words
    if "That wait is over" in words or ("has at least" in words and wanted):
        assert "WaitingOutWindow" not in words, words
    if "before one could join" in lines[0]:
        assert "left to another group" not in words, words
    if "left to another group" in words:
        assert shared, words
    if status.has("Paused") and not shared and seen.kinds[0].seconds == 60 and not status.has("CannotWake"):
        assert wanted >= min(2, seen.kinds[0].unstarted), words
    assert "can't be matched" not in words and max(map(len, lines)) <= 100, words
    assert row["HELD BY"] == (re.search(r"Cause (\w+):", words) or [None, "-"])[1], words
