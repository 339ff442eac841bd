"""The hook, from start to end."""

import argparse
import asyncio
import os
import signal
import sys
import time
from contextlib import suppress

from dask_hpa.inpod.drain.emptied import retire_if_emptied
from dask_hpa.inpod.drain.interpreter import (
    BEGAN_ENV,
    adopt_interpreter,
    become_workers_user,
    reaches_every_worker,
    start_again,
)
from dask_hpa.inpod.drain.latecomers import leave_guard
from dask_hpa.inpod.drain.logs import log, report_failure, start_logging
from dask_hpa.inpod.drain.options import parse_options
from dask_hpa.inpod.drain.pod import POD_ENV, Pod
from dask_hpa.inpod.drain.processes import send_signal
from dask_hpa.inpod.drain.session import Session
from dask_hpa.inpod.drain.workers import Drain

# After these, workers may still be in service, and are not the guard's to end.
STILL_SERVING = ("Interrupted", "NoScheduler", "Unreachable", "Crashed")


def drain_pod(options: argparse.Namespace, pod: Pod, began: float) -> tuple[str, set[int]]:
    """Returns a word for what failed, if anything did, and the workers that left without answering."""
    for process in pod.processes:
        if process.stopped:
            send_signal(process, signal.SIGCONT)
    if not pod.listeners:  # A worker listens before it joins.
        complete = reaches_every_worker()
        if complete:
            log.info("no worker is running in this pod")
        return "" if complete else "Unreachable", set()

    changed_user = become_workers_user(pod)
    pod = Pod()
    adopt_interpreter(pod, began)
    if changed_user:  # Python chose its import path as root, without the user's own packages.
        with suppress(OSError):
            start_again(sys.executable, began)
    complete = reaches_every_worker()
    log.info("draining pod %s within %g s", os.environ[POD_ENV[0]], options.grace)

    async def run() -> tuple[str, set[int]]:
        drain = Drain(Session(options, pod, began))
        return await drain.run(), drain.mute_processes()

    emptied = retire_if_emptied(options, pod, began)
    failure, mute = ("", set()) if emptied else asyncio.new_event_loop().run_until_complete(run())
    log.info("ended after %.1f s", time.monotonic() - began)
    # A wrapper may have started another user's worker meanwhile.
    return failure if complete and reaches_every_worker() else "Unreachable", mute


def main() -> int:
    options = parse_options()
    began = float(os.environ.get(BEGAN_ENV) or time.monotonic())
    pod = Pod(as_owners=True)
    start_logging(pod)
    try:
        failure, mute = drain_pod(options, pod, began)
    except Exception:
        log.exception("cannot drain")
        failure, mute = "Crashed", set()
    if failure and failure != "Interrupted":
        report_failure(failure)
    if failure not in STILL_SERVING:
        leave_guard(began, began + options.grace, pod, mute)
    return int(bool(failure))


if __name__ == "__main__":
    os._exit(main())  # An orderly shutdown of Dask's connections would only keep the pod for longer.
