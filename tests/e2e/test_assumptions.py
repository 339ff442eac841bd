"""Where Kubernetes or a library allows more than one would expect."""

import asyncio
import contextlib
import json
import tempfile

import msgspec

from dask_hpa import clock
from dask_hpa.config import Config
from dask_hpa.kube import client, wire
from dask_hpa.kube.client import KubeError, connect, path
from dask_hpa.kube.follow import follow
from dask_hpa.kube.watch import Watch
from dask_hpa.model.cluster import SchedulerKey
from dask_hpa.platforms.inventory import Inventory
from dask_hpa.scrape import open_session
from dask_hpa.server.collect.budget import NamespaceBudget
from dask_hpa.server.collect.source import Means, Source
from dask_hpa.server.store import Store
from dask_hpa.server.telemetry import Telemetry
from tests.e2e.support import manifests


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.05)


@contextlib.asynccontextmanager
async def watching(kube, target, put):
    running = asyncio.create_task(Watch(kube, target, wire.Object, put, lambda uid: None).run())
    try:
        yield running
    finally:
        running.cancel()


async def test_deeply_nested_objects_stop_no_watch(sandbox, namespace):
    """Like a custom resource, a ControllerRevision holds any JSON."""
    target, seen = path("apps/v1", "controllerrevisions", namespace), []

    async def create(name):
        head = json.dumps(
            {"metadata": {"name": name, "annotations": {"note": '\\"]}[' * 200}}, "revision": 1}
        )
        body = head[:-1] + ', "data": ' + '{"a": [' * 2000 + "]}" * 2000 + "}"
        await kube.raw("POST", target, msgspec.Raw(body.encode()))

    async with connect(str(sandbox.kubeconfig)) as kube:
        await create("listed")
        async with watching(kube, target, lambda item: seen.append(item.metadata)) as running:
            await until(lambda: seen or running.done())
            await create("watched")
            await until(lambda: len(seen) == 2 or running.done())
    assert [(meta.name, meta.annotations["note"]) for meta in seen] == [
        (name, '\\"]}[' * 200) for name in ("listed", "watched")
    ]


async def test_an_object_that_breaks_its_reader_stops_no_watch(sandbox, namespace):
    seen = []

    def put(item):
        if item.metadata.name == "a-bad-one":
            raise OverflowError
        seen.append(item.metadata.name)

    sandbox.apply(
        (
            {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}}
            for name in ("a-bad-one", "good")
        ),
        namespace,
    )
    async with (
        connect(str(sandbox.kubeconfig)) as kube,
        watching(kube, path("v1", "secrets", namespace), put) as running,
    ):
        await until(lambda: seen or running.done())
    assert seen == ["good"]


async def test_an_optional_watch_that_was_refused_gets_its_objects_back(sandbox, namespace):
    sandbox.apply({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "kept"}}, namespace)
    present = set()
    async with connect(str(sandbox.kubeconfig)) as kube:
        target = path("v1", "secrets", namespace)
        watch = Watch(
            kube,
            target,
            wire.Object,
            lambda item: present.add(item.metadata.uid),
            present.remove,
            optional=True,
        )
        for _ in range(2):
            running = asyncio.create_task(watch.run())
            try:
                await until(lambda: present)
            finally:
                running.cancel()
            watch._recover(KubeError("forbidden", 403))
            assert not present


async def test_reloading_credentials_leaves_no_keys_behind(sandbox, tmp_path, monkeypatch):
    kubeconfig = sandbox.user_kubeconfig("someone")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    async with connect(str(kubeconfig)) as kube:
        for _ in range(3):
            kube._authenticated_at -= 2 * client.CREDENTIALS_LIFETIME
            await kube.get("/version")
            assert not list(tmp_path.iterdir())


async def test_time_without_the_api_server_does_not_count_as_a_schedulers_absence(sandbox, namespace):
    """The scheduler may have come back meanwhile, and ten minutes of absence would empty its groups."""
    *_, service = manifests.scheduler()
    sandbox.apply(service, namespace)
    key = SchedulerKey(namespace, manifests.SCHEDULER)
    async with connect(str(sandbox.kubeconfig)) as kube, open_session() as session:
        means = Means(Config(), kube, session, Inventory(Config()), Telemetry(Store()))
        source = Source(key, means, NamespaceBudget(asyncio.Semaphore()))
        await source.refresh()
        assert source.snapshot((), {}).absent_since
        source.fail("kubernetes", "no answer")
        assert source.snapshot((), {}).absent_since is None
        back = clock.now()
        await source.refresh()
        assert source.snapshot((), {}).absent_since >= back


async def test_following_a_quiet_object_takes_one_watch(sandbox, namespace):
    """Writes elsewhere leave the cache of its resource behind etcd."""
    target, seen, calls = path("v1", "limitranges", namespace, "quiet"), [], []

    async def step():
        seen.append(clock.now())

    async with connect(str(sandbox.kubeconfig)) as kube:
        await kube.call("POST", target.rpartition("/")[0], {"metadata": {"name": "quiet"}})
        await kube.call("POST", path("v1", "configmaps", namespace), {"metadata": {"name": "later"}})
        kube.observe = lambda method, code, seconds: calls.append(code)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(9):
                await follow(kube, [target], "test", step)
    assert calls == [200, 200], "one list and one watch"
    assert len(seen) == 2, "one step at the start, and one for the object's present state"
