"""The answer and its evidence, for decisions that the real policy made."""

import click
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from rich.cells import cell_len

from dask_hpa.cli.explain import explanation
from dask_hpa.model.cluster import Problem
from dask_hpa.model.reading import Shrinks, TaskKind
from dask_hpa.model.status import Counts, Floor, Status
from dask_hpa.reasons import Cause, Reason
from dask_hpa.report.answer import answer
from tests.unit.decisions import HOMELESS, NO_NODE, STATES, lines_of, said, shrinking
from tests.unit.test_learnt import Process
from tests.unit.world import (
    GIB,
    START,
    World,
    group,
    patched,
    reading,
    worker,
    workers,
)


@pytest.mark.parametrize("sentence", STATES)
def test_the_first_line_answers_the_question(sentence):
    cause, (decision, now) = STATES[sentence]
    lines = lines_of(decision, now)
    assert (lines[0], answer(decision, now).cause) == (f"cpu has {sentence}.", cause)
    assert lines[2].startswith(f"Cause    {cause}: ") if cause else not lines[2].startswith("Cause")
    assert max(map(len, lines)) <= 100


def test_a_fallback_group_credits_other_workers_only_if_there_are_some():
    first, fallback = group("first", low=0, priority=1), group(low=0)
    _, decision = World().see([first, fallback], reading([TaskKind(unstarted=2)]))
    assert (
        lines_of(decision, START)[0]
        == "cpu has no pods because the tasks it could run are left to another group."
    )

    first = group("first", 2, priority=1)
    _, decision = World().see([first, fallback], reading([TaskKind(unstarted=2)], workers(first)))
    assert (
        lines_of(decision, START)[0] == "cpu has no pods because other workers cover the tasks it could run."
    )


def test_a_fault_that_does_not_bear_on_the_size_is_listed_and_not_blamed():
    cpu = group(pods=2, high=2, has_drain=False)
    decision, now = said(cpu, crew=workers(cpu, tasks=1), kinds=[TaskKind(unstarted=5), *HOMELESS])
    assert decision.reasons[0].cause is Cause.FITS_NO_GROUP
    first, _, cause, fault, *_ = lines_of(decision, now)
    assert first == "cpu has 2 pods because that is its maximum; it needs 7."
    assert cause.startswith("Cause    AtMaximum: ")
    assert fault.startswith("Faults   FitsNoGroup: no group offers GPU=1")


def test_the_evidence_has_the_arithmetic_the_window_the_removal_order_and_the_changes():
    world, cpu = Process(), group(pods=4, threads=2)
    world.see(replace(cpu, replicas=1), reading([TaskKind(unstarted=8)]))
    crew = [
        worker(cpu, 0, actors=1),
        worker(cpu, 1, tasks=2),
        worker(cpu, 2, keys=1, bytes=GIB),
        worker(cpu, 3),
    ]
    seen = reading([TaskKind(unstarted=5, seconds=1)], crew)
    decision = world.see(patched(cpu, world.see(cpu, seen)), seen, after=20)
    lines = [" ".join(line.split()) for line in lines_of(decision, world.now)]
    words = " ".join(lines)
    assert (
        "The group needs 2 pods, the largest of these needs: "
        "2 for tasks; 1 that can't be removed; 1 for 1 GiB of results."
    ) in words
    assert (
        "Of the tasks that ask for no resources, 2 are running and 5 are waiting, with an estimated 7 s "
        "of work. That is enough for 1.5 pods, each running 2 at once."
    ) in words
    assert "stayed low for 60 s, the scale-down window. That wait ends in 56 s." in words
    assert [line for line in lines if line.startswith("cpu-p")] == [
        "cpu-p3 idle and empty - -",
        "cpu-p2 idle, holds data - 1 GiB",
        "cpu-p1 runs short tasks 2 -",
        "cpu-p0 kept: hosts an actor - -",
    ]
    assert lines[-1] == "Changes 20 s ago, the size went from 1 to 4 because 8 tasks were waiting or running."


def test_a_pod_that_is_set_aside_says_so():
    lines = [" ".join(line.split()) for line in lines_of(*shrinking(Shrinks({"uid-cpu-p1": "emptying"})))]
    assert [line for line in lines if line.startswith("cpu-p")] == [
        "cpu-p1 set aside: idle and empty - -",
        "cpu-p2 idle and empty - -",
        "cpu-p0 kept: hosts an actor - -",
    ]


def test_a_missing_drain_is_not_blamed_for_a_pod_that_an_actor_holds():
    cpu = group(pods=2, has_drain=False)
    decision, now = said(cpu, crew=workers(cpu, actors=1), shrinks=Shrinks())
    assert answer(decision, now).sentence == "cpu has 2 pods because an actor holds each one."


def test_an_ignored_setting_is_a_fault_and_the_group_scales_on():
    decision, now = said(group(low=0, ignored=(Problem("dask-hpa/price is $1", "write a number"),)), 3)
    first, _, fault, *_ = lines_of(decision, now)
    assert (first, decision.cross_zero_to) == ("cpu has no pods; it needs 3 and has yet to be woken.", 3)
    assert fault == "Faults   IgnoredSetting: dask-hpa/price is $1, so it is ignored. Write a number."


def test_a_large_group_shows_both_ends_of_its_removal_order():
    cpu = group(pods=500, high=500)
    lines = lines_of(*said(cpu, crew=[worker(cpu, 0, actors=1), *workers(cpu, 1)]))
    assert len(lines) < 40
    assert any("(488 more in -o json)" in line for line in lines)
    assert "hosts an actor" in lines[-1]


def test_a_tenants_text_stays_text_and_fits():
    hostile = "\x1b]0;title\x07[bold]\r\n\u202e" + "字" * 90
    cpu = group("n" * 240, [replace(NO_NODE, name="p" * 63, unschedulable=hostile)], resources={hostile: 1})
    lines = explanation(*said(cpu, crew=[], kinds=[TaskKind({hostile: 1}, unstarted=1)]))
    plain = [click.unstyle(line) for line in lines]
    assert plain[0] == "It has 0 of 1 pod joined because Kubernetes finds no node for new pods."
    assert all(line.isprintable() and cell_len(line) <= 100 for line in plain)
    assert r"\x1b]0;title\x07[bold]\r\n\u202e" in "".join(plain)


sizes = st.sampled_from([0, 1, 2, 999])


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.sets(st.sampled_from(Cause), max_size=3), st.builds(Counts, *[sizes] * 5), st.none() | sizes, sizes)
def test_any_reasons_give_one_line(causes, counts, wanted, held):
    decision = Status(
        **dict.fromkeys(("namespace", "name", "uid", "scheduler"), "x" * 20),
        wanted=wanted,
        served=wanted,
        expires=START,
        counts=counts,
        floors=(
            Floor("work", 0, "for tasks", "there are none"),
            Floor("held", held, "", ""),
            Floor("new", wanted or 0, "for news", ""),
        ),
        window_ends=START + 300,
        reasons=tuple(Reason(cause, "why") for cause in causes),
    )
    found = answer(decision, START)
    assert len(found.sentence) <= 100
    assert found.cause in (None, *causes)
