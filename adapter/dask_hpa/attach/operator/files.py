"""`attach -f` for the operator's objects: the workers' Deployment goes into the component.

That Deployment is a copy of the declared workers. So the patch that sets their replicas to 0 first tests
that they are still the same, and a build fails rather than run an old copy.
"""

from dataclasses import replace
from pathlib import Path

from dask_hpa.attach.component import plan_component
from dask_hpa.attach.namespace import NamespaceObjects
from dask_hpa.attach.objects import Refusal, name_of, namespace_of, new_deployment, pod_spec_of
from dask_hpa.attach.operator.objects import CLUSTER, cluster_of, deployment_of, scheduler_of
from dask_hpa.attach.options import Options
from dask_hpa.attach.plan import Phase, Plan
from dask_hpa.platforms import operator_workers as declared
from dask_hpa.platforms.operator import GROUP
from dask_hpa.workload.containers import running
from dask_hpa.workload.fields import Json, dig


def holds_only_groups(files: NamespaceObjects) -> bool:
    """The operator's workers are all that the files have, so nobody need say which kind is meant."""
    has_workers = any(running(pod_spec_of(deployment), "worker") for deployment in files.every("Deployment"))
    return bool(_declared_groups(files)) and not has_workers


def _declared_groups(files: NamespaceObjects) -> list[Json]:
    """The DaskWorkerGroups, with the default one that the operator makes for each DaskCluster."""
    defaults = [
        {
            "kind": CLUSTER,  # Where its workers are declared.
            "metadata": cluster["metadata"] | {"name": f"{name_of(cluster)}-default"},
            "spec": {"cluster": name_of(cluster), "worker": dig(cluster, "spec", "worker")},
        }
        for cluster in _every(files, CLUSTER)
    ]
    return defaults + _every(files, GROUP)


def plan_group_component(
    files: NamespaceObjects, name: str | None, options: Options, folder: Path
) -> tuple[str, Plan, dict[str, list[Json]]]:
    """The Deployment's name, the objects to add, and the JSON patches of the operator's by file name."""
    group = _target(_declared_groups(files), name, files.where)
    namespace = namespace_of(group) or files.namespace
    if not namespace:
        raise Refusal(f"the scheduler's address holds the namespace, and {files.where} names none; pass -n")
    if options.scheduler not in (None, scheduler_of(group)):
        raise Refusal(f"daskworkergroup/{name_of(group)} names its own scheduler; leave out --scheduler")
    files = files.within(namespace)
    cluster = replace(files, listed=_every(files, CLUSTER)).require(CLUSTER, cluster_of(group))
    group = group | {"metadata": group["metadata"] | {"namespace": namespace}}
    metadata = {
        "name": deployment_of(name_of(group)),
        "namespace": namespace,
        "annotations": declared.declared_settings(group),
    }
    workers = new_deployment(
        metadata, declared.selector_of(cluster, group), declared.pod_template(cluster, group)
    )

    others = [thing for thing in files.listed if thing["kind"] != GROUP]
    moved = replace(files, listed=[*others, workers, *_scheduler_objects(cluster, scheduler_of(group))])
    _, plan = plan_component(moved, name_of(workers), replace(options, scheduler=scheduler_of(group)), folder)
    for change in plan.of(Phase.WORKERS):
        change.before = None

    owner = cluster if group["kind"] == CLUSTER else group
    patches: dict[str, list[Json]] = {
        f"workers-{owner['kind'].lower()}-{name_of(owner)}.yaml": [
            {"op": "test", "path": "/spec/worker/spec", "value": dig(owner, "spec", "worker", "spec")},
            {"op": "add", "path": "/spec/worker/replicas", "value": 0},
        ]
    }
    for change in plan.of(Phase.SCHEDULER):
        plan.changes.remove(change)
        patches[f"probe-{CLUSTER.lower()}-{name_of(cluster)}.yaml"] = [
            {"op": operation, "path": "/spec/scheduler/spec", "value": pod_spec_of(side or {})}
            for operation, side in (("test", change.before), ("replace", change.after))
        ]
    plan.notes.append(
        f"if DaskCluster {name_of(cluster)} exists already, create it anew when it is idle: the operator "
        "would not give its scheduler the probe, and would retire workers of any group to reach 0"
    )
    return name_of(workers), plan, patches


def _every(files: NamespaceObjects, kind: str) -> list[Json]:
    return [
        thing
        for thing in files.every(kind)
        if str(thing.get("apiVersion")).startswith("kubernetes.dask.org/") and dig(thing, "metadata")
    ]


def _target(groups: list[Json], name: str | None, source: str) -> Json:
    found = [group for group in groups if name in (None, name_of(group))]
    if len(found) != 1:
        listed = ", ".join(map(name_of, groups)) or "none"
        raise Refusal(f"name one of the groups in {source} as daskworkergroup/NAME; it has {listed}")
    return found[0]


def _scheduler_objects(cluster: Json, name: str) -> list[Json]:
    """Stand-ins for the Deployment and the Service that the operator will make."""
    scheduler = dig(cluster, "spec", "scheduler")
    labels = {declared.CLUSTER_LABEL: name_of(cluster), "dask.org/component": "scheduler"}
    service = dig(scheduler, "service") | {"selector": labels}
    return [
        new_deployment(
            {"name": name}, labels, {"metadata": {"labels": labels}, "spec": scheduler.get("spec")}
        ),
        {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": service},
    ]
