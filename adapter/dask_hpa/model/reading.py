"""What one scheduler says about its work and its workers."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from dask_hpa.model.bounds import (
    MAX_KINDS,
    MAX_WORKERS,
    Bytes,
    Count,
    Positive,
    Resources,
    Seconds,
    Serial,
    Text,
    Words,
)


class TaskKind(Struct, frozen=True, gc=False):
    """Runnable tasks that need the same resources and take about as long."""

    resources: Resources = {}
    # Queued, no-worker, or assigned but not started. Tasks pinned to a worker are left out.
    unstarted: Count = 0
    # The measured duration of one task; None until one has finished.
    seconds: Seconds | None = None
    # Over many tasks. `seconds` is Dask's average, in which the latest task has half the weight.
    mean: Seconds | None = None


class Stage(Struct, frozen=True, gc=False):
    """Tasks of one name and one need that wait for other tasks."""

    tasks: Positive
    resources: Resources = {}
    seconds: Seconds | None = None
    # The runnable tasks that they wait for, as indexes into Reading.kinds.
    behind: Annotated[tuple[Count, ...], Meta(max_length=MAX_KINDS)] = ()
    # The waiting ones, as indexes of earlier stages.
    after: Annotated[tuple[Count, ...], Meta(max_length=64)] = ()
    chained: bool = False  # They depend on each other, so few can run at once.


class Running(Struct, frozen=True, gc=False, array_like=True):
    """Tasks of one kind that hold a thread on one worker."""

    kind: Count  # An index into Reading.kinds.
    tasks: Positive
    age: Seconds  # Seconds that the oldest has run.


class Worker(Struct, frozen=True, gc=False):
    name: Text
    host: Text
    threads: Positive
    status: Text = "running"  # Dask's word for it; only "running" takes tasks.
    memory_limit: Bytes = 0  # 0 is no limit.
    resources: Resources = {}
    running: Annotated[tuple[Running, ...], Meta(max_length=MAX_KINDS)] = ()
    unstarted: Count = 0  # Assigned here and also counted in TaskKind.unstarted.
    pinned: Count = 0  # Unstarted tasks that only named workers can run; in no TaskKind.
    seceded: Count = 0
    actors: Count = 0
    shuffle: bool = False
    keys: Count = 0
    sole_keys: Count = 0  # Keys with no copy on another running worker.
    bytes: Bytes = 0  # This worker's share of the data: the shares of all workers count each key once.
    silent: Seconds = 0.0  # Seconds since its last heartbeat.
    cancelled: Count = 0  # Threads that cancelled tasks still hold.
    age: Seconds | None = None  # Seconds since it joined.
    overhead: Bytes = 0  # The memory of its process beside its results.
    unweighed: Bytes = 0  # Without the probe: growth of its process that may be results, or may be a leak.
    kept: bool = False  # For a client's request.
    device_limit: Bytes = 0  # The memory of its accelerator. 0 is unknown.
    device_bytes: Bytes = 0  # The part of `bytes` that is there.
    aside: bool = False  # It gets no task, since its pod is to go. `status` is what it would otherwise be.
    hold: Text = ""  # Why the probe would not set it aside.


class Departure(Struct, frozen=True, gc=False):
    """A worker that left, in the last few minutes, and took something with it."""

    serial: Count
    name: Text
    host: Text
    tasks: Count  # Interrupted.
    results: Count  # That had no other copy.


class Request(Struct, frozen=True, gc=False):
    """One open `dask_hpa.request`."""

    id: Serial
    pods: Positive
    group: Text = ""  # As the user typed it. With none, the cheapest group that can give the pods.
    # The names of those kept for it so far.
    workers: Annotated[tuple[Text, ...], Meta(max_length=MAX_WORKERS)] = ()
    granted: bool = False  # Its client has gone on, and counts on those workers.


class ClientWaits(Struct, frozen=True):
    """What a scheduler's clients wait for beside tasks."""

    turn: Serial = 0  # The probe's own clock, by which it tells advice that is out of date.
    listening: bool = False  # Something waits for advice.
    watched: bool = False  # The dashboard's page is open, and its picture is due.
    workers: Count = 0  # To give a client that waits in `scatter` or `wait_for_workers`.
    pollers: Words = ()  # The hosts that poll as `wait_for_workers` does, or did until their wait ended.
    preparing: bool = False  # The wait has ended, and its client has not yet submitted work.
    shuffles: Count = 0  # That wait for pods.
    requests: Annotated[tuple[Request, ...], Meta(max_length=32)] = ()


class Shrinks(Struct, frozen=True):
    """How far the probe has got with the pods that it was asked to set aside."""

    pods: dict[Text, Literal["emptying", "empty", "recalled"]] = {}  # By UID. A recalled one waits for locks.
    locks: dict[Text, Words] = {}  # The replicas that hold one, by group UID.
    restarting: bool = False  # A client restarts workers, and counts on them all to come back.
    missing: Words = ()  # Abilities that a safe shrink needs, and that this Dask does not allow.


class Reading(Struct, frozen=True):
    # Changes when the scheduler restarts. Empty when a stock scheduler has not yet told it.
    scheduler_id: Text
    source: Literal["probe", "stock"]
    kinds: tuple[TaskKind, ...] = ()
    workers: tuple[Worker, ...] = ()
    # No-worker tasks that are in no TaskKind. From the probe: pinned to a worker that is not there.
    # From a stock scheduler: all of them, since it does not say what they need.
    unplaced: Count = 0
    # Some results live in accelerator memory, so a CPU worker could not take them.
    device_data: bool = False
    # None if the scheduler does not count them.
    departures: Annotated[tuple[Departure, ...], Meta(max_length=MAX_WORKERS)] | None = None
    age: Seconds = 0.0  # Seconds that it had already been in the probe's cache.
    # The earliest ones. Only the probe tells them.
    stages: Annotated[tuple[Stage, ...], Meta(max_length=64)] = ()
    finished: Serial | None = None  # Tasks, since the scheduler started. Only the probe counts them.
    tasks_move: bool = True  # A task that is assigned can still go to a new worker.
    waits: ClientWaits = ClientWaits()
    abilities: Words = ()  # The probe's parts that are active.
    shrinks: Shrinks | None = None  # None if there is no probe that could be asked before a shrink.
    fingerprint: Text = ""  # Of the scheduler as it was read. Only a probe that tells of a change gives one.
