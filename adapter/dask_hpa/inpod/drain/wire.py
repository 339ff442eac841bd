"""Small calls in Dask's protocol over plain TCP, without the second of CPU that importing Dask takes.

It raises at whatever it does not expect, so it serves only where Dask's own connections can take over.
"""

import pickle
import socket
import struct
import sys
from typing import Any

from dask_hpa.inpod.drain.pod import split_address
from dask_hpa.inpod.remote import pickled_call


class Wire:
    def __init__(self, address: str, timeout: float) -> None:
        scheme, host, port = split_address(address)
        if scheme != "tcp":
            raise ValueError(f"{address} is not plain TCP")
        self.socket = socket.create_connection((host, port), timeout)
        self.incoming = self.socket.makefile("rb")
        self._exchange({"compression": None, "python": sys.version_info[:3], "pickle-protocol": 4})

    def call(self, op: str, **arguments: Any) -> Any:
        reply, attachments = self._exchange({"op": op, "reply": True, **arguments})
        if attachments or (isinstance(reply, dict) and reply.get("status") == "uncaught-error"):
            raise ValueError(f"the reply to {op} is not plain data")
        return reply

    def run(self, op: str, function: object, **kwargs: object) -> Any:
        reply, attachments = self._exchange({"op": op, "reply": True, **pickled_call(function, **kwargs)})
        if reply["status"] != "OK":
            raise RuntimeError(reply.get("exception_text"))
        _header, result = attachments
        return pickle.loads(result)

    def _exchange(self, message: dict[str, Any]) -> tuple[Any, list[bytes]]:
        """Each way go a size, the number of frames, their sizes and the frames. The first is the message."""
        import msgpack

        frame = msgpack.packb(message)
        self.socket.sendall(struct.pack("3Q", 16 + len(frame), 1, len(frame)) + frame)
        _, count = self._numbers(2)
        first, *others = map(self.incoming.read, self._numbers(count))
        return msgpack.unpackb(first, strict_map_key=False, use_list=False), others  # Keys may be tuples.

    def _numbers(self, count: int) -> tuple[int, ...]:
        return struct.unpack(f"{count}Q", self.incoming.read(8 * count))
