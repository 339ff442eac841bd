"""The routes of the dashboard's page, on a scheduler with no Bokeh. tests/browser has the page itself."""

import json
import time
from types import SimpleNamespace

import pytest

from dask_hpa.model.advice import Advice
from dask_hpa.scrape import ScrapeError

KEY = "the-scheduler-pods-uid"


@pytest.fixture
async def cluster(live, monkeypatch):
    """Its probe's clock moves on only when `now` is raised."""
    monkeypatch.setenv("DASK_HPA_POD_UID", KEY)
    await live.start()
    live.now = time.monotonic()
    probe = next(iter(live.scheduler.preloads)).module
    probe.time = SimpleNamespace(**vars(time) | {"monotonic": lambda: live.now})
    return live


async def look(cluster, after=2):
    cluster.now += after
    return json.loads((await cluster.get("/dask-hpa/v1/picture"))[1])


async def watched(cluster):
    waits = (await cluster.read()).waits
    assert waits.listening == waits.watched
    return waits.watched


async def send(cluster, picture, key=KEY):
    reading = await cluster.read()
    await cluster.scraper.advise(Advice(reading.scheduler_id, reading.waits.turn, page=picture), key)


async def test_the_adapter_is_asked_only_while_someone_looks(cluster):
    assert not await watched(cluster)
    assert await look(cluster) == {"fresh": False, "waited": 0, "picture": None}
    assert await watched(cluster)
    await send(cluster, '"first"')
    assert await look(cluster, after=0.1) == {"fresh": True, "waited": 0, "picture": "first"}
    assert not await watched(cluster)  # More viewers cause no more work.
    await look(cluster)
    assert await watched(cluster)
    cluster.now += 11
    assert not await watched(cluster)


async def test_only_the_time_that_a_viewer_waits_counts_as_silence(cluster):
    await send(cluster, '"first"')
    assert await look(cluster, after=3600) == {"fresh": False, "waited": 0, "picture": "first"}
    assert [(await look(cluster, after=8))["waited"] for _ in range(2)] == [8, 16]
    await send(cluster, "")  # As the other replica's advice has it.
    assert await look(cluster) == {"fresh": False, "waited": 18, "picture": "first"}
    await send(cluster, '"second"')
    assert await look(cluster) == {"fresh": True, "waited": 0, "picture": "second"}


async def test_nobody_else_can_change_what_it_shows(cluster):
    with pytest.raises(ScrapeError, match="403"):
        await send(cluster, '"forged"', key="another")
    async with cluster.session.post(f"http://127.0.0.1:{cluster.target.port}/dask-hpa/v1/picture") as reply:
        assert reply.status == 405
    assert (await look(cluster))["picture"] is None


@pytest.mark.parametrize("prefix", ["", "/team/a"])
async def test_it_is_served_under_the_dashboards_prefix(live, prefix):
    await live.start(prefix=prefix)
    for route in ("/dask-hpa", "/dask-hpa/"):
        code, body = await live.get(prefix + route)
        assert code == 200 and 'src="dask-hpa/page.js"' in body
    assert "dask-hpa/v1/picture" in (await live.get(f"{prefix}/dask-hpa/page.js"))[1]
    assert json.loads((await live.get(f"{prefix}/individual-plots.json"))[1]) == {"Autoscaling": "/dask-hpa"}
