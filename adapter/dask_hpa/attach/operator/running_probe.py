"""Starts the probe in a scheduler that is running, so that a notebook's cluster needs no restart."""

from typing import Any

from dask_hpa.attach.scheduler import POD_UID, packed_probe
from dask_hpa.inpod.remote import Source, run_remotely

_RUN = Source("lambda source, dask_scheduler: exec(source, {'scheduler': dask_scheduler})")


async def start_probe(scheduler: Any, pod_uid: str) -> None:
    """`scheduler` is a connection to it. A probe that runs already stays. Raises OSError or RuntimeError."""
    source = f"import os; os.environ[{POD_UID!r}] = {pod_uid!r}; {packed_probe()}; dask_setup(scheduler)"
    await run_remotely(scheduler.run_function, _RUN, source=source)
