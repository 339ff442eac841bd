"""Log what changed for a group and why, rather than every sample."""

import logging

from dask_hpa import text
from dask_hpa.model.status import Status
from dask_hpa.reasons import Cause

log = logging.getLogger(__name__)


def _direction(status: Status) -> int | None:
    if status.served is None:
        return None
    size = max(status.minimum or 0, min(status.served, status.maximum or status.served))
    return (size > status.counts.requested) - (size < status.counts.requested)


def _faults(status: Status) -> dict[Cause, str]:
    return {reason.cause: reason.message for reason in status.reasons if reason.cause.is_fault}


def log_change(before: Status | None, after: Status) -> None:
    if before is None:
        log.info("%s: a worker group of scheduler %s", after, after.scheduler)
        return
    if (direction := _direction(after)) and direction != _direction(before):
        floors = ", ".join(f"{floor.pods} {floor.purpose}" for floor in after.floors)
        log.info("%s: asks for %d pods, has %d: %s", after, after.served, after.counts.requested, floors)
    if after.reasons != before.reasons:
        old, new = _faults(before), _faults(after)
        for cause in new.keys() - old.keys():
            log.warning("%s: %s: %s", after, cause, text.printable(new[cause], 500))
        for cause in old.keys() - new.keys():
            log.info("%s: %s has ended", after, cause)
