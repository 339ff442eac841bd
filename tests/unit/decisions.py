"""Decisions that the real policy made, and the sentence that each should be given."""

import click

from dask_hpa.cli.explain import explanation
from dask_hpa.model.cluster import Problem
from dask_hpa.model.reading import Shrinks, TaskKind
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
