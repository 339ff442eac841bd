"""What can be trusted of a scheduler without the probe, which does not say what tasks need."""

from collections.abc import Sequence

from msgspec.structs import replace

from dask_hpa.model.reading import Reading, TaskKind
from dask_hpa.policy.inputs import LastingState
from dask_hpa.policy.observe.views import GroupView


class Restricted(LastingState, frozen=True):
    tasks: int = 0  # That the scheduler left unassigned beside a free worker.


def unrestricted_part(reading: Reading, views: Sequence[GroupView]) -> Reading:
    # A worker with resources may be sitting on tasks that no other could run.
    doubtful = sum(worker.unstarted for worker in reading.workers if worker.resources)
    restricted = reading.unplaced  # Anything unrestricted would have been assigned.
    if not any(worker.status == "running" for worker in reading.workers):
        restricted = min(restricted, max(view.recall(Restricted).tasks for view in views))
    for view in views:
        view.remember(Restricted(restricted))
    untested = reading.unplaced - restricted
    if any(view.needs_probe for view in views):
        untested = min(untested, 1)  # One pod will show which they are.
    first, *others = reading.kinds or (TaskKind(),)
    first = replace(first, unstarted=max(0, first.unstarted - doubtful) + untested)
    return replace(reading, kinds=(first, *others), unplaced=restricted)
