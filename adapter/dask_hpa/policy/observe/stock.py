"""What can be trusted of a scheduler without the probe, which does not say what tasks need."""

from collections.abc import Sequence

from msgspec.structs import replace

from dask_hpa.model.reading import Reading, TaskKind, Worker
from dask_hpa.policy.observe.views import GroupView


def unrestricted_part(
    reading: Reading, views: Sequence[GroupView], unmapped: Sequence[Worker], known_restricted: int
) -> tuple[Reading, list[Worker], int]:
    """The reading and the unmapped workers without what may be restricted, and the new `known_restricted`."""
    for view in views:
        view.needs_probe = bool(view.shape.resources)
    # A worker with resources may be sitting on tasks that no other could run.
    doubtful = sum(worker.unstarted for worker in reading.workers if worker.resources)

    if any(worker.status == "running" for worker in reading.workers):
        known_restricted = reading.unplaced  # Anything unrestricted would have been assigned.
    known_restricted = min(known_restricted, reading.unplaced)
    untested = reading.unplaced - known_restricted
    if any(view.needs_probe for view in views):
        untested = min(untested, 1)  # One pod will show which they are.

    first, *others = reading.kinds or (TaskKind(),)
    first = replace(first, unstarted=max(0, first.unstarted - doubtful) + untested)
    reading = replace(reading, kinds=(first, *others), unplaced=known_restricted)
    return reading, [worker for worker in unmapped if not worker.resources], known_restricted
