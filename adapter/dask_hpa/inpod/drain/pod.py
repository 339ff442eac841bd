"""Which processes and sockets are this pod's."""

import ipaddress
import json
import os
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from dask_hpa.inpod.drain.processes import Process, acting_as, read_process, read_status

POD_ENV = ("DASK_HPA_POD_NAME", "DASK_HPA_POD_IP")
OWN_TABLE_ENV = "DASK_HPA_DRAIN_OWN_TABLE"  # Found out before the hook became the worker's user.
ADDRESS = re.compile(r"(?:\w+://)?[\w.:\[\]-]+:\d+(?:/\S*)?")
FLAG_WITH_ADDRESS = re.compile(r"--(?:[\w-]+-address|[\w-]+-port|host|name|preload(?:-nanny)?)")


class Listener(NamedTuple):
    pid: int
    host: str
    port: int

    def address(self, scheme: str) -> str:
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return f"{scheme}://[{host}]:{self.port}" if ":" in host else f"{scheme}://{host}:{self.port}"


def split_address(address: str) -> tuple[str, str, int]:
    scheme, _, location = address.rpartition("://")
    host, _, port = location.partition("/")[0].rpartition(":")
    return scheme or "tcp", host.strip("[]"), int(port) if port.isdigit() else 0


def pod_variables(env: Mapping[str, str] = os.environ) -> dict[str, str]:
    return {name: env.get(name, "") for name in POD_ENV}


def owns_process_table(as_owner: bool) -> bool:
    if OWN_TABLE_ENV in os.environ:
        return True
    first = read_process(Path("/proc/1"), 0, as_owner)
    return bool(first.titled_address) or pod_variables(first.env) == pod_variables()


class Pod:
    """This pod's processes and sockets at one moment. Other pods' processes may be visible too.

    With `as_owners`, a process that is closed to the hook is read as its own user.
    """

    def __init__(self, as_owners: bool = False) -> None:
        uptime = float(Path("/proc/uptime").read_text().split()[0])
        self.as_owners = as_owners
        self.processes: list[Process] = []
        self.foreign: set[int] = set()
        self.doubtful: list[Process] = []  # They name a worker, and may be this pod's.
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(OSError, IndexError):  # It has ended.
                if int(folder.name) != os.getpid():
                    self._sort(read_process(folder, uptime, as_owners))
        self.processes.sort(key=lambda p: (-p.age, p.pid))
        commands = {p.pid: p for p in self.processes if p.is_python and p.names_worker}
        self.launchers = [p for p in commands.values() if p.parent not in commands]
        self.launcher = self.launchers[0] if self.launchers else None
        self.read_sockets()

    def _sort(self, process: Process) -> None:
        if process.closed:
            # A process in a nested PID namespace is another container's.
            if process.names_worker and read_status(process.pid, "NSpid")[1:] == []:
                self.doubtful.append(process)
        elif pod_variables(process.env) == pod_variables():
            self.processes.append(process)
        elif process.is_worker and POD_ENV[0] not in process.env and self._in_own_container(process):
            (self.processes if process.titled_address else self.doubtful).append(process)
        elif process.names_worker:
            self.foreign.add(process.pid)

    def _in_own_container(self, process: Process) -> bool:
        """Without the variables, a process counts only where the whole process table is this container's."""
        if not owns_process_table(self.as_owners):
            return False
        ours = os.readlink("/proc/self/ns/mnt")
        with acting_as(process.user):
            return os.readlink(f"/proc/{process.pid}/ns/mnt") == ours

    def read_sockets(self) -> None:
        self.listeners: dict[int, Listener] = {}
        self.remote_ports: set[int] = set()
        owners: dict[str, int] = {}
        for process in self.processes:
            with suppress(OSError), acting_as(process.user):
                for descriptor in os.listdir(f"/proc/{process.pid}/fd"):
                    with suppress(OSError):
                        owners.setdefault(os.readlink(f"/proc/{process.pid}/fd/{descriptor}"), process.pid)
        for table in ("tcp", "tcp6"):
            with suppress(FileNotFoundError):
                for row in Path("/proc/self/net", table).read_text().splitlines()[1:]:
                    _, local, remote, state, *rest = row.split()
                    pid = owners.get(f"socket:[{rest[5]}]")
                    if pid and state == "0A":
                        words = re.findall(".{8}", local[:-5])
                        host = ipaddress.ip_address(
                            b"".join(int(w, 16).to_bytes(4, sys.byteorder) for w in words)
                        )
                        port = int(local[-4:], 16)
                        self.listeners.setdefault(port, Listener(pid, str(host), port))
                    elif pid and state == "01":
                        self.remote_ports.add(int(remote[-4:], 16))

    def listener_at(self, address: str) -> Listener | None:
        """The pod's socket that this address names beyond doubt, even among pods that share an IP."""
        _, host, port = split_address(address)
        listener = self.listeners.get(port)
        if listener is None or not any(p.pid == listener.pid and POD_ENV[0] in p.env for p in self.processes):
            return None
        reachable = os.environ.get(POD_ENV[1], "") if listener.host in ("0.0.0.0", "::") else listener.host
        return listener if host == reachable else None

    def expected_workers(self, nannies: dict[int, int]) -> int:
        """`nannies` has their number by the pid of their command. Any other command runs one worker."""
        return sum(nannies.get(launcher.pid, 1) for launcher in self.launchers)

    def may_gain_worker(self, startup: float) -> bool:
        """Whether a worker command, a wrapper around one or a nanny's child is too young to give up on."""
        launchers = {p.pid for p in self.launchers}
        return any(p.age < startup and (p.names_worker or p.parent in launchers) for p in self.processes)

    def interpreters(self) -> list[Process]:
        """The worker commands, or else the Python processes that listen, as a user's own script would."""
        serving = {listener.pid for listener in self.listeners.values()}
        return self.launchers or [p for p in self.processes if p.is_python and p.pid in serving]


def find_scheduler(launcher: Process | None) -> str | None:
    """Follow the worker's own order: the scheduler file, the argument, the configuration."""
    if launcher:
        path = launcher.option("--scheduler-file")
        if path:
            with suppress(OSError, ValueError, KeyError):
                return str(json.loads(Path(path).read_text())["address"])
            return None
        for before, word in zip(launcher.argv, launcher.argv[1:]):
            if ADDRESS.fullmatch(word) and not FLAG_WITH_ADDRESS.fullmatch(before):
                return word
    if address := os.environ.get("DASK_SCHEDULER_ADDRESS"):  # It outranks the files, and needs no import.
        return address
    import dask.config

    return dask.config.get("scheduler-address", None) or None
