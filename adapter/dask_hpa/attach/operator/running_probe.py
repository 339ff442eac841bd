"""Starts the probe in a scheduler that is running, so that a notebook's cluster needs no restart."""

import pickle
from typing import Any

from dask_hpa.attach.scheduler import POD_UID, packed_probe


class _FunctionFromText:
    """Unpickles as a function, whichever version of Python the scheduler has."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __reduce__(self) -> tuple[Any, ...]:
        return eval, (self._text, {})


async def start_probe(scheduler: Any, pod_uid: str) -> None:
    """`scheduler` is a connection to it. A probe that runs already stays. Raises OSError."""
    source = f"import os; os.environ[{POD_UID!r}] = {pod_uid!r}; {packed_probe()}; dask_setup(scheduler)"
    function = _FunctionFromText("lambda source, dask_scheduler: exec(source, {'scheduler': dask_scheduler})")
    reply = await scheduler.run_function(function=pickle.dumps(function, 4), args=pickle.dumps((source,), 4))
    if reply["status"] != "OK":
        raise OSError(reply.get("exception_text"))
