"""Bounded requests to one scheduler."""

import asyncio
import errno
import io
import mmap

import aiohttp
from aiohttp.http import HttpProcessingError
from msgspec import Struct
from yarl import URL

from dask_hpa.scrape.errors import ScrapeError, malformed, too_large
from dask_hpa.scrape.limits import MAX_BYTES, SMALL_BYTES


class Target(Struct, frozen=True):
    host: str
    port: int
    prefix: str = ""  # The scheduler's --dashboard-prefix.


def open_session() -> aiohttp.ClientSession:
    """One for the whole process. It has no pool limit, which slow schedulers could use up."""
    return aiohttp.ClientSession(
        # A dashboard's certificate names no pod IP, and its CA is the tenant's.
        connector=aiohttp.TCPConnector(limit=0, ssl=False, keepalive_timeout=30),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"Accept-Encoding": "identity", "User-Agent": "dask-hpa"},
        timeout=aiohttp.ClientTimeout(total=None),
        auto_decompress=False,
        trust_env=False,
    )


class Dashboard:
    """A scheduler's HTTP port. It finds out whether that speaks TLS, and remembers."""

    def __init__(self, session: aiohttp.ClientSession, target: Target, turns: asyncio.Semaphore) -> None:
        self._session = session
        self._turns = turns
        self._large: set[str] = set()  # Routes whose last reply was.
        self._target = target
        self._scheme = "http"
        self._urls: dict[tuple[str, str], URL] = {}

    async def get_stock(self, route: str, limit: int = MAX_BYTES) -> bytes | None:
        prefix = self._target.prefix.strip("/")
        return await self.get(f"/{prefix}{route}" if prefix else route, limit)

    async def get(self, route: str, limit: int = MAX_BYTES) -> bytes | None:
        """The body, or None where there is no such route."""
        if route not in self._large:
            try:
                return await self._get(route, min(limit, SMALL_BYTES))
            except ScrapeError as error:
                if error.kind != "too_large":
                    raise
            self._large.add(route)  # Asked again, since a reply left waiting would hold its buffers.
        async with self._turns:
            body = await self._get(route, limit)
        if len(body or b"") <= SMALL_BYTES:
            self._large.remove(route)
        return body

    async def post(self, route: str, body: bytes, headers: dict[str, str]) -> None:
        """To the port and scheme that have just answered. The reply's body is never read."""
        async with await self._request(self._scheme, route, body, headers) as response:
            if response.status != 204:
                raise ScrapeError("status", f"{route} answered {response.status}")

    async def poll(self, route: str, query: dict[str, str]) -> tuple[bytes, float]:
        """A small body, and the seconds that the probe says it waited before making it."""
        async with await self._request(self._scheme, route, query=query) as response:
            return await _read(response, route, SMALL_BYTES), float(
                response.headers.get("Dask-HPA-Waited", 0)
            )

    async def _get(self, route: str, limit: int) -> bytes | None:
        try:
            response = await self._request(self._scheme, route)
        except ScrapeError as error:
            if error.kind != "connection":
                raise
            other = "https" if self._scheme == "http" else "http"
            try:
                response = await self._request(other, route)
            except ScrapeError:
                raise error from None
            self._scheme = other
        async with response:
            if response.status == 404:
                return None
            if response.status != 200:
                raise ScrapeError("status", f"{route} answered {response.status}; see the scheduler's log")
            return await _read(response, route, limit)

    async def _request(
        self,
        scheme: str,
        route: str,
        body: bytes | None = None,
        headers: dict[str, str] | None = None,
        query: dict[str, str] | None = None,
    ) -> aiohttp.ClientResponse:
        host, port = self._target.host, self._target.port
        try:
            if (url := self._urls.get((scheme, route))) is None:
                url = self._urls[scheme, route] = URL.build(scheme=scheme, host=host, port=port, path=route)
            if body is None:
                return await self._session.get(url, params=query, allow_redirects=False)
            headers = {"Content-Type": "application/json", **(headers or {})}
            return await self._session.post(url, data=body, headers=headers, allow_redirects=False)
        except (aiohttp.ClientError, OSError, ValueError) as error:
            if isinstance(error, OSError) and error.errno == errno.ECONNREFUSED:
                raise ScrapeError(
                    "refused",
                    f"port {port} refused the connection; check the scheduler's --dashboard-address",
                ) from None
            raise ScrapeError(
                "connection",
                f"no HTTP reply from port {port} ({type(error).__name__}); "
                "check that it is the dashboard's and that no network policy or mesh blocks it",
            ) from None


async def _read(response: aiohttp.ClientResponse, route: str, limit: int) -> bytes:
    size = 0
    try:
        if (response.content_length or 0) <= limit:
            # A mapping goes back to the system when it is closed. The heap would stay at its largest.
            large = limit > SMALL_BYTES
            with mmap.mmap(-1, limit, access=mmap.ACCESS_COPY) if large else io.BytesIO() as body:
                while (size := size + len(part := await response.content.readany())) <= limit:
                    if not part:
                        body.seek(0)
                        return body.read(size)
                    body.write(part)
    except (aiohttp.ClientError, HttpProcessingError, OSError, ValueError):
        raise malformed(route, "cut short") from None
    raise too_large(route, f"{limit >> 20} MiB")
