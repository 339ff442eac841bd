"""The probe gets waiting tasks to the workers that can run them."""

import asyncio
from collections import Counter

import pytest
from distributed.core import Status

from tests.dask.support import brief, gates, held, starts, unstarted, until

GPU = {"resources": {"GPU": 1}}
TWO_ROUNDS = 1.2


def workers_used():
    return Counter(worker for _, worker in starts)


async def crowd(cluster, count=6, **options):
    """All tasks on one worker, which has threads for them but a single GPU."""
    await cluster.worker("first", threads=8, GPU=1)
    futures = cluster.client.map(held, range(count), **GPU, **options)
    await until(lambda: starts)
    await cluster.runnable(count)
    return futures


async def test_added_workers_get_tasks(probed):
    futures = await crowd(probed, 8)
    assert unstarted(await probed.read(), GPU=1) == 7
    await probed.worker("cpu", threads=8)
    await probed.worker("second", threads=8, GPU=1)
    await probed.worker("third", threads=8, GPU=2)

    await until(lambda: len(starts) == 4)

    assert workers_used() == {"first": 1, "second": 1, "third": 2}
    gates["end"].set()
    assert await probed.client.gather(futures) == list(range(8))
    assert len(starts) == 8


async def test_a_free_gpu_gets_a_task_though_other_work_fills_its_threads(probed):
    await probed.scheduler.extensions["stealing"].stop()
    futures = await crowd(probed)
    second = await probed.worker("second")
    busy = probed.client.submit(held, "plain", "plain", workers=["second"])
    await until(lambda: len(starts) == 2)
    await second.set_resources(GPU=1)

    await until(lambda: len(probed.scheduler.workers[second.address].processing) == 2)

    gates["plain"].set()
    await busy
    await until(lambda: workers_used()["second"] == 2)
    assert not any(future.done() for future in futures)


async def test_short_tasks_move_and_none_runs_twice(probed):
    stealing = probed.scheduler.extensions["stealing"]
    await stealing.stop()  # Only its timer, so that every move is the probe's.
    first = await probed.worker("first", threads=8, GPU=2)
    # Without heartbeats the probe cannot tell what has started, and asks for running tasks too.
    first.periodic_callbacks["heartbeat"].stop()
    stuck = probed.client.submit(held, "stuck", priority=-1, **GPU)
    await until(lambda: starts)
    futures = probed.client.map(brief, range(150), **GPU)
    await until(lambda: len(starts) > 1)
    await probed.worker("second", threads=8, GPU=1)
    await probed.worker("third", threads=8, GPU=1)

    assert await probed.client.gather(futures) == list(range(150))
    last = probed.client.map(held, ["x", "y"], workers=["first"], priority=1, **GPU)
    await until(
        lambda: any("already-computing" in event for _, event in probed.scheduler.get_events("stealing"))
    )
    gates["end"].set()
    await probed.client.gather([stuck, *last])

    assert set(Counter(name for name, _ in starts).values()) == {1}
    assert len(workers_used()) > 1


async def test_nothing_moves_to_a_draining_worker_or_out_of_its_restriction(probed):
    await probed.scheduler.extensions["stealing"].stop()
    leaver = await probed.worker("leaver", threads=8, GPU=1)
    leaver.status = type(leaver.status).closing_gracefully
    await until(lambda: not probed.scheduler.running)
    futures = await crowd(probed, 3, workers=["first"])
    futures += probed.client.map(held, ["a", "b"], **GPU)
    await probed.runnable(5)
    second = await probed.worker("second", threads=8, GPU=4)

    await until(lambda: workers_used()["second"] == 2)
    await asyncio.sleep(TWO_ROUNDS)

    assigned = [len(probed.scheduler.workers[w.address].processing) for w in (leaver, second)]
    assert assigned == [0, 2]


async def test_it_can_be_switched_off(live, monkeypatch):
    monkeypatch.setenv("DASK_HPA_REBALANCE", "false")
    await live.start()
    futures = await crowd(live)
    await live.worker("second", threads=8, GPU=1)

    await asyncio.sleep(TWO_ROUNDS)

    assert workers_used() == {"first": 1}
    assert unstarted(await live.read(), GPU=1) == len(futures) - 1


@pytest.mark.parametrize("needs", [{}, GPU], ids=["plain", "gpu"])
async def test_a_task_behind_a_cancelled_one_is_shown_waiting_and_gets_a_free_worker(probed, needs):
    await probed.worker("first", threads=4 if needs else 1, GPU=1)
    cancelled = probed.client.submit(held, "cancelled", **needs)
    await until(lambda: starts)
    await cancelled.cancel()
    behind = probed.client.submit(brief, "behind", **needs)

    reading = await probed.reading(lambda seen: seen.workers[0].cancelled and seen.workers[0].unstarted)
    assert (reading.workers[0].cancelled, reading.workers[0].running) == (1, ())
    await probed.worker("second", GPU=1)
    assert await behind == "behind"
    assert starts == [("cancelled", "first"), ("behind", "second")]


async def test_a_task_that_waits_on_a_paused_worker_gets_a_free_one(probed):
    first = await probed.worker("first")
    first.periodic_callbacks["memory_monitor"].stop()  # It would resume the worker.
    running = probed.client.submit(held, "running")
    await until(lambda: starts)
    behind = probed.client.submit(brief, "behind", workers=["first"], allow_other_workers=True)
    await until(lambda: len(first.state.tasks) == 2)
    first.status = Status.paused
    gates["end"].set()
    await running

    await probed.worker("second")
    assert await behind == "behind"
    assert starts[-1] == ("behind", "second")
