"""Copying the results of workers that are set aside. The drain copies in the same way."""

import os
from contextlib import closing

import pytest

from tests.dask.gpus import gpu_pod, peak
from tests.dask.pods import Cluster, holders, made_on, results

MIB = 2**20


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    env = {"DASK_DISTRIBUTED__SCHEDULER__ACTIVE_MEMORY_MANAGER__START": "False"}
    with closing(Cluster(tmp_path_factory.mktemp("mover"), env=env)) as cluster:
        yield cluster


def move(*pods):
    """Sets them aside and empties them all at once. Returns the word and the stuck keys for each."""
    addresses = [pod.address for pod in pods]

    async def on_scheduler(dask_scheduler):
        import asyncio

        from dask_hpa.inpod.probe.mover import Mover

        s, mover = dask_scheduler, Mover(dask_scheduler)

        async def empty(worker):
            while sole := [task for task in worker.has_what if s.running.isdisjoint(task.who_has)]:
                word, stuck = await mover.copy(worker, sole)
                if word:
                    return word, {task.key for task in stuck}
            return "", set()

        for address in addresses:
            s.handle_worker_status_change("closing_gracefully", address, "test")
        return await asyncio.gather(*(empty(s.workers[address]) for address in addresses))

    return pods[0].cluster.client.run_on_scheduler(on_scheduler)


def keys(futures):
    return {future.key for future in futures}


def highest_memory(pod):
    def read():
        return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024

    return pod.cluster.client.run(read, workers=[pod.address])[pod.address]


def test_results_arrive_whole_and_those_that_cannot_be_copied_are_named(cluster):
    stayer, leaver = cluster.pods(2)

    def varied(n):
        import sqlite3

        import numpy
        from distributed.protocol import dask_deserialize, dask_serialize

        class Unloadable:
            def __reduce__(self):
                return int, ("not a number",)

        class Local:
            text = "é" * 3_000_000

        array = numpy.arange(3e6).reshape(-1, 3)
        dask_serialize.register(sqlite3.Cursor)(lambda cursor: ({}, [b"rows"]))
        dask_deserialize.register(sqlite3.Cursor)(lambda header, frames: bytes(frames[0]))
        connection = sqlite3.connect(":memory:", check_same_thread=False)
        return [connection, Unloadable(), Local(), array, array[::2], array.T, connection.cursor(), None][n]

    def only_dask_can():
        import sqlite3

        from distributed.protocol import dask_deserialize

        dask_deserialize.register(sqlite3.Cursor)(lambda header, frames: bytes(frames[0]))

    cluster.client.run(only_dask_can)
    futures, many = made_on(leaver, varied, 8), made_on(leaver, str, 1200)
    assert move(leaver) == [("uncopyable", keys(futures[:2]))]
    leaver.kill()
    local, array, strided, transposed, by_dask, nothing = results(futures[2:])
    assert local.text == "é" * 3_000_000 and (by_dask, nothing) == (b"rows", None)
    assert (
        array.sum() == 3e6 * (3e6 - 1) / 2 and (strided == array[::2]).all() and (transposed == array.T).all()
    )
    assert cluster.client.gather(many) == [str(n) for n in range(1200)]
    assert holders(stayer, many[:3]) == {stayer.address}


def test_a_large_list_is_copied_with_little_more_than_its_own_size(cluster):
    stayer, leaver = cluster.pods(2, "--memory-limit", "1GiB")
    lists = [made_on(pod, lambda _: [os.urandom(1000) for _ in range(250_000)]) for pod in (stayer, leaver)]
    before = highest_memory(stayer), highest_memory(leaver)
    assert move(leaver) == [("", set())]
    assert holders(leaver, lists[1]) == {stayer.address, leaver.address}
    assert highest_memory(stayer) - before[0] < 300 * MIB and highest_memory(leaver) - before[1] < 50 * MIB


def test_a_result_that_is_larger_than_its_pickle_and_than_dask_thinks_does_not_overfill(cluster):
    small, leaver = (pod.joined() for pod in (cluster.pod("--memory-limit", "300MiB"), cluster.pod()))
    futures = made_on(leaver, lambda _: __import__("types").SimpleNamespace(all=list(range(8_000_000))))
    assert move(leaver) == [("no room", keys(futures))]
    assert highest_memory(small) < 0.85 * 300 * MIB


@pytest.mark.parametrize("kind", ["model", "text"])
def test_a_sender_does_not_pickle_what_it_has_no_room_to_copy(cluster, kind):
    _, leaver = (pod.joined() for pod in (cluster.pod(), cluster.pod("--memory-limit", "400MiB")))
    cluster.client.run(  # Or Dask itself may pickle the result, to spill it.
        lambda dask_worker: setattr(dask_worker.memory_manager, "memory_spill_fraction", False),
        workers=leaver.addresses,
    )

    def large(_):
        class Model:
            def __init__(self, weights):
                self.weights = weights

            def __getstate__(self):
                return {"weights": bytes(self.weights)}

        return Model(bytearray(b"x") * (170 * MIB)) if kind == "model" else ["x" * (170 * MIB)]

    futures = made_on(leaver, large)
    before = highest_memory(leaver)
    assert move(leaver) == [("no room", keys(futures))]
    assert highest_memory(leaver) - before < 20 * MIB


def test_many_senders_together_do_not_overfill_a_recipient(cluster):
    no_disk = {f"DASK_DISTRIBUTED__WORKER__MEMORY__{mark}": "False" for mark in ("TARGET", "SPILL")}
    small = cluster.pod("--memory-limit", "400MiB", env=no_disk).joined()
    leavers = cluster.pods(3)

    def fit(_):
        return __import__("types").SimpleNamespace(weights=__import__("numpy").ones(120 * MIB // 8))

    futures = [made_on(pod, fit) for pod in leavers]
    words = [word for word, _ in move(*leavers)]
    assert {"", "no room"} == set(words)
    assert [small.address in holders(small, each) for each in futures] == [not word for word in words]
    assert highest_memory(small) < 0.85 * 400 * MIB


def test_a_gpu_is_filled_no_further_than_nvml_allows(cluster, tmp_path):
    pods = cluster.pod(), gpu_pod(cluster, tmp_path, 100 * MIB), gpu_pod(cluster, tmp_path, 100 * MIB)
    _, stayer, leaver = (pod.joined() for pod in pods)
    own = made_on(stayer, lambda _: __import__("cupy").ndarray(45 * MIB))
    futures = made_on(leaver, lambda _: {"layer": [__import__("cupy").ndarray(10 * MIB)]}, 6)
    ((word, stuck),) = move(leaver)
    assert (word, len(stuck), peak(stayer)) == ("no room", 3, 75 * MIB)
    assert holders(leaver, own + futures) == {stayer.address, leaver.address}


def test_a_gpu_of_unknown_size_gets_no_more_than_one_is_seen_to_hold(cluster, tmp_path):
    pods = [gpu_pod(cluster, tmp_path, 100 * MIB, reported=False) for _ in range(3)]
    full, stayer, leaver = (pod.joined() for pod in pods)
    futures = [
        made_on(pod, lambda _: __import__("cupy").ndarray(10 * MIB), count)
        for pod, count in ((full, 5), (stayer, 2), (leaver, 4))
    ]
    ((word, stuck),) = move(leaver)
    assert word == "no room" and len(stuck & keys(futures[2])) == 1
    assert peak(full) == peak(stayer) == 50 * MIB
