"""The answer and its evidence, for decisions that the real policy made."""

from xml.etree import ElementTree

import click
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from rich.cells import cell_len

from dask_hpa.cli.explanation import explanation
from dask_hpa.model.cluster import Problem
from dask_hpa.model.reading import ClientWaits, Request, Shrinks, TaskKind
from dask_hpa.model.status import Counts, Floor, Status
from dask_hpa.reasons import Cause, Reason
from dask_hpa.report.answer import answer
from dask_hpa.report.display import Scaling
from tests.unit.test_learnt import Process
from tests.unit.world import (
    GIB,
    GPU,
    START,
    World,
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


def said(cpu, tasks=0, crew=None, *, kinds=None, after=1, **fields):
    """The decision after two readings, with the annotator's writes between them."""
    world, crew = World(), workers(cpu) if crew is None else crew
    seen = reading(kinds or [TaskKind(unstarted=tasks, seconds=10)], crew, **fields)
    marked = patched(cpu, world.see(cpu, seen))
    return world.see(marked, seen, after), world.now


def busy(cpu, waiting=0, **fields):
    return said(cpu, waiting, workers(cpu, tasks=1, **fields))


def holding(cpu, **fields):
    return said(cpu, crew=workers(cpu, **fields))


def with_one_more(extra, waiting=1, **fields):
    cpu = group(pods=[pod("a"), *extra], **fields)
    return said(
        cpu, waiting, [worker(cpu, 0, tasks=1)], after=400 if extra and extra[0].name == "mute" else 1
    )


def silent(cpu):
    world = World()
    world.see(cpu, reading([], workers(cpu)))
    return world.miss(cpu, after=40), world.now


def outdated():
    decision, now = busy(group(pods=2))
    return decision, now + 100


def dropped(pods=2, waiting=1, tasks=1, **fields):
    world, cpu = World(), group(pods=pods, **fields)
    world.see(cpu, reading([TaskKind()], workers(cpu, tasks=1)))
    for _ in range(2):
        decision = world.see(
            cpu, reading([TaskKind(unstarted=waiting)], workers(cpu, 1, tasks=tasks)), after=70
        )
    return decision, world.now


def shrinking(shrinks=None):
    """The window is over, and no mark has been written."""
    world, cpu = World(), group(pods=3)
    seen = reading([TaskKind()], [worker(cpu, 0, actors=1), *workers(cpu, 1)], shrinks=shrinks)
    world.see(cpu, seen)
    return world.see(cpu, seen, after=80), world.now


HOMELESS = [TaskKind(GPU, unstarted=2)]
NO_NODE = pending("b", scheduled=False, unschedulable="0/3 nodes are available")
QUEUED = pending("b", START - 900, scheduled=False, gates=("kueue.x-k8s.io/admission",))
# fmt: off
STATES = {
    "2 pods because its tasks need 2": (None, busy(group(pods=2))),
    "no pods because there are no tasks for it": (None, said(group(low=0))),
    "no pods (1 still draining) because there are no tasks for it":
        (None, said(group(pods=[pod("a", terminating=True)], low=0))),
    "no pods; it needs 3 and has yet to be woken": (None, said(group(low=0), 3)),
    "2 pods; it needs 7, and the HPA has yet to raise it to 5": (None, busy(group(pods=2, high=5), 5)),
    "2 pods (1 joined) because its tasks need 2": ("PodsStarting", with_one_more([pending("b")])),
    "2 pods because that is its maximum; it needs 7": ("AtMaximum", busy(group(pods=2, high=2), 5)),
    "3 pods, above the maximum of 2, which the HPA has yet to enforce": (None, busy(group(pods=3, high=2))),
    "2 pods, below the minimum of 3, which the HPA has yet to enforce": (None, said(group(pods=2, low=3))),
    "2 pods because that is its minimum; there are no tasks for it":
        ("AtMinimum", said(group(pods=2, low=2))),
    "1 pod because that is its minimum; there are no tasks for it":
        (None, holding(group(pods=1), keys=1, bytes=9)),
    "2 pods because that is its minimum while awake; its tasks need 1":
        ("AtMinimum", said(with_hpa(group(pods=2, low=0), minimum=2), 1)),
    "3 pods; it needs none, but the scale-down window has 60 s to run":
        ("WaitingOutWindow", said(group(pods=3))),
    "2 pods; it needs none, but the scale-down window has 59 s to run":
        ("WaitingOutWindow", said(with_hpa(group(pods=2, low=0), minimum=2))),
    "3 pods; it needs none, and has yet to be scaled down":
        (None, (settle(group(pods=3), reading([], workers(group(pods=3)))), START + 100)),
    "3 pods; it needs 1, but the pods to remove are not yet marked": ("MarkingVictims", shrinking()),
    "3 pods; it needs 1, but the pods to remove are being emptied":
        ("EmptyingPods", shrinking(Shrinks({"uid-cpu-p1": "emptying"}))),
    "3 pods; it needs 1, but a client is restarting workers":
        ("WorkersRestarting", shrinking(Shrinks(restarting=True))),
    "3 pods; it needs 1, but the probe can't tell which pods may go":
        ("ProbeIncomplete", shrinking(Shrinks(missing=("holds",)))),
    "2 pods because a result that must stay where it is holds each one":
        ("HeldByResult", holding(group(pods=2), keys=1, hold="uncopyable")),
    "2 pods because an actor holds each one": ("HeldByActor", holding(group(pods=2), actors=1, keys=1)),
    "2 pods because a shuffle holds each one": ("HeldByShuffle", holding(group(pods=2), shuffle=True)),
    "2 pods to hold 4 GiB of results": ("HeldByData", holding(group(pods=2), keys=1, bytes=2 * GIB)),
    "2 pods because pods with work or data and no drain hook are kept":
        ("NoDrain", holding(group(pods=2, has_drain=False), keys=1, bytes=9)),
    "2 pods because more would join only after the work is done": (
        "PodsWouldArriveLate",
        said(group(pods=2, startup=120), kinds=[TaskKind(unstarted=40, seconds=1)]),
    ),
    "3 pods because that is its maximum": (
        "AtMaximum",
        said(group(pods=3, high=3, startup=120), kinds=[TaskKind(unstarted=40, seconds=1)]),
    ),
    "20 pods; it needs 21, but the HPA ignores so small a difference":
        ("WithinTolerance", busy(with_hpa(group(pods=20), up_tolerance=0.1), 1)),
    "2 pods; it needs 4, but the HPA is not scaling":
        ("HPAInactive", busy(with_hpa(group(pods=2), active=False, message="no metric"), 2)),
    "no pods because the waiting tasks fit no group": ("FitsNoGroup", said(group(low=0), kinds=HOMELESS)),
    "1 of 3 pods joined because a quota blocks new pods":
        ("BlockedByQuota", with_one_more([], 2, replicas=3, create_failure="exceeded quota: tight")),
    "1 of 2 pods joined because Kubernetes finds no node for new pods":
        ("Unschedulable", with_one_more([NO_NODE])),
    "1 of 2 pods joined because new pods wait in a queue": ("Queued", with_one_more([QUEUED])),
    "1 of 3 pods joined because the image can't be pulled; others are starting":
        ("ImagePull", with_one_more([pending("b", waiting="ErrImagePull"), pending("c")])),
    "1 of 2 pods joined because a running pod never joined the scheduler":
        ("PodNeverJoined", with_one_more([pod("mute")])),
    "1 of 2 pods joined because the scheduler has dropped a running pod": ("PodDropped", dropped()),
    "9 pods (8 joined) because that is its maximum; it needs 58": ("AtMaximum", dropped(9, 50, high=9)),
    "9 pods (8 joined); it needs none, but the scale-down window has 8 min to run":
        ("WaitingOutWindow", dropped(9, 0, 0, window=600)),
    "2 pods because scaling is paused; it needs 5": ("Paused", busy(group(pods=2, paused=True), 3)),
    "2 pods because it is only observed, not scaled; it needs none":
        ("Observing", said(group(pods=2, observe=True, hpas=()))),
    "2 pods because no HPA scales it": ("NoHPA", silent(group(pods=2, hpas=()))),
    "no pods because it was set to 0, which an HPA never leaves": ("CannotWake", said(group())),
    "2 pods because its scheduler can't be read, so the size is held":
        ("StaleScheduler", silent(group(pods=2))),
    "2 pods because a setting is wrong, so the size is held":
        ("InvalidSetting", said(group(pods=2, problem=Problem("bad threads", "mend them")))),
    "1 pod because it can't be sized without the probe":
        ("NeedsProbe", said(group(pods=1, resources=GPU), source="stock")),
    "2 pods because dask-hpa has no recent reading, so the size is held": (None, outdated()),
}
# fmt: on


def lines_of(decision, now):
    return [click.unstyle(line) for line in explanation(decision, now)]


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


@pytest.mark.parametrize("move", [True, False])
def test_tasks_that_cannot_reach_a_new_pod_are_named(move):
    cpu = group(pods=1)
    decision, _ = said(cpu, 9, workers(cpu, tasks=1, unstarted=9), tasks_move=move)
    assert any("could not take 9 tasks" in reason.message for reason in decision.reasons) is not move


def test_a_long_wait_in_a_queue_is_no_fault():
    decision, _ = with_one_more([QUEUED])
    [reason] = decision.reasons
    assert reason.message == "a queue has yet to admit pod b (scheduling gate kueue.x-k8s.io/admission)"
    assert not reason.is_fault and not reason.cure


def test_a_request_waits_for_as_long_as_its_pods_are_queued():
    world = World()
    world.see(group(pods=[QUEUED]), reading(waits=ClientWaits(listening=True, requests=(Request(1, 1),))))
    [reply] = world.history.advice.answers
    assert (reply.refusal, reply.note) == ("", "new pods wait in a queue")


def test_an_idle_pod_that_a_request_keeps_is_not_busy():
    cpu = group(pods=2)
    decision, _ = said(cpu, crew=[worker(cpu, 0, kept=True), worker(cpu, 1, kept=True, tasks=1)])
    assert decision.counts.busy == 1


@pytest.mark.parametrize(
    ("refusal", "cause", "cure"),
    [
        (
            "exceeded quota: q, requested: pods=1, used: pods=2, limited: pods=2",
            Cause.QUOTA,
            "raise the quota",
        ),
        (
            "failed quota: q: must specify limits.cpu for: worker",
            Cause.CREATE_FAILED,
            "set those requests or",
        ),
        (
            "insufficient quota to match these scopes: [{PriorityClass In [high]}]",
            Cause.CREATE_FAILED,
            "add a",
        ),
        ("status unknown for quota: q, resources: pods", Cause.CREATE_FAILED, "wait for Kubernetes"),
        ('serviceaccount "quota-reader" not found', Cause.CREATE_FAILED, "correct the pod template"),
    ],
)
def test_each_refusal_of_a_quota_has_its_own_cure(refusal, cause, cure):
    decision, _ = with_one_more([], replicas=2, create_failure=f'pods "cpu-x" is forbidden: {refusal}')
    [reason] = decision.reasons
    assert reason.cause is cause and refusal in reason.message and reason.cure.startswith(cure)


def test_an_ignored_setting_is_a_fault_and_the_group_scales_on():
    decision, now = said(group(low=0, ignored=(Problem("dask-hpa/price is $1", "write a number"),)), 3)
    first, _, fault, *_ = lines_of(decision, now)
    assert (first, decision.cross_zero_to) == ("cpu has no pods; it needs 3 and has yet to be woken.", 3)
    assert fault == "Faults   IgnoredSetting: dask-hpa/price is $1, so it is ignored. Write a number."


@pytest.mark.parametrize("tasks", [0, 1], ids=["idle", "busy"])
def test_a_rollout_is_named_once_whether_or_not_a_shrink_is_due(tasks):
    cpu = group(pods=[pod("old"), pod("new", owner="rs-2")])
    decision, _ = said(cpu, crew=workers(cpu, tasks=tasks, keys=1), after=100)
    assert [reason.cause for reason in decision.reasons].count(Cause.ROLLOUT) == 1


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


@pytest.mark.parametrize("sentence", STATES)
def test_a_notebook_shows_the_same_answer_as_text_and_as_html(sentence):
    _, (decision, now) = STATES[sentence]
    brief, full = (Scaling("dask", (decision,), now, detailed=detailed) for detailed in (False, True))
    assert f"cpu has {sentence}." in repr(brief).splitlines()
    assert repr(full).splitlines()[2:] == lines_of(decision, now)
    page = ElementTree.fromstring(brief._repr_html_())
    assert [cell.text for cell in page.find("table")[1]][::6] == ["cpu", f"cpu has {sentence}."]


def test_a_tenants_text_is_no_markup_in_a_notebook():
    hostile = '<script>alert(1)</script><img src="x">'
    cpu = group(pods=[replace(NO_NODE, name=hostile, unschedulable=hostile)], resources={hostile: 1})
    decision, now = said(cpu, crew=[], kinds=[TaskKind({hostile: 1}, unstarted=1)])
    page = ElementTree.fromstring(Scaling(hostile, (decision,), now, (hostile,))._repr_html_())
    assert not {"script", "img"} & {element.tag for element in page.iter()}
    assert "".join(page.itertext()).count(hostile) >= 5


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
    assert (decision.served, [r.cause for r in decision.reasons], cause.is_fault) == (
        None,
        [cause],
        trouble != "starting",
    )


def test_a_notebook_charts_the_history_with_the_cause_of_each_step_and_gives_the_cost():
    process, asleep, awake = (
        Process(),
        group(low=0, price=36),
        group(pods=4, low=0, price=36, scaled_by="<b>"),
    )
    process.see(asleep, reading())
    process.see(awake, reading(), after=25)
    process.see(awake, reading([TaskKind()], workers(awake, tasks=1)), after=25)
    status = process.see(awake, reading([TaskKind()], workers(awake, tasks=1)), after=25).status
    page = ElementTree.fromstring(Scaling("dask", (status,), process.now)._repr_html_())
    _, starting, working = page.find("svg").findall("g")
    assert working.findtext("title") == (
        "Wanted 4, requested 4, joined 4. "
        "The size went from 0 to 4 because something other than dask-hpa set it (<b>)."
    )
    assert [path.get("d") for path in starting.findall("path")[1:3]] == [
        "M240.0 0.0H480.0V110H240.0",
        "M240.0 110.0H480.0V110H240.0",
    ]
    assert "it used 0.06 pod-hours, which cost 2.00: 0.03 busy, 0.03 starting." in "".join(page.itertext())
