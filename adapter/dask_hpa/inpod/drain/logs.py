"""Where the drain says what it does, and why it failed."""

import logging
import os
import sys
from contextlib import suppress
from typing import TextIO

from dask_hpa.inpod.drain.pod import Pod
from dask_hpa.inpod.drain.processes import Process, acting_as

LOG_ENV = "DASK_HPA_DRAIN_LOG"  # Carries what the hook can no longer open once it is the worker's user.
TERMINATION_LOG = "/dev/termination-log"

log = logging.getLogger("dask-hpa.drain")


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


def report_failure(word: str) -> None:
    """The kubelet copies this file into the pod's status. Its Event says only that the hook failed."""
    with suppress(OSError):
        os.write(os.open(TERMINATION_LOG, os.O_WRONLY | os.O_APPEND), f"dask-hpa/v1 {word}\n".encode())
