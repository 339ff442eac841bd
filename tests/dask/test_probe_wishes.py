"""What the probe says of clients that wait, and how it takes the adapter's advice."""

import asyncio

import dask
import dask.dataframe as dd
import msgspec
import pandas as pd
import pytest

import dask_hpa
from dask_hpa.model.advice import Advice, Answer, Coming
from dask_hpa.scrape.scraper import ADVICE_ROUTE
from tests.dask.support import PATIENCE, until


@pytest.mark.parametrize(
    "wait",
    [
        lambda client: client.wait_for_workers(1),
        lambda client: client.scatter("table", timeout=PATIENCE, direct=False),
        lambda client: client.scatter("table", timeout=PATIENCE, direct=True),
    ],
    ids=["wait_for_workers", "scatter", "direct scatter"],
)
async def test_a_client_that_waits_for_a_worker_is_demand_until_it_has_one(probed, wait):
    assert (await probed.read()).waits.workers == 0
    waiting = asyncio.ensure_future(wait(probed.client))
    await probed.reading(lambda reading: reading.waits.workers == 1)
    await probed.worker("a")
    await waiting
    await probed.client.submit(abs, 1)
    await probed.reading(lambda reading: reading.waits.workers == 0)


async def test_a_warning_about_a_task_that_fits_no_group_spells_out_control_characters(probed):
    needs = {"GPU\x1b[2J\n": 1}
    future = probed.client.submit(abs, 1, resources=needs)
    with pytest.warns(UserWarning, match=r"needs GPU\\x1b\[2J\\n=1") as caught:
        await advise_until(probed, lambda: len(caught), unfit=(needs,))
    assert not future.done()


async def advise_until(probed, done, **advice):
    while not done():
        reading = await probed.read()
        await probed.scraper.advise(Advice(reading.scheduler_id, reading.waits.turn or 10**3, **advice))
        await asyncio.sleep(0.05)


async def test_a_request_keeps_the_workers_that_the_adapter_chose_until_its_block_ends(probed):
    chosen, _ = await probed.worker("a"), await probed.worker("b")
    request = dask_hpa.request(probed.client, 1, "gpu", progress=False)
    entering = asyncio.ensure_future(request.__aenter__())
    [asked] = (await probed.reading(lambda reading: reading.waits.requests)).waits.requests
    assert (asked.pods, asked.group) == (1, "gpu")

    await advise_until(probed, entering.done, answers=(Answer(asked.id, "team-gpu", ("a",), 1),))
    assert (await entering).workers == [chosen.address]
    assert [worker.name for worker in (await probed.read()).workers if worker.kept] == ["a"]
    await request.__aexit__()
    assert not (await probed.read()).waits.requests


async def test_without_the_probe_a_request_says_how_to_get_it(stock):
    with pytest.raises(dask_hpa.RequestFailed, match="attach --probe"):
        await dask_hpa.request(stock.client, 1, progress=False).__aenter__()


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        (b"[]", {}, 400),
        (msgspec.json.encode(Advice("another scheduler", 1)), {}, 409),
        (msgspec.json.encode(Advice("another scheduler", 1)), {"Origin": "https://example.org"}, 403),
    ],
)
async def test_advice_that_is_not_the_adapters_is_refused(probed, body, headers, status):
    url = f"http://127.0.0.1:{probed.target.port}{ADVICE_ROUTE}"
    async with probed.session.post(url, data=body, headers=headers) as reply:
        assert reply.status == status


async def shuffle_of(probed):
    """Two inputs meet in a merge, which never counts as too small to wait."""
    if "shuffle_get_or_create" not in probed.scheduler.handlers:
        pytest.skip("this release of distributed has no call at which a shuffle could wait")
    await probed.worker("first")
    frame = dd.from_pandas(pd.DataFrame({"id": range(600)}), npartitions=6)
    with dask.config.set({"dataframe.shuffle.method": "p2p"}):  # The keyword has changed its name.
        merged = frame.merge(frame.assign(twice=frame.id * 2), on="id", broadcast=False)
        futures = probed.client.futures_of(probed.client.persist(merged))
    await probed.reading(lambda reading: reading.waits.listening)
    return futures, lambda: all(future.done() for future in futures)


async def test_a_merge_waits_for_a_worker_that_is_on_its_way_and_spreads_over_it(probed):
    futures, done = await shuffle_of(probed)
    advising = asyncio.ensure_future(advise_until(probed, done, coming=(Coming(1, {}, PATIENCE),)))
    await probed.reading(lambda reading: reading.waits.shuffles)
    second = await probed.worker("second")
    advising.cancel()
    await advise_until(probed, done)
    assert sum(second.address in holders for holders in (await probed.client.who_has(futures)).values()) == 3
    assert sum(map(len, await probed.client.gather(futures))) == 600


async def test_a_shuffle_goes_ahead_when_the_pods_are_overdue(probed):
    futures, done = await shuffle_of(probed)
    await advise_until(probed, done, coming=(Coming(3, {}, 0.5),))
    assert sum(map(len, await probed.client.gather(futures))) == 600


async def test_a_shuffles_outputs_avoid_a_gpu_worker_and_one_that_is_leaving(probed):
    if not hasattr(probed.scheduler.extensions["shuffle"], "_calculate_worker_for"):
        pytest.skip("this release of distributed can't be steered")
    plain, leaving, _ = await probed.worker("a"), await probed.worker("b"), await probed.worker("gpu", GPU=1)
    leaving.log_event(
        "dask-hpa-leaving", leaving.id
    )  # As the drain does, for a worker that it keeps in service.
    await until(lambda: probed.scheduler.get_events("dask-hpa-leaving"))
    frame = dd.from_pandas(pd.DataFrame({"id": range(600)}), npartitions=6).shuffle(
        "id", shuffle_method="p2p"
    )
    futures = probed.client.futures_of(probed.client.persist(frame))
    await advise_until(probed, lambda: all(future.done() for future in futures))
    assert all(future.key in plain.data for future in futures)
