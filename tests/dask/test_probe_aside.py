"""A shrink asks first: the probe sets workers aside and empties them, or refuses."""

import asyncio
import threading

import msgspec
import pytest
from distributed import get_client, wait

from dask_hpa.model.advice import Advice, Leaver
from dask_hpa.model.status import Activity
from dask_hpa.reasons import Cause
from dask_hpa.scrape import ScrapeError
from dask_hpa.scrape.scraper import ADVICE_ROUTE
from tests.dask.stand_in import KEY, Kubernetes
from tests.dask.support import brief, gates, held, named, starts, until


@pytest.fixture
async def keyed(live, monkeypatch):
    monkeypatch.setenv("DASK_HPA_POD_UID", KEY)
    return await live.start()


@pytest.fixture
async def kube(keyed):
    """Two pods, which the minimum keeps until a test lowers it."""
    kubernetes = await Kubernetes(low=2).use(keyed)
    await kubernetes.resize(2)
    return kubernetes


async def ask(cluster, *pods, locks=(), key=KEY, lease=600, sender="leader"):
    reading = await cluster.read()
    leavers = tuple(Leaver(name, "group", name, (), ()) for name in pods) if sender == "leader" else None
    advice = Advice(
        reading.scheduler_id, reading.waits.turn, sender=sender, aside=leavers, locks=locks, lease=lease
    )
    await cluster.scraper.advise(advice, key)


async def stands(cluster, **pods):
    return await cluster.reading(lambda reading: reading.shrinks.pods == pods)


def running(cluster):
    return {worker.name for worker in cluster.scheduler.running}


async def test_a_pod_is_emptied_with_no_deadline_and_gets_nothing_new(keyed):
    await keyed.worker("going")
    data = await keyed.client.scatter(b"irreplaceable")
    task = keyed.client.submit(held, "old")
    await until(lambda: starts)
    await keyed.worker("staying")
    await ask(keyed, "going")
    going = named(await stands(keyed, going="emptying"), "going")
    assert (going.aside, going.status) == (True, "running")
    await keyed.client.gather(keyed.client.map(brief, range(5)))
    gates["end"].set()
    assert not named(await stands(keyed, going="empty"), "going").keys
    assert await keyed.client.gather([data, task]) == [b"irreplaceable", "old"]
    assert starts == [("old", "going"), *((name, "staying") for name, _ in starts[1:])] and len(starts) == 6


async def test_a_worker_that_joins_from_such_a_pod_gets_no_task(keyed):
    task = keyed.client.submit(brief, "waiting")
    await keyed.runnable(1)
    await ask(keyed, "going")
    joining = asyncio.ensure_future(keyed.worker("going-0"))
    await keyed.reading(lambda reading: [(w.aside, w.status) for w in reading.workers] == [(True, "running")])
    assert not starts
    await ask(keyed)
    await joining
    assert await task == "waiting"


async def test_an_emptied_pod_comes_back_only_when_no_replica_counts_on_it(keyed):
    await keyed.worker("going")
    await ask(keyed, "going", locks=("group",))
    await ask(keyed, locks=("group",), sender="follower")
    await stands(keyed, going="empty")
    await ask(keyed)
    await stands(keyed, going="recalled")
    assert not running(keyed)
    await ask(keyed, sender="follower")
    assert running(keyed) == {"going"}


async def test_a_dead_adapter_strands_no_worker(keyed):
    await keyed.worker("going")
    await ask(keyed, "going", locks=("group",), lease=0.5)
    assert await keyed.client.submit(brief, "later") == "later"


async def test_only_signed_advice_is_taken(keyed):
    await keyed.worker("going")
    with pytest.raises(ScrapeError, match="403"):
        await ask(keyed, "going", key="another-schedulers-uid")
    reading = await keyed.read()
    body = msgspec.json.encode(Advice(reading.scheduler_id, reading.waits.turn))
    async with keyed.session.post(f"http://127.0.0.1:{keyed.target.port}{ADVICE_ROUTE}", data=body) as reply:
        assert reply.status == 403
    assert running(keyed) == {"going"} and KEY not in (await keyed.get("/dask-hpa/v1/reading"))[1]


async def test_a_probe_without_a_key_sets_no_worker_aside(probed):
    await probed.worker("going")
    await ask(probed, "going", key="")
    assert (await probed.read()).shrinks is None and running(probed) == {"going"}


@pytest.mark.parametrize("direct", [False, True])
@pytest.mark.parametrize("prefix", ["tcp://", ""])
async def test_a_scatter_to_a_worker_that_is_aside_brings_it_back(keyed, direct, prefix):
    going = await keyed.worker("going")
    await ask(keyed, "going")
    await stands(keyed, going="empty")
    assert (
        await (await keyed.client.scatter(1, workers=[f"{prefix}127.0.0.1:{going.port}"], direct=direct)) == 1
    )


@pytest.mark.parametrize("direct", [False, True])
async def test_a_pod_is_not_empty_while_a_scatter_is_on_its_way_to_it(keyed, direct):
    going, arrived, go_on = await keyed.worker("going"), asyncio.Event(), asyncio.Event()
    store = going.handlers["update_data"]

    async def slowly(**options):
        arrived.set()
        await go_on.wait()
        return store(**options)

    going.handlers["update_data"] = slowly
    scattering = asyncio.ensure_future(keyed.client.scatter(b"large", direct=direct))
    await arrived.wait()
    await keyed.worker("staying")
    await ask(keyed, "going")
    assert [(await keyed.read()).shrinks.pods for _ in range(20)] == [{"going": "emptying"}] * 20
    go_on.set()
    value = await scattering
    await stands(keyed, going="empty")
    assert await value == b"large"


async def test_a_rebalance_moves_nothing_to_a_pod_that_is_aside(keyed):
    scheduler = keyed.scheduler
    scheduler.extensions["amm"].stop()
    scheduler.MEMORY_REBALANCE_MEASURE, scheduler.MEMORY_REBALANCE_SENDER_MIN = "managed", 0
    scheduler.MEMORY_REBALANCE_HALF_GAP = 0
    await keyed.worker("full")
    values = await keyed.client.scatter([bytes([n]) * 10**5 for n in range(12)])
    other, going = await keyed.worker("other"), await keyed.worker("going")
    await ask(keyed, "going")
    await until(
        lambda: all(worker.memory.managed or not worker.has_what for worker in scheduler.workers.values())
    )
    await keyed.client.rebalance()
    assert (len(other.data), len(going.data)) == (6, 0)
    assert len(await keyed.client.gather(values)) == 12


async def test_a_pin_that_is_set_later_brings_its_worker_back(keyed):
    going = await keyed.worker("going")
    later = keyed.client.submit(str, keyed.client.submit(brief, "never", resources={"absent": 1}))
    await until(lambda: later.key in keyed.scheduler.tasks)
    await ask(keyed, "going")
    await keyed.client.scheduler.set_restrictions(worker={later.key: [going.address]})
    assert named(await stands(keyed), "going").hold == "pinned"


async def test_dasks_own_ways_to_follow_and_fetch_results_keep_no_pod(kube):
    client = kube.cluster.client
    futures = [client.submit(brief, name, workers=[name]) for name in kube.pods]
    await wait(futures)
    await client.who_has()
    await client.has_what()
    copies = await client.scatter([b"everywhere"], broadcast=True)
    for _ in range(3):
        await client.gather([*futures, *copies], direct=True)
    kube.low = 1
    await kube.until(lambda: len(kube.pods) == 1)
    assert not kube.losses() and len(await client.gather(futures)) == len(starts) == 2
    assert Activity.LOCATED not in kube.activities().values()


def submit_from_a_task(name):
    """The future lives in the worker's process, as those of a collection that a task has persisted do."""
    gates[name].future = get_client().submit(brief, f"inner {name}", workers=[name])


async def on_each(kube, function):
    futures = [kube.cluster.client.submit(function, name, workers=[name]) for name in kube.pods]
    await wait(futures)
    return futures


async def pin_behind_a_task(kube):
    later = kube.cluster.client.submit(brief, "unrunnable", resources={"absent": 1})
    return [later, *(kube.cluster.client.submit(str, later, key=name, workers=[name]) for name in kube.pods)]


async def keep_unpicklable(kube):
    return await on_each(kube, lambda name: threading.Lock())


async def persist_in_a_task(kube):
    await on_each(kube, submit_from_a_task)
    return [vars(gates[name]).pop("future") for name in kube.pods]


async def locate(kube):
    futures = await on_each(kube, brief)
    await kube.cluster.client.who_has(futures)
    await kube.cluster.client.gather(futures, direct=False)
    return futures


@pytest.mark.parametrize(
    ("prepare", "activity"),
    [
        (pin_behind_a_task, Activity.PINNED),
        (keep_unpicklable, Activity.UNCOPYABLE),
        (persist_in_a_task, Activity.OWN_CLIENT),
        (locate, Activity.LOCATED),
    ],
)
async def test_a_pod_that_cannot_be_emptied_stays_in_service_until_that_is_over(kube, prepare, activity):
    futures = await prepare(kube)
    await until(lambda: all(future.key in kube.cluster.scheduler.tasks for future in futures))
    kube.low = 1
    await kube.until(lambda: set(kube.activities().values()) == {activity})
    assert (len(kube.pods), kube.aside(), kube.replicas[0].decision.served) == (2, set(), 2)
    assert {Cause.RESULT, Cause.LONG_TASK} & {reason.cause for reason in kube.replicas[0].decision.reasons}
    for future in futures:
        future.release()
    await kube.until(lambda: len(kube.pods) == 1)
    assert not kube.losses()


async def test_a_loop_that_keeps_locating_results_leaves_no_worker_aside(kube):
    futures, kube.low = await on_each(kube, brief), 1
    while set(kube.activities().values()) != {Activity.LOCATED}:
        await kube.cluster.client.who_has(futures)
        await kube.second()
    await kube.until(lambda: not kube.aside())
    assert len(kube.pods) == 2


async def test_a_long_task_that_comes_as_the_hpa_reads_starts_on_no_pod_that_goes(kube):
    kube.low, follower = 1, kube.replicas[1]
    while not (follower.decision and follower.decision.served <= 1):
        kube.now += 1
        for replica in kube.replicas:
            await kube.plan(replica)
    size = kube.read_metric(follower)
    tasks = kube.cluster.client.map(held, ["a", "b"])
    await until(lambda: starts)
    for _ in range(3):  # Both replicas see the tasks, and want the pod back, before the HPA acts.
        kube.now += 1
        for replica in kube.replicas:
            await kube.plan(replica)
    await kube.resize(size)
    gates["end"].set()
    assert await kube.cluster.client.gather(tasks) == ["a", "b"]
    assert (len(kube.deleted), kube.losses(), len(starts)) == (1, [], 2)


async def test_work_that_comes_before_the_hpa_has_read_gets_the_pod_back(kube):
    kube.low = 1
    while not kube.aside():
        kube.now += 1
        for replica in kube.replicas:
            await kube.plan(replica)
    tasks = kube.cluster.client.map(held, ["a", "b"])
    await kube.cluster.runnable(2)
    for replica in kube.replicas:
        await kube.plan(replica)
    assert not kube.aside() and tasks


async def test_a_renamed_handler_costs_one_ability_and_a_safeguard_holds_the_pods(live, monkeypatch):
    from distributed import Scheduler

    create = Scheduler.__init__

    def without_who_has(self, **options):
        create(self, **options)
        self.handlers["where_is"] = self.handlers.pop("who_has")

    monkeypatch.setattr(Scheduler, "__init__", without_who_has)
    monkeypatch.setenv("DASK_HPA_POD_UID", KEY)
    kube = await Kubernetes().use(await live.start())
    await kube.resize(2)
    for _ in range(120):
        await kube.second()
    reading, decision = await live.read(), kube.replicas[0].decision
    assert reading.shrinks.missing == ("located results",) and {"pins", "waiters"} <= set(reading.abilities)
    assert (len(kube.pods), decision.served, decision.status.has(Cause.PROBE_INCOMPLETE)) == (2, 2, True)
