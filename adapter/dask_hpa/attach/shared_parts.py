"""The probe and the scripts, which a namespace's groups share, and which two commands may race over.

A command looks again after its own writes. Of two that overlap, the later to finish then sees both.
"""

from dask_hpa import names
from dask_hpa.attach.namespace import NamespaceObjects, belongs_to, read_namespace
from dask_hpa.attach.objects import is_ours, labels_of, name_of, pod_spec_of
from dask_hpa.attach.plan import Phase, Plan
from dask_hpa.attach.restarts import add_restarts
from dask_hpa.attach.scheduler import add_probe, has_probe, remove_probe
from dask_hpa.attach.scripts import mounts_scripts, scripts_config_map
from dask_hpa.kube.client import Kube
from dask_hpa.workload.fields import Json, dig


def plan_probe_removal(plan: Plan, objects: NamespaceObjects, scheduler: str, leaving: Json | None) -> None:
    """The probe goes with its scheduler's last group."""

    async def still_unused(kube: Kube) -> bool:
        return not _has_groups(await read_namespace(kube, str(plan.namespace)), scheduler, leaving)

    if not _has_groups(objects, scheduler, leaving):
        for owner in objects.behind(scheduler):
            if owner is not leaving:
                plan.update(Phase.SCHEDULER, owner, remove_probe)
        for change in plan.of(Phase.SCHEDULER):
            change.only_if = still_unused


def plan_scripts_removal(plan: Plan, objects: NamespaceObjects) -> None:
    async def still_unused(kube: Kube) -> bool:
        return not _scripts_needed(await read_namespace(kube, str(plan.namespace)), Plan(plan.namespace))

    if objects.scripts and is_ours(objects.scripts) and not _scripts_needed(objects, plan):
        plan.delete(Phase.CLEAN_UP, objects.scripts)
        plan.changes[-1].only_if = still_unused


def follow_attach(plan: Plan, objects: NamespaceObjects, scheduler: str) -> None:
    """A `detach` that did not see this group may take what this plan counts on."""
    probed = {name_of(owner) for owner in objects.behind(scheduler) if has_probe(pod_spec_of(owner))}

    async def afterwards(kube: Kube, done: Plan) -> Plan:
        added = {change.name for change in done.of(Phase.SCHEDULER)}
        return _put_back(await read_namespace(kube, str(done.namespace)), scheduler, probed | added)

    plan.afterwards = afterwards


def follow_detach(plan: Plan, scheduler: str, *, keep_probe: bool, keep_scripts: bool) -> None:
    async def afterwards(kube: Kube, done: Plan) -> Plan:
        now = await read_namespace(kube, str(done.namespace))
        rest = _put_back(now, scheduler, {change.name for change in done.of(Phase.SCHEDULER)})
        if not rest.changes:
            if not keep_probe:
                plan_probe_removal(rest, now, scheduler, leaving=None)
            if not keep_scripts:
                plan_scripts_removal(rest, now)
            await add_restarts(kube, rest, now, "", scheduler)
        return rest

    plan.afterwards = afterwards


def _put_back(objects: NamespaceObjects, scheduler: str, probed: set[str]) -> Plan:
    """It asks nobody whether the scheduler is busy, since one that just lost its probe is restarting."""
    plan = Plan(objects.namespace)
    for owner in objects.behind(scheduler):
        lost = name_of(owner) in probed and not has_probe(pod_spec_of(owner))
        if lost and _has_groups(objects, scheduler, None):
            plan.update(Phase.SCHEDULER, owner, add_probe)
    mounted = any(mounts_scripts(pod_spec_of(found)) for found in objects.every("Deployment"))
    if (mounted or plan.changes) and not objects.scripts:
        plan.ensure(Phase.SCRIPTS, None, scripts_config_map(objects.namespace))
    return plan


def _has_groups(objects: NamespaceObjects, scheduler: str, leaving: Json | None) -> bool:
    return any(
        labels_of(group)[names.SCHEDULER_LABEL] == scheduler
        for group in objects.groups()
        if not (leaving and name_of(group) == name_of(leaving))
    )


def _scripts_needed(objects: NamespaceObjects, plan: Plan) -> bool:
    edited = {change.name: change.after for change in plan.changes if change.kind == "Deployment"}
    deployments = [edited.get(name_of(found)) or found for found in objects.every("Deployment")]
    other_pods = [
        pod for pod in objects.every("Pod") if not any(belongs_to(pod, found) for found in deployments)
    ]
    specs = [*map(pod_spec_of, deployments), *(dig(pod, "spec") for pod in other_pods)]
    return any(map(mounts_scripts, specs))
