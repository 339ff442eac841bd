"""A group wants the largest of its floors."""

from dask_hpa.policy.floors import asked, results, schedule, warm, work

# Of floors that tie, the first is named as the cause.
FLOORS = (
    work.runnable,
    work.held,
    results.data,
    results.recipient,
    results.expiry,
    asked.requested,
    asked.waiting,
    asked.warm_up,
    schedule.floor,
    work.coming,
    warm.floor,
)
