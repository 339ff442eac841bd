"""A /16 of loopback addresses that no other sandbox on this machine has."""

import contextlib
import itertools
import socket

from dask_hpa.sandbox.waiting import SandboxError


class Addresses:
    def __init__(self) -> None:
        # The kernel frees an abstract socket with its owner, so a claim can't go stale.
        self._claim = socket.socket(socket.AF_UNIX)
        for block in range(100, 250):
            try:
                self._claim.bind(f"\0dask-hpa-sandbox-{block}")
                break
            except OSError:
                continue
        else:
            raise SandboxError("150 sandboxes are running already; stop one")
        self.prefix = f"127.{block}."
        self.services = f"{self.prefix}0.0/18"
        self.node = f"{self.prefix}64.1"
        self._pods = itertools.cycle(itertools.product(range(128, 256), range(1, 255)))

    def next_pod(self) -> str:
        return "{}{}.{}".format(self.prefix, *next(self._pods))

    def free_port(self) -> int:
        return self.free_ports(1)[0]

    def free_ports(self, number: int) -> list[int]:
        with contextlib.ExitStack() as stack:
            probes = [stack.enter_context(socket.create_server((self.node, 0))) for _ in range(number)]
            return [probe.getsockname()[1] for probe in probes]

    def close(self) -> None:
        self._claim.close()
