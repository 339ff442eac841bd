"""The stored form of one shard: gzipped JSON, with each state under the name of its class.

A state may gain fields that have defaults. One whose fields change their meaning needs a new name.
"""

import gzip
import zlib
from collections.abc import Iterable, Mapping

import msgspec
from msgspec import Raw, Struct

from dask_hpa.policy.inputs import LearntState

KEY = "v1.json.gz"  # In the ConfigMap's binaryData. A release that changes `Document` takes another.
MOST_BYTES = 1_000_000  # Before compression. It leaves half of the ConfigMap to another release's key.
MOST_HISTORY_BYTES = 2 * MOST_BYTES  # It is digits and a few sentences, which compress to under a third.

Stored = dict[str, Raw]


class Document(Struct, frozen=True):
    saved: float
    groups: dict[str, Stored]  # By UID.


def kinds() -> dict[str, type[LearntState]]:
    return {kind.__name__: kind for kind in LearntState.__subclasses__()}


def encode(
    groups: Iterable[tuple[str, Mapping[str, LearntState | Raw]]], saved: float, room: int
) -> tuple[bytes, list[str]]:
    """The JSON, and the groups that it has no room for. Earlier ones are preferred."""
    kept, left_out, room = {}, [], room - 100
    for uid, states in groups:
        body = msgspec.json.encode(states)
        if (size := len(uid) + len(body) + 4) <= room:
            kept[uid], room = Raw(body), room - size
        else:
            left_out.append(uid)
    return msgspec.json.encode({"saved": saved, "groups": kept}), left_out


def compress(body: bytes) -> bytes:
    return gzip.compress(body, compresslevel=6, mtime=0)


def decode(packed: bytes) -> Document:
    """Raises ValueError. Each state is decoded later, so that a bad one spoils no other."""
    stream = zlib.decompressobj(wbits=zlib.MAX_WBITS | 16)
    try:
        body = stream.decompress(packed, MOST_HISTORY_BYTES)
        if not stream.eof:
            raise ValueError("it is cut short, or too large")
        return msgspec.json.decode(body, type=Document)
    except (zlib.error, msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from None
