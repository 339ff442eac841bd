"""Who takes a leaving worker's results, and what becomes of those that nobody can take."""

import json
import os
import signal
import sys
import time

import pytest

from tests.dask.pods import holders, made_on, results, wait_until

MIB = 2**20


@pytest.fixture
def gpu_image(tmp_path):
    """The environment of a group that alone can import `gpulib`."""
    (tmp_path / "gpulib.py").write_text("class Array(bytes):\n    pass\n")
    return {"GROUP": "gpu", "PYTHONPATH": str(tmp_path)}


def test_the_pods_own_group_is_preferred(cluster, gpu_image):
    pods = cluster.pod(), cluster.pod(env=gpu_image), cluster.pod(env=gpu_image)
    _, sibling, leaver = (pod.joined() for pod in pods)
    futures = made_on(leaver, lambda n: __import__("gpulib").Array(n), 12) + made_on(leaver, str, 12)
    assert leaver.drain().wait() == 0
    assert holders(leaver, futures) == {sibling.address}


def test_what_another_image_cannot_load_waits_for_a_sibling_and_the_rest_moves(cluster, gpu_image):
    cpu, leaver = (pod.joined() for pod in (cluster.pod(), cluster.pod(env=gpu_image)))
    mixed = made_on(leaver, lambda n: [__import__("gpulib").Array(n) if n % 4 == 0 else n], 12)
    special, plain = mixed[::4], [future for n, future in enumerate(mixed) if n % 4]

    hook = leaver.drain()
    hook.says("waiting for another worker to take its data")
    assert holders(leaver, special) == {leaver.address}
    sibling = cluster.pod(env=gpu_image).joined()
    assert hook.wait() == 0
    assert holders(leaver, special) == {sibling.address}
    assert cpu.address in holders(leaver, plain)


def test_device_data_is_not_given_to_a_worker_without_a_device(cluster, tmp_path):
    (tmp_path / "jax.py").write_text("class Array(bytes):\n    pass\n")
    image = {"PYTHONPATH": str(tmp_path)}
    pods = cluster.pod(env=image), cluster.pod("--resources", "GPU=1", env=image | {"GROUP": "gpu"})
    _, leaver = (pod.joined() for pod in pods)
    futures = made_on(leaver, lambda n: __import__("jax").Array(n), 3)

    hook = leaver.drain()
    hook.says("waiting for another worker to take its data")
    other = cluster.pod("--resources", "GPU=1", env=image | {"GROUP": "bigger"}).joined()
    assert hook.wait() == 0
    assert holders(leaver, futures) == {other.address}


def test_results_that_nobody_can_take_are_named_and_all_others_are_saved(cluster, tmp_path):
    stayer, leaver = cluster.pods(2)
    only_here = tmp_path / "only-here"

    def awkward(n):
        import sqlite3

        class Unloadable:
            def __reduce__(self):
                return int, ("not a number",)

        class Homebound:
            def __reduce__(self):
                return eval, (f"1 / (__import__('os').getpid() == {os.getpid()})",)

        if only_here.exists():
            return "computed again"
        return [sqlite3.connect(":memory:"), Unloadable(), Homebound()][n]

    bad = made_on(leaver, awkward, 3)
    good = [cluster.scatter(f"value {n}", leaver) for n in range(20)]
    only_here.touch()

    hook = leaver.drain()  # With the default waits, a drain that waited would outlast the test's patience.
    assert hook.wait() == 1
    assert holders(leaver, good) == {stayer.address}
    assert all(repr(future.key) in hook.log for future in bad)
    assert "sqlite3.Connection" in hook.log
    _, warning = cluster.client.get_events("warn")[-1]
    assert all(repr(future.key) in warning for future in bad)
    assert cluster.suspicion() == 0


def test_results_that_wrap_arrays_do_not_overfill_a_recipient(cluster):
    small, leaver = (pod.joined() for pod in (cluster.pod("--memory-limit", "400MiB"), cluster.pod()))

    def fit(n):
        import types

        return types.SimpleNamespace(weights=bytearray(os.urandom(MIB)) * 300)

    futures = made_on(leaver, fit)
    hook = leaver.drain()
    hook.says("waiting for another worker to take its data")
    large = cluster.pod(env={"GROUP": "large"}).joined()
    assert hook.wait() == 0
    assert holders(leaver, futures) == {large.address}
    assert cluster.statuses()[small.address] == "running"


def test_the_last_resort_gives_up_a_large_object_before_it_kills_the_recipient(cluster):
    pods = cluster.pod("--memory-limit", "400MiB", nanny=True), cluster.pod()
    small, leaver = (pod.joined() for pod in pods)
    own = made_on(small, lambda _: [os.urandom(1000) for _ in range(120_000)])
    large = made_on(leaver, lambda _: [os.urandom(1000) for _ in range(140_000)])
    value = cluster.scatter("kept", leaver)
    hook = leaver.drain("--recipient-wait", "0")
    assert hook.wait() == 1 and repr(large[0].key) in hook.log
    assert holders(small, [*own, value]) == {small.address}


def test_a_sibling_that_hangs_is_passed_over(cluster):
    pods = cluster.pod(), cluster.pod(env={"GROUP": "other"}), cluster.pod()
    hung, other, leaver = (pod.joined() for pod in pods)
    value = cluster.scatter("kept", leaver)
    hung.signal(signal.SIGSTOP)
    assert leaver.drain().wait() == 0
    assert cluster.holders(value) == {other.address}


def test_a_stopped_worker_is_woken_and_loses_nothing(cluster):
    _, leaver = cluster.pods(2)
    value = cluster.scatter("kept", leaver)
    leaver.signal(signal.SIGSTOP)
    assert leaver.drain().wait() == 0
    assert results([value]) == ["kept"]


def test_a_frozen_worker_with_no_task_is_given_up_and_killed(cluster):
    _, leaver = cluster.pods(2)
    value = cluster.scatter("doomed", leaver)

    def freeze(dask_worker):
        dask_worker.loop.call_later(0.2, __import__("ctypes").PyDLL(None).sleep, 3600)

    cluster.client.run(freeze, workers=[leaver.address])
    address = leaver.address
    wait_until(lambda: cluster.ask(lambda s: time.time() - s.workers[address].last_seen) > 1)
    hook = leaver.drain("--frozen-after", "2")
    assert hook.wait() == 1
    assert "frozen" in hook.log and repr(value.key) in hook.log
    assert leaver.wait() == -signal.SIGKILL


@pytest.mark.parametrize("healthy", [False, True])
def test_a_mute_worker_with_a_task_is_given_up_only_if_it_fails_its_liveness_probe(
    cluster, jobs, tmp_path, healthy
):
    asked = tmp_path / "asked"
    command = [sys.executable, "-c", f"open({str(asked)!r}, 'a').write('x'); exit({int(not healthy)})"]
    probe = {"DASK_HPA_LIVENESS": json.dumps({"version": 1, "timeout": 60, "command": command})}
    _, leaver = (pod.joined() for pod in (cluster.pod(), cluster.pod(env=probe)))
    task = jobs.running("greedy", leaver.address, gil=True)

    hook = leaver.drain("--frozen-after", "1")
    wait_until(lambda: not hook.alive or (asked.exists() and len(asked.read_text()) > 1))
    assert hook.alive == healthy
    jobs.release("greedy")
    assert hook.wait() == int(not healthy)
    assert task.result(60) == "greedy"
    assert jobs.starts.count("greedy") == (1 if healthy else 2)
