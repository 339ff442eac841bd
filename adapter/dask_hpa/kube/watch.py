"""List, then watch from that version, for ever."""

import asyncio
import logging
import random
import re
from collections.abc import AsyncIterator, Callable
from typing import Generic, TypeVar

import msgspec
from msgspec import Raw, Struct

from dask_hpa import clock
from dask_hpa.kube.client import Kube, KubeError, Params
from dask_hpa.kube.wire import Object

log = logging.getLogger(__name__)

T = TypeVar("T", bound=Object)
S = TypeVar("S", bound=Struct)

PAGE = 250
WATCH_SECONDS = 30  # Short, so that a dead connection is soon noticed.
OUT_OF_DATE = 60.0  # A sound watch speaks, or ends and resumes, sooner than this.
LONGEST_BACKOFF = 10.0
OPTIONAL_RETRY = 15.0
DEEPEST = 100  # Far below any field that we read.
_TOKENS = re.compile(rb'"(?:[^"\\]++|\\.)*+"|([\[{])|([\]}])')


class _ListMeta(Struct, rename={"version": "resourceVersion", "next_page": "continue"}):
    version: str = ""
    next_page: str = ""


class _Page(Struct):
    metadata: _ListMeta
    items: list[Raw] | None = None


class _Event(Struct):
    type: str
    object: Raw


class _Status(Struct):
    code: int = 0
    message: str = ""


class Watch(Generic[T]):
    """Tells `put` of each new or changed object, and `drop` of the UID of each that is gone."""

    def __init__(
        self,
        kube: Kube,
        path: str,
        kind: type[T],
        put: Callable[[T], None],
        drop: Callable[[str], None],
        *,
        selector: str = "",
        fields: str = "",
        optional: bool = False,
    ) -> None:
        self.path = path
        self.optional = optional  # The cluster may lack the resource, or the adapter the right.
        self.settled = asyncio.Event()  # Listed, or refused.
        self.heard_at: float | None = None
        self.error = "it has not been listed yet"
        self._kube, self._put, self._drop = kube, put, drop
        self._kind = kind
        self._params = {
            key: value for key, value in (("labelSelector", selector), ("fieldSelector", fields)) if value
        }
        self._known: set[str] = set()
        self._version = ""

    @property
    def current(self) -> bool:
        return self.heard_at is not None and clock.now() - self.heard_at <= OUT_OF_DATE

    async def run(self) -> None:
        backoff = 0.25
        while True:
            began, pause = clock.now(), 0.0
            try:
                if not self._version:
                    await self._list()
                await self._follow()
            except (KubeError, msgspec.DecodeError) as error:
                pause = self._recover(error)
            if clock.now() - began > LONGEST_BACKOFF:
                backoff = 0.25
            else:  # Also when the server keeps ending the stream at once.
                pause = max(pause, backoff * random.uniform(0.7, 1.0))
                backoff = min(2 * backoff, LONGEST_BACKOFF)
            await asyncio.sleep(pause)

    def _recover(self, error: KubeError | msgspec.DecodeError) -> float:
        code = error.code if isinstance(error, KubeError) else 0
        if code in (404, 410, 504) or not isinstance(error, KubeError):
            self._version = ""  # 504: this server is behind our version, as after a restore.
        if code in (403, 404):
            self.settled.set()
            if self.optional:
                self._keep_only(set())
                self._version = ""  # What was dropped comes back only with a list.
                return OPTIONAL_RETRY
        if code != 410 and str(error) != self.error:
            log.warning("watch of %s failed, and will be retried: %s", self.path, error)
        self.error = str(error)
        return error.retry_after if isinstance(error, KubeError) else 0.0

    async def _list(self) -> None:
        present, token = set(), ""
        while True:
            params: Params = {**self._params, "limit": PAGE, **({"continue": token} if token else {})}
            body = await self._kube.raw("GET", self.path, params=params, timeout=60)
            page = decode(body, _Page)
            present |= {uid for item in page.items or () if (uid := self._take(item))}
            if not (token := page.metadata.next_page):
                break
        self._keep_only(present)
        self._version = page.metadata.version
        self._heard()
        self.settled.set()

    async def _follow(self) -> None:
        seconds = WATCH_SECONDS + random.randrange(10)
        params: Params = {
            **self._params,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": seconds,
        }
        async with self._kube.stream("GET", self.path, params=params, timeout=seconds + 5) as reply:
            async for line in _lines(reply.aiter_bytes()):
                self._apply(decode(line, _Event))
        self._heard()

    def _apply(self, event: _Event) -> None:
        if event.type == "ERROR":
            status = msgspec.json.decode(event.object, type=_Status)
            raise KubeError(status.message, status.code)
        meta = decode(event.object, Object).metadata
        if event.type == "DELETED":
            self._known.discard(meta.uid)
            self._drop(meta.uid)
        elif event.type != "BOOKMARK":
            self._take(event.object)
        self._version = meta.resource_version
        self._heard()

    def _take(self, raw: Raw) -> str:
        try:
            item = decode(raw, self._kind)
        except msgspec.ValidationError as error:  # Custom resources hold anything.
            log.warning("skipped an object of %s that can't be read: %s", self.path, error)
            return ""
        self._known.add(item.metadata.uid)
        try:
            self._put(item)
        except Exception:  # It would stop the adapter at every start, for all tenants.
            log.exception("skipped %s/%s of %s", item.metadata.namespace, item.metadata.name, self.path)
        return item.metadata.uid

    def _keep_only(self, present: set[str]) -> None:
        for uid in self._known - present:
            self._drop(uid)
        self._known = present

    def _heard(self) -> None:
        if self.error and self.heard_at is not None:
            log.info("watch of %s has resumed", self.path)
        self.heard_at, self.error = clock.now(), ""


def decode(body: bytes | Raw, kind: type[S]) -> S:
    """The API server takes JSON that is nested more deeply than Python can even skip."""
    try:
        return msgspec.json.decode(body, type=kind)
    except RecursionError:
        body, kept, start, depth = bytes(body), [], 0, 0
        for token in _TOKENS.finditer(body):
            if token[1] and (depth := depth + 1) == DEEPEST + 1:
                kept.append(body[start : token.start()] + b"null")
            elif token[2] and (depth := depth - 1) == DEEPEST:
                start = token.end()
        return msgspec.json.decode(b"".join(kept) + body[start:], type=kind)


async def _lines(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """httpx would also split at Unicode line breaks, which annotations may hold."""
    rest = b""
    async for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        for line in lines:
            if line:
                yield line
        await asyncio.sleep(0)  # A burst of events must not starve requests.
