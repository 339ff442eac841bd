"""Tells dask-hpa what a scheduler's tasks need: `dask scheduler --preload /opt/dask-hpa/probe.py`.

It serves one read-only route, which names no task, and hands waiting resource-restricted tasks to
free workers (DASK_HPA_REBALANCE=false stops that). It runs in the user's image, so it is one file
for Python 3.9+ and distributed 2023.3.2+.
"""

from __future__ import annotations

import asyncio
import json
import logging
import math
import os
import time
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, islice
from typing import Any

from distributed.diagnostics.plugin import SchedulerPlugin
from tornado.web import RequestHandler

logger = logging.getLogger("distributed.dask_hpa")

ROUTE = "/dask-hpa/v1/reading"
VERSION = 1

SLICE, LONGEST_SLICE = 0.002, 0.005  # Seconds of work before the scheduler gets its loop back.
SLICE_SHARE = 0.05  # Of a turn of a busy loop, or a reading would wait through too many of them.
SMALL_TASKS, SMALL_WORKERS = 1000, 100  # Up to here every request gets a fresh count.
READING_SHARE, HANDOVER_SHARE = 0.006, 0.003  # Of the scheduler's time, on a larger cluster.
MAX_CACHE, MIN_PAUSE, MAX_PAUSE = 10.0, 0.5, 5.0
MAX_TALLIES, MAX_KINDS, MAX_REPLICAS = 1000, 256, 10_000
MAX_RESOURCES, MAX_TEXT, MIN_AMOUNT, MAX_AMOUNT = 32, 300, 1e-9, 1e18

RUNNABLE = frozenset(("queued", "no-worker", "processing"))
DEVICE_PACKAGES = frozenset(
    ("cupy", "cupyx", "cudf", "cuml", "cugraph", "pylibcudf", "rmm", "numba", "numba_cuda")
) | {"torch", "jax", "jaxlib", "tensorflow"}

Needs = tuple[tuple[str, float], ...]
Steps = Iterator[None]  # Work that may be interrupted wherever it yields.


def text(value: object) -> str:
    return str(value)[:MAX_TEXT].encode(errors="replace").decode()


@lru_cache(maxsize=4 * MAX_TALLIES)
def amounts(resources: Needs) -> Needs:
    """Finite and positive. A need of zero stays, since Dask still wants the resource declared."""
    return tuple(
        (text(name), min(float(amount), MAX_AMOUNT) if amount > MIN_AMOUNT else MIN_AMOUNT)
        for name, amount in islice(resources, MAX_RESOURCES)
    )


def coarse(needs: Needs) -> Needs:
    """Rounded down, so that work which fits a worker still seems to."""
    return tuple((name, 2.0 ** math.floor(math.log2(amount))) for name, amount in amounts(needs))


def needs_of(task: Any) -> Needs:
    return tuple(task.resource_restrictions.items()) if task.resource_restrictions else ()


def fits(needs: Needs, room: dict[str, float]) -> bool:
    for name, amount in needs:  # noqa: SIM110 (a generator would take three times as long)
        if room.get(name, -1) < amount - MIN_AMOUNT:
            return False
    return True


def take(needs: Needs, room: dict[str, float]) -> None:
    for name, amount in needs:
        room[name] = room.get(name, 0) - amount


async def in_slices(steps: Steps) -> float:
    """Runs the steps without holding the loop for long. Returns the CPU time that they took."""
    spent, began, pause_at = 0.0, time.thread_time(), time.perf_counter() + SLICE
    for _ in steps:
        if time.perf_counter() > pause_at:
            spent += time.thread_time() - began
            paused = time.perf_counter()
            await asyncio.sleep(0)
            began, resumed = time.thread_time(), time.perf_counter()
            pause_at = resumed + min(max(SLICE, SLICE_SHARE * (resumed - paused)), LONGEST_SLICE)
    return spent + time.thread_time() - began


class Tally:
    """Runnable tasks of one prefix and one need, or the tasks pinned to one address."""

    __slots__ = ("exact", "label", "needs", "prefix", "tasks")

    def __init__(self, label: Any, prefix: Any, needs: Needs | None) -> None:
        self.label, self.prefix, self.needs, self.tasks = label, prefix, needs, 0
        self.exact = needs is not None and label[0] is not None  # All its tasks have this prefix.


class Ledger(SchedulerPlugin):
    """Counts tasks as they change state. A scan is too slow, and a sample misses the one GPU task."""

    name = "dask-hpa"

    def __init__(self, scheduler: Any) -> None:
        self.scheduler = scheduler
        shuffle = scheduler.extensions.get("shuffle")
        self.shuffles = getattr(shuffle, "active_shuffles", getattr(shuffle, "states", {}))
        self.averages: dict[str, float] = {}  # Dask forgets an average when one task outlasts it.
        self.device_groups: dict[str, Any] = {}
        self.recount()

    def recount(self) -> None:
        """Also picks up restrictions that changed, which is no transition."""
        self.tallies: dict[Any, Tally] = {}
        self.pins: dict[str, Tally] = {}  # By address; "" has the tasks that no worker has taken.
        self.tally_of: dict[Any, Tally] = {}
        s = self.scheduler
        for task in chain(s.queued, s.unrunnable, *(worker.processing for worker in s.workers.values())):
            self.enter(task)

    def restart(self, scheduler: Any) -> None:
        self.device_groups.clear()
        self.recount()

    def transition(self, key: Any, start: str, finish: str, *args: Any, **kwargs: Any) -> None:
        """Runs several times for every task, so each branch does as little as it can."""
        if start not in RUNNABLE:
            if finish in RUNNABLE and key not in self.tally_of:
                self.enter(self.scheduler.tasks[key])
            return
        if start == "queued" and finish == "processing" and not self.shuffles:
            return  # Queued tasks have no restrictions, so it stays in its tally.
        if tally := self.tally_of.pop(key, None):
            tally.tasks -= 1
            if not tally.tasks:
                del (self.pins if tally.needs is None else self.tallies)[tally.label]
        if finish == "memory":
            prefix = tally.prefix if tally and tally.exact else self.scheduler.tasks[key].prefix
            if (average := prefix.duration_average) >= 0:
                self.averages[prefix.name] = average
            if (kwargs.get("typename") or "").partition(".")[0] in DEVICE_PACKAGES:
                group = self.scheduler.tasks[key].group
                self.device_groups[group.name] = group
                self.has_device_data()
        elif finish in RUNNABLE:
            self.enter(self.scheduler.tasks[key])

    def enter(self, task: Any) -> None:
        if (task.worker_restrictions or task.host_restrictions or self.shuffles) and self.is_pinned(task):
            tally = self.pin(task.processing_on.address if task.processing_on else "")
        else:
            prefix, needs = task.prefix, needs_of(task) if task.resource_restrictions else ()
            tally = self.tallies.get((prefix.name, needs)) or self.open(prefix, needs)
        tally.tasks += 1
        self.tally_of[task.key] = tally

    def pin(self, address: str) -> Tally:
        return self.pins.get(address) or self.pins.setdefault(address, Tally(address, None, None))

    def open(self, prefix: Any, needs: Needs) -> Tally:
        label = (prefix.name, needs)
        if len(self.tallies) >= MAX_TALLIES:
            label = (None, needs := coarse(needs))
            if needs and label not in self.tallies and len(self.tallies) >= 2 * MAX_TALLIES:
                return self.pin("")
        return self.tallies.setdefault(label, Tally(label, prefix, needs))

    def is_pinned(self, task: Any) -> bool:
        if task.worker_restrictions or task.host_restrictions:
            return not task.loose_restrictions
        # A shuffle's output is only given its address when it first runs.
        return bool(self.shuffles) and any(
            isinstance(other.key, str) and other.key.startswith("shuffle-barrier-")
            for other in islice(task.dependencies, 4)
        )

    def seconds(self, prefix: Any) -> float | None:
        average: float = prefix.duration_average
        return average if average >= 0 else self.averages.get(prefix.name)

    def has_device_data(self) -> bool:
        while self.device_groups:
            name, group = next(iter(self.device_groups.items()))
            if group.states["memory"]:
                return True
            del self.device_groups[name]
        return False


def holding_threads(worker: Any) -> dict[Any, float | None]:
    """The tasks that run, with their age at the last heartbeat; None for those presumed started since."""
    assigned, seceded = worker.processing, worker.long_running
    tasks = {task: age for task, age in worker.executing.items() if task in assigned and task not in seceded}
    free = min(worker.nthreads, len(assigned) - len(seceded)) - len(tasks)
    if free > 0 and worker.status.name == "running":
        room = dict(worker.resources or ())
        if room:
            for task in chain(tasks, seceded):
                take(needs_of(task), room)
        misfit: object = NotImplemented
        for task in islice(assigned, len(tasks) + len(seceded) + free + 2):
            if task.resource_restrictions == misfit or task in tasks or task in seceded:
                continue
            if needs := needs_of(task):
                if not fits(needs, room):
                    misfit = task.resource_restrictions
                    continue
                take(needs, room)
            tasks[task] = None
            free -= 1
            if not free:
                break
    return tasks


class Survey:
    """One reading, built in steps."""

    def __init__(self, ledger: Ledger, first_seen: dict[Any, float]) -> None:
        self.ledger, self.scheduler = ledger, ledger.scheduler
        self.seen_before = first_seen
        self.first_seen: dict[Any, float] = {}  # Ages the tasks that no heartbeat has reported.
        self.kinds: list[dict[str, Any]] = []
        self.kind_index: dict[Any, int] = {}
        self.kind_of_tally: dict[Tally, int | None] = {}
        self.started: dict[Tally, int] = defaultdict(int)
        self.copied_keys: dict[str, int] = defaultdict(int)
        self.copied_bytes: dict[str, float] = defaultdict(float)
        self.shuffling = {a for run in ledger.shuffles.values() for a in run.participating_workers}
        self.fields = ""

    def steps(self) -> Steps:
        ledger, rows = self.ledger, []
        yield from self.find_copies()
        for worker in list(self.scheduler.workers.values()):
            rows.append(encode(self.describe(worker)))  # Kept as dicts, they would set off collections.
            yield
        unplaced = ledger.pins[""].tasks if "" in ledger.pins else 0
        for tally, tasks in [(tally, tally.tasks) for tally in ledger.tallies.values()]:
            unstarted = max(0, tasks - self.started.get(tally, 0))
            if (index := self.tally_kind(tally)) is None:
                unplaced += unstarted
            elif unstarted:
                kind = self.kinds[index]
                kind["unstarted"] += unstarted
                if kind["seconds"] is not None and (seconds := ledger.seconds(tally.prefix)) is not None:
                    kind["seconds"] += (seconds - kind["seconds"]) * unstarted / kind["unstarted"]
            yield
        head = {
            "scheduler_id": text(self.scheduler.id),
            "source": "probe",
            "kinds": self.kinds,
            "unplaced": unplaced,
            "device_data": ledger.has_device_data(),
        }
        reading = f'{encode(head)[:-1]},"workers":[{",".join(rows)}]}}'
        self.fields = f'"worker_count":{len(rows)},"reading":{reading}'

    def find_copies(self) -> Steps:
        """Copies past the limit count as sole and in full, which errs towards keeping workers."""
        budget, running = MAX_REPLICAS, self.scheduler.running
        for task in list(islice(self.scheduler.replicated_tasks, MAX_REPLICAS // 2)):
            holders = task.who_has or ()
            safe = sum(worker in running for worker in holders)
            size = task.get_nbytes()
            for worker in holders:
                keeps = worker in running
                self.copied_keys[worker.address] += safe > keeps
                self.copied_bytes[worker.address] += size - (
                    size * keeps / safe if safe else size / len(holders)
                )
            budget -= len(holders)
            if budget <= 0:
                return
            yield

    def kind(self, prefix: Any, needs: Needs) -> int | None:
        seconds = self.ledger.seconds(prefix)
        bucket = None if seconds is None else math.floor(math.log(max(seconds, 0.01), 4))
        label = (tuple(sorted(amounts(needs))), bucket)
        if label not in self.kind_index and len(self.kinds) >= MAX_KINDS // 2:
            label = (coarse(label[0]), bucket)
            if label not in self.kind_index and len(self.kinds) >= MAX_KINDS - 1:
                if needs:
                    return None
                label, seconds = ((), None), None
        if label not in self.kind_index:
            self.kind_index[label] = len(self.kinds)
            self.kinds.append({"resources": dict(label[0]), "unstarted": 0, "seconds": seconds})
        return self.kind_index[label]

    def tally_kind(self, tally: Tally) -> int | None:
        if tally not in self.kind_of_tally:
            self.kind_of_tally[tally] = self.kind(tally.prefix, tally.needs or ())
        return self.kind_of_tally[tally]

    def describe(self, worker: Any) -> dict[str, Any]:
        now, address, keys = time.time(), worker.address, len(worker.has_what)
        silent = max(0.0, now - worker.last_seen)
        row = {
            "name": text(worker.name),
            "host": text(worker.host),
            "threads": worker.nthreads,
            "memory_limit": int(worker.memory_limit or 0),
            "silent": round(silent, 2),
        }
        if (status := worker.status.name) != "running":
            row["status"] = status
        if worker.resources:
            row["resources"] = dict(amounts(tuple(worker.resources.items())))
        if worker.actors:
            row["actors"] = len(worker.actors)
        if address in self.shuffling:
            row["shuffle"] = True
        if keys:
            row["keys"] = keys
            row["sole_keys"] = max(0, keys - self.copied_keys.get(address, 0))
            row["bytes"] = max(0, round(worker.nbytes - self.copied_bytes.get(address, 0)))
        if worker.processing:
            self.describe_tasks(worker, row, now, silent)
        return row

    def describe_tasks(self, worker: Any, row: dict[str, Any], now: float, silent: float) -> None:
        ledger, tasks = self.ledger, holding_threads(worker)
        pins = ledger.pins.get(worker.address)
        pinned = pins.tasks if pins else 0
        running: dict[int | None, list[Any]] = {}
        for task in chain(tasks, worker.long_running):
            tally = ledger.tally_of.get(task.key)
            if tally is None or tally.needs is None:
                pinned -= 1
                index = self.kind(task.prefix, needs_of(task))
            else:
                self.started[tally] += 1
                index = self.tally_kind(tally)
            if task not in tasks:
                continue
            if index is None:
                index = self.kind(task.prefix, ())
            if (age := tasks[task]) is None:
                age = now - self.first_seen.setdefault(task.key, self.seen_before.get(task.key, now))
            else:
                age += silent
            entry = running.setdefault(index, [index, 0, 0.0])
            entry[1] += 1
            if age > entry[2]:
                entry[2] = round(age, 2)
        waiting = max(0, len(worker.processing) - len(worker.long_running) - len(tasks))
        pinned = min(max(pinned, 0), waiting)
        row["running"], row["unstarted"] = list(running.values()), waiting - pinned
        if pinned:
            row["pinned"] = pinned
        if worker.long_running:
            row["seceded"] = len(worker.long_running)


encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False).encode


class Reporter:
    """Answers requests: afresh on a small cluster, and from a cache on a large one."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.lock = asyncio.Lock()
        self.first_seen: dict[Any, float] = {}
        self.fields, self.taken, self.expires = "", 0.0, 0.0

    async def reply(self) -> str:
        async with self.lock:
            s = self.ledger.scheduler
            small = len(s.workers) <= SMALL_WORKERS and self.runnable() <= SMALL_TASKS
            if small or time.monotonic() >= self.expires:
                await self.refresh(small)
            return f'{{"version":{VERSION},"age":{time.monotonic() - self.taken:.2f},{self.fields}}}'

    def runnable(self) -> int:
        s = self.ledger.scheduler
        return len(s.queued) + len(s.unrunnable) + sum(len(w.processing) for w in s.workers.values())

    async def refresh(self, small: bool) -> None:
        began = time.monotonic()
        if small:
            self.ledger.recount()
        elif len(self.ledger.tally_of) < 0.9 * self.runnable():
            raise RuntimeError("the probe has lost count of the tasks")
        survey = Survey(self.ledger, self.first_seen)
        if small and len(self.ledger.scheduler.replicated_tasks) <= SMALL_TASKS:
            cost = 0.0
            for _ in survey.steps():  # In one go, so that no task moves while it is counted.
                pass
        else:
            cost = await in_slices(survey.steps())
        self.fields, self.first_seen, self.taken = survey.fields, survey.first_seen, began
        self.expires = began + min(cost / READING_SHARE, MAX_CACHE)


class Route(RequestHandler):
    def initialize(self, reporter: Reporter) -> None:
        self.reporter = reporter

    def compute_etag(self) -> None:
        return None

    async def get(self) -> None:
        self.set_header("Content-Type", "application/json")
        try:
            self.write(await self.reporter.reply())
        except Exception:
            logger.exception("dask-hpa: the probe could not take a reading")
            self.set_status(500)


class Handover:
    """Dask's stealing counts threads, so it leaves GPU tasks behind one GPU while others are free.

    Moves go through its handshake, in which the worker gives a task up only if it has not started.
    """

    def __init__(self, ledger: Ledger, stealing: Any) -> None:
        self.ledger, self.scheduler, self.stealing = ledger, ledger.scheduler, stealing

    async def run(self) -> None:
        pause = MIN_PAUSE
        while self.scheduler.status.name not in ("closing", "closed"):
            await asyncio.sleep(pause)
            try:
                pause = min(max(await in_slices(self.steps()) / HANDOVER_SHARE, MIN_PAUSE), MAX_PAUSE)
            except Exception:
                logger.exception("dask-hpa: could not hand tasks over; trying again in a minute")
                pause = 60

    def steps(self) -> Steps:
        if not any(tally.needs for tally in self.ledger.tallies.values()):
            return
        workers = [worker for worker in self.scheduler.running if worker.resources]
        rooms: dict[Any, dict[str, float]] = {}
        for worker in workers:
            # Dask's queue keeps up to this many tasks on a worker, whose GPU may be free all the same.
            if load(worker) <= 2 * worker.nthreads and self.stealing.in_flight_tasks.get(worker, 0) <= 0:
                room = dict(worker.resources)  # Not used_resources, which a steal leaves wrong.
                for task in worker.processing:
                    take(needs_of(task), room)
                if max(room.values()) > MIN_AMOUNT:
                    rooms[worker] = room
                yield
        if not rooms:
            return
        threads = {worker: worker.nthreads - load(worker) for worker in rooms}
        full: set[tuple[Needs, bool]] = set()
        paused = [w for w in self.scheduler.workers.values() if w.status.name == "paused"]
        for giver in sorted(workers + paused, key=load, reverse=True):
            yield from self.relieve(giver, rooms, threads, full)
            if not rooms:
                return
            yield

    def relieve(
        self, giver: Any, rooms: dict[Any, Any], threads: dict[Any, int], full: set[tuple[Needs, bool]]
    ) -> Steps:
        waiting = self.waiting(giver, min(16 + 4 * len(rooms), 500) if not full else 16)
        share = max(1, load(giver) // (len(rooms) + 1))
        while waiting:
            task, blocked = waiting.pop()
            needs, taker = needs_of(task), None
            if (needs, blocked) in full:
                continue
            for worker, room in rooms.items():
                # A busy thread is no gain, unless the task now waits for a resource.
                if worker is not giver and (blocked or threads[worker] > 0) and fits(needs, room):
                    taker = worker
                    if threads[worker] > 0:
                        break
                yield
            if taker is None:
                full.add((needs, blocked))
                continue
            if not self.move(task, giver, taker):
                continue
            take(needs, rooms[taker])
            threads[taker] -= 1
            if max(rooms[taker].values()) <= MIN_AMOUNT:
                del rooms[taker]
            # Short tasks go in a batch, or the taker would be idle for most of the pause.
            seconds = self.ledger.seconds(task.prefix)
            for _ in range(0 if seconds is None else min(share - 1, int(MIN_PAUSE / max(seconds, 0.01)))):
                if waiting and needs_of(waiting[-1][0]) == needs:
                    self.move(waiting.pop()[0], giver, taker)
                    yield

    def waiting(self, worker: Any, limit: int) -> list[tuple[Any, bool]]:
        """Movable tasks, the most urgent last, each with whether it waits for a resource."""
        assigned, room = worker.processing, dict(worker.resources or ())
        started = {task for task in chain(worker.executing, worker.long_running) if task in assigned}
        for task in started:
            take(needs_of(task), room)
        free = worker.nthreads - len(started - worker.long_running) if worker in self.scheduler.running else 0
        found = []
        for task in sorted(islice(assigned, limit + len(started)), key=lambda task: task.priority or ()):
            if task in started or task in self.stealing.in_flight:
                continue
            needs = needs_of(task)
            blocked = not fits(needs, room)
            if not blocked:
                take(needs, room)
                free -= 1
            if needs and (blocked or free < 0) and not task.actor and not self.ledger.is_pinned(task):
                found.append((task, blocked))
        return found[::-1]

    def move(self, task: Any, giver: Any, taker: Any) -> bool:
        s = self.scheduler
        # The scheduler has had its loop back since these were chosen.
        if task.processing_on is not giver or task in self.stealing.in_flight or taker not in s.running:
            return False
        seconds = self.ledger.seconds(task.prefix)
        if seconds is not None and s.get_comm_cost(task, taker) > max(seconds * load(giver), MIN_PAUSE):
            return False  # Its inputs would take longer to copy than its turn takes to come.
        self.stealing.move_task_request(task, giver, taker)
        return True


def load(worker: Any) -> int:
    return len(worker.processing) - len(worker.long_running)


_handovers: dict[str, asyncio.Future[None]] = {}


def dask_setup(scheduler: Any) -> None:
    try:
        if Ledger.name in scheduler.plugins:
            return
        ledger = Ledger(scheduler)
        scheduler.add_plugin(ledger, name=Ledger.name)
        scheduler.http_application.add_handlers(r".*", [(ROUTE, Route, {"reporter": Reporter(ledger)})])
        logger.info("dask-hpa: the probe serves %s", ROUTE)
        if os.environ.get("DASK_HPA_REBALANCE", "").strip().lower() in ("false", "no", "off", "0"):
            return
        if stealing := scheduler.extensions.get("stealing"):
            _handovers[scheduler.id] = asyncio.ensure_future(Handover(ledger, stealing).run())
        else:
            logger.warning("dask-hpa: work stealing is off, so added workers get no task that is assigned")
    except Exception:
        logger.exception("dask-hpa: the probe could not start; the scheduler runs without it")


def dask_teardown(scheduler: Any) -> None:
    if handover := _handovers.pop(scheduler.id, None):
        handover.cancel()
