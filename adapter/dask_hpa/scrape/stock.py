"""Builds a reading from the routes of a scheduler that has no probe."""

import asyncio

from dask_hpa.model.bounds import MAX_AMOUNT, MAX_COUNT
from dask_hpa.model.reading import Reading, Running, TaskKind, Worker
from dask_hpa.scrape.ages import Ages
from dask_hpa.scrape.durations import Durations
from dask_hpa.scrape.errors import ScrapeError
from dask_hpa.scrape.http import Dashboard
from dask_hpa.scrape.limits import MAX_PAGE_BYTES
from dask_hpa.scrape.stock_totals import COUNTS, METRICS, Totals, parse_counts, parse_metrics
from dask_hpa.scrape.stock_workers import IDENTITY, PAGE, Details, Row, parse_identity, parse_page

# These routes block the scheduler for longer as it grows, so a large one is asked less often.
SMALL_WORKERS, WORKERS_PER_SECOND, TASKS_PER_SECOND, MAX_REUSE = 100, 200, 30_000, 10.0
QUIET_REUSE = 5.0
BARE_WORKER = 150 * 2**20  # The memory of one that has imported only Dask, NumPy and pandas.
METRICS_RETRY = 60.0
IDENTITY_PERIOD, IDENTITY_TIMEOUT, IDENTITY_MAX_PAUSE = 5.0, 1.5, 30.0

_NO_DETAILS = Details("running")


class Stock:
    def __init__(self, dashboard: Dashboard) -> None:
        self._dashboard = dashboard
        self._process = b""
        self._next_metrics = 0.0
        self._forget()

    def _forget(self) -> None:
        self._id = ""
        self._durations, self._ages = Durations(), Ages()
        self._counts: tuple[float, Totals] | None = None  # With when it expires.
        self._rows: list[Row] = []
        self._rows_at = self._details_at = self._identity_pause_ends = float("-inf")
        self._rows_totals: Totals | None = None
        self._details: dict[str, Details] = {}
        self._identity_pause = 0.5
        self._empty_memory: dict[str, int] = {}
        self._usual_empty_memory = BARE_WORKER

    async def read(self, now: float) -> Reading:
        totals = await self._totals(now)
        if totals.process != self._process:
            self._process = totals.process
            self._forget()
        if self._rows_are_due(totals, now):
            totals = await self._refresh_rows(totals, now)
        if self._details_are_due(totals, now):
            await self._refresh_details(now)
        workers = []
        for row in self._rows:
            workers.append(self._worker(row, now))
            if not len(workers) % 500:
                await asyncio.sleep(0)
        started = sum(w.seceded + sum(entry.tasks for entry in w.running) for w in workers)
        unstarted = max(totals.queued + totals.processing - started, sum(w.unstarted for w in workers))
        return Reading(
            scheduler_id=self._id,
            source="stock",
            kinds=(TaskKind(unstarted=min(unstarted, MAX_COUNT), seconds=self._durations.seconds()),),
            workers=tuple(workers),
            unplaced=totals.no_worker,
            finished=int(sum(each.finished + each.erred for each in (totals.prefixes or {}).values()))
            or None,
        )

    async def _totals(self, now: float) -> Totals:
        if now >= self._next_metrics:
            body = await self._dashboard.get_stock(METRICS)
            if body is not None and (totals := await parse_metrics(body)):
                return totals
        if self._counts is None or now >= self._counts[0]:
            counts = parse_counts(await self._require(COUNTS))
            self._counts = (now + min(counts.tasks // TASKS_PER_SECOND, MAX_REUSE), counts.totals())
            if now >= self._next_metrics:
                self._next_metrics = now + METRICS_RETRY
        return self._counts[1]

    async def _require(self, route: str) -> bytes:
        if (body := await self._dashboard.get_stock(route, MAX_PAGE_BYTES)) is None:
            raise ScrapeError(
                "missing",
                f"there is no probe and {route} answered 404; "
                "add the probe, or check the port, --dashboard-prefix and distributed.scheduler.http.routes",
            )
        return body

    def _rows_are_due(self, totals: Totals, now: float) -> bool:
        before, age = self._rows_totals, now - self._rows_at
        if before is None or (totals.processing and not any(row.processing for row in self._rows)):
            return True
        if len(self._rows) > SMALL_WORKERS and age < min(len(self._rows) / WORKERS_PER_SECOND, MAX_REUSE):
            return False
        quiet = totals.prefixes is not None and totals == before and not any(r.processing for r in self._rows)
        return not quiet or age >= QUIET_REUSE

    async def _refresh_rows(self, totals: Totals, now: float) -> Totals:
        rows = await parse_page(await self._require(PAGE))
        if len(rows) < totals.workers:  # Workers left between the two requests, or the list is partial.
            self._counts = None
            totals = await self._totals(now)
            if len(rows) < totals.workers:
                raise ScrapeError(
                    "partial",
                    f"{PAGE} listed {len(rows)} of {totals.workers} workers; if this lasts, add the probe",
                )
        self._rows, self._rows_at, self._rows_totals = rows, now, totals
        self._ages.update(rows, self._durations.update(totals), self._durations.seconds(), now)
        self._empty_memory = {
            row.address: self._empty_memory.get(row.address, 0) if row.keys else row.process_memory
            for row in rows
        }
        self._usual_empty_memory = min(filter(None, self._empty_memory.values()), default=BARE_WORKER)
        return totals

    def _details_are_due(self, totals: Totals, now: float) -> bool:
        if now < self._identity_pause_ends:
            return False
        known = [self._details.get(row.address) for row in self._rows]
        not_running = sum(details.status != "running" for details in known if details)
        return (
            now - self._details_at >= IDENTITY_PERIOD
            or not all(known)
            or totals.not_running not in (None, not_running)
        )

    async def _refresh_details(self, now: float) -> None:
        """Optional. The route fails while tasks finish, with a traceback in the scheduler's log: back off."""
        try:
            async with asyncio.timeout(IDENTITY_TIMEOUT):
                body = await self._dashboard.get_stock(IDENTITY)
            identity = None if body is None else parse_identity(body)
        except (ScrapeError, TimeoutError):
            identity = None
        if identity is None:
            self._identity_pause = min(2 * self._identity_pause, IDENTITY_MAX_PAUSE)
            self._identity_pause_ends = now + self._identity_pause
            return
        self._id, self._details, self._details_at = identity.id, identity.workers, now
        self._identity_pause = 0.5
        self._identity_pause_ends = now + len(self._rows) // SMALL_WORKERS

    def _worker(self, row: Row, now: float) -> Worker:
        details = self._details.get(row.address, _NO_DETAILS)
        fresh = now - self._details_at <= 2 * IDENTITY_PERIOD
        seceded = min(details.metrics.task_counts.seceded, row.processing) if fresh else 0
        running = min(row.processing - seceded, row.threads)
        all_running = self._rows_totals is not None and self._rows_totals.not_running == 0
        size = self._bytes(row, details) if row.keys else 0
        # A worker that was never seen empty is compared with one that was.
        when_empty = self._empty_memory.get(row.address) or self._usual_empty_memory
        return Worker(
            name=row.name,
            host=row.host,
            threads=row.threads,
            status="running" if all_running else details.status,
            memory_limit=row.memory_limit,
            resources={name: max(amount, 1e-9) for name, amount in (details.resources or {}).items()},
            running=(Running(0, running, self._ages.age(row.address, now)),) if running else (),
            unstarted=row.processing - seceded - running,
            seceded=seceded,
            keys=row.keys,
            sole_keys=row.keys,
            bytes=size,
            unweighed=max(0, row.process_memory - when_empty - size) if row.keys else 0,
            silent=row.silent,
        )

    def _bytes(self, row: Row, details: Details) -> int:
        """What the worker last reported, adjusted for the keys that came or went since."""
        beat = details.metrics
        if row.keys <= beat.task_counts.memory:
            return int(beat.managed_bytes * row.keys / beat.task_counts.memory)
        before = beat.memory or self._empty_memory.get(row.address, 0)
        return int(min(beat.managed_bytes + max(0, row.process_memory - before), MAX_AMOUNT))
