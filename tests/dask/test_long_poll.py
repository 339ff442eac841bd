"""The probe holds a poll until the scheduler has changed in a way that may change a size."""

import asyncio

import pytest

import dask_hpa
from dask_hpa.scrape.probe_reply import ROUTE
from tests.dask.support import PATIENCE, brief, gates, held, starts, until


async def poll(cluster):
    """One that the probe is holding."""
    reading = await cluster.read()
    assert "long poll" in reading.abilities
    waiting = asyncio.ensure_future(cluster.scraper.wait(reading.fingerprint, PATIENCE))
    await cluster.scraper.wait(reading.fingerprint, 0.3)
    assert not waiting.done()
    return asyncio.wait_for(waiting, PATIENCE / 2)


async def ask_for_a_pod(cluster):
    async with dask_hpa.request(cluster.client, 1, progress=False):
        pass


@pytest.mark.parametrize(
    "change",
    [
        lambda cluster: cluster.client.submit(abs, 1)._result(),
        lambda cluster: cluster.client.wait_for_workers(1),
        lambda cluster: cluster.client.scatter("table", timeout=PATIENCE),
        lambda cluster: cluster.get("/dask-hpa/v1/picture"),
        ask_for_a_pod,
    ],
    ids=["task", "wait_for_workers", "scatter", "page", "request"],
)
async def test_a_sleeping_scheduler_tells_of_its_clients(probed, change):
    ended = await poll(probed)
    waiting = asyncio.ensure_future(change(probed))
    await ended
    assert not waiting.done() or waiting.result()
    waiting.cancel()


async def test_an_idle_scheduler_tells_of_a_worker_a_brief_task_and_a_released_result(probed):
    ended = await poll(probed)
    await probed.worker("a")
    await ended

    ended = await poll(probed)
    await probed.client.submit(brief, "brief", 0)
    await until(lambda: not probed.scheduler.tasks)
    await ended

    data = await probed.client.scatter("table")
    ended = await poll(probed)
    data.release()
    await ended


async def test_a_backlog_tells_of_a_task_for_another_group_and_of_its_end_but_not_of_its_progress(probed):
    await probed.worker("a")
    futures = [probed.client.submit(held, n, "first", priority=1) for n in range(3)]
    futures += probed.client.map(held, range(10, 55))
    await probed.runnable(48)
    before = await probed.read()
    gates["first"].set()
    await until(lambda: len(starts) == 4)
    after = await probed.read()
    assert after.finished > before.finished and after.fingerprint == before.fingerprint

    ended = await poll(probed)
    futures.append(probed.client.submit(abs, 1, resources={"GPU": 1}))
    await ended

    ended = await poll(probed)
    await probed.client.cancel(futures[:-1])
    await ended


async def test_a_change_between_the_reading_and_the_poll_ends_it(probed):
    reading = await probed.read()
    await probed.worker("a")
    await asyncio.wait_for(probed.scraper.wait(reading.fingerprint, PATIENCE), PATIENCE / 2)


async def test_a_scheduler_closes_while_it_is_polled(probed):
    ended = await poll(probed)
    await probed.client.close()
    await probed.scheduler.close()
    await ended


@pytest.mark.parametrize("query", ["after=1", "after=1&wait=soon"])
async def test_a_poll_must_say_how_long(probed, query):
    assert (await probed.get(f"{ROUTE}?{query}"))[0] == 400
