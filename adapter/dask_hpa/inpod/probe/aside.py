"""Set the workers of a pod aside and empty them, so that a shrink deletes nothing but an empty pod.

Only the scheduler takes such a worker for one that is closing, so it gives it no task and no data. The
worker itself goes on, ends its tasks and serves its results. There is no deadline.
"""

import asyncio
import time
from itertools import islice
from typing import Any

from dask_hpa.inpod.probe.holds import Holds
from dask_hpa.inpod.probe.mover import Mover
from dask_hpa.inpod.probe.needs import text
from dask_hpa.inpod.probe.slices import logger

REVIEW_EVERY, EMPTY_EVERY = 0.25, 0.05
RESULTS_AT_ONCE = 500
STIMULUS = "dask-hpa-aside"


class Leaver:
    """A pod that is aside."""

    def __init__(self, pod: dict[str, Any]) -> None:
        self.pod, self.since = pod, time.monotonic()
        self.workers: dict[Any, asyncio.Future[None]] = {}  # Each with the work of emptying it.
        self.was_empty = False  # The adapter was told so, and may have served a number that counts on it.
        self.recalled = False


class Aside:
    def __init__(self, holds: Holds, mover: Mover) -> None:
        self.holds, self.mover, self.scheduler = holds, mover, holds.scheduler
        self.wanted: dict[str, dict[str, Any]] = {}  # The pods that the leader names, by UID.
        self.wanted_turn, self.wanted_until = 0.0, 0.0
        self.locks: dict[str, tuple[float, float, set[str]]] = {}  # By sender: turn, end and groups.
        self.leavers: dict[str, Leaver] = {}
        self.uid_of: dict[tuple[str, str], str] = {}
        self.changes = 0  # A cached reading from before a change is out of date.

        self.drop_copies = self.scheduler.request_remove_replicas
        self.set_status = self.scheduler.stream_handlers["worker-status-change"]
        self.scheduler.stream_handlers["worker-status-change"] = self.status_reported

    def take(self, advice: dict[str, Any], as_of: float) -> None:
        sender, until = advice["sender"], time.monotonic() + advice["lease"]
        if sender not in self.locks or as_of >= self.locks[sender][0]:
            self.locks[sender] = as_of, until, set(advice["locks"])
        if advice["aside"] is not None and as_of >= self.wanted_turn:
            self.wanted = {pod["uid"]: pod for pod in advice["aside"]}
            self.wanted_turn, self.wanted_until = as_of, until
        self.review()

    def report(self) -> dict[str, Any]:
        self.review()
        pods: dict[str, str] = {}
        for uid, leaver in self.leavers.items():
            empty = all(self.is_empty(worker, leaver) for worker in leaver.workers)
            leaver.was_empty |= empty
            pods[uid] = "recalled" if leaver.recalled else "empty" if empty else "emptying"
        locks: dict[str, list[str]] = {}
        for sender, (_, _, groups) in self.locks.items():
            for group in groups:
                locks.setdefault(group, []).append(sender)
        return {"pods": pods, "locks": locks, "restarting": bool(self.holds.restarts)}

    async def one_round(self) -> None:
        await asyncio.sleep(REVIEW_EVERY)
        self.review()

    def review(self) -> None:
        """Sets aside what should be, and puts back what should not, in one turn of the scheduler's loop."""
        now = time.monotonic()
        self.locks = {sender: lock for sender, lock in self.locks.items() if now < lock[1]}
        self.wanted = self.wanted if now < self.wanted_until else {}
        pods = {**{uid: leaver.pod for uid, leaver in self.leavers.items()}, **self.wanted}
        self.uid_of = {("pod", pod["name"]): uid for uid, pod in pods.items()}
        for kind in ("workers", "hosts"):
            self.uid_of.update({(kind, name): uid for uid, pod in pods.items() for name in pod[kind]})
        members: dict[str | None, list[Any]] = {}
        for worker in self.scheduler.workers.values() if pods else ():
            members.setdefault(self.pod_of(worker), []).append(worker)
        locked = {group for _, _, groups in self.locks.values() for group in groups}
        shuffling = self.holds.ledger.shuffling()

        for uid, each in self.leavers.items():
            self.put_back(each, each.workers.keys() - members.get(uid, []))
        for uid, pod in pods.items():
            workers, leaver = members.get(uid, []), self.leavers.get(uid)
            held = any(w.actors or w.address in shuffling or self.holds.reason(w) for w in workers)
            may_go = uid in self.wanted and not held and not self.holds.restarts
            if may_go or (leaver and leaver.was_empty and pod["group"] in locked):
                leaver = self.leavers[uid] = leaver or Leaver(pod)
                leaver.pod, leaver.recalled = pod, not may_go
                self.keep_aside(leaver, workers)
            elif leaver:
                self.put_back(self.leavers.pop(uid), set(workers))

    def pod_of(self, worker: Any) -> str | None:
        name = text(worker.name)
        stem, _, number = name.rpartition("-")  # A pod of several processes numbers them.
        ways = ("workers", name), ("pod", name), ("pod", stem * number.isdigit()), ("hosts", worker.host)
        return next(filter(None, map(self.uid_of.get, ways)), None)

    def put_back(self, leaver: Leaver, workers: set[Any]) -> None:
        for worker in leaver.workers.keys() & workers:
            leaver.workers.pop(worker).cancel()
            status, self.changes = self.holds.own_status.pop(worker), self.changes + 1
            if self.scheduler.workers.get(worker.address) is worker:
                self.set_status(status=status, worker=worker.address, stimulus_id=STIMULUS)

    def keep_aside(self, leaver: Leaver, workers: list[Any]) -> None:
        for worker in workers:
            if worker not in self.holds.own_status:
                self.holds.own_status[worker], self.changes = worker.status.name, self.changes + 1
                self.set_status(status="closing_gracefully", worker=worker.address, stimulus_id=STIMULUS)
            elif not (leaver.workers[worker].done() and self.has_something(worker)):
                continue
            leaver.workers[worker] = asyncio.ensure_future(self.empty(worker, leaver))

    def status_reported(self, status: str, worker: str, **message: Any) -> None:
        """A worker that joins from a pod that is aside must not be running even for a moment."""
        state = self.scheduler.workers.get(worker)
        if state and state not in self.holds.own_status and self.pod_of(state) in self.leavers:
            self.review()
        if state in self.holds.own_status:
            self.holds.own_status[state] = status
        else:
            self.set_status(status=status, worker=worker, **message)

    def has_something(self, worker: Any) -> bool:
        stealing = self.scheduler.extensions.get("stealing")
        promised = stealing and stealing.in_flight_tasks.get(worker, 0) > 0
        return bool(worker.processing or worker.has_what or promised)

    def is_empty(self, worker: Any, leaver: Leaver) -> bool:
        settled = leaver.workers[worker].done() and not self.holds.may_get_data(leaver.since)
        return settled and not self.has_something(worker)

    async def empty(self, worker: Any, leaver: Leaver) -> None:
        inspected = False
        while not inspected or self.has_something(worker):
            try:
                if worker.processing or self.holds.may_get_data(leaver.since):
                    inspected = False  # A task may start a client.
                elif not inspected:
                    inspected = await self.holds.inspect(worker)
                elif not self.holds.reason(worker) and await self.move_results(worker):
                    continue
            except Exception:
                logger.exception("dask-hpa: could not empty %s; trying again in a minute", worker.address)
                await asyncio.sleep(60)
            if not inspected or self.has_something(worker):
                await asyncio.sleep(EMPTY_EVERY)

    async def move_results(self, worker: Any) -> bool:
        """A result is dropped here once a running worker has it. Returns whether any was."""
        running, in_doubt = self.scheduler.running, self.holds.located.is_in_doubt
        tasks = [task for task in islice(worker.has_what, RESULTS_AT_ONCE) if not in_doubt(task)]
        if copied := [task.key for task in tasks if not running.isdisjoint(task.who_has)]:
            self.drop_copies(worker.address, copied, stimulus_id=STIMULUS)
            await asyncio.sleep(0)
        elif tasks and running:
            why, stuck = await self.mover.copy(worker, tasks)
            if why:
                self.holds.note_stuck(worker, why, stuck)
        return bool(copied)
