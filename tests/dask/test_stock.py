"""Reading a real scheduler that has no probe."""

import asyncio
import sys

import dask
import pytest
from distributed import wait
from distributed.http.scheduler import json as json_routes

from dask_hpa.scrape import ScrapeError, Scraper
from dask_hpa.scrape import stock as stock_module
from tests.dask.support import MEMORY, age, brief, held, named, running, seceding, starts, unstarted, until


def count_calls(monkeypatch, handler):
    calls, get = [], handler.get
    monkeypatch.setattr(handler, "get", lambda self: calls.append(1) or get(self))
    return calls


async def test_stock_routes_give_demand_and_each_workers_state(stock, monkeypatch):
    counts = count_calls(monkeypatch, json_routes.CountsJSON)
    assert (await stock.get("/api/v1/adaptive_target"))[0] == 404
    await stock.worker("a <b> & c", threads=2, SSD=1)
    data = await stock.client.scatter(b"x" * 100_000)
    futures = stock.client.map(held, range(20)) + stock.client.map(held, range(30, 33), resources={"GPU": 1})
    await stock.runnable(len(futures))
    await until(lambda: any(w.metrics["managed_bytes"] for w in stock.scheduler.workers.values()))

    reading = await stock.read()

    assert (reading.source, reading.scheduler_id, reading.unplaced) == ("stock", stock.scheduler.id, 3)
    assert [(k.resources, k.unstarted, k.seconds) for k in reading.kinds] == [({}, 18, None)]
    w = named(reading, "a <b> & c")
    assert (w.host, w.threads, w.memory_limit, w.resources) == ("127.0.0.1", 2, MEMORY, {"SSD": 1})
    assert (running(w), w.unstarted, w.keys) == (2, 1, 1)
    assert w.bytes == stock.scheduler.tasks[data.key].nbytes
    assert not counts


async def test_all_workers_are_seen_when_identity_lists_five(stock, monkeypatch):
    await asyncio.gather(*(stock.worker(f"w{n}") for n in range(7)))
    whole = stock.scheduler.identity()
    five = {**whole, "workers": dict(list(whole["workers"].items())[:5])}
    monkeypatch.setattr(json_routes.IdentityJSON, "get", lambda self: self.write(five))

    assert len((await stock.read()).workers) == 7


async def test_a_long_task_ages_beside_short_ones_while_identity_fails(stock, monkeypatch):
    monkeypatch.setattr(json_routes.IdentityJSON, "get", lambda self: self.send_error(500))
    identity = count_calls(monkeypatch, json_routes.IdentityJSON)
    await stock.worker("long")
    await stock.worker("short")
    futures = [stock.client.submit(held, 0, key="job-long", workers=["long"])]
    futures += [stock.client.submit(brief, n, 0.1, key=f"job-{n}", workers=["short"]) for n in range(300)]
    await until(lambda: len(starts) > 2)

    reading = await stock.reading(lambda r: age(named(r, "long")) > 2.5 and age(named(r, "short")) < 1)

    assert running(named(reading, "short")) == 1 and not all(future.done() for future in futures[1:])
    assert reading.scheduler_id == ""
    assert len(identity) <= 6


async def test_the_duration_is_that_of_the_tasks_now_waiting(stock):
    await stock.worker("a")
    await wait(stock.client.map(brief, range(20), seconds=0, key="quick"))
    assert (await stock.read()).finished == 20
    unseen = stock.client.map(held, range(5), key="unseen")
    await stock.runnable(5)
    assert (await stock.read()).kinds[0].seconds is None
    await stock.worker("b", threads=8)
    slow = stock.client.map(brief, range(100), seconds=0.2, key="slow", priority=1)

    reading = await stock.reading(lambda r: r.kinds[0].seconds)

    assert reading.kinds[0].seconds >= 0.19
    await stock.client.cancel(slow + unseen)


async def test_seceded_tasks_and_draining_workers_show(stock):
    worker = await stock.worker("a")
    future = stock.client.submit(seceding, 1)
    await until(lambda: "long-running" in stock.scheduler.workers[worker.address].metrics["task_counts"])
    # The heartbeat after a task has seceded can make identity.json fail.
    await stock.reading(lambda r: r.workers[0].seceded == 1)
    worker.status = type(worker.status).closing_gracefully

    reading = await stock.reading(lambda r: r.workers[0].status == "closing_gracefully")

    assert (reading.workers[0].running, unstarted(reading), future.done()) == ((), 0, False)


async def test_a_quiet_scheduler_is_asked_little_and_its_first_task_shows_at_once(stock, monkeypatch):
    monkeypatch.setattr(stock_module, "IDENTITY_PERIOD", 600)
    identity = count_calls(monkeypatch, json_routes.IdentityJSON)
    await stock.worker("a")
    for _ in range(5):
        assert running((await stock.read()).workers[0]) == 0
    future = stock.client.submit(held, 1)
    await stock.runnable(1)

    assert running((await stock.read()).workers[0]) == 1 and not future.done()
    assert len(identity) == 1


async def test_counts_stand_in_for_a_missing_prometheus_client(live, monkeypatch):
    monkeypatch.setitem(sys.modules, "prometheus_client", None)
    for name in [name for name in sys.modules if name.startswith("distributed.http.scheduler.prometheus")]:
        monkeypatch.delitem(sys.modules, name)
    await live.start(probe=False)
    assert "dask_scheduler" not in (await live.get("/metrics"))[1]
    await live.worker("a", threads=2)
    done = live.client.map(brief, range(3))
    await wait(done)
    futures = live.client.map(held, range(20))
    last = live.client.submit(len, futures)
    await live.runnable(20)

    reading = await live.read()

    assert (unstarted(reading), running(reading.workers[0]), last.done()) == (18, 2, False)


async def test_a_missing_route_is_named(live):
    with dask.config.set({"distributed.scheduler.http.routes": ["distributed.http.scheduler.prometheus"]}):
        await live.start(probe=False)

    with pytest.raises(ScrapeError, match=r"workers\.html answered 404; add the probe"):
        await Scraper(live.session, live.target).read()
