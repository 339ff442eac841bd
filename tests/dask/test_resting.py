"""The collector leaves a sleeping scheduler unread, until the probe or Kubernetes tells of a change."""

import asyncio
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from dask_hpa import clock
from dask_hpa.config import Config
from dask_hpa.model.cluster import SchedulerKey, WarmUp
from dask_hpa.server.collect import pace
from dask_hpa.server.collect.collector import Collector
from dask_hpa.server.collect.locate import Location
from dask_hpa.server.collect.source import Means
from dask_hpa.server.store import Store
from dask_hpa.server.telemetry import Telemetry
from tests.dask.support import until
from tests.unit.world import group

KEY = SchedulerKey("ns", "scheduler")


class OneGroup:
    """Stands for the inventory, and for a writer."""

    def __init__(self):
        self.group, self.statuses, self.polls = group(low=0), [], 0

    async def settled(self):
        pass

    def schedulers(self):
        return {KEY}

    def has_groups(self, key):
        return True

    def groups(self, key):
        return [self.group]

    def trouble(self, key):
        return ""

    def notice(self, decision, now):
        self.statuses.append(decision.status)


@pytest.fixture
async def resting(probed, monkeypatch):
    """Its rest lasts as long as the probe holds a poll."""
    kube, store, wait = OneGroup(), Store(), type(probed.scraper).wait

    async def locate(*args, **options):
        return Location("127.0.0.1", probed.target.port, "", "uid"), None

    async def counted(scraper, fingerprint, seconds):
        kube.polls += 1
        await wait(scraper, fingerprint, seconds)

    monkeypatch.setattr("dask_hpa.server.collect.source.locate", locate)
    monkeypatch.setattr("dask_hpa.scrape.Scraper.wait", counted)
    monkeypatch.setattr("dask_hpa.server.collect.collector.random.uniform", max)
    monkeypatch.setattr(pace, "LONGEST_REST", 600)
    config, lease = Config(hpa_period=600), SimpleNamespace(held=True)
    collector = Collector(Means(config, None, probed.session, kube, Telemetry(store)), store, [kube], lease)
    running = asyncio.create_task(collector.run())
    await until(lambda: kube.polls)
    yield kube
    running.cancel()


async def test_a_task_ends_the_rest(probed, resting):
    assert [status.wanted for status in resting.statuses] == [0, 0]
    future = probed.client.submit(abs, 1)
    await until(lambda: resting.statuses[-1].wanted == 1)
    assert resting.polls == 1 and not future.done()


async def test_a_change_in_kubernetes_is_planned_only_with_a_new_reading(resting):

    settings = replace(resting.group.settings, warm=WarmUp(3, clock.now() + 600))
    resting.group = replace(resting.group, settings=settings)
    resting.on_change(KEY)
    await until(lambda: resting.statuses[-1].wanted == 3)
    assert resting.statuses[2].wanted == 3 and resting.statuses[2].read_at != resting.statuses[1].read_at
