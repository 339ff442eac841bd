"""The adapter's replicas die, or are replaced."""

from tests.e2e.support import holds, wait_for
from tests.faults.support.job import WINDOW


def test_the_leader_is_killed(job, pair, adapter):
    adapter.kill(pair.leader())
    job.finish()


def test_both_replicas_are_killed(job, pair, adapter, stage):
    for replica in pair:
        adapter.kill(replica)
    job.ask_for_more()
    wait_for(lambda: not job.hpa_is_active(), "the HPA to see the error")
    holds(lambda: stage.replicas() == 2, "the size outlasts the HPA's window", WINDOW + 1)
    pair.fill()
    job.finish()


def test_an_upgrade_restarts_no_worker_or_scheduler(job, pair, adapter, sandbox, namespace):
    def processes():
        return {pod.name: pod.containers[0].process.pid for pod in sandbox.node.pods(namespace)}

    before, old = processes(), set(pair)
    adapter.install({"reaperGrace": 400})
    try:
        pair.roll()
        assert not old & set(pair)
        assert processes() == before
        job.finish()
    finally:
        adapter.install()
