"""The HTTP route that serves readings."""

from __future__ import annotations

import asyncio
import time
from typing import Any

from tornado.web import RequestHandler

from dask_hpa.inpod.probe.advice import Exchange
from dask_hpa.inpod.probe.slices import in_slices, logger
from dask_hpa.inpod.probe.survey import Records, Survey, encode

ROUTE = "/dask-hpa/v1/reading"
VERSION = 1
SMALL_TASKS, SMALL_WORKERS = 1000, 100  # Up to here every request gets a fresh count.
READING_SHARE = 0.006  # Of the scheduler's time, on a larger cluster.
MAX_CACHE = 10.0


class Reporter:
    """Answers requests: afresh on a small cluster, and from a cache on a large one."""

    def __init__(self, records: Records, exchange: Exchange) -> None:
        self.records, self.ledger, self.exchange = records, records.ledger, exchange
        self.lock = asyncio.Lock()
        self.first_seen: dict[Any, float] = {}
        self.fields, self.taken, self.expires = "", 0.0, 0.0
        self.changes = 0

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

    async def refresh(self, small: bool) -> None:
        began = time.monotonic()
        if small:
            self.ledger.recount()
        elif len(self.ledger.tally_of) < 0.9 * self.runnable():
            raise RuntimeError("the probe has lost count of the tasks")
        survey = Survey(self.records, self.first_seen)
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
