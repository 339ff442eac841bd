"""Log what changed for a group and why, rather than every sample."""

import logging

from dask_hpa import text
from dask_hpa.model.decision import Cause, Decision

log = logging.getLogger(__name__)


def _direction(decision: Decision) -> int | None:
    if decision.served is None:
        return None
    size = max(decision.minimum or 0, min(decision.served, decision.maximum or decision.served))
    return (size > decision.counts.requested) - (size < decision.counts.requested)


def _faults(decision: Decision) -> dict[Cause, str]:
    return {reason.cause: reason.message for reason in decision.reasons if reason.cause.is_fault}


def log_change(before: Decision | None, after: Decision) -> None:
    group = f"{after.namespace}/{after.name}"
    if before is None:
        log.info("%s: a worker group of scheduler %s", group, after.scheduler)
        return
    if after.changes and after.changes != before.changes:
        change = after.changes[-1]
        log.info("%s: went from %d to %d pods: %s", group, change.old, change.new, change.why)
    if (direction := _direction(after)) and direction != _direction(before):
        tasks = sum(share.running + share.unstarted for share in after.shares)
        log.info(
            "%s: asks for %d pods, has %d: %d for %s, %d held, %d for data",
            *(group, after.served, after.counts.requested),
            *(after.for_work, text.count(tasks, "task"), after.for_held, after.for_data),
        )
    if after.reasons != before.reasons:
        old, new = _faults(before), _faults(after)
        for cause in new.keys() - old.keys():
            log.warning("%s: %s: %s", group, cause, text.printable(new[cause], 500))
        for cause in old.keys() - new.keys():
            log.info("%s: %s has ended", group, cause)
