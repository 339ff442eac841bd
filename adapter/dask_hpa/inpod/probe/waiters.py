"""Clients that wait for a worker before they submit anything: in `scatter` or in `wait_for_workers`."""

import time
from collections import deque
from typing import Any
from weakref import WeakSet

from dask_hpa.inpod.probe.ledger import Ledger
from dask_hpa.inpod.probe.needs import text
from dask_hpa.inpod.probe.wrap import listed_in, watch_calls

# `wait_for_workers` sleeps 0.1 s between polls. Widgets, and a client's own refresh, are much slower.
SHORTEST_GAP, LONGEST_GAP = 0.095, 0.195
BEATS, BEATS_WITHIN = 6, 1.5
SPELL_ENDS_AFTER, LONGEST_SPELL = 3.0, 900.0
MOST_POLLERS, MOST_NAMED = 256, 3
TIME_TO_BEGIN = 180.0  # For a client whose wait has ended, and that first reads a file, say.


def host_of(comm: Any) -> str:
    return text(str(comm.peer_address).rpartition("://")[2].rpartition(":")[0])


class Poller:
    """The polls from one host. A client's pool takes turns among its connections, so one won't do."""

    def __init__(self) -> None:
        self.polls: deque[tuple[float, int]] = deque(maxlen=32)  # Each with its connection.
        self.beats: deque[float] = deque(maxlen=BEATS)  # Polls that came at a waiter's pace.
        self.began, self.seen, self.workers = 0.0, -SPELL_ENDS_AFTER, 0
        self.unsated = 0  # Beats since it has had those workers.
        self.got = 0  # The workers that ended its wait.
        self.clients: set[str] = set()  # Those that may have been waiting.

    def poll(self, connection: int, running: int, now: float) -> None:
        own = min((now - at for at, other in self.polls if other == connection), default=BEATS_WITHIN)
        paced = any(SHORTEST_GAP <= now - at < LONGEST_GAP for at, _ in self.polls)
        self.polls.append((now, connection))
        if self.wants(now):
            self.got = running
        if not (paced and SHORTEST_GAP <= own < BEATS_WITHIN):
            return
        self.beats.append(now)
        if len(self.beats) < BEATS or now - self.beats[0] > BEATS_WITHIN:
            return
        if now - self.seen >= SPELL_ENDS_AFTER:
            self.began, self.workers, self.got = now, 0, running
        self.seen = now
        # The poll does not say how many it waits for. Doubling finds that out in few start-ups.
        self.unsated = self.unsated + 1 if running >= self.workers else 0
        if not self.workers or self.unsated >= BEATS:
            self.workers, self.unsated = max(1, 2 * running), 0

    def wants(self, now: float) -> int:
        waits = now - self.seen < SPELL_ENDS_AFTER and now - self.began < LONGEST_SPELL
        return self.workers if waits else 0


class Waiters:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self.scheduler = ledger, ledger.scheduler
        self.pollers: dict[str, Poller] = {}
        self.scattering: list[Any] = []  # Clients.
        self.found_none = -SPELL_ENDS_AFTER
        handlers = self.scheduler.handlers
        identity, echo = handlers["identity"], handlers["echo"]
        drains: WeakSet[Any] = WeakSet()

        def echo_noted(comm: Any, data: Any = None) -> Any:
            if isinstance(data, str) and data == "dask-hpa-drain":  # It polls as fast as a waiter does.
                drains.add(comm)
            return echo(data=data)

        def identity_noted(comm: Any, **options: Any) -> Any:
            if options.get("n_workers", -1) == -1 and comm not in drains:
                self.note_poll(comm)
            return identity(**options)

        handlers.update(echo=echo_noted, identity=identity_noted)
        watch_calls(handlers, "scatter", self.note_scatter)
        watch_calls(handlers, "ncores_running", self.note_direct_scatter)

    def note_scatter(self, options: dict[str, Any]) -> Any:
        waits = not self.scheduler.running and options.get("workers") is None
        return listed_in(self.scattering, options.get("client")) if waits else None

    def note_direct_scatter(self, options: dict[str, Any]) -> None:
        """It asks with `workers`, and the drain without."""
        if not self.scheduler.running and options == {"workers": None}:
            self.found_none = time.monotonic()

    def note_poll(self, comm: Any) -> None:
        host = host_of(comm)
        poller = self.pollers[host] = self.pollers.pop(host) if host in self.pollers else Poller()
        if len(self.pollers) > MOST_POLLERS:
            del self.pollers[next(iter(self.pollers))]
        began = poller.began
        poller.poll(id(comm), len(self.scheduler.running), time.monotonic())
        if poller.began != began:
            streams = self.scheduler.client_comms.items()
            poller.clients = {
                name for name, stream in streams if stream.comm and host_of(stream.comm) == host
            }

    def is_preparing(self, poller: Poller, now: float) -> bool:
        """Its wait has ended, and its client is still there and has submitted nothing since."""
        if now - poller.seen > TIME_TO_BEGIN or poller.seen - poller.began >= LONGEST_SPELL:
            return False
        begun = any(self.ledger.submitted.get(client, 0) > poller.seen for client in poller.clients)
        if begun:
            poller.got = 0
        return bool(poller.got) and not poller.clients.isdisjoint(self.scheduler.client_comms)

    def fields(self) -> dict[str, Any]:
        """How many running workers would end the waits, and where the polls come from."""
        now = time.monotonic()
        scatters = any(client in self.scheduler.client_comms for client in self.scattering)
        one = scatters or now - self.found_none < SPELL_ENDS_AFTER
        waiting = {host: wanted for host, poller in self.pollers.items() if (wanted := poller.wants(now))}
        kept = {host: poller.got for host, poller in self.pollers.items() if self.is_preparing(poller, now)}
        return {
            "workers": max([int(one), *waiting.values(), *kept.values()]),
            "pollers": sorted(waiting or kept)[:MOST_NAMED],
            "preparing": bool(kept and not waiting),
        }
