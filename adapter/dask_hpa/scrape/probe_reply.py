"""Decodes the probe's reply. The types bound each value, and this checks that the parts agree."""

import msgspec
from msgspec.structs import replace

from dask_hpa.model.bounds import MAX_KINDS, MAX_WORKERS, Count, Seconds, Text, Words
from dask_hpa.model.reading import ClientWaits, Reading, Shrinks
from dask_hpa.scrape.errors import ScrapeError, malformed, too_large
from dask_hpa.scrape.limits import MAX_AGE, decode

ROUTE = "/dask-hpa/v1/reading"
VERSION = 1


class _Reply(msgspec.Struct):
    version: int
    age: Seconds
    worker_count: Count
    reading: Reading
    # These are beside the reading, since that may come from a cache.
    waits: ClientWaits | None = msgspec.field(default=None, name="wishes")
    abilities: Words = ()
    shrinks: Shrinks | None = None
    fingerprint: Text = ""


_DECODER = msgspec.json.Decoder(_Reply)


def parse_reply(body: bytes) -> Reading:
    reply = decode(ROUTE, _DECODER, body)
    reading, workers, waits = reply.reading, reply.reading.workers, reply.waits or ClientWaits()
    if reply.version != VERSION:
        raise ScrapeError("version", "the probe's reply has an unknown version; upgrade dask-hpa")
    if len(workers) > MAX_WORKERS:
        raise too_large(ROUTE, f"{MAX_WORKERS:,} workers")
    if len(reading.kinds) > MAX_KINDS:
        raise too_large(ROUTE, f"{MAX_KINDS} kinds of task")
    if not _agrees(reading):
        raise malformed(ROUTE, "its parts disagree")
    if reply.worker_count != len(workers):
        raise ScrapeError(
            "partial",
            f"the probe listed {len(workers)} of {reply.worker_count} workers; "
            "restart the scheduler with the probe that dask-hpa ships",
        )
    if reply.age > MAX_AGE:
        raise ScrapeError(
            "stale", f"the probe's reading is over {MAX_AGE:g} s old; give the scheduler more CPU"
        )
    if kept := {name for request in waits.requests for name in request.workers}:
        workers = tuple(replace(worker, kept=True) if worker.name in kept else worker for worker in workers)
    return replace(
        reading,
        age=reply.age,
        workers=workers,
        waits=waits,
        abilities=reply.abilities,
        shrinks=reply.shrinks,
        fingerprint=reply.fingerprint,
    )


def _agrees(reading: Reading) -> bool:
    """Every index points at a kind or an earlier stage."""
    kinds = len(reading.kinds)
    return (
        reading.source == "probe"
        and bool(reading.scheduler_id)
        and all(worker.cancelled <= worker.threads for worker in reading.workers)
        and all(entry.kind < kinds for worker in reading.workers for entry in worker.running)
        and all(index < kinds for stage in reading.stages for index in stage.behind)
        and all(index < place for place, stage in enumerate(reading.stages) for index in stage.after)
    )
