"""One scheduler as a source of readings: where it is, and what it last said."""

import asyncio
import logging
import random
from typing import NamedTuple

import aiohttp

from dask_hpa import clock
from dask_hpa.config import Config
from dask_hpa.kube.client import Kube, KubeError
from dask_hpa.model.advice import Advice
from dask_hpa.model.cluster import Group, SchedulerKey
from dask_hpa.model.reading import Reading
from dask_hpa.platforms.inventory import Inventory
from dask_hpa.policy import Snapshot, Told
from dask_hpa.policy.inputs import Trouble
from dask_hpa.scrape import ScrapeError, Scraper, Target
from dask_hpa.server.collect.budget import NamespaceBudget
from dask_hpa.server.collect.locate import Location, NoRunningPod, NotLocated, locate
from dask_hpa.server.collect.unmapped import UnmappedWorkers
from dask_hpa.server.telemetry import Telemetry

log = logging.getLogger(__name__)

RECHECK_AFTER = 300.0
LOOKUP_SPACING = 0.05
STARTS_WITHIN = 120.0
NOT_YET_LISTENING = ("not_located", "refused", "connection", "missing")


class Means(NamedTuple):
    """What the readings of all schedulers share."""

    config: Config
    kube: Kube
    session: aiohttp.ClientSession
    inventory: Inventory
    telemetry: Telemetry


class Source:
    def __init__(self, key: SchedulerKey, means: Means, budget: NamespaceBudget) -> None:
        self._key, self.budget = key, budget
        self._config, self._kube, self._session, inventory, self._telemetry = means
        self._unmapped = UnmappedWorkers(key, self._kube, inventory)
        self.location: Location | None = None
        self.error = ""
        self.unchanged = False  # The last two readings had the same fingerprint.
        self._scraper: Scraper | None = None
        self._recheck_at: float | None = None
        self._reading: Reading | None = None
        self._read_at: float | None = None
        self._unbroken_since: float | None = None
        self._absent_since: float | None = None
        self._started: float | None = None
        self._trouble: Trouble = "scheduler"
        self._advice_failed = False

    @property
    def watched(self) -> bool:
        return not self.error and bool(self._reading and self._reading.waits.watched)

    def snapshot(self, groups: tuple[Group, ...], told: dict[str, Told]) -> Snapshot:
        return Snapshot(
            groups,
            self._reading,
            self._read_at,
            self.error,
            self._unbroken_since,
            self._absent_since,
            self._trouble,
            told,
        )

    def fail(self, kind: str, why: str) -> None:
        self.error, self._unbroken_since = why, None
        starting = kind in NOT_YET_LISTENING and clock.now() - (self._started or 0) < STARTS_WITHIN
        self._trouble = "kubernetes" if kind == "kubernetes" else "starting" if starting else "scheduler"
        if kind == "kubernetes":  # The scheduler may come back while we can't look.
            self._absent_since = None
        self._telemetry.scrape_errors.labels(kind).inc()

    async def refresh(self) -> None:
        try:
            await self._read()
        except ScrapeError as error:
            self.fail(error.kind, str(error))
        except NotLocated as error:
            self.fail("not_located", str(error))
        except KubeError as error:
            self.fail("kubernetes", str(error))

    async def wait(self, seconds: float) -> None:
        assert self._scraper and self._reading
        await self._scraper.wait(self._reading.fingerprint, seconds)

    async def advise(self, advice: Advice) -> None:
        """A failure leaves the reading good, and the next plan brings new advice."""
        if self._scraper is None or self.location is None or self.error:
            return
        try:
            await self._scraper.advise(advice, self.location.pod_uid)
        except ScrapeError as error:
            if not self._advice_failed:
                log.warning(
                    "scheduler %s takes no advice, so shrinks and requests wait: %s", self._key, error
                )
            self._advice_failed = True
        else:
            self._advice_failed = False

    async def _read(self) -> None:
        # While it runs tasks it is the one that matters, even if its Service has come to select another.
        working = self._reading is not None and any(worker.running for worker in self._reading.workers)
        crowded = self.budget.later_lookups.locked() or self.budget.all_lookups.locked()
        overdue = clock.now() > (self._recheck_at or 0) and not crowded and not working
        if self._scraper is None or self.error or overdue:
            try:
                await self._locate(cached=True)
            except KubeError:
                if self._scraper is None:
                    raise
        assert self._scraper
        began = clock.now()
        reading = await self._scraper.read()
        self._telemetry.scrape_time.observe(clock.now() - began)

        if self._reading and reading.scheduler_id != self._reading.scheduler_id:
            self._unbroken_since = None
            before = self.location
            await self._locate(cached=False)  # The address may have passed to another tenant's scheduler.
            if self.location != before:
                raise NotLocated("the scheduler has moved")
        if self._unmapped.any_new(reading.workers):
            async with self.budget.first_lookups:
                await self._unmapped.verify(reading.workers)
        self.unchanged = self._reading is not None and reading.fingerprint == self._reading.fingerprint
        self._reading, self._read_at, self.error = reading, began - reading.age, ""
        self._unbroken_since, self._started = self._unbroken_since or began, None
        self._trouble = "scheduler"

    async def _locate(self, *, cached: bool) -> None:
        first = self._recheck_at is None
        self._recheck_at = clock.now() + RECHECK_AFTER * random.uniform(0.5, 1.0)
        async with self.budget.first_lookups if first else self.budget.later_lookups:
            await asyncio.sleep(0 if first else LOOKUP_SPACING)
            try:
                async with self.budget.all_lookups:
                    location, self._started = await locate(self._kube, self._key, self._config, cached=cached)
            except NotLocated as error:
                self.location = self._scraper = None
                absent = isinstance(error, NoRunningPod)
                self._started = error.started if isinstance(error, NoRunningPod) else None
                self._absent_since = (self._absent_since or clock.now()) if absent else None
                raise
        self._absent_since = None
        if location != self.location:
            self.location = location
            target = Target(location.host, location.port, location.prefix)
            self._scraper = Scraper(self._session, target, self.budget.large_replies)
