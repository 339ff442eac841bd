"""`prepare` and `adapt` with a real KubeCluster, under the rights that the manual lists."""

import asyncio
import contextlib
from functools import partial
from pathlib import Path

import pytest
import yaml
from dask_kubernetes.operator import KubeCluster
from distributed import Client

import dask_hpa
from dask_hpa import names
from dask_hpa.attach.plan import Plan
from tests.e2e.support import holds, manifests, replicas, wait_for, worker_names
from tests.e2e.support.commands import admission_refuses
from tests.platforms.dask_operator import (
    dask_cluster,
    group_size,
    limits,
    operators_pods,
    our_pods,
    phases_mended,
    retirements,
    worker_group,
)

pytestmark = pytest.mark.usefixtures("operator", "adapter")
ROLE = Path(__file__).parents[2] / "deploy/examples/adapt-role.yaml"


@pytest.fixture
def kube_cluster(sandbox, namespace, monkeypatch):
    """This process then stands where a notebook in the cluster would."""
    monkeypatch.setenv("KUBECONFIG", str(sandbox.kubeconfig))
    with sandbox.service_names(namespace), phases_mended(sandbox, namespace):
        yield partial(KubeCluster, namespace=namespace, quiet=True, resource_timeout=180)


@pytest.fixture
def adapt(sandbox, namespace):
    role = yaml.safe_load(ROLE.read_text())
    sandbox.apply(role, namespace)
    binding = ["rolebinding", "adapt", f"--role={role['metadata']['name']}", f"--user={namespace}"]
    sandbox.kubectl("create", *binding, "-n", namespace)
    return partial(dask_hpa.adapt, kubeconfig=str(sandbox.user_kubeconfig(namespace)), scale_down_window=3)


def in_running_loop(call):
    """As in a Jupyter cell."""

    async def cell():
        return call()

    return asyncio.run(cell())


def test_only_the_right_group_shrinks_and_each_grows_on_its_own(
    sandbox, namespace, operator, adapter, kube_cluster, adapt, journal
):
    def size(group):
        return replicas(sandbox, namespace, f"dask-{group}-workers")

    spec = dask_hpa.prepare(dask_cluster(1, resources="SLOT=1"))
    with kube_cluster(custom_cluster_spec=spec) as cluster, Client(cluster, set_as_default=False) as client:
        scheduler = client.scheduler_info()["id"]
        cluster.add_worker_group("highmem", custom_spec=worker_group("highmem", 1)["spec"]["worker"])
        in_running_loop(lambda: adapt(cluster, 1, 3))
        (fixed,) = wait_for(lambda: worker_names(client, "dask-highmem"), "the fixed worker", 180)

        job = [journal.submit(client, f"a{n}", gate="a", resources={"SLOT": 1}) for n in range(3)]
        wait_for(lambda: len(journal.running()) == 3, "the default group to grow", 180)
        journal.open("a")
        wait_for(lambda: len(our_pods(sandbox, namespace, "dask-default")) == 1, "it to shrink", 180)
        assert client.gather(job) == ["a0", "a1", "a2"]
        assert worker_names(client) == {fixed, *our_pods(sandbox, namespace, "dask-default")}
        assert group_size(sandbox, namespace, "dask-highmem") == 1

        cluster.add_worker_group("gpu", custom_spec=worker_group("gpu", 0, "GPU=1")["spec"]["worker"])
        adapt(cluster, 0, 1, group="gpu")
        assert size("gpu") == 0
        job += [journal.submit(client, f"g{n}", gate="g", resources={"GPU": 1}) for n in range(2)]
        wait_for(lambda: len(journal.running()) == 1, "the GPU group to wake", 180)
        adapt(cluster, maximum=2, group="gpu")
        wait_for(lambda: size("default") != 1 or len(journal.running()) == 2, "a second GPU pod", 180)
        holds(lambda: (size("default"), size("gpu")) == (1, 2), "only the GPU group has grown", 2)
        journal.open("g")
        wait_for(lambda: not our_pods(sandbox, namespace, "dask-gpu"), "the GPU group to reach zero", 180)

        assert client.gather(job) == ["a0", "a1", "a2", "g0", "g1"]
        assert journal.reruns() == {}
        assert client.scheduler_info()["id"] == scheduler
        assert adapter.decision(namespace, "dask-default-workers").source == "probe"
        assert fixed in worker_names(client)
        assert retirements(operator, namespace) == []
    wait_for(lambda: not sandbox.items("deployments", namespace), "closing to remove the Deployments")


async def test_an_asynchronous_cluster_moves_only_once_its_workers_are_idle(
    sandbox, namespace, kube_cluster, adapter, adapt, journal, monkeypatch
):
    async def until(condition, what):
        await asyncio.to_thread(wait_for, condition, what, 180)

    async def drop(future):
        await future
        future.release()
        while any((await client.has_what()).values()):
            await asyncio.sleep(0.1)

    spec = dask_cluster(1, resources="SLOT=1")
    async with (
        kube_cluster(custom_cluster_spec=spec, asynchronous=True) as cluster,
        Client(cluster, asynchronous=True, set_as_default=False) as client,
    ):
        scheduler = (await client.scheduler.identity())["id"]
        early = journal.submit(client, "early", gate="early")
        await until(journal.running, "the task to start")
        old = operators_pods(sandbox, namespace, "dask-default")
        with pytest.raises(dask_hpa.Refusal, match=r"1 task and 0 results.*force=True"):
            await adapt(cluster, 1, 2)
        journal.open("early")
        await early
        with pytest.raises(dask_hpa.Refusal, match="0 tasks and 1 result"):
            await adapt(cluster, 1, 2)
        with pytest.raises(dask_hpa.Refusal, match="lists the rights"):
            await adapt(cluster, 1, 2, kubeconfig=str(sandbox.user_kubeconfig("stranger")))
        assert group_size(sandbox, namespace, "dask-default") == 1
        await drop(early)

        # Work that arrives after the plan was made keeps the operator's pod.
        apply, late = Plan.apply, []

        async def with_late_work(*args, **options):
            late.append(journal.submit(client, "late"))
            await late[0]
            await apply(*args, **options)

        with monkeypatch.context() as patch, pytest.raises(dask_hpa.Refusal, match="stay for now"):
            patch.setattr(Plan, "apply", with_late_work)
            await adapt(cluster, 1, 2)
        assert operators_pods(sandbox, namespace, "dask-default") == old
        assert await late[0] == "late"
        await drop(late[0])

        await adapt(cluster, 1, 3)
        assert not operators_pods(sandbox, namespace, "dask-default")
        assert limits(sandbox, namespace, "dask-default") == (1, 3)
        await until(
            lambda: adapter.decision(namespace, "dask-default-workers").source == "probe", "the probe"
        )
        assert await journal.submit(client, "after") == "after"
        assert (await client.scheduler.identity())["id"] == scheduler
        assert journal.reruns() == {}


def test_the_clusters_own_methods_go_through_dask_hpa_and_show_what_it_does(
    sandbox, namespace, operator, kube_cluster, adapt
):
    def default():
        notes = sandbox.get("deployment", "dask-default-workers", namespace)["metadata"]["annotations"]
        return names.SCALE_TO_ZERO in notes, *limits(sandbox, namespace, "dask-default")

    with kube_cluster(custom_cluster_spec=dask_hpa.prepare(dask_cluster(0))) as cluster:
        with pytest.raises(dask_hpa.Refusal, match=r"call `dask_hpa.adapt"):
            dask_hpa.explain(cluster)
        (hpa,) = manifests.hpa()
        with (
            admission_refuses(sandbox, namespace, hpa, "not just now", unless="request.dryRun"),
            pytest.raises(dask_hpa.Refusal, match=r"not just now.*calling it again"),
        ):
            adapt(cluster, 0, 3)

        def adapted():  # Kubernetes forgets a policy a moment after it is deleted.
            with contextlib.suppress(dask_hpa.Refusal):
                return adapt(cluster, 0, 3, prefer="cost")

        shown = wait_for(adapted, "the second call to finish the move")
        assert "dask-default-workers has no pods" in repr(shown)
        assert "dask-default-workers has no pods" in shown._repr_html_()
        assert (
            "cost"
            in sandbox.get("deployment", "dask-default-workers", namespace)["metadata"][
                "annotations"
            ].values()
        )
        assert "Adaptive, by dask-hpa" in cluster._scaling_status()

        cluster.scale(2)
        assert default() == (False, 2, 2)
        wait_for(lambda: dask_hpa.explain(cluster).groups[0].counts.joined == 2, "two workers", 180)
        assert "The limits are 2 to 2 pods." in " ".join(repr(dask_hpa.explain(cluster, "default")).split())
        cluster.scale(0)
        assert default() == (True, 1, 3)
        cluster.scale(1)
        assert "Its limits are 0 to 3 pods." in repr(cluster.adapt())
        assert default() == (True, 1, 3)
        cluster.adapt(minimum=1, maximum=5)
        assert default() == (False, 1, 5)

        cluster.add_worker_group("gpu", custom_spec=worker_group("gpu", 0, "GPU=1")["spec"]["worker"])
        both = cluster.scale(1, worker_group="gpu")
        assert [group.name for group in both.groups] == ["dask-default-workers", "dask-gpu-workers"]
        with pytest.raises(dask_hpa.Refusal, match="it has dask-default-workers, dask-gpu-workers"):
            dask_hpa.explain(cluster, "tpu")
        assert [group_size(sandbox, namespace, f"dask-{name}") for name in ("default", "gpu")] == [0, 0]
        assert not sandbox.items("daskautoscalers.kubernetes.dask.org", namespace)
        assert retirements(operator, namespace) == []
