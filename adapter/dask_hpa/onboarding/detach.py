"""Works out what `detach` must change."""

from dask_hpa import names
from dask_hpa.kube.client import Kube
from dask_hpa.onboarding.activity import add_restarts
from dask_hpa.onboarding.autoscalers import route_of
from dask_hpa.onboarding.draft import plan_autoscaler_removal
from dask_hpa.onboarding.objects import Refusal, is_ours, labels_of, name_of, owner_of, pod_spec_of
from dask_hpa.onboarding.plan import Plan, rehearse
from dask_hpa.onboarding.scheduler import remove_probe
from dask_hpa.onboarding.scripts import mounts_scripts
from dask_hpa.onboarding.surroundings import Surroundings, belongs_to, read_surroundings
from dask_hpa.onboarding.workers import detach_workers
from dask_hpa.workload.fields import Json, dig


async def plan_detach(
    kube: Kube, namespace: str, name: str, *, replicas: int | None = None, keep_probe: bool = False
) -> Plan:
    """Reads the cluster and changes nothing. Pass the result to `carry_out`."""
    around = await read_surroundings(kube, namespace)
    deployment = around.require("Deployment", name)
    if group := owner_of(deployment, "DaskWorkerGroup"):
        raise Refusal(f"deployment/{name} is of the Dask operator; detach daskworkergroup/{group} instead")
    scheduler = labels_of(deployment).get(names.SCHEDULER_LABEL, "")
    plan = Plan(namespace)
    for autoscaler in around.autoscalers(deployment):
        if route_of(autoscaler):
            plan_autoscaler_removal(plan, around, autoscaler)
        else:
            plan.notes.append(f"{autoscaler['kind']} {name_of(autoscaler)} follows another metric, and stays")

    # The label tells a second run which scheduler to clean, so it goes after the probe.
    if not keep_probe:
        plan_probe_removal(plan, around, scheduler, leaving=deployment)

    def edit(workers: Json) -> Json:
        workers = detach_workers(workers)
        if replicas is not None:
            workers["spec"]["replicas"] = replicas
        return workers

    plan.update(deployment, edit)
    if replicas is None and scheduler and deployment["spec"].get("replicas") == 0:
        plan.notes.append(f"deployment/{name} stays at 0 pods, and nothing will wake it; pass --replicas")
    scripts = around.find("ConfigMap", names.SCRIPTS_CONFIG_MAP)
    if scripts and is_ours(scripts) and not _scripts_needed(around, plan):
        plan.delete(scripts)
    await rehearse(kube, plan)
    await add_restarts(kube, plan, around, name, scheduler or around.dialled_service(deployment) or "")
    if any(restart.role == "scheduler" for restart in plan.restarts):
        plan.notes.append("--keep-probe would leave the scheduler running")
    return plan


def plan_probe_removal(plan: Plan, around: Surroundings, scheduler: str, leaving: Json | None) -> None:
    """The probe goes with its scheduler's last group."""
    staying = (group for group in around.groups() if group is not leaving)
    if not any(labels_of(group)[names.SCHEDULER_LABEL] == scheduler for group in staying):
        for owner in around.behind(around.find("Service", scheduler) or {}):
            if owner is not leaving:
                plan.update(owner, remove_probe)


def _scripts_needed(around: Surroundings, plan: Plan) -> bool:
    edited = {change.name: change.after for change in plan.changes if change.kind == "Deployment"}
    deployments = [edited.get(name_of(found)) or found for found in around.every("Deployment")]
    other_pods = [
        pod for pod in around.every("Pod") if not any(belongs_to(pod, found) for found in deployments)
    ]
    specs = [*map(pod_spec_of, deployments), *(dig(pod, "spec") for pod in other_pods)]
    return any(map(mounts_scripts, specs))
