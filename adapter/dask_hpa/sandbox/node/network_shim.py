"""Gives a Python process a pod's view of the network, with no privileges.

Pods load it as `sitecustomize`, so it imports nothing of ours. Listening on every address means the pod's
address, connections leave from that address, and Services resolve and lead to their pods.
"""

import json
import os
import random
import socket
import sys
from typing import Any

_EVERY_ADDRESS = ("", "0.0.0.0", "::")


class Network:
    """Without `pod_ip`, only the Services are added."""

    def __init__(
        self, records: str, namespace: str = "default", pod_ip: str = "", hostname: str = ""
    ) -> None:
        self._records, self._namespace, self._pod_ip, self._hostname = records, namespace, pod_ip, hostname

    def patches(self) -> list[tuple[object, str, object]]:
        """The arguments for `setattr`."""
        lookup, bind, connect = socket.getaddrinfo, socket.socket.bind, socket.socket.connect

        def getaddrinfo(host: Any, *args: Any, **kwargs: Any) -> Any:
            return lookup(self._resolve(host), *args, **kwargs)

        def bind_here(sock: socket.socket, address: Any) -> None:
            if self._pod_ip and sock.family == socket.AF_INET and address[0] in _EVERY_ADDRESS:
                address = (self._pod_ip, address[1])
            bind(sock, address)

        def connect_from_here(sock: socket.socket, address: Any) -> None:
            if sock.family == socket.AF_INET:
                address = self._route(self._resolve(address[0]), address[1], sock.type)
                if self._pod_ip and address[0].startswith("127.") and not sock.getsockname()[1]:
                    bind(sock, (self._pod_ip, 0))
            connect(sock, address)

        patches: list[tuple[object, str, object]] = [
            (socket, "getaddrinfo", getaddrinfo),
            (socket.socket, "bind", bind_here),
            (socket.socket, "connect", connect_from_here),
        ]
        if self._hostname:
            patches.append((socket, "gethostname", lambda: self._hostname))
            patches.append((socket, "gethostbyname", lambda host: self._resolve(host)))
        return patches

    def _resolve(self, host: Any) -> Any:
        name = host.decode() if isinstance(host, bytes) else host or ""
        if self._pod_ip and name in (*_EVERY_ADDRESS, self._hostname):
            return self._pod_ip
        if name in ("", "localhost") or ":" in name or name.replace(".", "").isdigit():
            return host
        short = name.removesuffix(".").removesuffix(".cluster.local").removesuffix(".svc")
        if found := self._read("names").get(short if "." in short else f"{short}.{self._namespace}"):
            return found
        if self._pod_ip or short != name.removesuffix("."):
            raise socket.gaierror(socket.EAI_NONAME, f"no Service is called {name}")
        return host

    def _route(self, host: str, port: int, kind: int) -> tuple[str, int]:
        if not host.startswith("127."):
            # Dask learns its own address by pointing a datagram socket at a public one.
            return (self._pod_ip if self._pod_ip and kind == socket.SOCK_DGRAM else host), port
        if backends := self._read("routes").get(f"{host}:{port}"):
            host, port = backends[random.SystemRandom().randrange(len(backends))]
        return host, port

    def _read(self, table: str) -> dict[str, Any]:
        with open(self._records) as file:
            return dict(json.load(file)[table])


if __name__ == "sitecustomize" and "SANDBOX_NETWORK" in os.environ:
    sys.modules["uvloop"] = None  # type: ignore[assignment]  # Its sockets and lookups would pass us by.
    for patch in Network(**json.loads(os.environ["SANDBOX_NETWORK"])).patches():
        setattr(*patch)
