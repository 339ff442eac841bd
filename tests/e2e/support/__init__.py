"""Helpers that the end-to-end tests share."""

import time

import psutil

from dask_hpa.sandbox.rest import ApiError
from dask_hpa.sandbox.waiting import SandboxError, wait_for
from tests.e2e.support import manifests

__all__ = [
    "ApiError",
    "SandboxError",
    "alive",
    "holds",
    "manifests",
    "pods",
    "replicas",
    "wait_for",
    "worker_names",
]


def holds(condition, what, seconds):
    """For things that must not happen. `what` says what stays true."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert condition(), f"no longer true: {what}"
        time.sleep(0.2)


def pods(sandbox, namespace, app, phase=None):
    """By name, the pods of a Deployment from `manifests` that are not being deleted."""
    return {
        pod["metadata"]["name"]: pod
        for pod in sandbox.items("pods", namespace, f"app={app}")
        if "deletionTimestamp" not in pod["metadata"] and phase in (None, pod["status"]["phase"])
    }


def replicas(sandbox, namespace, name):
    return sandbox.get("deployment", name, namespace)["spec"]["replicas"]


def worker_names(client, prefix=""):
    """Of the workers that have joined. A pod with one process gives it the pod's name."""
    names = (worker["name"] for worker in client.scheduler_info(n_workers=-1)["workers"].values())
    return {name for name in names if name.startswith(prefix)}


def alive(process):
    """Of a psutil.Process. Where nothing reaps orphans, the dead linger as zombies."""
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
