"""Tasks reach the pods that were started for them, where Dask alone would leave them or fail them."""

import asyncio
from collections import Counter

import dask
import pytest

from tests.dask.support import brief, gates, held, starts, until

LOOSE_GPU = {"resources": {"GPU": 1}, "allow_other_workers": True}


@pytest.mark.parametrize("gone", ["tcp://127.0.0.1:1", "a-name"])
async def test_a_task_that_prefers_a_worker_which_has_gone_runs_on_the_first_to_join(probed, gone):
    future = probed.client.submit(brief, "loose", workers=[gone], allow_other_workers=True)
    await probed.runnable(1)
    await probed.worker("new")
    assert await future.result(60) == "loose"


@pytest.mark.parametrize("prefers", [{}, {"workers": ["cpu"]}], ids=["none", "a worker"])
async def test_a_loose_task_waits_for_the_resource_that_it_needs_and_is_not_stolen_from_it(probed, prefers):
    await probed.worker("cpu", threads=4)
    with dask.annotate(**LOOSE_GPU, **prefers):
        tasks = [dask.delayed(held)(number) for number in range(6)]
    futures = probed.client.compute(tasks, optimize_graph=False)
    await probed.reading(
        lambda reading: [(k.resources, k.unstarted) for k in reading.kinds] == [({"GPU": 1}, 6)]
    )
    await probed.worker("gpu", GPU=1)
    await until(lambda: starts)
    probed.scheduler.extensions["stealing"].balance()
    gates["end"].set()
    assert await probed.client.gather(futures) == list(range(6))
    assert {worker for _, worker in starts} == {"gpu"}


async def test_a_loose_task_with_a_resource_still_goes_to_the_worker_that_it_prefers(probed):
    for name in "abc":
        await probed.worker(name, GPU=1)
    for name in "bca":
        await probed.client.submit(brief, name, workers=[name], **LOOSE_GPU)
    assert starts == [(name, name) for name in "bca"]


@pytest.fixture
async def no_stealing(live):
    with dask.config.set({"distributed.scheduler.work-stealing": False}):
        await live.start()
    await live.worker("first")
    return live


async def test_with_stealing_off_each_added_worker_gets_a_task_and_none_runs_twice(no_stealing):
    client = no_stealing.client
    futures = [client.submit(held, name, key=f"step{name}x") for name in "abcdefgh"]
    pinned = client.submit(brief, "pinned", workers=["first"], priority=-1)
    await no_stealing.runnable(9)
    for name in ("second", "third", "fourth"):
        await no_stealing.worker(name)
    await until(lambda: len({worker for _, worker in starts}) == 4)
    gates["end"].set()
    await client.gather([*futures, pinned])
    assert ("pinned", "first") in starts and len(starts) == 9


async def test_with_stealing_off_short_tasks_move_in_batches(no_stealing):
    client, scheduler = no_stealing.client, no_stealing.scheduler
    await client.submit(brief, "measured")
    blocker = client.submit(held, "blocker")
    await until(lambda: len(starts) == 2)
    first = {"workers": ["first"], "allow_other_workers": True}
    futures = client.map(brief, range(60), **first)
    await no_stealing.runnable(61)
    second = await no_stealing.worker("second")
    await until(lambda: len(scheduler.workers[second.address].processing) > 5)
    gates["end"].set()
    await asyncio.gather(blocker, *futures)
    assert set(Counter(name for name, _ in starts).values()) == {1}
