"""Reads one scheduler: from the probe if it has one, from stock routes if not."""

import asyncio
import contextlib
import hmac

import aiohttp
import msgspec
from msgspec.structs import replace

from dask_hpa import clock
from dask_hpa.model.advice import Advice
from dask_hpa.model.reading import Reading
from dask_hpa.scrape import limits
from dask_hpa.scrape.errors import ScrapeError
from dask_hpa.scrape.http import Dashboard, Target
from dask_hpa.scrape.probe_reply import ROUTE, parse_reply
from dask_hpa.scrape.stock import Stock

ADVICE_ROUTE = "/dask-hpa/v1/advice"

# A scheduler opens its port before it loads the probe, so for this long a 404 settles nothing.
START_UP = 15.0
PROBE_RETRY = 30.0
POLLED_LASTS = 0.5  # The reply that ends a wait serves as the next reading, unless it was held up.


class Scraper:
    def __init__(
        self, session: aiohttp.ClientSession, target: Target, turns: asyncio.Semaphore | None = None
    ) -> None:
        """Scrapers that share `turns` hold only so many large replies in memory at once."""
        self._dashboard = Dashboard(session, target, turns or asyncio.Semaphore())
        self._stock = Stock(self._dashboard)
        self._probed_id = ""  # The scheduler that showed a probe.
        self._missing_since: float | None = None
        self._next_try = 0.0
        self._polled: tuple[bytes, float] | None = None  # What ended the last wait, and when it was made.

    async def read(self) -> Reading:
        """Raises only ScrapeError. Not for concurrent calls."""
        now, polled, self._polled = clock.now(), self._polled, None
        if polled and abs(now - polled[1]) < POLLED_LASTS:
            with contextlib.suppress(ScrapeError):  # A reading of its own names the trouble.
                reading = parse_reply(polled[0])
                self._probed_id = reading.scheduler_id
                return replace(reading, age=reading.age + max(0, now - polled[1]))
        try:
            async with asyncio.timeout(limits.DEADLINE):
                return await self._read(now)
        except TimeoutError:
            raise ScrapeError(
                "timeout",
                f"no full reply in {limits.DEADLINE:g} s; "
                "check the scheduler's load, and that no network policy blocks its dashboard port",
            ) from None
        except ScrapeError as error:
            if error.kind == "refused":  # Whatever listens next is a new scheduler.
                self._stock, self._missing_since, self._next_try = Stock(self._dashboard), None, 0.0
            raise

    async def wait(self, fingerprint: str, seconds: float) -> None:
        """For so long, or until the probe has another fingerprint. Trouble ends it, for a reading to name."""
        if not fingerprint:
            await asyncio.sleep(seconds)
            return
        began, query = clock.now(), {"after": fingerprint, "wait": f"{seconds:.3f}"}
        with contextlib.suppress(ScrapeError, TimeoutError, ValueError):
            async with asyncio.timeout(seconds + 1):
                body, waited = await self._dashboard.poll(ROUTE, query)
            self._polled = body, began + waited

    async def advise(self, advice: Advice, key: str = "") -> None:
        """Only to the probe whose reading it answers. Raises only ScrapeError.

        It is signed with `key`, the UID of the scheduler's pod, which is never sent.
        """
        if advice.scheduler_id != self._probed_id:
            return
        body = msgspec.json.encode(advice)
        signature = hmac.digest(key.encode(), body, "sha256").hex()
        try:
            async with asyncio.timeout(limits.DEADLINE):
                await self._dashboard.post(ADVICE_ROUTE, body, {"Dask-HPA-Signature": signature})
        except TimeoutError:
            raise ScrapeError("timeout", f"{ADVICE_ROUTE} did not answer") from None

    async def _read(self, now: float) -> Reading:
        if self._probed_id or now >= self._next_try:
            if (body := await self._dashboard.get(ROUTE)) is not None:
                reading = parse_reply(body)
                self._probed_id, self._missing_since = reading.scheduler_id, None
                return reading
            if self._missing_since is None:
                self._stock, self._missing_since = Stock(self._dashboard), now
            settled = now - self._missing_since >= START_UP
            self._next_try = now + PROBE_RETRY * settled
            if self._probed_id:
                return await self._read_successor(settled)
        return await self._stock.read(now)

    async def _read_successor(self, settled: bool) -> Reading:
        """Weaker data will do only for another scheduler, which has had time to load a probe."""
        if settled:
            reading = await self._stock.read(clock.now())
            if reading.scheduler_id not in ("", self._probed_id):
                self._probed_id = ""
                return reading
        raise ScrapeError("missing", "the probe no longer answers; if this lasts, see the scheduler's log")
