"""Why a worker must stay in service, beside what its tasks and results show."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any
from weakref import WeakSet

from dask_hpa.inpod.probe.ledger import Ledger
from dask_hpa.inpod.probe.located import Located
from dask_hpa.inpod.probe.slices import Steps, in_slices
from dask_hpa.inpod.probe.wrap import listed_in, watch_calls
from dask_hpa.inpod.remote import Source, run_remotely

UNFINISHED = frozenset(("waiting", "queued", "no-worker", "processing"))
SCATTER_POLLS_WITHIN, LONGEST_SCATTER = 2.0, 300.0
NO_ROOM_LASTS, INSPECTION_PATIENCE = 60.0, 10.0

# Where the worker shares the scheduler's process, as in a test, not every client there is its own.
OWN_CLIENTS = Source(
    """lambda dask_worker, dask=__import__("distributed"): [
        client.id for client in list(dask.Client._instances)
        if client is dask_worker._client or not dask.Scheduler._instances]"""
)


def any_still(tasks: Any, holds: Callable[[Any], bool]) -> bool:
    """Forgets the tasks that it passes, so that asking again costs little."""
    passed = []
    for task in tasks or ():
        if holds(task):
            break
        passed.append(task)
    for task in passed:
        tasks.discard(task)
    return bool(tasks)


class Holds:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self.scheduler = ledger, ledger.scheduler
        self.own_status: dict[Any, str] = {}  # Of each worker that is aside, which hides it from Dask.
        self.located = Located(self.scheduler, self.is_leaving)
        self.restarts: list[Any] = []  # The calls that are under way.
        self.pins: dict[Any, WeakSet[Any]] = defaultdict(WeakSet)  # Tasks, by the address or host they name.
        self.deliveries: list[tuple[float, set[str]]] = []  # Of data: since when, and the workers they name.
        self.direct_scatters: list[float] = []  # When each began. The scheduler hears only of their ends.
        self.polled: dict[str, float] = {}  # When a direct `scatter` last asked for each worker.
        self.own_clients: dict[str, tuple[set[str], WeakSet[Any]]] = {}  # With what only they wanted.
        self.stuck: dict[str, tuple[str, WeakSet[Any], float]] = {}  # Why, which results, and since when.

    def watch_pins(self) -> None:
        watch_calls(self.scheduler.handlers, "set_restrictions", self.pinning)
        self.ledger.on_pinned = self.note_pin
        for task in self.scheduler.tasks.values():
            self.note_pin(task)

    def watch_deliveries(self) -> None:
        handlers = self.scheduler.handlers
        for name in ("scatter", "replicate"):
            watch_calls(handlers, name, self.delivering)
        watch_calls(handlers, "rebalance", self.rebalancing)
        watch_calls(handlers, "ncores_running", self.begin_direct_scatter)
        watch_calls(handlers, "update_data", self.end_direct_scatter)

    def watch_restarts(self) -> None:
        s, restarting = self.scheduler, partial(listed_in, self.restarts)
        watch_calls(s.handlers if "restart" in s.handlers else s.stream_handlers, "restart", restarting)
        if hasattr(s, "restart_workers"):
            watch_calls(s.handlers, "restart_workers", restarting)

    def check_shuffles(self) -> None:
        plugin = self.scheduler.extensions.get("shuffle")
        if plugin and not any(hasattr(plugin, name) for name in ("active_shuffles", "states")):
            raise LookupError("Dask no longer lists its shuffles")

    def is_leaving(self, worker: Any) -> bool:
        return bool(self.own_status.get(worker, worker.status.name) == "closing_gracefully")

    def note_pin(self, task: Any) -> None:
        hosts = map(self.scheduler.coerce_hostname, task.host_restrictions or ())
        for place in () if task.loose_restrictions else (*(task.worker_restrictions or ()), *hosts):
            self.pins[place].add(task)

    @contextmanager
    def pinning(self, options: dict[str, Any]) -> Iterator[None]:
        yield
        for key in options["worker"]:
            self.note_pin(self.scheduler.tasks[key])

    def addresses(self, options: dict[str, Any]) -> set[str]:
        named: set[str] = set()
        for worker in options.get("workers") or ():
            with suppress(Exception):  # The handler will say what is wrong with it.
                named.add(self.scheduler.coerce_address(worker))
        return {address for address in named if address in self.scheduler.workers}

    def delivering(self, options: dict[str, Any]) -> Any:
        return listed_in(self.deliveries, (time.monotonic(), self.addresses(options)))

    def rebalancing(self, options: dict[str, Any]) -> Any:
        """Dask would move results to the emptiest workers, which are those that are aside."""
        if aside := {worker.address for worker in self.own_status}:
            options["workers"] = list((self.addresses(options) or self.scheduler.workers.keys()) - aside)
        return self.delivering({})

    def begin_direct_scatter(self, options: dict[str, Any]) -> None:
        named, now = self.addresses(options), time.monotonic()
        self.polled.update(dict.fromkeys(named, now))
        # The drain asks too, without `workers`. A scatter that finds no worker asks again.
        if "workers" in options and any(not named or w.address in named for w in self.scheduler.running):
            self.direct_scatters = [at for at in self.direct_scatters if now - at < LONGEST_SCATTER] + [now]

    def end_direct_scatter(self, _: dict[str, Any]) -> None:
        del self.direct_scatters[-1:]  # Which one is unknown, so the oldest goes on counting.

    def may_get_data(self, aside_since: float) -> bool:
        """A delivery that began earlier has chosen its workers."""
        direct = (at for at in self.direct_scatters if time.monotonic() - at < LONGEST_SCATTER)
        return any(at < aside_since for at in (*direct, *(at for at, _ in self.deliveries)))

    async def inspect(self, worker: Any) -> bool:
        """Finds what only the worker's own clients want. Returns False if it should be asked again."""
        s = self.scheduler
        if not any(client.wants_what for client in s.clients.values()):
            return True
        try:
            asking = run_remotely(s.rpc(worker.address).run, OWN_CLIENTS)
            own = set(await asyncio.wait_for(asking, INSPECTION_PATIENCE))
        except (OSError, asyncio.TimeoutError):
            return False
        except (ValueError, RuntimeError):  # It runs no functions, so the worst is assumed.
            own = set(filter(_is_a_workers, s.clients))
        wanted: WeakSet[Any] = WeakSet()

        def find() -> Steps:
            for client in filter(None, map(s.clients.get, own)):
                for task in list(client.wants_what):
                    if _only_wanted_by(task, own):
                        wanted.add(task)
                    yield

        await in_slices(find())
        self.own_clients[worker.address] = own, wanted
        return True

    def note_stuck(self, worker: Any, why: str, tasks: list[Any]) -> None:
        self.stuck[worker.address] = why, WeakSet(tasks), time.time()

    def reason(self, worker: Any) -> str:
        """Empty if nothing of this kind holds it."""
        address = worker.address
        if self.is_pinned_to(worker):
            return "pinned"
        if any_still(self.located.tasks.get(address), worker.has_what.__contains__):
            return "located"
        own, wanted = self.own_clients.get(address, (set(), None))
        if any_still(wanted, lambda task: _only_wanted_by(task, own)):
            return "own client"
        if address in self.stuck:
            why, tasks, since = self.stuck[address]
            has_newcomer = max(self.ledger.joined.values(), default=0) > since
            worth_a_try = has_newcomer or (why == "no room" and time.time() - since > NO_ROOM_LASTS)
            if not worth_a_try and any_still(tasks, worker.has_what.__contains__):
                return why
            del self.stuck[address]
        return ""

    def is_pinned_to(self, worker: Any) -> bool:
        polled = self.polled.get(worker.address)
        if polled is not None and time.monotonic() - polled < SCATTER_POLLS_WITHIN:
            return True
        if any(worker.address in named for _, named in self.deliveries):
            return True
        places = (worker.address, worker.name, worker.host) if self.pins else ()
        return any(any_still(self.pins.get(at), lambda task: task.state in UNFINISHED) for at in places)

    def forget_the_departed(self) -> None:
        for known in (self.polled, self.located.tasks, self.own_clients, self.stuck):
            for address in known.keys() - self.scheduler.workers.keys():
                del known[address]
        for place in [place for place, tasks in self.pins.items() if not tasks]:
            del self.pins[place]


def _is_a_workers(client: str) -> bool:
    return client.startswith("Client-worker-")


def _only_wanted_by(task: Any, own: set[str]) -> bool:
    """Another worker's client may be leaving too."""
    wanters = [client.client_key for client in task.who_wants or ()]
    return not own.isdisjoint(wanters) and all(each in own or _is_a_workers(each) for each in wanters)
