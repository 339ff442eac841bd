"""The short way out for a pod that is out of service and empty already, as the probe leaves it.

These are the full drain's steps, with no import of Dask and no waiting for work. In any doubt it takes over.
"""

import argparse
import os
import time
from typing import Any

from dask_hpa.inpod.drain.logs import log
from dask_hpa.inpod.drain.pod import Listener, Pod, find_scheduler, pod_variables, split_address
from dask_hpa.inpod.drain.remote import DRAINS_ECHO, IS_IN_SHUFFLE, allow_restarts, take_hold
from dask_hpa.inpod.drain.session import QUICK_POLL, cutoff_after
from dask_hpa.inpod.drain.wire import Wire

WIRE_PATIENCE, WIRE_SHARE = 5.0, 0.1  # For one answer: seconds, and the share of the grace period.


def retire_if_emptied(options: argparse.Namespace, pod: Pod, began: float) -> bool:
    """Returns whether all of the pod's workers have left."""
    try:
        retired = _retire(options, pod)
    except Exception as error:
        log.info("could not tell whether the pod is empty already: %r", error)
        return False
    cutoff = began + cutoff_after(options)
    while retired.intersection(pod.listeners.values()) and time.monotonic() < cutoff:
        time.sleep(QUICK_POLL)  # A worker listens until its plugins have torn down.
        pod.read_sockets()
    return bool(retired)


def _retire(options: argparse.Namespace, pod: Pod) -> set[Listener]:
    address = options.scheduler or find_scheduler(pod.launcher)
    if not (address and split_address(address)[0] == "tcp"):
        return set()
    timeout = min(WIRE_PATIENCE, WIRE_SHARE * options.grace)
    scheduler = Wire(address, timeout)
    scheduler.call("echo", data=DRAINS_ECHO)
    listed = scheduler.call("identity")["workers"]
    workers = {address: listener for address in listed if (listener := pod.listener_at(address))}

    def have_work() -> bool:
        """Tasks are asked for first, since one that ends adds a key."""
        return any(any(scheduler.call(op, workers=[*workers]).values()) for op in ("processing", "has_what"))

    out_of_service = all(listed[address]["status"] == "closing_gracefully" for address in workers)
    ports = {port for address in workers for port in _ports(address, listed[address])}
    if not (workers and out_of_service) or ports != pod.listeners.keys() or have_work():
        return set()

    nannies: dict[int, int] = {}  # By the pid of their command.
    for address, listener in workers.items():
        worker = Wire(listener.address("tcp"), timeout)
        if not worker.run("run", take_hold, variables=pod_variables(), hook=os.getpid()):
            return set()
        # From here on it starts no task, even if the probe puts it back.
        report = worker.call("dask_hpa_steer", keep_working=False)
        if any(report.values()) or scheduler.run("run_function", IS_IN_SHUFFLE, address=address):
            return set()
        if listed[address]["nanny"]:
            nanny = pod.listeners[split_address(listed[address]["nanny"])[2]]
            nannies[nanny.pid] = Wire(nanny.address("tcp"), timeout).run("run", allow_restarts, allowed=False)
    if len(workers) != pod.expected_workers(nannies) or have_work():
        return set()
    if (
        scheduler.call("retire_workers", workers=[*workers], remove=True, close_workers=True).keys()
        != workers.keys()
    ):
        return set()
    log.info("%s: retired, and was empty already", ", ".join(workers))
    return set(workers.values())


def _ports(address: str, info: dict[str, Any]) -> list[int]:
    """All that a worker accounts for. Any other port of the pod may be another worker's."""
    return [
        *(split_address(each)[2] for each in (address, info["nanny"]) if each),
        *info["services"].values(),
    ]
