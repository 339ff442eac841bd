"""Clusters of Dask Gateway's own backend, which dask-hpa only watches and cleans."""

import json
import signal

import pytest
from prometheus_client.parser import text_string_to_metric_families

from dask_hpa import names
from dask_hpa.model.status import Activity
from dask_hpa.reasons import Cause
from tests.e2e.support import ApiError, holds, manifests, wait_for, worker_names
from tests.platforms.gateway_server import CLUSTERS, STOCK, cli

GRACE = 20  # Longer than a worker takes to start on a loaded machine.
PREFIX = "/behind/a/proxy"


def total(replica, metric, **labels):
    """None when there is no such series."""
    families = text_string_to_metric_families(replica.metrics())
    samples = (sample for family in families for sample in family.samples)
    values = [
        s.value for s in samples if s.name == f"dask_hpa_{metric}" and labels.items() <= s.labels.items()
    ]
    return sum(values) if values else None


def hang_and_drop(sandbox, namespace, client, pod):
    """What the scheduler does to a hung worker, without waiting the 5 minutes of its worker-ttl."""

    async def drop(dask_scheduler):
        address = dask_scheduler.aliases[pod]
        await dask_scheduler.remove_worker(address, stimulus_id="worker-ttl")

    sandbox.node.pod(namespace, pod).signal(signal.SIGSTOP)
    client.run_on_scheduler(drop)


def test_report_leaves_a_dropped_pod_and_reap_restores_capacity(sandbox, adapter, namespace, gateway, serve):
    gateway.start(
        STOCK,
        scheduler_cmd=["dask-scheduler", "--dashboard-prefix", PREFIX],
        worker_extra_pod_config={"terminationGracePeriodSeconds": 1},
    )
    cluster, name = gateway.new_cluster()
    client, group = cluster.get_client(set_as_default=False), f"gateway:{name}"

    def decision():
        return adapter.decision(namespace, group)

    def worker_pods():
        listed = sandbox.items("pods", namespace, "app.kubernetes.io/component=dask-worker")
        return {pod["metadata"]["name"]: pod["metadata"] for pod in listed}

    def untouched():
        return {pod for pod, meta in worker_pods().items() if "deletionTimestamp" not in meta}

    def events():
        on_cluster = (e for e in sandbox.items("events", namespace) if e["involvedObject"]["uid"] == uid)
        return {
            (e["involvedObject"]["apiVersion"], e["involvedObject"]["kind"], e["reason"]) for e in on_cluster
        }

    uid = sandbox.get(CLUSTERS, name, namespace)["metadata"]["uid"]
    assert decision() is None, "it is off by default"

    # Report. The other reaper is on, and a Deployment has the cluster's name.
    cluster.scale(2)
    replica = serve(gateway="report", reaper="delete", reaperGrace=GRACE)
    sandbox.apply(manifests.workers(name, replicas=0), namespace)
    wait_for(lambda: (d := decision()) and d.counts.joined == 2, "the adapter to see both workers")
    assert wait_for(lambda: adapter.decision(namespace, name), "the Deployment").counts.requested == 0
    assert (decision().source, [r.cause for r in decision().reasons]) == ("stock", [Cause.SIZED_ELSEWHERE])
    metric = (
        f"/apis/{names.CUSTOM_API}/v1beta2/namespaces/{namespace}/deployments.apps/{group}/{names.METRIC}"
    )
    with pytest.raises(ApiError, match=r"503 .*Dask Gateway sets its size"):
        sandbox.rest.call("GET", metric)

    healthy, hung = sorted(worker_names(client))
    result = client.submit(sum, [1, 2], workers=[healthy])
    assert result.result() == 3
    hang_and_drop(sandbox, namespace, client, hung)
    wait_for(lambda: decision().has(Cause.DROPPED), "the pod to count as dropped")
    verdicts = {pod.name: pod.activity for pod in decision().pods}
    assert verdicts == {hung: Activity.DROPPED, healthy: Activity.IDLE}
    wait_for(lambda: ("gateway.dask.org/v1alpha1", "DaskCluster", "PodDropped") in events(), "an Event")

    status = {
        g["name"]: g for g in json.loads(cli(sandbox, "status", "-n", namespace, "-o", "json"))["items"]
    }
    assert (status[group]["cause"], status[group]["counts"]["joined"]) == ("PodDropped", 1)
    explained = cli(sandbox, "explain", group, "-n", namespace)
    assert hung in explained and "Dask Gateway sets its size" in explained
    assert "attach" not in explained and "drain hook" not in explained
    examined = cli(sandbox, "doctor", "-n", namespace, code=1)
    assert hung in examined and "gateway=reap" in examined and "NoGroups" not in examined
    assert total(replica, "reason", group=group, reason="PodDropped") == 1
    assert [total(replica, f"{kind}_pods", group=group) for kind in ("requested", "joined", "served")] == [
        2,
        1,
        None,
    ]

    holds(lambda: untouched() == {healthy, hung}, "neither Gateway nor the adapter replaces it", 2)
    assert total(replica, "kube_requests_total", method="DELETE") is None

    # Reap, with the other reaper off. This new adapter reaps only a pod that it has seen joined.
    replica = serve(gateway="reap", reaperGrace=GRACE)
    sandbox.delete("pod", hung, namespace)
    wait_for(lambda: (d := decision()) and d.counts.joined == 2, "a worker to join", timeout=120)
    (hung,) = worker_names(client) - {healthy}
    hang_and_drop(sandbox, namespace, client, hung)
    wait_for(lambda: len(worker_names(client)) == 2, "Gateway's replacement to join", timeout=120)
    (new,) = worker_names(client) - {healthy}
    assert worker_pods().keys() == {healthy, new}
    assert client.submit(abs, -4, workers=[new]).result() == 4
    assert result.status == "finished"
    wait_for(lambda: [r.cause for r in decision().reasons] == [Cause.SIZED_ELSEWHERE], "the fault to end")
    assert total(replica, "reaped_pods_total", group=group) == 1
    assert ("gateway.dask.org/v1alpha1", "DaskCluster", "Reaped") in events()
    assert [meta.get("annotations") for meta in worker_pods().values()] == [None, None]

    cli(sandbox, "pause", group, "-n", namespace)
    assert sandbox.get(CLUSTERS, name, namespace)["metadata"]["annotations"][names.PAUSED] == "true"

    # Gateway keeps a stopped cluster's object, which is no group.
    client.close()
    cluster.shutdown()
    wait_for(lambda: {item.name for item in adapter.report(namespace).items} == {name}, "it to go")
    assert sandbox.find(CLUSTERS, name, namespace)
