"""A stock scheduler's workers: the HTML list, which survives load, and identity.json, which says more."""

import html
import re
from typing import Annotated

import msgspec

from dask_hpa.model.bounds import (
    MAX_COUNT,
    MAX_RESOURCES,
    MAX_SECONDS,
    MAX_TEXT,
    MAX_WORKERS,
    Amount,
    Count,
    Text,
)
from dask_hpa.scrape.errors import malformed, too_large
from dask_hpa.scrape.limits import decode, pieces

PAGE = "/info/main/workers.html"
IDENTITY = "/json/identity.json"

_MAX_ROW = 8192
_COLUMNS = [
    *(b"Worker", b"Name", b"Cores", b"Memory", b"Memory use", b"Occupancy", b"Processing", b"In-memory"),
    *(b"Services", b"Logs", b"Last seen"),
]
_HEADING = re.compile(rb"<th>([^<]{0,40})</th>")
_MEMORY = re.compile(r'value="(\d{1,18})[^"]{0,20}" max="(\d{0,18})')
_TIME = re.compile(r"(-?[\d.]{1,20}) ?(us|ms|s|m|hr|d)\b")
_UNITS = {"us": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "hr": 3600, "d": 86400}


class Row(msgspec.Struct, frozen=True, gc=False):
    """The scheduler's own view of a worker, which is never a heartbeat behind."""

    address: str
    name: str
    threads: int
    memory_limit: int
    process_memory: int
    occupancy: float  # Dask's estimate of the seconds of work assigned.
    processing: int
    keys: int
    silent: float

    @property
    def host(self) -> str:
        return self.address.rpartition("://")[2].rpartition(":")[0].strip("[]")


async def parse_page(body: bytes) -> list[Row]:
    start = body.find(b"<tr")
    headings = _HEADING.findall(body, start, start + _MAX_ROW)
    if [heading.strip() for heading in headings[: len(_COLUMNS)]] != _COLUMNS:
        raise malformed(PAGE, "not the table of workers")
    if (end := body.find(b"</table>", start)) < 0:
        raise malformed(PAGE, "cut short")
    rows: list[Row] = []
    if (first := body.find(b"<tr", start + 1, end)) < 0:
        return rows
    async for piece in pieces(body[first:end], b"<tr"):
        for markup in piece.split(b"<tr")[1:]:
            if len(rows) == MAX_WORKERS:
                raise too_large(PAGE, f"{MAX_WORKERS:,} workers")
            try:
                rows.append(_row(markup))
            except (ValueError, IndexError):
                raise malformed(PAGE, f"row {len(rows) + 1} is unreadable") from None
    return rows


def _row(markup: bytes) -> Row:
    if len(markup) > _MAX_ROW:
        raise ValueError
    cells = markup.decode().split("<td")[1:]
    memory = _MEMORY.search(cells[4])
    row = Row(
        address=_text(cells[0].partition("<a")[2]),
        name=_text(cells[1]),
        threads=int(_text(cells[2])),
        memory_limit=int(memory[2] or 0) if memory else 0,
        process_memory=int(memory[1]) if memory else 0,
        occupancy=_seconds(cells[5]),
        processing=int(_text(cells[6])),
        keys=int(_text(cells[7])),
        silent=_seconds(cells[10]),
    )
    if not (0 < row.threads <= MAX_COUNT and 0 <= row.processing <= MAX_COUNT and 0 <= row.keys <= MAX_COUNT):
        raise ValueError
    return row


def _text(cell: str) -> str:
    return html.unescape(cell.partition(">")[2].partition("<")[0].strip())[:MAX_TEXT]


def _seconds(cell: str) -> float:
    seconds = sum(float(number) * _UNITS[unit] for number, unit in _TIME.findall(_text(cell)[:40]))
    return min(max(seconds, 0.0), MAX_SECONDS)


class _TaskCounts(msgspec.Struct, frozen=True, gc=False):
    memory: Count = 0
    seceded: Count = msgspec.field(default=0, name="long-running")


class _Heartbeat(msgspec.Struct, frozen=True, gc=False):
    managed_bytes: Amount = 0
    memory: Amount = 0
    task_counts: _TaskCounts = _TaskCounts()


class Details(msgspec.Struct, frozen=True, gc=False):
    status: Text
    resources: Annotated[dict[Text, Amount], msgspec.Meta(max_length=MAX_RESOURCES)] | None = None
    metrics: _Heartbeat = _Heartbeat()


class Identity(msgspec.Struct):
    id: Text
    workers: Annotated[dict[Text, Details], msgspec.Meta(max_length=MAX_WORKERS)]


_IDENTITY = msgspec.json.Decoder(Identity)


def parse_identity(body: bytes) -> Identity:
    return decode(IDENTITY, _IDENTITY, body)
