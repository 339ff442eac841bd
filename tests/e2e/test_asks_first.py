"""With the default settings, a shrink of ours reruns nothing, loses nothing and leaves nothing hanging."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
from distributed import Client, wait, worker_client
from xgboost import dask as xgboost

from dask_hpa import names
from dask_hpa.model.status import Activity
from dask_hpa.reasons import Cause
from tests.e2e.support import holds, wait_for
from tests.e2e.support.stage import scaled

GRACE = 8  # It stands for the ten minutes that a long task outlasts.


def lower_minimum(stage):
    stage.sandbox.patch("hpa", "workers", stage.namespace, {"spec": {"minReplicas": 1}})


def test_long_tasks_that_come_in_the_moment_of_a_shrink_start_on_no_pod_that_goes(stage):
    stage.start(scaled(low=3, high=3, grace=GRACE))
    before = set(stage.wait_for_workers(3))
    stage.wait_for_decision(lambda status: status.counts.joined == 3, "the adapter to see all three")
    lower_minimum(stage)
    while stage.replicas() == 3:
        time.sleep(0.01)
    tasks = stage.hold(3, "late")
    (stayer,) = wait_for(lambda: len(left := before & stage.pods().keys()) == 1 and left, "two pods to go")
    assert before & set(stage.wait_for_running(3).values()) == {stayer}
    stage.journal.open("late")
    stage.client.gather(tasks)
    assert not stage.journal.reruns()


def test_a_stalled_rollout_keeps_its_working_pod_for_the_results(stage):
    stage.start(scaled(low=2, high=2, grace=GRACE))
    values = {name: stage.client.scatter(name, workers=[name]) for name in stage.wait_for_workers(2)}
    stalled = {"spec": {"template": {"spec": {"nodeSelector": {"pool": "mistyped"}}}}}
    stage.sandbox.patch("deployment", "workers", stage.namespace, stalled)
    stage.wait_for_cause(Cause.UNSCHEDULABLE)
    (working,) = stage.wait_for_workers(1)  # The rollout itself takes the other.
    lower_minimum(stage)
    stage.wait_for_cause(Cause.ROLLOUT)
    holds(lambda: working in stage.pods(), "the working pod stays", 15)
    assert stage.client.gather(values) == {name: name for name in values}


def test_pods_that_cannot_be_emptied_stay_and_go_once_they_can(stage, request):
    def persist():
        with worker_client() as client:
            array = client.persist(da.ones(4, chunks=1))
            wait(array)
        return array

    stage.start(scaled(low=5, high=5, threads=2, grace=GRACE))
    pinned, connected, persisting, training, free = stage.wait_for_workers(5)
    client = Client(stage.client.scheduler.address)  # XGBoost wants a default client.
    request.addfinalizer(client.close)
    first = stage.submit("first", gate="first", workers=[connected])
    second = stage.submit("second", first, workers=[pinned])
    connection = client.submit(lambda: sqlite3.connect(":memory:"), workers=[connected])
    array = client.submit(persist, workers=[persisting])
    wait([connection, array])
    features = da.random.random((200, 4), chunks=(100, 4))
    addresses = {info["name"]: address for address, info in client.scheduler_info(-1)["workers"].items()}
    parts = client.persist([features, features[:, 0] > 0.5], workers=[addresses[training]])
    with dask.annotate(workers=[addresses[training]]):
        matrix = xgboost.DaskDMatrix(client, *parts)
    lower_minimum(stage)

    stage.wait_until_gone(free)
    expected = {pinned: Activity.PINNED, persisting: Activity.OWN_CLIENT, training: Activity.LOCATED}
    stage.wait_for_decision(
        lambda d: expected.items() <= {p.name: p.activity for p in d.pods}.items(), "holds"
    )
    stage.journal.open("first")
    assert second.result(60) == "second"
    stage.wait_for_decision(
        lambda d: (connected, Activity.UNCOPYABLE) in [(p.name, p.activity) for p in d.pods], "the connection"
    )
    stage.wait_until_gone(pinned)
    assert stage.pods().keys() == {connected, persisting, training}
    wait_for(lambda: all(names.PROTECTED in stage.notes(pod) for pod in stage.pods()), "their protection")
    assert (
        client.submit(lambda array: int(array.sum().compute()), array, workers=[persisting]).result(60) == 4
    )
    assert (
        xgboost.train(client, {"nthread": 1}, matrix, num_boost_round=2)["booster"].num_boosted_rounds() == 2
    )

    del connection, array, matrix, parts, features
    stage.wait_for_size(1)
    losses = stage.decision().losses
    assert (losses.tasks, losses.results, stage.journal.reruns()) == (0, 0, {})


def test_pods_stay_while_a_client_restarts_their_workers(stage, tmp_path):
    """The workers start again only when the test lets them, well after the pods would have gone."""
    slow = f"import os, time\nwhile os.path.exists({str(tmp_path / 'slow')!r}): time.sleep(0.1)"
    *rest, deployment, hpa = scaled(low=2, high=2, args=["--preload", slow], grace=GRACE)
    deployment["spec"]["template"]["spec"]["containers"][0]["args"].remove("--no-nanny")
    stage.start([*rest, deployment, hpa])
    before = stage.wait_for_workers(2)
    (tmp_path / "slow").touch()
    restarting = ThreadPoolExecutor().submit(stage.client.restart, timeout=120)
    stage.wait_for_decision(lambda status: not status.counts.joined, "the workers to leave")
    lower_minimum(stage)
    stage.wait_for_cause(Cause.RESTARTING)
    holds(lambda: sorted(stage.pods()) == before, "the pods stay", 15)
    (tmp_path / "slow").unlink()
    restarting.result(120)
    stage.wait_for_size(1)
