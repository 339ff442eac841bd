"""What the probe says of results' real size and of workers that leave. The workers are processes."""

import json
import os
import signal
import sys
import time
from contextlib import closing
from urllib.request import urlopen

import psutil
import pytest

from tests.dask.gpus import gpu_pod
from tests.dask.pods import Cluster, made_on, wait_until
from tests.scripts import PROBE

MIB = 2**20


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with closing(Cluster(tmp_path_factory.mktemp("probe"), ["--preload", str(PROBE)])) as cluster:
        yield cluster


def reading(cluster):
    return whole_reply(cluster)["reading"]


def whole_reply(cluster):
    port = cluster.ask(lambda scheduler: scheduler.http_server.port)
    with urlopen(f"http://127.0.0.1:{port}/dask-hpa/v1/reading") as reply:
        return json.load(reply)


def make_one_round_of_weighing_fail(cluster):
    def fail_once(scheduler):
        probe = scheduler.plugins["dask-hpa"].recount.__globals__
        sound = probe["unmanaged"]

        def failing(worker):
            probe["unmanaged"], scheduler.has_failed = sound, True
            raise KeyError("a field that Dask has renamed")

        probe["unmanaged"], scheduler.has_failed = failing, False

    cluster.ask(fail_once)
    wait_until(lambda: cluster.ask(lambda scheduler: scheduler.has_failed), "the error")


def test_results_that_wrap_arrays_count_in_full_and_a_leak_does_not_even_after_an_error(cluster):
    cluster.pod("--memory-limit", "2GiB").joined()
    make_one_round_of_weighing_fail(cluster)

    def fit(n):
        class Model:
            weights = None

        sys.__dict__.setdefault("leak", []).append(bytearray(os.urandom(MIB)) * 60)
        model = Model()
        model.weights = bytearray(os.urandom(MIB)) * 25
        return {"model": model}

    futures = cluster.client.map(fit, range(4))
    wait_until(lambda: all(future.done() for future in futures))
    assert cluster.ask(lambda s: sum(ws.nbytes for ws in s.workers.values())) < MIB

    def weighed():
        (worker,) = reading(cluster)["workers"]
        return 99 * MIB < worker["bytes"] < 110 * MIB and worker["overhead"] > 240 * MIB

    wait_until(weighed, "the results alone to count")


def test_a_gpu_workers_results_are_told_apart_by_where_they_are(cluster, tmp_path):
    pod = gpu_pod(cluster, tmp_path, 100 * MIB).joined()
    futures = made_on(pod, lambda _: {"on": __import__("cupy").ndarray(10 * MIB), "off": bytes(MIB)}, 3)

    def weighed():
        (worker,) = reading(cluster)["workers"]
        return (worker.get("device_limit"), worker.get("device_bytes")) == (100 * MIB, 30 * MIB)

    wait_until(weighed, "the arrays on the device to count")
    assert futures


def test_what_a_killed_worker_took_is_counted_and_a_drained_one_takes_nothing(cluster, jobs):
    killed, drained, stayer = (pod.joined() for pod in [cluster.pod("--name", "{pod}") for _ in range(3)])
    kept = [cluster.scatter("moved", drained), cluster.scatter("copied", killed, stayer)]
    cluster.client.amm.stop()
    before = reading(cluster)["departures"]
    assert drained.drain().wait() == 0
    assert reading(cluster)["departures"] == before

    sole = [cluster.scatter(n, killed) for n in range(3)]
    tasks = [jobs.running("running", killed.address), jobs.submit("unstarted", workers=[killed.address])]
    wait_until(lambda: cluster.assigned(killed) == 2)
    alone = sum(cluster.holders(future) == {killed.address} for future in [*kept, *sole])
    killed.signal(signal.SIGTERM)
    (left,) = wait_until(lambda: reading(cluster)["departures"][len(before) :])
    assert (left["name"], left["tasks"], left["results"]) == (killed.name, 1, alone)
    assert alone >= 3 and tasks


def test_a_drain_is_not_taken_for_a_client_that_waits_for_workers(cluster, tmp_path):
    """It polls the scheduler while its worker has yet to join, and again when no worker is left."""
    gate = tmp_path / "gate"
    slow_start = f"import os, time\ndef dask_setup(_):\n  while not os.path.exists('{gate}'): time.sleep(0.1)"
    pod = cluster.pod("--preload", slow_start)
    wait_until(lambda: psutil.Process(pod.process.pid).net_connections(), "it to listen")
    hook, said = pod.drain(), []

    def watched():
        said.append(whole_reply(cluster)["wishes"]["workers"])
        return not hook.alive

    wait_until(lambda: watched() or "draining pod" in hook.log, "the drain to start")
    began = time.monotonic()
    wait_until(lambda: watched() or time.monotonic() - began > 3, "long enough to be mistaken")
    gate.touch()
    wait_until(watched, "the drain to end")
    assert "retired" in hook.log
    assert not any(said)
