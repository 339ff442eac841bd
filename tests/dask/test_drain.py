"""What the drain does with tasks and data while another worker stays."""

import os
import signal
import subprocess
import time

import dask
import pytest

from tests.dask.pods import ALL_TESTS, results, slow, wait_until

OUT_OF_TIME = ("--reserve", "600")  # All of the grace period is its last moment.
STALL = 35 if ALL_TESTS else 3  # Dask gives up on a connection after 30 s.


@pytest.fixture(scope="module", autouse=True)
def stayer(shared):
    shared.stayer = shared.pod("--resources", "GPU=1").joined()


def test_running_tasks_end_and_the_rest_moves(cluster, jobs):
    pod = cluster.pod("--resources", "GPU=1", nanny=True).joined()
    value = cluster.scatter("scattered", pod)
    seceded = jobs.running("seceded", pod.address, seceded=True)
    running = jobs.running("running", pod.address)
    unstarted = [jobs.submit("plain", pod.address), jobs.submit("gpu", pod.address, resources={"GPU": 1})]
    wait_until(lambda: cluster.assigned(pod) == 4)

    hook = pod.drain()
    assert [future.result(60) for future in unstarted] == ["plain", "gpu"]
    wait_until(lambda: cluster.stayer.address in cluster.holders(value), "the early copy")
    later = jobs.submit("later", pod.address)
    assert later.result(60) == "later"
    assert cluster.holders(later) == {cluster.stayer.address}

    jobs.release("running")
    wait_until(lambda: cluster.stayer.address in cluster.holders(running), "the late result's copy")
    assert hook.alive
    jobs.release("seceded")
    assert hook.wait() == 0
    assert pod.wait() == 0
    assert results([value, running, seceded]) == ["scattered", "running", "seceded"]
    assert jobs.starts == ["gpu", "later", "plain", "running", "seceded"]
    assert list(cluster.statuses()) == [cluster.stayer.address]
    assert f"{pod.address}: retired" in pod.log


@pytest.mark.parametrize("nanny", [True, pytest.param(False, marks=slow)])
def test_a_worker_that_is_aside_and_empty_closes_in_its_own_time_before_sigterm(cluster, tmp_path, nanny):
    pod, began, gate = cluster.pod(nanny=nanny).joined(), tmp_path / "began", tmp_path / "gate"

    async def install(dask_worker):
        class Upload:
            async def teardown(self, worker):
                began.touch()
                while not gate.exists():
                    await __import__("asyncio").sleep(0.02)

        dask_worker.plugins["upload"] = Upload()

    address = pod.address
    cluster.client.run(install, workers=[address])
    cluster.ask(lambda s: s.handle_worker_status_change("closing_gracefully", address, "aside"))
    hook = pod.drain()
    wait_until(lambda: began.exists() and address not in cluster.statuses(), "the teardown")
    with pytest.raises(subprocess.TimeoutExpired):
        hook.process.wait(1)
    hook.signal(signal.SIGSTOP)
    gate.touch()
    with pytest.raises(subprocess.TimeoutExpired):  # A hook that its container's end kills counts as failed.
        pod.process.wait(2)
    hook.signal(signal.SIGCONT)
    assert (hook.wait(), pod.wait()) == (0, 0)


def test_scattered_data_outlives_a_task_that_overruns_the_notice(cluster, jobs):
    pod = cluster.pod().joined()
    value = cluster.scatter("scattered", pod)
    overrunning = jobs.running("overrunning", pod.address)

    hook = pod.drain(*OUT_OF_TIME)
    assert hook.wait() == 1
    assert "out of time" in pod.log
    assert cluster.holders(value) == {cluster.stayer.address}
    assert pod.address not in cluster.statuses()
    assert cluster.suspicion() == 0
    jobs.release("overrunning")
    assert results([value, overrunning]) == ["scattered", "overrunning"]


@slow
def test_a_full_30_s_notice_ends_with_the_worker_retired(cluster, jobs):
    pod = cluster.pod().joined()
    value = cluster.scatter("scattered", pod)
    overrunning = jobs.running("overrunning", pod.address)

    assert pod.drain(grace=30).wait() == 1
    assert "out of time while waiting for running tasks" in pod.log
    assert f"{pod.address}: retired" in pod.log
    assert cluster.suspicion() == 0
    jobs.release("overrunning")
    assert results([value, overrunning]) == ["scattered", "overrunning"]


def test_four_removals_do_not_kill_the_task_that_they_interrupt(cluster, jobs):
    pods = cluster.pods(4, "--resources", "LEAVING=1")
    task = jobs.running("unlucky", resources={"LEAVING": 1})
    for round_number in range(1, 5):
        wait_until(lambda n=round_number: len(jobs.starts) == n)
        [victim] = [pod for pod in pods if cluster.assigned(pod)]
        pods.remove(victim)
        assert victim.drain(*OUT_OF_TIME).wait() == 1
        victim.signal(signal.SIGTERM)

    assert cluster.suspicion() == 0
    jobs.release("unlucky")
    cluster.pod("--resources", "LEAVING=1")
    assert task.result(60) == "unlucky"


@pytest.mark.parametrize("first_rows", [40, 0], ids=["holding-shards", "before-its-first-shard"])
def test_an_idle_participant_stays_until_the_shuffle_ends(cluster, jobs, first_rows):
    import dask.dataframe as dd
    import pandas as pd

    pod = cluster.pod().joined()
    job, stayer = jobs.function(), [cluster.stayer.address]

    def load(name, rows, held):
        job(name, held, seceded=held)
        return pd.DataFrame({"a": range(rows)}, dtype="int64")

    inputs = [
        cluster.client.submit(load, *arguments, workers=stayer, pure=False)
        for arguments in [("first", first_rows, False), ("last", 40, True)]
    ]
    with (
        cluster.client.as_current(),
        dask.config.set({"dataframe.shuffle.method": "p2p", "dataframe.shuffle.algorithm": "p2p"}),
    ):
        frame = dd.from_delayed(inputs, meta={"a": "int64"}, verify_meta=False)
        result = cluster.client.compute(frame.shuffle("a", npartitions=4))
    [(run, participants)] = wait_until(cluster.shuffles, "the shuffle to start").items()
    assert pod.address in participants

    hook = pod.drain()
    hook.says("waiting for a shuffle")
    wait_until(lambda: cluster.statuses()[pod.address] == "running")
    assert list(cluster.shuffles()) == [run]
    jobs.release("last")
    assert sorted(result.result(60)["a"]) == sorted([*range(first_rows), *range(40)])
    assert hook.wait() == 0
    assert "restarted" not in cluster.scheduler.log


def test_every_process_leaves_and_no_nanny_brings_one_back(cluster, jobs):
    pod = cluster.pod("--nworkers", "2", "--name", "{pod}", nanny=True).joined(2)
    crashing, finishing = pod.addresses
    pid = cluster.client.run(os.getpid, workers=[crashing])[crashing]
    tasks = [jobs.running("crashing", crashing), jobs.running("finishing", finishing)]

    hook = pod.drain()
    pod.stopped_taking_tasks()
    wait_until(lambda: "'allow_restarts'" in pod.log)
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: crashing not in cluster.statuses())
    jobs.close()
    assert hook.wait() == 0
    assert pod.wait() == 0
    assert pod.log.count("Registered to") == 2
    assert results(tasks) == ["crashing", "finishing"]
    assert jobs.starts.count("finishing") == 1


def test_an_interrupted_drain_puts_the_worker_back_in_service(cluster, jobs):
    pod = cluster.pod().joined()
    first = jobs.running("first", pod.address)
    hook = pod.drain()
    hook.says("waiting for running tasks")

    hook.signal(signal.SIGINT)
    assert hook.wait() == 1
    jobs.release("first")
    second = jobs.submit("second", workers=[pod.address])
    assert results([first, second]) == ["first", "second"]


def test_each_task_runs_once_when_many_pods_leave_together(cluster, jobs):
    pods = cluster.pods(3)
    shared_by_leavers = cluster.scatter("shared", *pods[:2])
    names = [f"mapped{i:02}" for i in range(50)]
    tasks = [jobs.submit(name, pods[i % 3].address, held=i >= 20) for i, name in enumerate(names)]
    wait_until(lambda: all(set(jobs.starts) & set(names[first::3]) for first in (20, 21, 22)))

    hooks = [pod.drain() for pod in pods]
    hooks[0].says("waiting for")  # The other two race with the tasks.
    for name in names:
        jobs.release(name)
    assert [hook.wait() for hook in hooks] == [0, 0, 0]
    assert results(tasks) == names
    assert shared_by_leavers.result(60) == "shared"
    assert jobs.starts == names
    assert list(cluster.statuses()) == [cluster.stayer.address]


@pytest.mark.parametrize("nanny", [False, pytest.param(True, marks=slow)], ids=["alone", "nanny"])
def test_a_worker_that_joins_after_the_deletion_is_drained(cluster, jobs, tmp_path, nanny):
    gate = tmp_path / "gate.py"
    gate.write_text(
        "import os, time\n"
        "def dask_setup(worker):\n"
        "    print('listening', flush=True)\n"
        f"    while not os.path.exists({str(tmp_path / 'join')!r}):\n"
        "        time.sleep(0.02)\n"
    )
    pod = cluster.pod("--preload", str(gate), "--resources", "NEW=1", nanny=nanny)
    task = jobs.submit("eager", held=True, resources={"NEW": 1})
    pod.says("listening")
    hook = pod.drain("--startup", "600")
    hook.says("waiting for a worker that is still starting")

    hook.signal(signal.SIGSTOP)  # Let the worker win the race to its first task.
    (tmp_path / "join").touch()
    wait_until(lambda: jobs.starts)
    hook.signal(signal.SIGCONT)
    hook.says("waiting for running tasks")
    jobs.release("eager")
    assert hook.wait() == 0
    assert task.result(60) == "eager"
    assert jobs.starts == ["eager"]


def test_a_worker_held_by_the_gil_gets_no_new_tasks_and_finishes_its_own(cluster, jobs):
    pod = cluster.pod().joined()
    task = jobs.running("greedy", pod.address, gil=True)
    behind = jobs.submit("behind", pod.address)

    hook = pod.drain()
    hook.says("waiting for running tasks")
    assert jobs.submit("later", pod.address).result(60) == "later"
    jobs.release("greedy")
    assert hook.wait() == 0
    assert results([task, behind]) == ["greedy", "behind"]
    assert jobs.starts == ["behind", "greedy", "later"]


def test_a_stalled_scheduler_is_waited_for(cluster):
    pod = cluster.pod().joined()
    value = cluster.scatter("scattered", pod)
    cluster.scheduler.signal(signal.SIGSTOP)
    hook = pod.drain()
    hook.says("draining pod")
    time.sleep(STALL)
    assert hook.alive

    cluster.scheduler.signal(signal.SIGCONT)
    assert hook.wait() == 0
    assert cluster.holders(value) == {cluster.stayer.address}


def test_an_actor_keeps_its_worker_but_not_the_data_beside_it(cluster):
    class Counter:
        def add(self, number):
            return number + 1

    pod = cluster.pod().joined()
    value = cluster.scatter("scattered", pod)
    held = cluster.client.submit(Counter, actor=True, workers=[pod.address])
    wait_until(held.done)

    hook = pod.drain()
    hook.says("waiting for actors to be released")
    assert cluster.stayer.address in cluster.holders(value)
    held.release()
    assert hook.wait() == 0
    assert value.result(60) == "scattered"
