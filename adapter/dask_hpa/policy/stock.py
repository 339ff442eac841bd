"""What can be trusted of a scheduler without the probe, which does not say what tasks need."""

from collections.abc import Sequence

from msgspec.structs import replace

from dask_hpa.model.reading import Kind, Reading, Worker
from dask_hpa.policy.roster import Roster


def unrestricted_part(
    reading: Reading, rosters: Sequence[Roster], foreign: Sequence[Worker], known_restricted: int
) -> tuple[Reading, list[Worker], int]:
    """The reading and the foreign workers without what may be restricted, and the new `known_restricted`."""
    for roster in rosters:
        roster.needs_probe = bool(roster.shape.resources)
    # A worker with resources may be sitting on tasks that no other could run.
    doubtful = sum(worker.unstarted for worker in reading.workers if worker.resources)

    if any(worker.status == "running" for worker in reading.workers):
        known_restricted = reading.unplaced  # Anything unrestricted would have been assigned.
    known_restricted = min(known_restricted, reading.unplaced)
    untested = reading.unplaced - known_restricted
    if any(roster.needs_probe for roster in rosters):
        untested = min(untested, 1)  # One pod will show which they are.

    first, *others = reading.kinds or (Kind(),)
    first = replace(first, unstarted=max(0, first.unstarted - doubtful) + untested)
    reading = replace(reading, kinds=(first, *others), unplaced=known_restricted)
    return reading, [worker for worker in foreign if not worker.resources], known_restricted
