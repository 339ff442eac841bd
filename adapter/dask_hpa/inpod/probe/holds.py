"""Why a worker must stay in service, beside what its tasks and results show."""

from __future__ import annotations

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from dask_hpa.inpod.probe.ledger import Ledger
from dask_hpa.inpod.probe.wrap import watch_calls
from dask_hpa.inpod.remote import Source, run_remotely

UNFINISHED = frozenset(("waiting", "queued", "no-worker", "processing"))
SCATTER_POLLS_WITHIN = 2.0
FETCH_FOLLOWS_WITHIN = 2.0  # A direct `gather` asks where a result is, and fetches it at once.
NO_ROOM_LASTS = 60.0
INSPECTION_PATIENCE = 10.0

# Its own clients, and what it has sent to clients. In a test, the scheduler's process is the worker's too.
INSPECT = Source(
    """lambda dask_worker, dask=__import__("distributed"): {
        "clients": [
            client.id for client in list(dask.Client._instances)
            if client is dask_worker._client or not dask.Scheduler._instances],
        "sending": dask_worker.transfer_outgoing_count,
        "sent": [(t["start"], list(t["keys"])) for t in dask_worker.transfer_outgoing_log if not t["who"]]}"""
)


class Holds:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self.scheduler = ledger, ledger.scheduler
        self.own_status: dict[Any, str] = {}  # Of each worker that is aside, which hides it from Dask.
        self.restarts = 0  # That are under way.
        self.pins: dict[Any, WeakSet[Any]] = defaultdict(WeakSet)  # Tasks, by the address or host they name.
        self.scatters: list[tuple[float, set[str]]] = []  # Under way: since when, and to which workers.
        self.polled: dict[str, float] = {}  # When a direct `scatter` last waited for each worker.
        # The first and last time that a client asked where each result is, by its holder's address.
        self.asked: dict[str, WeakKeyDictionary[Any, tuple[float, float]]] = defaultdict(WeakKeyDictionary)
        self.located: dict[str, WeakSet[Any]] = defaultdict(WeakSet)  # Those that it did not then fetch.
        self.own_clients: dict[str, set[str]] = {}
        self.stuck: dict[str, tuple[str, WeakSet[Any], float]] = {}  # Why, which results, and since when.

    def watch_pins(self) -> None:
        self.ledger.on_pinned = self.note_pin
        for task in self.scheduler.tasks.values():
            if (task.worker_restrictions or task.host_restrictions) and not task.loose_restrictions:
                self.note_pin(task)

    def watch_scatters(self) -> None:
        watch_calls(self.scheduler.handlers, "scatter", self.scattering)
        watch_calls(self.scheduler.handlers, "ncores_running", self.polling)

    def watch_who_has(self) -> None:
        watch_calls(self.scheduler.handlers, "who_has", self.locating)

    def watch_restarts(self) -> None:
        s = self.scheduler
        watch_calls(s.handlers if "restart" in s.handlers else s.stream_handlers, "restart", self.restarting)
        if hasattr(s, "restart_workers"):
            watch_calls(s.handlers, "restart_workers", self.restarting)

    def check_shuffles(self) -> None:
        plugin = self.scheduler.extensions.get("shuffle")
        if plugin and not any(hasattr(plugin, name) for name in ("active_shuffles", "states")):
            raise LookupError("Dask no longer lists its shuffles")

    def note_pin(self, task: Any) -> None:
        hosts = map(self.scheduler.coerce_hostname, task.host_restrictions or ())
        for place in (*(task.worker_restrictions or ()), *hosts):
            self.pins[place].add(task)

    def addresses(self, workers: Any) -> set[str]:
        return {self.scheduler.aliases.get(worker, worker) for worker in workers or ()}

    @contextmanager
    def scattering(self, workers: Any = None, **_: Any) -> Iterator[None]:
        self.scatters.append(scatter := (time.monotonic(), self.addresses(workers)))
        try:
            yield
        finally:
            self.scatters.remove(scatter)

    @contextmanager
    def polling(self, workers: Any = None, **_: Any) -> Iterator[None]:
        known = self.addresses(workers) & self.scheduler.workers.keys()
        self.polled.update(dict.fromkeys(known, time.monotonic()))
        yield

    @contextmanager
    def restarting(self, **_: Any) -> Iterator[None]:
        self.restarts += 1
        try:
            yield
        finally:
            self.restarts -= 1

    @contextmanager
    def locating(self, keys: Any = None, **_: Any) -> Iterator[None]:
        """Libraries such as XGBoost ask where their parts are, and later count on those very workers."""
        tasks, now = [task for task in map(self.scheduler.tasks.get, keys or ()) if task], time.time()
        holders = {worker for task in tasks for worker in task.who_has or ()}
        if not any(map(self.is_leaving, holders)):  # Then it is that worker's drain that asks.
            for task in tasks:
                for worker in task.who_has or ():
                    asked = self.asked[worker.address]
                    asked[task] = asked.get(task, (now,))[0], now
        yield

    def is_leaving(self, worker: Any) -> bool:
        return bool(self.own_status.get(worker, worker.status.name) == "closing_gracefully")

    def needs_inspection(self, worker: Any) -> bool:
        return any(task in worker.has_what for task in self.asked.get(worker.address, ()))

    async def inspect(self, worker: Any) -> bool:
        """Learns what only the worker knows. Returns False if it should be asked again."""
        s, address, began = self.scheduler, worker.address, time.time()
        if not any(client.wants_what for client in s.clients.values()):
            return True
        try:
            facts = await asyncio.wait_for(run_remotely(s.rpc(address).run, INSPECT), INSPECTION_PATIENCE)
        except (OSError, asyncio.TimeoutError):
            return False
        except (ValueError, RuntimeError):  # It runs no functions, so the worst is assumed.
            facts = {"clients": list(filter(_is_a_workers, s.clients)), "sending": 0, "sent": []}
        self.own_clients[address] = set(facts["clients"])
        fetched = defaultdict(list)
        for at, keys in facts["sent"]:
            for key in keys:
                fetched[key].append(at)
        for task, times in list(self.asked[address].items()):
            if all(any(abs(at - t) < FETCH_FOLLOWS_WITHIN for at in fetched[task.key]) for t in times):
                for holder in task.who_has or ():
                    self.asked[holder.address].pop(task, None)
            elif not facts["sending"] and began - times[1] > FETCH_FOLLOWS_WITHIN:
                self.located[address].add(task)
                self.asked[address].pop(task, None)
        return True

    def note_stuck(self, worker: Any, why: str, tasks: list[Any]) -> None:
        self.stuck[worker.address] = why, WeakSet(tasks), time.time()

    def reason(self, worker: Any) -> str:
        """Empty if nothing of this kind holds it."""
        address = worker.address
        if self.is_pinned_to(worker):
            return "pinned"
        if any(task in worker.has_what for task in self.located.get(address, ())):
            return "located"
        own = self.own_clients.get(address, ())
        for client in filter(None, map(self.scheduler.clients.get, own)):
            for task in client.wants_what:
                if all(c.client_key in own or _is_a_workers(c.client_key) for c in task.who_wants):
                    return "own client"
        if address in self.stuck:
            why, tasks, since = self.stuck[address]
            has_newcomer = max(self.ledger.joined.values(), default=0) > since
            worth_a_try = has_newcomer or (why == "no room" and time.time() - since > NO_ROOM_LASTS)
            if not worth_a_try and any(task in worker.has_what for task in tasks):
                return why
            del self.stuck[address]
        return ""

    def is_pinned_to(self, worker: Any) -> bool:
        polled = self.polled.get(worker.address)
        if polled is not None and time.monotonic() - polled < SCATTER_POLLS_WITHIN:
            return True
        if any(worker.address in addresses for _, addresses in self.scatters):
            return True
        for place in (worker.address, worker.name, worker.host) if self.pins else ():
            if any(task.state in UNFINISHED for task in self.pins.get(place, ())):
                return True
            self.pins.pop(place, None)
        return False

    def forget_the_departed(self) -> None:
        for known in (self.polled, self.asked, self.located, self.own_clients, self.stuck):
            for address in known.keys() - self.scheduler.workers.keys():
                del known[address]
        for place in [place for place, tasks in self.pins.items() if not tasks]:
            del self.pins[place]


def _is_a_workers(client: str) -> bool:
    return client.startswith("Client-worker-")
