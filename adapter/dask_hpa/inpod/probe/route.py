"""The HTTP route that serves readings.

With `?after=FINGERPRINT&wait=SECONDS` it first waits until the scheduler has another fingerprint or the time
is up. The header `Dask-HPA-Waited` then says for how long, so that the adapter knows the reading's age.
"""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from tornado.web import HTTPError, RequestHandler

from dask_hpa.inpod.probe.advice import Exchange
from dask_hpa.inpod.probe.slices import in_slices, logger
from dask_hpa.inpod.probe.survey import Survey, encode

ROUTE = "/dask-hpa/v1/reading"
VERSION = 1
SMALL_TASKS, SMALL_WORKERS = 1000, 100  # Up to here every request gets a fresh count.
READING_SHARE = 0.006  # Of the scheduler's time, on a larger cluster.
MAX_CACHE = 10.0
COMPARE_EVERY, LONGEST_WAIT = 0.2, 60.0


class Reporter:
    """Answers requests: afresh on a small cluster, and from a cache on a large one."""

    def __init__(self, survey: Callable[[dict[Any, float]], Survey], exchange: Exchange) -> None:
        self.survey, self.ledger, self.exchange = survey, exchange.ledger, exchange
        self.lock = asyncio.Lock()
        self.first_seen: dict[Any, float] = {}
        self.fields, self.taken, self.expires = "", 0.0, 0.0
        self.changes = 0
        exchange.abilities.append("long poll")

    async def reply(self) -> str:
        async with self.lock:
            s = self.ledger.scheduler
            small = len(s.workers) <= SMALL_WORKERS and self.runnable() <= SMALL_TASKS
            changes = self.exchange.aside.changes if self.exchange.aside else 0
            if small or time.monotonic() >= self.expires or changes != self.changes:
                self.changes = changes
                await self.refresh(small)
            age = time.monotonic() - self.taken
            return f'{{"version":{VERSION},"age":{age:.2f},{self.fields},{encode(self.exchange.fields())[1:]}'

    def runnable(self) -> int:
        s = self.ledger.scheduler
        return len(s.queued) + len(s.unrunnable) + sum(len(w.processing) for w in s.workers.values())

    def fingerprint(self) -> str:
        """It changes with whatever may change a size. A backlog must halve or double to change it."""
        ledger, s, fields = self.ledger, self.ledger.scheduler, self.exchange.fields()
        del fields["wishes"]["turn"]
        runnable: Counter[Any] = Counter()
        for tally in ledger.tallies.values():
            runnable[tally.needs] += tally.tasks
        work = frozenset((needs, tasks.bit_length()) for needs, tasks in runnable.items())
        waiting = any(group.states["waiting"] for group in ledger.waiting.samples)
        between_jobs = None if work else (ledger.finished, len(s.tasks))
        parts = work, waiting, between_jobs, bool(ledger.pins), len(ledger.shuffles), encode(fields)
        return f"{hash((*parts, len(s.workers), len(s.running))):x}"

    async def refresh(self, small: bool) -> None:
        began = time.monotonic()
        if small:
            self.ledger.recount()
        elif len(self.ledger.tally_of) < 0.9 * self.runnable():
            raise RuntimeError("the probe has lost count of the tasks")
        survey, fingerprint = self.survey(self.first_seen), self.fingerprint()
        if small and len(self.ledger.scheduler.replicated_tasks) <= SMALL_TASKS:
            cost = 0.0
            for _ in survey.steps():  # In one go, so that no task moves while it is counted.
                pass
        else:
            cost = await in_slices(survey.steps())
        self.fields = f'"fingerprint":"{fingerprint}",{survey.fields}'
        self.first_seen, self.taken = survey.first_seen, began
        self.expires = began + min(cost / READING_SHARE, MAX_CACHE)


class Route(RequestHandler):
    def initialize(self, reporter: Reporter) -> None:
        self.reporter, self.until = reporter, 0.0

    def compute_etag(self) -> None:
        return None

    def on_connection_close(self) -> None:
        self.until = 0.0

    async def wait(self, after: str, seconds: float) -> None:
        began = time.monotonic()
        self.until = began + min(LONGEST_WAIT, seconds)
        with contextlib.suppress(asyncio.CancelledError):  # The scheduler's process is ending.
            while (left := self.until - time.monotonic()) > 0 and self.reporter.fingerprint() == after:
                if self.reporter.ledger.scheduler.status.name != "running":
                    break
                await asyncio.sleep(min(left, COMPARE_EVERY))
        self.set_header("Dask-HPA-Waited", f"{time.monotonic() - began:.3f}")

    async def get(self) -> None:
        if after := self.get_query_argument("after", ""):
            try:
                await self.wait(after, float(self.get_query_argument("wait")))
            except ValueError:
                raise HTTPError(400) from None
        self.set_header("Content-Type", "application/json")
        try:
            self.write(await self.reporter.reply())
        except Exception:
            logger.exception("dask-hpa: the probe could not take a reading")
            self.set_status(500)
