"""What the probe says about a real scheduler."""

import asyncio
import inspect
import sys

import pytest
from distributed import wait

from dask_hpa.scrape import ScrapeError
from dask_hpa.scrape.probe_reply import ROUTE
from tests.dask.support import (
    MEMORY,
    age,
    brief,
    gates,
    held,
    named,
    running,
    seceding,
    starts,
    unstarted,
    until,
)


def by_name(reading):
    return sorted(reading.workers, key=lambda worker: worker.name)


def module(cluster):
    return sys.modules[type(cluster.scheduler.plugins["dask-hpa"]).__module__]


async def test_demand_is_told_by_resource_and_is_fresh(probed):
    await probed.worker("cpu")
    assert (await probed.read()).kinds == ()
    futures = probed.client.map(held, range(4), resources={"GPU": 1})
    await probed.runnable(len(futures))

    reading = await probed.read()

    assert (reading.source, reading.scheduler_id) == ("probe", probed.scheduler.id)
    assert [(k.resources, k.unstarted, k.seconds) for k in reading.kinds] == [({"GPU": 1}, 4, None)]
    worker = named(reading, "cpu")
    assert (worker.host, worker.threads, worker.memory_limit, worker.running) == ("127.0.0.1", 1, MEMORY, ())


async def test_each_task_counts_once_and_no_key_shows(probed):
    await probed.worker("gpu", threads=4, GPU=1)
    futures = probed.client.map(held, range(6), key="secret", resources={"GPU": 1})
    await until(lambda: starts)
    futures += probed.client.map(held, range(50, 55), key="assigned")
    futures += probed.client.map(held, range(100, 125), key="private")
    blocked = probed.client.submit(len, futures)
    await probed.runnable(36)
    (worker,) = probed.scheduler.workers.values()
    await until(lambda: len(worker.executing) == 4)  # Before a heartbeat, the probe guesses which four.

    reading = await probed.read()

    assert (unstarted(reading, GPU=1), unstarted(reading)) == (5, 27)
    assert named(reading, "gpu").unstarted == 32 - len(probed.scheduler.queued)
    status, body = await probed.get(ROUTE)
    assert status == 200 and not any(word in body for word in ("secret", "private", blocked.key))


async def test_a_task_that_no_heartbeat_has_told_of_makes_its_worker_busy(probed):
    worker = await probed.worker("a", threads=2)
    worker.periodic_callbacks["heartbeat"].stop()
    future = probed.client.submit(held, 1)
    await until(lambda: starts)

    reading = await probed.read()

    assert not probed.scheduler.tasks[future.key].processing_on.executing
    assert (running(reading.workers[0]), unstarted(reading)) == (1, 0)
    await probed.reading(lambda r: age(r.workers[0]) > 0.2 and r.workers[0].silent > 0.2)


async def test_a_long_task_ages_and_its_kind_keeps_the_last_average(probed):
    await probed.worker("a")
    await probed.client.submit(brief, 0, 0.05, key="job-0")
    average = probed.scheduler.task_prefixes["job"].duration_average
    futures = [probed.client.submit(held, n, key=f"job-{n}") for n in (1, 2)]
    await until(lambda: probed.scheduler.task_prefixes["job"].duration_average < 0)

    reading = await probed.read()

    assert [(kind.unstarted, kind.seconds) for kind in reading.kinds] == [(len(futures) - 1, average)]
    assert age(reading.workers[0]) >= 2 * average - 0.01


class Counter:
    pass


async def test_seceded_tasks_and_actors_are_told_apart(probed):
    await probed.worker("a")
    await probed.worker("b")
    parent = probed.client.submit(seceding, 1, workers=["a"], allow_other_workers=True)
    actor = probed.client.submit(Counter, actor=True, workers=["b"])
    await wait(actor)

    reading = await probed.reading(lambda r: named(r, "a").seceded == 1)

    assert not parent.done()
    assert [(w.running, w.unstarted, w.actors) for w in by_name(reading)] == [((), 0, 0), ((), 0, 1)]
    assert unstarted(reading) == 0


@pytest.mark.parametrize("large", [False, True])
async def test_pinned_tasks_are_no_demand_but_loose_ones_are(probed, monkeypatch, large):
    if large:
        monkeypatch.setattr(module(probed), "SMALL_TASKS", 0)
    worker = await probed.worker("a")
    submit = probed.client.map
    futures = submit(held, range(3), workers=[worker.address])
    await until(lambda: starts)
    futures += submit(held, range(10, 14), workers=[worker.address], allow_other_workers=True)
    futures += submit(held, range(20, 25), workers=["tcp://127.0.0.1:1"])
    await probed.runnable(len(futures))
    await until(lambda: probed.scheduler.workers[worker.address].executing)

    reading = await probed.read()

    a = named(reading, "a")
    assert (running(a), a.pinned, a.unstarted, unstarted(reading), reading.unplaced) == (1, 2, 4, 4, 5)


async def test_each_key_counts_once_and_a_copy_on_a_leaving_worker_is_not_safe(probed):
    probed.scheduler.extensions["amm"].stop()  # It would drop the spare copy.
    a, b = await probed.worker("a"), await probed.worker("b")
    [both] = await probed.client.scatter([b"x" * 10_000], broadcast=True)
    [one] = await probed.client.scatter([b"y" * 1000], workers=[a.address])
    big, small = (probed.scheduler.tasks[future.key].nbytes for future in (both, one))

    def data(reading):
        return [(w.keys, w.sole_keys, pytest.approx(w.bytes, abs=1)) for w in by_name(reading)]

    assert data(await probed.read()) == [(2, 1, big / 2 + small), (1, 0, big / 2)]
    b.status = type(b.status).closing_gracefully
    reading = await probed.reading(lambda r: named(r, "b").status == "closing_gracefully")
    assert data(reading) == [(2, 2, big + small), (1, 0, 0)]


def device_array():
    """No GPU is needed: the scheduler only ever sees the name of a result's type."""
    return type("ndarray", (), {"__module__": "cupy"})()


async def test_device_data_lasts_while_it_is_in_memory(probed):
    await probed.worker("a")
    plain = probed.client.submit(brief, 1)
    await wait(plain)
    assert not (await probed.read()).device_data
    future = probed.client.submit(device_array)
    await wait(future)
    assert (await probed.read()).device_data
    future.release()
    await probed.reading(lambda r: not r.device_data)


async def test_a_shuffle_shows_its_workers_and_pins_its_outputs(probed):
    import dask.dataframe as dd
    import pandas as pd

    worker = await probed.worker("a")
    frame = dd.from_pandas(pd.DataFrame({"x": range(80)}), npartitions=8)
    method = (
        "shuffle_method" if "shuffle_method" in inspect.signature(frame.shuffle).parameters else "shuffle"
    )
    shuffled = frame.shuffle("x", **{method: "p2p"})
    # The first output to arrive holds the only thread, so the others have to wait.
    future = probed.client.compute(
        shuffled.map_partitions(hold_frame, meta=frame._meta), optimize_graph=False
    )
    state = probed.scheduler.workers[worker.address]
    await until(lambda: future.done() or any("hold" in str(task.key) for task in state.executing))

    reading = await probed.read()

    outputs = [task for task in state.processing if "p2p" in str(task.key)]
    assert named(reading, "a").shuffle
    assert named(reading, "a").pinned == len(outputs) > 0
    gates["end"].set()
    assert len(await future) == 80
    await future.cancel()
    await probed.reading(lambda r: not named(r, "a").shuffle)


def hold_frame(frame):
    held(len(frame))
    return frame


async def test_a_large_cluster_shows_one_rare_task_and_its_count_never_drifts(probed, monkeypatch):
    monkeypatch.setattr(module(probed), "SMALL_TASKS", -1)
    bulk = probed.client.map(brief, range(1200), seconds=0)
    rare = probed.client.submit(held, "rare", resources={"GPU": 1})
    await probed.runnable(1201)
    reading = await probed.read()
    assert (unstarted(reading), unstarted(reading, GPU=1)) == (1200, 1)

    await probed.client.cancel(bulk[150:])
    failing = probed.client.map(divmod, range(5), [0] * 5, retries=1)
    leaver = await probed.worker("a")
    await until(lambda: len(starts) > 20)
    await leaver.close()
    await probed.worker("b")
    await wait(bulk[:150] + failing)

    reading = await probed.reading(lambda r: not unstarted(r) and not running(r.workers[0]))
    assert unstarted(reading, GPU=1) == 1 and not rare.done()
    await probed.client.restart(wait_for_workers=False)
    await probed.reading(lambda r: r.kinds == ())


async def test_odd_names_and_endless_shapes_still_give_a_sound_reading(probed):
    await probed.worker(7, MEM=float("inf"))
    futures = [probed.client.submit(held, n, resources={"RAM": 1e6 + n}) for n in range(300)]
    futures += [probed.client.submit(held, -1, resources={"GPU": 0, "x" * 999: 1})]
    await probed.runnable(len(futures))

    reading = await probed.read()

    assert reading.workers[0].name == "7"
    assert len(reading.kinds) < 200 and sum(kind.unstarted for kind in reading.kinds) == 301


async def test_a_fault_in_the_probe_is_an_error_and_the_scheduler_works_on(probed, monkeypatch):
    await probed.worker("a")
    await probed.read()
    monkeypatch.setattr(module(probed), "needs_of", None)
    future = probed.client.submit(held, 1)
    await until(lambda: starts)

    with pytest.raises(ScrapeError, match="answered 500"):
        await probed.read()

    gates["end"].set()
    assert await future == 1
    monkeypatch.undo()
    readings = await asyncio.gather(probed.get(ROUTE), probed.get(ROUTE))
    assert [status for status, _ in readings] == [200, 200]
