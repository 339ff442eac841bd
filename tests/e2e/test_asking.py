"""Pods for people: clients that wait for a worker, requests, warm-ups, schedules and shuffles."""

import subprocess
import sys
import time
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import dask.dataframe as dd
import pandas as pd
import pytest

import dask_hpa
from dask_hpa import names
from dask_hpa.reasons import Cause
from tests.e2e.support import holds, wait_for
from tests.e2e.support.commands import Commands
from tests.e2e.support.stage import scaled

GPU = {"GPU": 1}
WINDOW = 2


def cpu_and_gpu(stage):
    stage.start(
        scaled("team-cpu", low=0, high=2, window=WINDOW),
        scaled("team-gpu", low=0, high=2, window=WINDOW, resources=GPU),
    )
    stage.wait_for_decision(lambda found: found.source == "probe", "a reading", "team-cpu")


def test_a_client_that_waits_wakes_the_cheapest_group_and_one_that_is_only_connected_does_not(stage):
    cpu_and_gpu(stage)
    holds(lambda: stage.client.scheduler_info() and not stage.replicas("team-cpu"), "it sleeps", 3)

    table = stage.client.scatter("table", timeout=90)
    assert table.result() == "table"
    stage.client.wait_for_workers(2, timeout=90)
    assert stage.replicas("team-gpu") == 0
    del table
    holds(lambda: len(stage.client.nthreads()) == 2, "they stay for the client to begin", 3 + 3 * WINDOW)
    assert stage.client.submit(abs, -1).result() == 1
    stage.wait_for_size(0, "team-cpu")


def test_a_request_keeps_its_very_workers_and_refuses_what_cannot_come(stage, capsys):
    cpu_and_gpu(stage)
    for pods, group, reason in ((3, "gpu", "maximum of team-gpu is 2"), (1, "tpu", "team-cpu, team-gpu")):
        with pytest.raises(dask_hpa.RequestFailed, match=reason), dask_hpa.request(stage.client, pods, group):
            pass
    assert stage.replicas("team-gpu") == 0

    with dask_hpa.request(stage.client, pods=2, group="gpu", timeout=90) as kept:
        assert "2 of 2 pods of team-gpu" in capsys.readouterr().err
        assert "a client has asked for 2 pods" in explained(stage, "team-gpu")
        holds(lambda: sorted(stage.client.nthreads()) == kept.workers, "they stay", 3 * WINDOW)
        assert len(kept.workers) == 2
    stage.wait_for_size(0, "team-gpu")


def test_a_request_ends_with_its_client_and_a_task_that_fits_no_group_warns(stage):
    cpu_and_gpu(stage)
    program = (
        "import sys, dask_hpa, distributed\n"
        "client = distributed.Client(sys.argv[1])\n"
        "task = client.submit(abs, 1, resources={'TPU': 1})\n"
        "with dask_hpa.request(client, 1, progress=False): print('inside', flush=True); input()"
    )
    command = [sys.executable, "-c", program, stage.client.scheduler.address]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as user:
        try:
            assert user.stdout.readline() == "inside\n"
            assert (stage.replicas("team-cpu"), stage.replicas("team-gpu")) == (1, 0)
        finally:
            user.kill()
        assert "needs TPU=1, which no worker group offers" in user.stderr.read()
    stage.wait_for_size(0, "team-cpu")


def explained(stage, group="workers"):
    return " ".join(Commands(stage.sandbox.kubeconfig, stage.namespace).ok(f"explain {group}").split())


def test_a_warm_up_expires_unaided_and_a_schedule_starts_pods_before_its_period(stage):
    stage.start(scaled(low=0, high=2, window=WINDOW, start_delay=3600))
    stage.wait_for_decision(lambda found: found.source == "probe", "a reading")
    commands = Commands(stage.sandbox.kubeconfig, stage.namespace)
    assert "maximum of workers is 2" in commands.refused("warm workers --pods 3 --for 1m")
    commands.ok("warm workers --pods 2 --for 1h")
    stage.wait_for_size(2)
    assert "`dask-hpa warm` has asked for 2 pods" in explained(stage)
    commands.ok("warm workers --pods 2 --for 2s")
    stage.wait_for_size(0)

    start = datetime.now(ZoneInfo("Asia/Kathmandu")) + timedelta(minutes=2)
    cron = [f"{at.minute} {at.hour} * * *" for at in (start, start + timedelta(hours=1))]
    period = f'{{start: "{cron[0]}", end: "{cron[1]}", timezone: Asia/Kathmandu, pods: 9}}'
    stage.annotate({names.SCHEDULE: period})
    stage.wait_for_size(2)
    assert f"{start:%H:%M} to" in explained(stage)


def test_a_shuffle_waits_for_the_pods_that_are_on_their_way(stage):
    stage.start(scaled(low=1, high=3, window=60, start_delay=8))
    stage.wait_for_workers(1)
    journal = stage.journal

    def load(number):
        journal.write(f"load-{number}", "start")
        time.sleep(2)
        return pd.DataFrame({"id": range(number, 18_000, 18)})

    frame = dd.from_map(load, range(18), meta=pd.DataFrame({"id": [0]})).shuffle("id", shuffle_method="p2p")
    frame = stage.client.persist(frame)
    stage.wait_for_cause(Cause.SHUFFLE_WAITING)
    wait_for(lambda: all(part.done() for part in stage.client.futures_of(frame)), "the shuffle", timeout=120)
    wait_for(lambda: sorted(map(len, stage.client.has_what().values())) == [6, 6, 6], "an even spread")
    assert sorted(stage.client.compute(frame).result()["id"]) == list(range(18_000))
    assert journal.reruns() == {}
