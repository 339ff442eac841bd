"""Tells dask-hpa what a scheduler's tasks need: `dask scheduler --preload /opt/dask-hpa/probe.py`.

It serves a reading, which names no task, and takes the adapter's advice. Given its pod's UID in
DASK_HPA_POD_UID, it also sets workers aside and empties them before a shrink.
Setting one of these variables to false stops one of the other things that it does:

    DASK_HPA_REBALANCE     hands waiting tasks to free workers
    DASK_HPA_WEIGH         has workers weigh results whose size Dask can't tell
    DASK_HPA_WAITERS       counts a client in `scatter` or `wait_for_workers` as demand
    DASK_HPA_SHUFFLES      chooses a shuffle's workers
    DASK_HPA_SHUFFLE_WAIT  lets a shuffle wait this long (5m) for pods that are on their way
"""
