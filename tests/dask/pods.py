"""Real schedulers and workers as processes, dressed as pods, for the drain's tests."""

import ctypes
import itertools
import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

import pytest
from distributed import Client, Future

from tests.scripts import DRAIN

WORKER = [sys.executable, "-m", "distributed.cli.dask_worker"]
SMALL = ["--nthreads", "1", "--memory-limit", "0", "--no-dashboard"]
PATIENCE = 90
ALL_TESTS = os.environ.get("DASK_HPA_ALL_TESTS") == "1"

slow = pytest.mark.skipif(not ALL_TESTS, reason="it is slow; set DASK_HPA_ALL_TESTS=1")
serial = itertools.count()


def wait_until(condition, what=None):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what or condition}"
        time.sleep(0.05)
    return value


def results(futures):
    return [future.result(PATIENCE) for future in futures]


def made_on(pod, function, count=1):
    client = pod.cluster.client
    futures = client.map(function, range(count), workers=[pod.address], allow_other_workers=True, pure=False)
    wait_until(lambda: all(future.status == "finished" for future in futures), "the results")
    return futures


def holders(pod, futures):
    return set().union(*map(pod.cluster.holders, futures))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Child:
    """A process in a group of its own, with its output in a file."""

    def __init__(self, argv, env, log):
        self.log_path = log
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                argv, env=env, cwd=log.parent, stdout=output, stderr=output, start_new_session=True
            )

    @property
    def log(self):
        return self.log_path.read_text()

    @property
    def alive(self):
        return self.process.poll() is None

    def wait(self):
        return self.process.wait(PATIENCE)

    def says(self, text):
        wait_until(lambda: text in self.log or not self.alive, repr(text))
        assert text in self.log

    def signal(self, number):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def kill(self):
        if self.process.returncode is None:
            self.signal(signal.SIGKILL)
        self.process.wait()


class Pod(Child):
    def __init__(self, cluster, argv, env):
        self.cluster = cluster
        self.name = f"{env.get('GROUP', 'pod')}-{os.getpid()}-{next(serial)}"
        self.env = {**cluster.env, "DASK_HPA_POD_NAME": self.name, "DASK_HPA_POD_IP": "127.0.0.1", **env}
        argv = [word.replace("{pod}", self.name) for word in argv]
        super().__init__(argv, self.env, cluster.folder / f"{self.name}.log")

    def joined(self, count=1):
        """Wait for the pod's workers, and note their addresses. They are told apart by process group."""

        def addresses():
            assert self.alive, self.log
            running = [a for a, status in self.cluster.statuses().items() if status == "running"]
            new = [a for a in running if a not in self.cluster.groups]
            if new:
                self.cluster.groups.update(self.cluster.client.run(os.getpgrp, workers=new))
            found = [a for a in running if self.cluster.groups[a] == self.process.pid]
            return len(found) == count and found

        self.addresses = wait_until(addresses, f"{self.name} to join")
        self.address = self.addresses[0]
        return self

    def drain(self, *flags, grace=600, python=(sys.executable,)):
        log = self.cluster.folder / f"drain-{next(serial)}.log"
        hook = Child([*python, str(DRAIN), "--grace", str(grace), *flags], self.env, log)
        self.cluster.children.append(hook)
        return hook

    def stopped_taking_tasks(self):
        wait_until(lambda: all(self.cluster.statuses()[a] == "closing_gracefully" for a in self.addresses))


class Cluster:
    """A stock scheduler. Stealing is off, so that only the drain can move a task."""

    def __init__(self, folder, flags=(), env=None, security=None):
        self.folder, self.children, self.groups = folder, [], {}
        self.stayer = None  # A pod that outlasts each test.
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("DASK_")}
        self.env |= {"DASK_TEMPORARY_DIRECTORY": str(folder), "OMP_NUM_THREADS": "1"}
        self.env |= {"DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False"}
        self.file = folder / "scheduler.json"
        argv = [sys.executable, "-m", "distributed.cli.dask_scheduler", "--host", "127.0.0.1", "--port", "0"]
        argv += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", str(self.file)]
        env = {**self.env, "DASK_DISTRIBUTED__SCHEDULER__WORK_STEALING": "False", **(env or {})}
        self.scheduler = Child([*argv, *flags], env, folder / "scheduler.log")
        try:
            wait_until(lambda: self.file.exists() and self.file.read_text().endswith("}"), "the scheduler")
            self.address = json.loads(self.file.read_text())["address"]
            self.client = Client(self.address, security=security, set_as_default=False, timeout=PATIENCE)
        except BaseException:
            self.scheduler.kill()
            raise

    def start(self, argv, env=None):
        self.children.append(Pod(self, argv, env or {}))
        return self.children[-1]

    def pod(self, *flags, nanny=False, env=None):
        mode = "--nanny" if nanny else "--no-nanny"
        return self.start([*WORKER, self.address, *SMALL, "--host", "127.0.0.1", mode, *flags], env)

    def pods(self, count, *flags):
        return [pod.joined() for pod in [self.pod(*flags) for _ in range(count)]]

    def ask(self, question):
        return self.client.run_on_scheduler(lambda dask_scheduler: question(dask_scheduler))

    def statuses(self):
        return self.ask(lambda s: {address: ws.status.name for address, ws in s.workers.items()})

    def holders(self, future):
        key = future.key
        return self.ask(lambda s: {ws.address for ws in s.tasks[key].who_has or ()})

    def assigned(self, pod):
        address = pod.address
        return self.ask(lambda s: len(s.workers[address].processing))

    def suspicion(self):
        return self.ask(lambda s: sum(ts.suspicious for ts in s.tasks.values()))

    def shuffles(self):
        """The participants of each live shuffle, by the number of its run."""

        def read(scheduler):
            plugin = scheduler.extensions["shuffle"]
            live = plugin.active_shuffles if hasattr(plugin, "active_shuffles") else plugin.states
            return {shuffle.run_id: set(shuffle.participating_workers) for shuffle in live.values()}

        return self.ask(read)

    def scatter(self, value, *pods):
        workers = [pod.address for pod in pods]
        return self.client.scatter([value], workers=workers, broadcast=len(pods) > 1, hash=False)[0]

    def clear(self, keep=()):
        """Stop what a test started, and show its logs if the test failed."""
        for child in self.children:
            if child not in keep:
                child.kill()
                print(f"--- {child.log_path.name}\n{child.log[-4000:]}")
        self.children = list(keep)
        if self.scheduler.alive:
            self.scheduler.signal(signal.SIGCONT)
            self.client.cancel([Future(key, self.client) for key in list(self.client.futures)], force=True)
            wait_until(lambda: set(self.statuses()) == {pod.address for pod in keep}, "workers to go")
            self.groups = {a: group for a, group in self.groups.items() if a in {p.address for p in keep}}

    def close(self):
        with suppress(Exception):
            self.client.close(timeout=2)
        self.scheduler.kill()
        self.clear()


class Jobs:
    """Tasks that record each start in a file, and can be held until the test lets them go."""

    def __init__(self, cluster, folder):
        self.client, self.folder = cluster.client, folder
        self.record = folder / "starts"
        self.record.touch()

    def function(self):
        record, folder = str(self.record), str(self.folder)

        def job(name, held=False, seceded=False, gil=False):
            with open(record, "a") as starts:
                starts.write(f"{name}\n")
            if seceded:
                from distributed import secede

                secede()
            if gil:  # A call through PyDLL keeps the GIL.
                ctypes.PyDLL(None).system(f"until [ -e {folder}/go-{name} ]; do sleep 0.1; done".encode())
            while held and not os.path.exists(f"{folder}/go-{name}"):
                time.sleep(0.02)
            return name

        return job

    def submit(self, name, on=None, held=False, seceded=False, gil=False, **options):
        if on:
            options |= {"workers": [on], "allow_other_workers": True}
        return self.client.submit(
            self.function(), name, held, seceded, gil, key=f"{name}-{next(serial)}", **options
        )

    def close(self):
        for name in self.starts:
            self.release(name)

    def running(self, name, on=None, **options):
        future = self.submit(name, on, held=True, **options)
        wait_until(lambda: name in self.starts, f"{name} to start")
        return future

    def release(self, name):
        (self.folder / f"go-{name}").touch()

    @property
    def starts(self):
        return sorted(self.record.read_text().split())
