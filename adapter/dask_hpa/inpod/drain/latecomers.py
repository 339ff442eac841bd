"""After the hook has ended, keep workers from joining out of a pod that is about to be killed.

A start script may ignore SIGTERM and become a worker later, and a loop may start the worker again.
Nothing shows beforehand whether SIGTERM will end the container. So the hook does not wait: it leaves a
process behind, which ends with the container.
"""

import os
import signal
import sys
import time
from collections.abc import Collection

from dask_hpa.inpod.drain.interpreter import SCRIPT, SWITCHED_ENV, start_again
from dask_hpa.inpod.drain.logs import log
from dask_hpa.inpod.drain.pod import Pod
from dask_hpa.inpod.drain.processes import send_signal

LOOK_EVERY = 0.1  # A worker takes several times as long to import Dask.
TIME_TO_EXIT = 30.0  # For a worker that has left the scheduler.


def leave_guard(began: float, deadline: float, drained: Pod, mute: Collection[int]) -> None:
    """`drained` is the pod as the drain found it. Returns in the hook; the guard never does."""
    pod, hook = Pod(as_owners=True), os.getpid()
    if os.fork():
        return
    try:
        os.setsid()
        nowhere = os.open(os.devnull, os.O_RDWR)
        for stream in range(3):  # The runtime waits for the hook's output to close.
            os.dup2(nowhere, stream)
        while os.getppid() == hook:  # If the container ended first, the hook would count as failed.
            time.sleep(0.005)
        _guard(drained, pod, began, deadline, mute)
    finally:
        os._exit(0)


def _guard(drained: Pod, before: Pod, began: float, deadline: float, mute: Collection[int]) -> None:
    closing = {p.pid for p in drained.processes if p.is_worker and drained.listeners}
    known = set(before.listeners.values()) if drained.listeners else set()
    closing |= {p.pid for p in before.processes if p.titled_address and known}
    exit_by = time.monotonic() + TIME_TO_EXIT
    while time.monotonic() < deadline:
        pod = Pod(as_owners=True)
        if not pod.doubtful and all(SCRIPT in map(os.path.abspath, p.argv[1:2]) for p in pod.processes):
            return
        if set(pod.listeners.values()) - known and pod.interpreters():
            os.environ.pop(SWITCHED_ENV, None)  # It may have joined already, so it is drained.
            start_again(sys.executable, began)
        for process in pod.processes:
            if process.pid in mute or (process.pid in closing and time.monotonic() > exit_by):
                send_signal(process, signal.SIGKILL)
            elif process.is_worker and process.pid not in closing:
                log.info("ending process %d, a worker that has not joined", process.pid)
                # A container's first process gets only the signals that it handles, as Python does SIGINT.
                send_signal(process, signal.SIGINT if process.pid == 1 else signal.SIGKILL)
        time.sleep(LOOK_EVERY)
