"""A pod that the probe has emptied leaves without the hook importing Dask. Any other gets the full drain."""

import asyncio
import re
import shlex
import sys
from contextlib import closing

import pytest
from distributed import WorkerPlugin

from dask_hpa.model.advice import Advice, Leaver
from dask_hpa.scrape import Scraper, Target, open_session
from tests.dask.pods import SMALL, WORKER, Cluster, made_on, results, wait_until
from tests.dask.stand_in import KEY
from tests.scripts import PROBE

TRACED = (sys.executable, "-X", "importtime")
ALONE = [*SMALL, "--no-nanny", "--host", "127.0.0.1"]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    flags, env = ["--preload", str(PROBE)], {"DASK_HPA_POD_UID": KEY}
    with closing(Cluster(tmp_path_factory.mktemp("emptied"), flags, env)) as cluster:
        cluster.stayer = cluster.pod().joined()
        yield cluster


def set_aside(pod, state="empty", workers=None):
    names = tuple(workers or pod.addresses)  # A worker's default name is its address.
    port = pod.cluster.ask(lambda s: s.http_server.port)

    async def advise():
        async with open_session() as session:
            scraper = Scraper(session, Target("127.0.0.1", port))
            reading, leavers = await scraper.read(), (Leaver(pod.name, "group", pod.name, names, ()),)
            advice = Advice(reading.scheduler_id, reading.waits.turn, sender="a", aside=leavers, lease=600)
            await scraper.advise(advice, KEY)
            return reading.shrinks.pods.get(pod.name) == state

    wait_until(lambda: asyncio.run(advise()), f"the pod to be {state}")


def imported_dask(hook):
    return bool(re.search(r"\| +(dask|distributed)$", hook.log, re.MULTILINE))


def has_left(pod):
    return pod.wait() == 0 and pod.cluster.statuses() == {pod.cluster.stayer.address: "running"}


@pytest.mark.parametrize("flags", [["--no-nanny"], ["--nworkers", "2"]], ids=["alone", "nannies"])
def test_an_emptied_pod_leaves_with_no_import_of_dask(cluster, flags):
    command = [*WORKER, *SMALL, "--host", "127.0.0.1", *flags]
    pod = cluster.start(command, {"DASK_SCHEDULER_ADDRESS": cluster.address}).joined(len(flags))
    values, addresses = made_on(pod, str, 3), pod.addresses
    # Some of Dask's own heartbeats have such keys.
    cluster.client.run(lambda dask_worker: dask_worker.metrics.update(odd=lambda _: {("a", 1): 1}))
    wait_until(lambda: cluster.ask(lambda s: "odd" in s.workers[addresses[0]].metrics), "a heartbeat")
    set_aside(pod)
    hook = pod.drain(python=TRACED)
    assert hook.wait() == 0
    assert "was empty already" in hook.log and not imported_dask(hook)
    assert has_left(pod) and results(values) == ["0", "1", "2"]
    assert "Restarting worker" not in pod.log


def test_the_hook_lasts_until_the_plugins_have_torn_down(cluster, tmp_path):
    class Slow(WorkerPlugin):
        async def teardown(self, worker):
            await asyncio.sleep(1)
            (tmp_path / "torn down").touch()

    pod = cluster.pod().joined()
    cluster.client.run(lambda dask_worker: dask_worker.plugins.update(slow=Slow()), workers=pod.addresses)
    set_aside(pod)
    assert pod.drain().wait() == 0
    assert (tmp_path / "torn down").exists() and "was empty already" in pod.log


def test_a_pod_that_is_still_being_emptied_gets_the_full_drain(cluster, jobs):
    pod = cluster.pod().joined()
    task = jobs.running("long", pod.address)
    set_aside(pod, "emptying")
    hook = pod.drain(python=TRACED)
    hook.says("waiting for running tasks")
    jobs.release("long")
    assert hook.wait() == 0 and imported_dask(hook)
    assert has_left(pod) and results([task]) == jobs.starts == ["long"]


def test_a_worker_that_is_not_aside_gets_its_pod_the_full_drain(cluster):
    worker = shlex.join([*WORKER, cluster.address, *ALONE])
    pod = cluster.start(["sh", "-c", f"{worker} & {worker}; wait"]).joined(2)
    set_aside(pod, workers=pod.addresses[:1])
    assert pod.drain().wait() == 0
    assert has_left(pod) and "was empty already" not in pod.log


def test_a_task_that_starts_after_the_first_answer_is_waited_for(cluster, jobs, tmp_path):
    """The probe puts the pod back, and a task starts, just before the hook reaches the worker."""
    pod = cluster.pod().joined()
    set_aside(pod)

    def delay_the_hook(dask_worker):
        run = dask_worker.handlers["run"]

        async def delayed(comm, **call):
            (tmp_path / "asked").touch()
            while not dask_worker.state.executing_count:
                await asyncio.sleep(0.01)
            dask_worker.handlers["run"] = run
            return await run(comm, **call)

        dask_worker.handlers["run"] = delayed

    cluster.client.run(delay_the_hook, workers=pod.addresses)
    hook = pod.drain()
    wait_until((tmp_path / "asked").exists)
    task = cluster.client.submit(
        jobs.function(), "late", True, workers=pod.addresses
    )  # A pin brings it back.
    hook.says("waiting for running tasks")
    jobs.release("late")
    assert hook.wait() == 0
    assert has_left(pod) and results([task]) == jobs.starts == ["late"]
