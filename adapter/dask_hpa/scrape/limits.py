"""How long and how large a tenant's reply may be. Each limit is well above real use."""

import asyncio
from collections.abc import AsyncIterator
from typing import TypeVar

import msgspec

from dask_hpa.scrape.errors import malformed, too_large

DEADLINE = 5.0
SMALL_BYTES = 128 << 10  # About 500 workers. Longer replies take turns.
MAX_BYTES = 8 << 20
MAX_PAGE_BYTES = 16 << 20  # HTML spends about 1 kB on a worker.
MAX_VALUES = 400_000
MAX_PREFIXES = 2000
MAX_AGE = 20.0

_PIECE = 64 << 10

T = TypeVar("T")


def decode(route: str, decoder: msgspec.json.Decoder[T], body: bytes) -> T:
    # Decoding cannot be interrupted, so bound the objects that it would build.
    if len(body) > 2 * MAX_VALUES and body.count(b",") > MAX_VALUES:
        raise too_large(route, f"{MAX_VALUES:,} values")
    try:
        return decoder.decode(body)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise malformed(route, error) from None


async def pieces(body: bytes, separator: bytes) -> AsyncIterator[bytes]:
    """Cuts before a separator, and lets other tasks run between the pieces."""
    start = 0
    while (end := body.find(separator, start + _PIECE)) >= 0:
        yield body[start:end]
        start = end
        await asyncio.sleep(0)
    yield body[start:]
