"""A worker pod's preStop hook: the pod's Dask workers leave, and no task reruns and no result is lost.

This file runs alone in the user's image, so it holds four parts: finding the pod's processes, the code
sent into workers, draining one worker, and draining the pod. `distributed` is imported late, because
the hook may first have to switch to the worker's interpreter.
"""

from __future__ import annotations

import argparse
import asyncio
import inspect
import ipaddress
import json
import logging
import math
import os
import pickle
import re
import shutil
import signal
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, TextIO

SCRIPT = os.path.abspath(__file__)
POD_ENV = ("DASK_HPA_POD_NAME", "DASK_HPA_POD_IP")
BEGAN_ENV = "DASK_HPA_DRAIN_BEGAN"  # Carries the start time across a switch of interpreter.
# These carry what the hook can no longer open once it has become the worker's user.
LOG_ENV = "DASK_HPA_DRAIN_LOG"
OWN_TABLE_ENV = "DASK_HPA_DRAIN_OWN_TABLE"
FOREIGN_ENV = "DASK_HPA_DRAIN_FOREIGN"
WORKER_COMMAND = re.compile(r"\bdask[ _-](?:cuda[ _-]|gateway-)?worker\b|\bdask_cuda\.cli\b|\bdask[ _]spec\b")
WORKER_TITLE = re.compile(r"dask[ -]worker \[(\w+://\S+)\]")
ADDRESS = re.compile(r"(?:\w+://)?[\w.:\[\]-]+:\d+(?:/\S*)?")
FLAG_WITH_ADDRESS = re.compile(r"--(?:[\w-]+-address|[\w-]+-port|host|name|preload(?:-nanny)?)")
TLS_FLAGS = {"--tls-ca-file": "tls_ca_file", "--tls-cert": "tls_worker_cert", "--tls-key": "tls_worker_key"}
QUICK_POLL, SLOW_POLL = 0.05, 0.5
SILENCE = 1.0  # A worker that is mute for this long is shut off from the scheduler's side.

log = logging.getLogger("dask-hpa.drain")


# The pod's processes


class User(NamedTuple):
    uid: int
    gid: int
    groups: tuple[int, ...]


@contextmanager
def acting_as(user: User | None) -> Iterator[None]:
    """A container's root lacks SYS_PTRACE, so only a process's own user can look into it."""
    if user is None:
        yield
        return
    uid, gid = os.geteuid(), os.getegid()
    try:
        os.setegid(user.gid)
        os.seteuid(user.uid)
        yield
    finally:
        os.seteuid(uid)
        os.setegid(gid)


class Process(NamedTuple):
    pid: int
    parent: int
    age: float
    argv: list[str]
    env: dict[str, str]
    user: User | None = None  # Set if the hook, as it is, was refused the environment.
    closed: bool = False  # The environment could not be read at all.

    @property
    def is_python(self) -> bool:
        return os.path.basename(self.argv[0]).startswith(("python", "pypy"))

    @property
    def names_worker(self) -> bool:
        return bool(WORKER_COMMAND.search(" ".join(self.argv)))

    @property
    def titled_address(self) -> str | None:
        """With setproctitle installed, Dask overwrites the arguments and the environment with this."""
        title = WORKER_TITLE.match(" ".join(self.argv))
        return title[1] if title else None

    @property
    def is_worker(self) -> bool:
        return bool(self.titled_address) or (self.is_python and self.names_worker)

    def option(self, flag: str) -> str | None:
        for word, following in zip(self.argv, [*self.argv[1:], None]):
            if word == flag:
                return following
            if word.startswith(flag + "="):
                return word.partition("=")[2]
        return None


class Listener(NamedTuple):
    pid: int
    host: str
    port: int

    @property
    def reachable_host(self) -> str:
        """With the port, this names the socket beyond doubt, even among pods that share an IP."""
        return os.environ.get(POD_ENV[1], "") if self.host in ("0.0.0.0", "::") else self.host

    def address(self, scheme: str) -> str:
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return f"{scheme}://[{host}]:{self.port}" if ":" in host else f"{scheme}://{host}:{self.port}"


def split_address(address: str) -> tuple[str, str, int]:
    scheme, _, location = address.rpartition("://")
    host, _, port = location.partition("/")[0].rpartition(":")
    return scheme or "tcp", host.strip("[]"), int(port) if port.isdigit() else 0


def read_words(file: Path) -> list[str]:
    return os.fsdecode(file.read_bytes()).rstrip("\0").split("\0")


def read_status(pid: int | str, field: str) -> list[int]:
    line = re.search(rf"^{field}:(.*)", os.fsdecode(Path(f"/proc/{pid}/status").read_bytes()), re.MULTILINE)
    return [int(word) for word in line[1].split()] if line else []


def read_process(folder: Path, uptime: float, as_owner: bool) -> Process:
    pid, user, env = int(folder.name), None, None
    try:
        env = read_words(folder / "environ")
    except PermissionError:
        user = User(read_status(pid, "Uid")[1], read_status(pid, "Gid")[1], tuple(read_status(pid, "Groups")))
        if as_owner:
            with suppress(PermissionError), acting_as(user):
                env = read_words(folder / "environ")
    stat = (folder / "stat").read_bytes().rpartition(b")")[2].split()
    age = uptime - int(stat[19]) / os.sysconf("SC_CLK_TCK")
    variables = {k: v for k, _, v in (item.partition("=") for item in env or ()) if k and v}
    return Process(pid, int(stat[1]), age, read_words(folder / "cmdline"), variables, user, env is None)


def pod_identity() -> list[str]:
    return [os.environ.get(name, "") for name in POD_ENV]


def owns_process_table(as_owner: bool) -> bool:
    if OWN_TABLE_ENV in os.environ:
        return True
    first = read_process(Path("/proc/1"), 0, as_owner)
    return bool(first.titled_address) or [first.env.get(name, "") for name in POD_ENV] == pod_identity()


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
        self.listeners: dict[int, Listener] = {}
        self.remote_ports: set[int] = set()
        self._read_sockets()

    def _sort(self, process: Process) -> None:
        if process.closed:
            # A process in a nested PID namespace is another container's.
            if process.names_worker and read_status(process.pid, "NSpid")[1:] == []:
                self.doubtful.append(process)
        elif [process.env.get(name, "") for name in POD_ENV] == pod_identity():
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

    def _read_sockets(self) -> None:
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

    def may_gain_worker(self, startup: float) -> bool:
        """Whether a worker command, a wrapper around one or a nanny's child is too young to give up on."""
        launchers = {p.pid for p in self.launchers}
        young = any(p.age < startup and (p.names_worker or p.parent in launchers) for p in self.processes)
        # A wrapper is closed to everyone between its change of user and its exec.
        changing = any(p.age < startup and not p.is_worker for p in self.doubtful)
        return young or changing or self._outlives_sigterm()

    def _outlives_sigterm(self) -> bool:
        """A container's first process ignores SIGTERM unless it has a handler, so waiting is free."""
        if not any(p.pid == 1 and p.names_worker for p in self.processes):
            return False
        caught = re.search(r"SigCgt:\s*(\w+)", Path("/proc/1/status").read_text())
        return bool(caught and not int(caught[1], 16) >> (signal.SIGTERM - 1) & 1)


def find_scheduler(launcher: Process | None) -> str | None:
    """Follow the worker's own order: the scheduler file, the argument, the configuration."""
    import dask.config

    if launcher:
        path = launcher.option("--scheduler-file")
        if path:
            with suppress(OSError, ValueError, KeyError):
                return str(json.loads(Path(path).read_text())["address"])
            return None
        for before, word in zip(launcher.argv, launcher.argv[1:]):
            if ADDRESS.fullmatch(word) and not FLAG_WITH_ADDRESS.fullmatch(before):
                return word
    return dask.config.get("scheduler-address", None) or None


def become_workers_user(pod: Pod) -> bool:
    """For good, since the hook goes on to run that user's interpreter with that user's environment."""
    serving = {listener.pid for listener in pod.listeners.values()}
    workers = [p for p in pod.processes if p.is_worker]
    wrappers = {p.parent for p in workers}
    candidates = workers or [p for p in pod.processes if p.is_python and p.pid in serving]
    candidates.sort(key=lambda p: (p.pid not in serving, p.pid in wrappers))
    user = candidates[0].user if candidates else None
    if user:
        if owns_process_table(as_owner=True):
            os.environ[OWN_TABLE_ENV] = "1"
        os.environ[FOREIGN_ENV] = " ".join(map(str, pod.foreign))
        log.info("continuing as user %d, who runs the worker", user.uid)
        with suppress(PermissionError):  # A user namespace may forbid it.
            os.setgroups(user.groups)
        os.setgid(user.gid)
        os.setuid(user.uid)
    return user is not None


def reaches_every_worker() -> bool:
    """Logs each worker that the hook can't drain, which must not pass for a pod without workers."""
    pod = Pod(as_owners=True)
    suspects = [p for p in pod.doubtful if str(p.pid) not in os.environ.get(FOREIGN_ENV, "").split()]
    workers = [p for p in (*pod.processes, *suspects) if p.is_worker]
    wrappers = {p.parent for p in workers}
    missed = [p for p in workers if (p.user or p in suspects) and p.pid not in wrappers]
    for process in missed:
        if process.user and (process.closed or process not in suspects):
            cause = (
                f"it runs as user {process.user.uid} and is closed to the hook, which is user {os.getuid()}; "
                "set the container's runAsUser and runAsGroup instead of changing user in the entrypoint"
            )
        else:
            cause = f"it lacks {' and '.join(POD_ENV)}; have the entrypoint pass them on (`su -` does not)"
        log.error("cannot drain process %d, a Dask worker: %s", process.pid, cause)
    return not missed


def start_again(python: str, began: float) -> None:
    os.execve(python, [python, SCRIPT, *sys.argv[1:]], {**os.environ, BEGAN_ENV: repr(began)})


def adopt_surroundings(worker: Process, began: float) -> None:
    """A hook skips the image's entrypoint, which may have chosen an interpreter and set Dask's options."""
    search_path = os.environ.get("PYTHONPATH")
    os.environ.update(worker.env)
    with suppress(OSError):
        os.chdir(f"/proc/{worker.pid}/cwd")
    python = shutil.which(worker.argv[0])
    same = python == sys.executable and search_path == os.environ.get("PYTHONPATH")
    if python and not same and BEGAN_ENV not in os.environ:
        start_again(python, began)


# Code that runs in the worker, its nanny and the scheduler


def take_hold(dask_worker: Any, variables: dict[str, str]) -> dict[str, Any] | None:
    """Say who this worker is and, if it is the pod's, give it a handler. `run` would log every poll."""
    from distributed.core import Status
    from distributed.worker_state_machine import FreeKeysEvent

    worker = dask_worker
    if not hasattr(worker, "batched_stream") or any(os.environ.get(k, "") != v for k, v in variables.items()):
        return None

    def steer(keep_working: bool, mind_shuffles: bool = True) -> dict[str, Any]:
        plugin = worker.extensions.get("shuffle") or worker.plugins.get("shuffle")
        runs = getattr(getattr(plugin, "shuffle_runs", None), "_active_runs", None)
        shuffling = mind_shuffles and bool(runs or getattr(plugin, "shuffles", None))
        if shuffling or keep_working:
            # A shuffle's last tasks are pinned to this worker and stall unless it is running.
            if worker.status == Status.closing_gracefully:
                worker.status = Status.running
        elif worker.status in (Status.running, Status.paused, Status.closing_gracefully):
            if worker.status != Status.closing_gracefully:
                worker.status = Status.closing_gracefully
            states = ("waiting", "ready", "constrained")
            unstarted = [key for key, task in worker.state.tasks.items() if task.state in states]
            if unstarted:
                # Forget them in the same turn of the event loop, so that none can start here as well.
                stimulus = f"dask-hpa-drain-{time.time()}"
                worker.handle_stimulus(FreeKeysEvent(keys=unstarted, stimulus_id=stimulus))
                for key in unstarted:
                    worker.batched_send({"op": "reschedule", "key": key, "stimulus_id": stimulus})
        return {"shuffling": shuffling, "actors": list(worker.state.actors)}

    worker.handlers["dask_hpa_steer"] = steer
    return {"name": str(worker.name), "scheduler": worker.scheduler.address, "nanny": worker.nanny}


def allow_restarts(allowed: bool) -> int:
    """Runs in a nanny's process, which holds all nannies of one command. Returns how many there are."""
    from distributed import Nanny
    from distributed.core import Status

    before, after = Status.running, Status.closing_gracefully
    if allowed:
        before, after = after, before
    for nanny in Nanny._instances:
        if nanny.status == before:
            nanny.status = after
    return sum(n.status not in (Status.closing, Status.closed, Status.failed) for n in Nanny._instances)


class IsInShuffle:
    """Unpickles as a function. It travels as source, since the scheduler may run another Python."""

    SOURCE = """lambda address, dask_scheduler: any(
        address in shuffle.participating_workers
        for plugin in [dask_scheduler.extensions.get("shuffle")]
        for name in ("active_shuffles", "states")
        for shuffle in getattr(plugin, name, {}).values())"""

    def __reduce__(self) -> tuple[Any, ...]:
        return eval, (self.SOURCE, {})


async def run_remotely(call: Callable[..., Awaitable[Any]], function: object, **kwargs: object) -> Any:
    import cloudpickle

    reply = await call(
        function=cloudpickle.dumps(function, protocol=4), kwargs=pickle.dumps(kwargs, protocol=4)
    )
    if reply["status"] != "OK":
        raise RuntimeError(reply.get("exception_text"))
    return reply["result"]


# One worker


class Worker:
    """Two loops, so that neither a mute worker nor a slow scheduler holds up the other's work."""

    def __init__(self, drain: Drain, listener: Listener, scheme: str, address: str | None) -> None:
        self.drain, self.listener = drain, listener
        self.rpc = drain.connect(listener.address(scheme))
        self.address = address  # As the scheduler knows it. Set only when certain.
        self.name: str | None = None
        self.nanny_address: str | None = None
        self.nanny: Any = None  # Set once it has been told not to restart the worker.
        self.answered = time.monotonic()
        self.settled = False  # It is steered, and no nanny will replace it.
        self.in_shuffle = False  # The scheduler's word, which comes before the worker gets its first shard.
        self.report: dict[str, Any] = {"shuffling": False, "actors": []}
        self.waiting_for = "an answer"
        self.stranded_since: float | None = None
        self.cut_short = False
        self.being_removed = False  # Its socket may close before the scheduler's reply arrives.
        self.steering = asyncio.ensure_future(drain.persist(self.steer))
        self.task = asyncio.ensure_future(self.leave())

    def stop(self) -> None:
        self.steering.cancel()
        self.task.cancel()

    async def steer(self) -> None:
        facts = await run_remotely(self.rpc.run, take_hold, variables=dict(zip(POD_ENV, pod_identity())))
        if facts is None:
            self.address = None
            self.task.cancel()
            return
        self.name, self.nanny_address = facts["name"], facts["nanny"]
        self.drain.use_scheduler(facts["scheduler"])
        while True:
            in_time = time.monotonic() < self.drain.cutoff
            self.report = await self.rpc.dask_hpa_steer(
                keep_working=self.in_shuffle and in_time, mind_shuffles=in_time
            )
            self.answered = time.monotonic()
            await self.forbid_restarts()
            self.settled = True
            await asyncio.sleep(self.drain.poll_period() / 2)

    async def forbid_restarts(self) -> None:
        """A nanny replaces a worker that crashes, and one that hears of its removal by heartbeat."""
        scheme, _, port = split_address(self.nanny_address or "")
        listener = self.drain.pod.listeners.get(port)
        if listener and self.nanny is None:
            nanny = self.drain.connect(listener.address(scheme))
            count = await asyncio.wait_for(run_remotely(nanny.run, allow_restarts, allowed=False), 10)
            self.drain.nannies[listener.pid] = max(count, self.drain.nannies.get(listener.pid, 1))
            self.nanny = nanny

    async def resume(self) -> None:
        self.stop()
        if self.name is not None:
            await self.rpc.dask_hpa_steer(keep_working=True)
        if self.nanny:
            await run_remotely(self.nanny.run, allow_restarts, allowed=True)

    async def leave(self) -> None:
        try:
            with suppress(asyncio.TimeoutError):
                patience = self.drain.cutoff - time.monotonic()
                if await asyncio.wait_for(self.drain.persist(self.leave_when_ready), patience):
                    return
            self.cut_short = True
            log.warning("%s: out of time while waiting for %s", self.address or self.name, self.waiting_for)
            if await self.identify():
                await self.leave_now()
        finally:
            self.steering.cancel()

    async def identify(self) -> bool:
        """Returns whether the scheduler lists this worker."""
        while self.address is None and self.name is None:
            await asyncio.sleep(QUICK_POLL)
        if self.address is None:
            # Names are unique at a scheduler, and a worker answers only after it has joined.
            listed = (await self.drain.scheduler.identity())["workers"]
            self.address = next((a for a, w in listed.items() if str(w["name"]) == self.name), None)
        return self.address is not None

    async def leave_when_ready(self) -> bool:
        if not await self.identify():
            return True
        while True:
            began = time.monotonic()
            obstacle = await self.advance()
            if obstacle is None:
                return True
            if obstacle:
                self.wait_for(obstacle)
            if self.stranded_since and began - self.stranded_since > self.drain.options.recipient_wait:
                return False
            # Ask a struggling scheduler less often.
            await asyncio.sleep(max(self.drain.poll_period(), min(time.monotonic() - began, 1)))

    def wait_for(self, obstacle: str) -> None:
        if obstacle != self.waiting_for:
            self.waiting_for = obstacle
            log.info("%s: waiting for %s", self.address, obstacle)

    async def advance(self) -> str | None:
        """Take the next step. Returns what is in the way ("" if not worth a log line), or None if done."""
        scheduler, me = self.drain.scheduler, [self.address]
        stranded_since, self.stranded_since = self.stranded_since, None
        if not await scheduler.ncores(workers=me):
            log.info("%s: the scheduler no longer lists it", self.address)
            return None
        if self.report["shuffling"] or (self.in_shuffle and await self.ask_about_shuffle()):
            return "a shuffle"
        running = await scheduler.ncores_running()
        mute = time.monotonic() - self.answered > SILENCE
        if self.address in running:
            if mute and not await self.ask_about_shuffle():
                await self.retire(remove=False)
            return ""

        # The order matters: a task that ends after this question would add a key.
        busy = any((await scheduler.processing(workers=me)).values())
        exposed = await self.exposed_keys(anyone_running=bool(running))
        if exposed and running:
            self.wait_for("its data to be copied")
            if self.report["actors"]:  # Retirement copies nothing from a worker that has an actor.
                await scheduler.replicate(keys=exposed[:100], n=1, delete=False)
            else:
                await self.retire(remove=False)
            return ""
        if busy:
            return "running tasks"
        if self.report["actors"]:
            return "actors to be released"
        if exposed:
            self.stranded_since = stranded_since or time.monotonic()
            return "another worker to take its data"
        if not (self.settled or mute):
            return ""
        with suppress(Exception):  # A mute worker's nanny has not been told yet, and may be mute too.
            await self.forbid_restarts()
        if await self.ask_about_shuffle():
            return ""
        return None if await self.retire(remove=True) else ""

    async def exposed_keys(self, anyone_running: bool) -> list[Any]:
        """Keys with no copy on a running worker. Dask itself would count a copy on another leaver."""
        scheduler, actors = self.drain.scheduler, set(self.report["actors"])
        held = await scheduler.has_what(workers=[self.address])
        keys = [key for keys in held.values() for key in keys if key not in actors]
        if not keys or not anyone_running:
            return keys
        holders = await scheduler.who_has(keys=keys)
        # Asked last: a holder that starts to leave after this will find the key among its own.
        running = set(await scheduler.ncores_running()) - {self.address}
        return [key for key, where in holders.items() if where and running.isdisjoint(where)]

    async def ask_about_shuffle(self) -> bool:
        try:
            call = self.drain.scheduler.run_function
            self.in_shuffle = await run_remotely(call, IsInShuffle(), address=self.address)
        except (ValueError, RuntimeError):  # The scheduler runs no functions; the worker's word must do.
            self.in_shuffle = False
        return self.in_shuffle

    async def retire(self, remove: bool) -> bool:
        self.being_removed = remove
        try:
            call = self.drain.scheduler.retire_workers
            reply = await call(workers=[self.address], remove=remove, close_workers=remove)
        finally:
            self.being_removed = False
        if remove and reply:
            log.info("%s: retired", self.address)
        return bool(reply)

    async def leave_now(self) -> None:
        """Save what data can be saved. SIGTERM would also count against every task of this worker."""
        from distributed import Scheduler

        async def save_and_retire() -> bool:
            exposed = await self.exposed_keys(anyone_running=True)
            others = [a for a in await self.drain.scheduler.ncores_running() if a != self.address]
            if exposed and others:
                await self.drain.scheduler.replicate(keys=exposed, n=1, workers=others, delete=False)
            return await self.retire(remove=True)

        with suppress(asyncio.TimeoutError):
            patience = (self.drain.deadline - time.monotonic()) * 0.7
            if await asyncio.wait_for(self.drain.persist(save_and_retire), patience):
                return
        planned = (
            "expected" if "expected" in inspect.signature(Scheduler.remove_worker).parameters else "safe"
        )
        log.warning("%s: leaving anyway; actors and data that no other worker took are lost", self.address)
        unregister = self.drain.scheduler.unregister
        await unregister(address=self.address, stimulus_id="dask-hpa-drain", **{planned: True})


# The pod


class Drain:
    def __init__(self, options: argparse.Namespace, pod: Pod, began: float) -> None:
        from distributed.security import Security

        self.options, self.pod, self.began = options, pod, began
        self.deadline = began + options.grace
        usual_reserve = min(max(options.grace / 6, 4), 15, options.grace / 2)
        self.cutoff = self.deadline - (usual_reserve if options.reserve is None else options.reserve)
        files = {
            field: getattr(options, field) or (pod.launcher and pod.launcher.option(flag))
            for flag, field in TLS_FLAGS.items()
        }
        self.security = Security(**{k: v for k, v in files.items() if v}).get_connection_args("worker")
        self.scheduler: Any = None
        self.workers: dict[Listener, Worker] = {}
        self.nannies: dict[int, int] = {}  # By the pid of their command.
        self.searched = False
        self.said: set[str] = set()

    def connect(self, address: str) -> Any:
        from distributed.core import rpc

        return rpc(address, connection_args=self.security, timeout=self.options.grace)

    def use_scheduler(self, address: str | None) -> None:
        if address and self.scheduler is None:
            self.scheduler = self.connect(address)

    def say_once(self, topic: str, message: str) -> None:
        if topic not in self.said:
            self.said.add(topic)
            log.info("%s", message)

    def poll_period(self) -> float:
        return QUICK_POLL if time.monotonic() - self.began < 3 else SLOW_POLL

    async def persist(self, attempt: Callable[[], Awaitable[Any]]) -> Any:
        """Try until it works. Only `run` decides that a peer is gone, and from sockets, never from errors."""
        while True:
            try:
                return await attempt()
            except Exception as error:
                self.say_once(type(error).__name__, f"trying again after {error!r}")
                await asyncio.sleep(SLOW_POLL)

    def adopt(self, listener: Listener | None, scheme: str, address: str | None = None) -> None:
        if listener and listener not in self.workers:
            self.workers[listener] = Worker(self, listener, scheme, address)

    def adopt_titled(self) -> None:
        for process in self.pod.processes:
            if process.titled_address:
                scheme, _, port = split_address(process.titled_address)
                self.adopt(self.pod.listeners.get(port), scheme)

    def adopt_listed(self, listed: dict[str, Any]) -> None:
        """Only sockets of our own processes are dialled, and only those that look like a listed worker's."""
        listeners = self.pod.listeners
        verified = {p.pid for p in self.pod.processes if POD_ENV[0] in p.env}
        # Behind a Service, the scheduler may know a worker by another port than the one it listens on.
        declared = [split_address(p.option("--listen-address") or "")[2] for p in self.pod.launchers]
        likely = []
        for address, info in listed.items():
            scheme, host, port = split_address(address)
            listener = listeners.get(port)
            if listener and listener.pid in verified and host == listener.reachable_host:
                self.adopt(listener, scheme, address)
                self.workers[listener].nanny_address = info["nanny"]
            elif all(service in listeners for service in info["services"].values()):
                likely += [(listeners.get(candidate), scheme) for candidate in (port, *declared)]
        for listener, scheme in likely:
            self.adopt(listener, scheme)

    def expects_more(self) -> bool:
        """Whether a worker may be about to join, and would take tasks as soon as the hook had ended."""
        found = sum(w.settled or (w.address is not None and w.task.done()) for w in self.workers.values())
        expected = sum(self.nannies.get(p.pid, 1) for p in self.pod.launchers)
        return found < max(expected, 1) and self.pod.may_gain_worker(self.options.startup)

    async def search(self) -> None:
        """Keep looking for workers while the pod's sockets change or one is still to come."""
        seen = None
        while True:
            began, listeners = time.monotonic(), self.pod.listeners
            if self.scheduler is not None and listeners and (listeners != seen or self.expects_more()):
                self.adopt_listed((await self.scheduler.identity())["workers"])
                seen = listeners
            self.searched = True
            await asyncio.sleep(max(2 * QUICK_POLL, min(4 * (time.monotonic() - began), 1)))

    async def watch_scheduler(self) -> None:
        """Returns when it is gone: no worker is connected to it, and its port takes no connection."""
        while True:
            if self.scheduler is not None:
                _, host, port = split_address(self.scheduler.address)
                if port not in self.pod.remote_ports and not any(w.settled for w in self.workers.values()):
                    try:
                        (await asyncio.wait_for(asyncio.open_connection(host, port), 5))[1].close()
                    except (OSError, asyncio.TimeoutError):
                        return
            await asyncio.sleep(1)

    def unfinished(self) -> list[Worker]:
        known = {w.listener.pid for w in self.workers.values() if w.name is not None}
        for worker in self.workers.values():
            closed = self.pod.listeners.get(worker.listener.port) != worker.listener
            mistaken = worker.name is None and worker.address is None and worker.listener.pid in known
            if (closed and not worker.being_removed) or mistaken:
                worker.stop()
        return [w for w in self.workers.values() if not w.task.done()]

    async def run(self) -> bool:
        """Returns whether the pod's workers left with nothing cut short."""
        searching = asyncio.ensure_future(self.persist(self.search))
        scheduler_gone = asyncio.ensure_future(self.watch_scheduler())
        interrupted = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGINT, interrupted.set)
        while time.monotonic() < self.deadline:
            if self.scheduler is None:
                self.use_scheduler(self.options.scheduler or find_scheduler(self.pod.launcher))
            self.adopt_titled()
            waiting = self.unfinished()
            if interrupted.is_set():
                searching.cancel()
                await asyncio.wait_for(
                    asyncio.gather(*(w.resume() for w in waiting), return_exceptions=True), 10
                )
                log.warning("interrupted; workers that had not left are back in service")
                return False
            if scheduler_gone.done():
                log.info("the scheduler is gone")
                return True
            if not waiting and (self.searched or not self.pod.listeners) and not self.expects_more():
                return self.conclude()
            if not waiting and self.searched:
                self.say_once("starting", "waiting for a worker that is still starting")
            await asyncio.wait(
                [scheduler_gone, *(w.task for w in waiting)],
                timeout=self.poll_period() if waiting else 2 * QUICK_POLL,
                return_when=asyncio.FIRST_COMPLETED,
            )
            self.pod = Pod()
        log.warning("the grace period is over")
        return False

    def conclude(self) -> bool:
        if self.scheduler is None and self.pod.listeners:
            log.error("cannot tell the scheduler's address from the pod's processes; pass --scheduler")
            return False
        if not any(w.address for w in self.workers.values()):
            log.info("no worker of this pod is connected to the scheduler")
        return not any(w.cut_short for w in self.workers.values())


def seconds(text: str) -> float:
    value = float(text)
    if not 0 <= value < math.inf:
        raise ValueError(text)
    return value


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Drain this pod's Dask workers. Meant as its preStop hook.")
    add = parser.add_argument
    add("--grace", type=seconds, default=600, help="the pod's terminationGracePeriodSeconds (default: 600)")
    add(
        "--recipient-wait",
        type=seconds,
        default=600,
        help="wait for a worker to take the data (default: 600)",
    )
    add("--reserve", type=seconds, help="time kept for the last copy (default: grace / 6, from 4 to 15)")
    add("--startup", type=seconds, default=60, help="age up to which a worker may still join (default: 60)")
    add("--scheduler", help="the scheduler's address (default: the worker's)")
    for flag, field in TLS_FLAGS.items():
        add(flag, dest=field, metavar="PATH", help="as for `dask worker` (default: the worker's)")
    options = parser.parse_args()
    if not os.environ.get(POD_ENV[0]):
        parser.error(f"{POD_ENV[0]} is not set; give the container it and {POD_ENV[1]} by the downward API")
    return options


def log_to(stream: TextIO) -> None:
    handler = logging.StreamHandler(stream)
    handler.setFormatter(logging.Formatter("%(asctime)s - %(name)s - %(levelname)s - %(message)s"))
    log.addHandler(handler)


def open_log(process: Process) -> int:
    """Only the process's user can follow the link, but the pipe behind it may be root's alone."""
    with acting_as(process.user):
        link = os.open(f"/proc/{process.pid}/fd/2", os.O_PATH)
    return os.open(f"/proc/self/fd/{link}", os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK | os.O_NOCTTY)


def start_logging(pod: Pod) -> None:
    """Write to the worker's stderr too, which `kubectl logs` shows. Kubernetes keeps ours only if we fail."""
    log.setLevel(logging.INFO)
    log.propagate = logging.raiseExceptions = False
    log_to(sys.stderr)
    for process in (pod.launchers or pod.processes)[:1]:
        with suppress(OSError):
            shared = int(os.environ.get(LOG_ENV) or open_log(process))
            os.set_inheritable(shared, True)
            os.environ[LOG_ENV] = str(shared)
            if not os.path.sameopenfile(shared, 2):
                log_to(os.fdopen(shared, "w"))


def wait_for_command(pod: Pod, startup: float, deadline: float) -> Pod:
    """Sit out an entrypoint that is still on its way to the worker command."""
    announced = False
    while not pod.launchers and not pod.listeners and pod.may_gain_worker(startup):
        if time.monotonic() > deadline:
            break
        if not announced:
            log.info("waiting for the entrypoint to start a worker")
            announced = True
        time.sleep(2 * QUICK_POLL)
        pod = Pod(as_owners=True)
    return pod


def main() -> int:
    options = parse_options()
    began = float(os.environ.get(BEGAN_ENV) or time.monotonic())
    pod = Pod(as_owners=True)
    start_logging(pod)
    changed_user = become_workers_user(wait_for_command(pod, options.startup, began + options.grace))
    pod = Pod()
    serving = {listener.pid for listener in pod.listeners.values()}
    for process in (pod.launchers or [p for p in pod.processes if p.is_python and p.pid in serving])[:1]:
        adopt_surroundings(process, began)
    if changed_user:  # Python chose its import path as root, without the user's own packages.
        with suppress(OSError):
            start_again(sys.executable, began)
    complete = reaches_every_worker()
    if not pod.launchers and not pod.listeners:
        if complete:
            log.info("no worker is running in this pod")
        return 0 if complete else 1
    log.info("draining pod %s within %g s", pod_identity()[0], options.grace)

    async def drain() -> bool:
        return await Drain(options, pod, began).run()

    try:
        clean = asyncio.new_event_loop().run_until_complete(drain())
    except Exception:
        log.exception("cannot drain")
        return 1
    log.info("ended after %.1f s", time.monotonic() - began)
    # A wrapper may have started another user's worker meanwhile.
    return 0 if clean and complete and reaches_every_worker() else 1


if __name__ == "__main__":
    os._exit(main())  # An orderly shutdown of Dask's connections would only keep the pod for longer.
