"""Works out what `detach` must change."""

from dask_hpa import names
from dask_hpa.attach.autoscalers import plan_autoscaler_removal
from dask_hpa.attach.managers import manager_of, refuse_gateways
from dask_hpa.attach.namespace import read_namespace
from dask_hpa.attach.objects import Refusal, labels_of, name_of, owner_of
from dask_hpa.attach.plan import Phase, Plan, rehearse
from dask_hpa.attach.record import read_record
from dask_hpa.attach.restarts import add_restarts
from dask_hpa.attach.rollback import recovered
from dask_hpa.attach.shared_parts import follow_detach, plan_probe_removal, plan_scripts_removal
from dask_hpa.attach.views import Autoscaler
from dask_hpa.attach.workers import detach_workers
from dask_hpa.kube.client import Kube
from dask_hpa.workload.fields import Json


async def plan_detach(
    kube: Kube,
    namespace: str,
    name: str,
    *,
    replicas: int | None = None,
    keep_probe: bool = False,
    scheduler: str | None = None,
) -> Plan:
    """Reads the cluster and changes nothing. Call `apply` on the result."""
    objects = await read_namespace(kube, namespace)
    deployment = objects.require("Deployment", name)
    refuse_gateways(deployment)
    if group := owner_of(deployment, "DaskWorkerGroup"):
        raise Refusal(f"deployment/{name} is of the Dask operator; detach daskworkergroup/{group} instead")
    label = labels_of(deployment).get(names.SCHEDULER_LABEL)
    if scheduler:
        objects.require("Service", scheduler)
        if label not in (None, scheduler):
            raise Refusal(f"deployment/{name} belongs to service/{label}; leave out --scheduler")
    # An attach that was interrupted may have added the probe, and not yet the label.
    scheduler = label or scheduler or objects.dialled_service(deployment) or ""
    ours = next((found for found in objects.autoscalers(deployment) if Autoscaler.of(found).route), None)
    if manager := manager_of(ours or {}):
        raise Refusal(f"{manager} would attach deployment/{name} again; take it out of your manifests")
    plan = Plan(namespace)
    for autoscaler in objects.autoscalers(deployment):
        if Autoscaler.of(autoscaler).route:
            plan_autoscaler_removal(plan, Phase.RELEASE, objects, autoscaler)
        else:
            plan.notes.append(f"{autoscaler['kind']} {name_of(autoscaler)} follows another metric, and stays")

    if not keep_probe:
        plan_probe_removal(plan, objects, scheduler, leaving=deployment)

    def edit(workers: Json) -> Json:
        workers = detach_workers(recovered(workers, ours))
        if replicas is not None:
            workers["spec"]["replicas"] = replicas
        return workers

    plan.update(Phase.WORKERS, deployment, edit)
    if replicas is None and label and deployment["spec"].get("replicas") == 0:
        plan.notes.append(f"deployment/{name} stays at 0 pods, and nothing will wake it; pass --replicas")
    probed = (found for found in objects.every("Deployment") if "probe" in read_record(found))
    if not scheduler and not objects.groups() and any(probed):
        plan.notes.append(
            "a scheduler here has the probe and no group; pass --scheduler SERVICE to remove it"
        )
    plan_scripts_removal(plan, objects)
    await rehearse(kube, plan)
    await add_restarts(kube, plan, objects, name, scheduler)
    follow_detach(plan, scheduler, keep_probe=keep_probe, keep_scripts=False)
    if any(restart.role == "scheduler" for restart in plan.restarts):
        plan.notes.append("--keep-probe would leave the scheduler running")
    return plan
