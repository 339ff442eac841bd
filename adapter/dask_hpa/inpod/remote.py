"""Run code in a worker or the scheduler. It travels as text, since they may run another Python."""

import pickle
import re
import zlib
from collections.abc import Awaitable, Callable
from importlib.resources import files
from typing import Any


class Source:
    """Unpickles as the function that it spells."""

    def __init__(self, expression: str) -> None:
        self.expression = expression

    def __reduce__(self) -> tuple[Any, ...]:
        return eval, (self.expression, {})


PORTER_MODULES = (
    files("dask_hpa.inpod").joinpath("devices.py").read_text("utf-8"),
    files("dask_hpa.inpod").joinpath("weight.py").read_text("utf-8"),
    files("dask_hpa.inpod").joinpath("room.py").read_text("utf-8"),
    files("dask_hpa.inpod").joinpath("scale.py").read_text("utf-8"),
    files("dask_hpa.inpod").joinpath("porter.py").read_text("utf-8"),
)
PORTER_TEXT = re.sub(r"(?m)^from dask_hpa\b.*", "", "\n".join(PORTER_MODULES))
PORTER = f"dask_hpa_porter_{zlib.crc32(PORTER_TEXT.encode()):x}"  # Its handler. Each release has its own.
INSTALL_PORTER = Source(
    """lambda dask_worker, name, text: name in dask_worker.handlers or exec(
        compile(f"from __future__ import annotations\\n{text}\\nPorter(worker, __name__)", name, "exec"),
        {"__name__": name, "worker": dask_worker})"""
)


def pickled_call(function: object, **kwargs: object) -> dict[str, bytes]:
    import cloudpickle  # Late, since the hook may first have to switch to the worker's interpreter.

    return {"function": cloudpickle.dumps(function, protocol=4), "kwargs": pickle.dumps(kwargs, protocol=4)}


async def run_remotely(call: Callable[..., Awaitable[Any]], function: object, **kwargs: object) -> Any:
    from distributed.protocol.serialize import Serialized, deserialize

    reply = await call(**pickled_call(function, **kwargs))
    if reply["status"] != "OK":
        raise RuntimeError(reply.get("exception_text"))
    result = reply["result"]
    # The scheduler leaves its workers' replies as they came.
    return deserialize(result.header, result.frames) if isinstance(result, Serialized) else result


class RemotePorter:
    """Calls the Porter of one worker, and installs it there if need be."""

    def __init__(self, rpc: Any) -> None:
        self.rpc, self.installed = rpc, False

    async def call(self, call: str, **arguments: Any) -> Any:
        if not self.installed:
            await run_remotely(self.rpc.run, INSTALL_PORTER, name=PORTER, text=PORTER_TEXT)
        reply = await getattr(self.rpc, PORTER)(call=call, **arguments)
        self.installed = reply is not None  # Dask's reply to a call that it does not know.
        if reply is None:
            raise OSError("another worker has taken its address")
        return reply
