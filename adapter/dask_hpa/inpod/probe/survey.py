"""One reading of the scheduler."""

import json
import math
import time
from collections import defaultdict
from itertools import chain, islice
from typing import Any

from dask_hpa.inpod.probe.departures import Departures
from dask_hpa.inpod.probe.holds import Holds
from dask_hpa.inpod.probe.ledger import Tally
from dask_hpa.inpod.probe.needs import Needs, amounts, coarse, needs_of, text
from dask_hpa.inpod.probe.slices import Steps
from dask_hpa.inpod.probe.threads import cancelled_threads, holding_threads
from dask_hpa.inpod.probe.weights import Weights, device_memory, unmanaged

MAX_KINDS, MAX_REPLICAS = 256, 10_000

encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False).encode


class Survey:
    """One reading, built in steps."""

    def __init__(
        self,
        holds: Holds,
        departures: Departures | None,
        weights: Weights | None,
        first_seen: dict[Any, float],
    ) -> None:
        self.holds, self.departures, self.weights = holds, departures, weights
        self.ledger, self.scheduler = holds.ledger, holds.scheduler
        self.seen_before = first_seen
        self.first_seen: dict[Any, float] = {}  # Ages the tasks that no heartbeat has reported.
        self.kinds: list[dict[str, Any]] = []
        self.kind_index: dict[Any, int] = {}
        self.kind_of_tally: dict[Tally, int | None] = {}
        self.kinds_of_prefix: dict[Any, set[int]] = defaultdict(set)
        self.started: dict[Tally, int] = defaultdict(int)
        self.copied_keys: dict[str, int] = defaultdict(int)
        self.copied_bytes: dict[str, float] = defaultdict(float)
        self.shuffling = self.ledger.shuffling()
        self.fields = ""

    def steps(self) -> Steps:
        ledger, rows = self.ledger, []
        self.holds.forget_the_departed()
        yield from self.find_copies()
        for worker in list(self.scheduler.workers.values()):
            rows.append(encode(self.describe(worker)))  # Kept as dicts, they would set off collections.
            yield
        unplaced = ledger.pins[""].tasks if "" in ledger.pins else 0
        for tally, tasks in [(tally, tally.tasks) for tally in ledger.tallies.values()]:
            unstarted = max(0, tasks - self.started.get(tally, 0))
            if (index := self.tally_kind(tally)) is None:
                unplaced += unstarted
            else:
                self.kinds_of_prefix[tally.prefix].add(index)
                self.add_unstarted(self.kinds[index], tally.prefix, unstarted)
            yield
        stages: list[dict[str, Any]] = []
        yield from ledger.waiting.describe(stages, self.prefix_kinds, ledger.mean_seconds)
        head = {
            "scheduler_id": text(self.scheduler.id),
            "source": "probe",
            "kinds": self.kinds,
            "stages": stages,
            "unplaced": unplaced,
            "device_data": ledger.has_device_data(),
            "departures": self.departures.rows() if self.departures else None,
            "tasks_move": "stealing" in self.scheduler.extensions,
            "finished": ledger.finished,
        }
        reading = f'{encode(head)[:-1]},"workers":[{",".join(rows)}]}}'
        self.fields = f'"worker_count":{len(rows)},"reading":{reading}'

    def add_unstarted(self, kind: dict[str, Any], prefix: Any, tasks: int) -> None:
        kind["unstarted"] += tasks
        for field, value in (
            ("seconds", self.ledger.seconds(prefix)),
            ("mean", self.ledger.mean_seconds(prefix)),
        ):
            if tasks and kind[field] is not None and value is not None:
                kind[field] += (value - kind[field]) * tasks / kind["unstarted"]

    def prefix_kinds(self, prefix: Any) -> set[int]:
        """Pinned tasks are in no tally of their prefix."""
        return self.kinds_of_prefix.get(prefix) or {self.kind(prefix, ()) or 0}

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
            mean = None if seconds is None else self.ledger.mean_seconds(prefix)
            self.kinds.append({"resources": dict(label[0]), "unstarted": 0, "seconds": seconds, "mean": mean})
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
        if (status := self.holds.own_status.get(worker, worker.status.name)) != "running":
            row["status"] = status
        if worker in self.holds.own_status:
            row["aside"] = True
        if hold := self.holds.reason(worker):
            row["hold"] = hold
        if worker.resources:
            row["resources"] = dict(amounts(tuple(worker.resources.items())))
        if joined := self.ledger.joined.get(address):
            row["age"] = max(0, round(now - joined))
        if cancelled := cancelled_threads(worker):
            row["cancelled"] = cancelled
        if worker.actors:
            row["actors"] = len(worker.actors)
        if address in self.shuffling:
            row["shuffle"] = True
        device_limit, on_device = device_memory(worker, self.weights)
        if device_limit:
            row["device_limit"] = device_limit
        if keys:
            row["keys"] = keys
            row["sole_keys"] = max(0, keys - self.copied_keys.get(address, 0))
            hidden = self.weights.hidden_bytes(worker) if self.weights else 0
            share = worker.nbytes - self.copied_bytes.get(address, 0)
            own = (row["sole_keys"] + keys) / (2 * keys)  # A result with a copy counts by half.
            row["bytes"] = max(0, round(share + hidden * own))
            if on_device:
                row["device_bytes"] = round(on_device * own)
            row["overhead"] = max(0, unmanaged(worker) - hidden)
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
