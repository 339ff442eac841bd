"""What the earlier releases attached goes on under today's adapter."""

import functools

import pytest

from tests.e2e.released import Release
from tests.e2e.support import manifests
from tests.e2e.support.commands import Commands, plain_workers


@pytest.fixture(scope="module", params=["3659fec", "0f349aa"], ids=["0.1.0", "0.2.0"])
def release(tmp_path_factory, request):
    return Release(tmp_path_factory.mktemp("release"), request.param)


@pytest.fixture
def old(release, sandbox, adapter, namespace):
    return functools.partial(release.run, kubeconfig=sandbox.kubeconfig, namespace=namespace)


def test_a_group_that_it_attached_grows_and_shrinks_with_nothing_lost(stage, old, connect):
    sandbox, namespace, journal = stage.sandbox, stage.namespace, stage.journal
    # Attached before their pods start, which spares a rollout.
    scheduler, service = manifests.scheduler(probe=False)
    scheduler["spec"]["replicas"] = 0
    stage.apply([scheduler, service, *plain_workers(replicas=0)])
    old("attach deployment/workers --min 0 --max 3 --scale-down-window 2 --probe --apply --force")
    sandbox.patch("deployment", manifests.SCHEDULER, namespace, {"spec": {"replicas": 1}})

    stage.client = connect()
    tasks = stage.hold(12, "first")
    stage.wait_for_running(3)
    assert (stage.decision().source, stage.decision().asks) == ("probe", False)
    # Scattered values can't be computed again, so only the drain can save them.
    values = {name: stage.client.scatter(name, workers=[name]) for name in stage.wait_for_workers(3)}
    last = stage.submit("last", gate="last")
    journal.open("first")
    stage.client.gather(tasks)
    [busy] = stage.wait_for_running(1).values()

    stage.wait_for_size(1)
    assert stage.wait_for_workers(1) == [busy]
    journal.open("last")
    assert last.result(60) == "last"
    assert stage.client.gather(values) == {name: name for name in values}
    assert stage.client.gather(tasks) == [task.key for task in tasks]
    assert journal.reruns() == {}
    assert not [reason for reason in stage.decision().reasons if reason.cause.is_fault]
    findings = Commands(sandbox.kubeconfig, namespace).json("doctor")["findings"]
    assert "OtherScripts" in [finding["check"] for finding in findings]

    del tasks, values, last
    stage.wait_for_size(0)
