"""Hand waiting tasks to free workers, where Dask's own stealing would not."""

import asyncio
from itertools import chain, islice
from typing import Any

from distributed.stealing import WorkStealing

from dask_hpa.inpod.probe.ledger import Ledger
from dask_hpa.inpod.probe.needs import MIN_AMOUNT, Needs, fits, needs_of, take
from dask_hpa.inpod.probe.slices import Steps, in_slices
from dask_hpa.inpod.probe.threads import cancelled_threads, holding_threads, load

HANDOVER_SHARE = 0.003  # Of the scheduler's time.
MIN_PAUSE, MAX_PAUSE = 0.5, 5.0
MOST_MOVED = 500  # From one worker in one round.


def room_of(worker: Any) -> dict[str, float]:
    room = dict(worker.resources or ())  # Not used_resources, which a steal leaves wrong.
    for task in worker.processing:
        take(needs_of(task), room)
    return room


class Handshake(WorkStealing):
    """For a scheduler whose stealing is off. It moves no task by itself."""

    def balance(self) -> None:
        pass


class Handover:
    """Dask's stealing counts threads, so it leaves GPU tasks behind one GPU while others are free.

    It also leaves a few tasks on a paused worker, or behind a cancelled task that keeps its thread.
    With stealing off, it leaves every task where it was first sent, and added pods would get none.
    Moves go through its handshake, in which the worker gives a task up only if it has not started.
    """

    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self.scheduler = ledger, ledger.scheduler
        if not (hasattr(WorkStealing, "move_task_request") and hasattr(self.scheduler, "get_comm_cost")):
            raise LookupError("Dask no longer moves tasks in the way that the probe knows")
        extensions = self.scheduler.extensions
        self.stealing = extensions["stealing"] = extensions.get("stealing") or Handshake(self.scheduler)

    async def one_round(self) -> None:
        spent = await in_slices(self.steps())
        await asyncio.sleep(min(max(spent / HANDOVER_SHARE, MIN_PAUSE), MAX_PAUSE))

    def steps(self) -> Steps:
        yield from self.fill_free_threads()
        yield from self.spread_restricted()

    def fill_free_threads(self) -> Steps:
        """From stalled workers and, if Dask does not steal, from any that has tasks waiting."""
        s, givers, alone = self.scheduler, {}, isinstance(self.stealing, Handshake)
        for worker in list(s.workers.values()):
            stalled = worker.processing and (worker.status.name == "paused" or cancelled_threads(worker))
            if stalled or (alone and load(worker) > worker.nthreads):
                givers[worker] = bool(stalled)
            yield
        free: dict[Any, float] = {}
        for worker in s.running if givers else ():
            promised = max(0, self.stealing.in_flight_tasks.get(worker, 0))
            if (threads := worker.nthreads - cancelled_threads(worker) - load(worker) - promised) > 0:
                free[worker] = threads
        for giver in sorted(givers, key=load, reverse=True):
            yield from self.give(giver, givers[giver], free)

    def give(self, giver: Any, stalled: bool, free: dict[Any, float]) -> Steps:
        started = holding_threads(giver).keys() | giver.long_running
        waiting = [
            task for task in islice(giver.processing, MOST_MOVED if free else 0) if task not in started
        ]
        spare = len(waiting) - (0 if stalled else len(waiting) // (len(free) + 1))
        for task in sorted(waiting, key=lambda task: task.priority or ()):
            if not (spare and free):
                return
            if not task.actor and not self.ledger.is_pinned(task):
                needs, others = needs_of(task), (worker for worker in free if worker is not giver)
                taker = next((worker for worker in others if not needs or fits(needs, room_of(worker))), None)
                if taker and self.move(task, giver, taker, stalled):
                    # Short tasks go in a batch, or the taker would be idle for most of the pause.
                    seconds, spare = self.ledger.seconds(task.prefix), spare - 1
                    left = free.pop(taker) - (1 if seconds is None else min(1, seconds / MIN_PAUSE))
                    if left > 0:
                        free[taker] = left
            yield

    def spread_restricted(self) -> Steps:
        if not any(tally.needs for tally in self.ledger.tallies.values()):
            return
        workers = [w for w in self.scheduler.running if w.resources and not cancelled_threads(w)]
        rooms: dict[Any, dict[str, float]] = {}
        for worker in workers:
            # Dask's queue keeps up to this many tasks on a worker, whose GPU may be free all the same.
            if load(worker) <= 2 * worker.nthreads and self.stealing.in_flight_tasks.get(worker, 0) <= 0:
                room = room_of(worker)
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

    def move(self, task: Any, giver: Any, taker: Any, stuck: bool = False) -> bool:
        s = self.scheduler
        # The scheduler has had its loop back since these were chosen.
        if task.processing_on is not giver or task in self.stealing.in_flight or taker not in s.running:
            return False
        seconds = None if stuck else self.ledger.seconds(task.prefix)
        if seconds is not None and s.get_comm_cost(task, taker) > max(seconds * load(giver), MIN_PAUSE):
            return False  # Its inputs would take longer to copy than its turn takes to come.
        self.stealing.move_task_request(task, giver, taker)
        return True
