"""A group wants the largest of its floors. A floor's sentence is a reason while it decides the size."""

from dask_hpa.policy.floors import asked, results, schedule, warm, work

# Of floors that tie, the first is named as the cause.
FLOORS = (
    work.runnable,
    work.held,
    results.data,
    results.recipient,
    results.expiry,
    asked.floors,
    schedule.floor,
    work.coming,
    warm.floor,
)
