"""Doctor's checks of one namespace's objects. They need no adapter."""

from collections.abc import Iterator, Mapping

from dask_hpa import names
from dask_hpa.attach.conflicts import Problem, doubts, replicas_reset, stopped_sidecars
from dask_hpa.attach.hook import GRACE, may_not_start, read_hook, told_grace
from dask_hpa.attach.managers import manager_of
from dask_hpa.attach.namespace import NamespaceObjects
from dask_hpa.attach.objects import annotations_of, labels_of, name_of, pod_labels_of, pod_spec_of
from dask_hpa.attach.rollback import rolled_back
from dask_hpa.attach.scripts import mounts_scripts, scripts_config_map
from dask_hpa.attach.views import Autoscaler
from dask_hpa.report.fetch import API_VERSIONS, Api, Standing
from dask_hpa.workload import has_drain, read_settings, sift, worker_container
from dask_hpa.workload.containers import pre_stop
from dask_hpa.workload.fields import Json, dig

_TOLERANCE_MATTERS_FROM = 10


def attach_again(deployment: Json, flags: str = "") -> str:
    if manager := manager_of(deployment):
        return f"run `dask-hpa attach -f{flags and ' ...'}{flags}` on its manifests, which {manager} applies"
    where = f"deployment/{name_of(deployment)} -n {dig(deployment, 'metadata').get('namespace')}"
    return f"run `dask-hpa attach {where}{flags} --apply`"


def faults(objects: NamespaceObjects, group: Json, apis: Mapping[Api, Standing]) -> Iterator[Problem]:
    pod_spec, scheduler, again = (
        pod_spec_of(group),
        labels_of(group)[names.SCHEDULER_LABEL],
        attach_again(group),
    )
    settings = read_settings(sift(annotations_of(group)).usable)
    autoscalers = list(map(Autoscaler.of, objects.autoscalers(group)))
    if not objects.find("Service", scheduler):
        cause = f'its label names the Service "{scheduler}", which does not exist'
        yield Problem("NoScheduler", cause, f"create it, or {attach_again(group, ' --scheduler SERVICE')}")
    if mounts_scripts(pod_spec) and not objects.scripts:
        yield Problem(
            "NoScripts", f"its pods can't start without configmap/{names.SCRIPTS_CONFIG_MAP}", again
        )
    if settings.observe:
        return
    if pod_labels_of(group).get(names.SCHEDULER_LABEL) != scheduler:
        cause = f"its pod template lacks the label {names.SCHEDULER_LABEL}={scheduler}"
        yield Problem("PodsUnlabelled", cause, again)
    if not has_drain(pod_spec):
        yield Problem("NoDrain", "its pods have no drain, so a removed pod loses its work", again)
    if not autoscalers:
        yield Problem("NoHPA", "no HPA targets it", attach_again(group, " --max N"))
    for autoscaler in autoscalers:
        crosses_zero = autoscaler.kind == "ScaledObject" or autoscaler.minimum == 0
        if dig(group, "spec").get("replicas") == 0 and not (settings.scale_to_zero or crosses_zero):
            cause = "it has 0 replicas, and an HPA never scales up from 0"
            yield Problem("CannotWake", cause, f"{attach_again(group, ' --min 0')}, or with --min 1")
        if autoscaler.in_clear:
            cause = f"ScaledObject {autoscaler.name} asks over plain HTTP, which the adapter does not answer"
            yield Problem("PlainKeda", cause, f"have KEDA trust the adapter (docs/security.md), and {again}")
        if autoscaler.route in ("custom", "external"):
            api: Api = "custom" if autoscaler.route == "custom" else "external"
            yield from _hpa_faults(autoscaler, group, api, apis[api])


def warnings(objects: NamespaceObjects, group: Json, keeps_tolerance: bool) -> Iterator[Problem]:
    pod_spec, scheduler, again = (
        pod_spec_of(group),
        labels_of(group)[names.SCHEDULER_LABEL],
        attach_again(group),
    )
    yield from doubts(objects, group, scheduler)
    yield from stopped_sidecars(objects, group, again)
    yield from replicas_reset(group)
    scripts = objects.scripts
    if scripts and mounts_scripts(pod_spec) and scripts.get("data") != scripts_config_map()["data"]:
        cause = f"configmap/{names.SCRIPTS_CONFIG_MAP} is from another version of dask-hpa"
        yield Problem("OtherScripts", cause, f"{again}; new scripts restart no pod")
    if any(rolled_back(group, autoscaler) for autoscaler in objects.autoscalers(group)):
        yield Problem("RolledBack", "a rollback took the annotations that attach had given it", again)
    if dig(group, "spec", "strategy", "rollingUpdate").get("maxSurge") not in (0, "0%"):
        yield Problem("Surge", "its rollouts add pods or replace all at once", again)
    if has_drain(pod_spec):
        yield from _hook_warnings(group)
    for hpa in map(Autoscaler.of, objects.autoscalers(group)):
        if hpa.route not in ("custom", "external"):
            continue
        if not hpa.has_behavior:
            yield Problem("NoBehavior", f"HPA {hpa.name} at most doubles the group in each step", again)
        matters = hpa.minimum < hpa.maximum >= _TOLERANCE_MATTERS_FROM
        if (hpa.asked_for_tolerance or matters) and not hpa.has_tolerance:
            cause = f"HPA {hpa.name} ignores changes of up to 10%"
            if keeps_tolerance:
                yield Problem("Tolerance", cause, again)
            else:
                cure = "use Kubernetes 1.35 or later, or turn on the gate HPAConfigurableTolerance"
                yield Problem("ToleranceDropped", f"{cause}, as this cluster drops `tolerance`", cure)


def _hook_warnings(group: Json) -> Iterator[Problem]:
    container, grace = worker_container(pod_spec_of(group)), pod_spec_of(group).get(GRACE)
    hook = read_hook(pre_stop(container))
    if told_grace(pre_stop(container)) not in (None, grace):
        cure = attach_again(group) if hook else f"set --grace to {grace} in its preStop hook"
        yield Problem("Grace", f"its drain's --grace differs from the pod's {grace} s", cure)
    if may_not_start(container, hook):
        cause = "its drain starts only if `python` is on PATH, which its worker's command does not count on"
        yield Problem("HookInterpreter", cause, attach_again(group, " --python auto"))


def stray_hpa(objects: NamespaceObjects, source: Json) -> Problem | None:
    """An HPA that is meant for Dask workers, and whose target is no group."""
    hpa = Autoscaler.of(source)
    kind, name = hpa.target
    if kind in ("DaskWorkerGroup", "DaskCluster"):
        cause = f"it targets {kind} {name}, which gives an HPA no selector, so it never scales"
        return Problem("UnsupportedTarget", cause, "delete it, and use `dask-hpa attach` on those workers")
    if not any(metric.name == names.METRIC for metric in hpa.metrics):
        return None
    if kind != "Deployment":
        cause = f"it targets {kind} {name}, and only a Deployment can be a group"
        return Problem("UnsupportedTarget", cause, "run the workers as a Deployment, and attach that")
    deployment = objects.find("Deployment", name)
    if deployment is None:
        return Problem("NotAGroup", f"its target deployment/{name} does not exist", "delete the HPA")
    if names.SCHEDULER_LABEL not in labels_of(deployment):
        cause = f"its target deployment/{name} lacks the label {names.SCHEDULER_LABEL}"
        return Problem("NotAGroup", cause, attach_again(deployment, " --scheduler SERVICE"))
    return None


def _hpa_faults(hpa: Autoscaler, group: Json, api: Api, standing: Standing) -> Iterator[Problem]:
    metric, again = hpa.metrics[0], attach_again(group)
    if standing in ("foreign", "absent"):
        cause = (
            f"HPA {hpa.name} asks {API_VERSIONS[api].partition('/')[0]}, which doesn't offer {names.METRIC}"
        )
        cure = f"set the chart's apis.{api}=true if that API is free, or {attach_again(group, ' --via API')}"
        yield Problem("WrongAPI", cause, cure)
    if metric.average != "1":
        cause = f'HPA {hpa.name} needs the target AverageValue "1", as the metric counts pods'
        yield Problem("WrongTarget", cause, again)
    if metric.group != name_of(group):
        cause = f"HPA {hpa.name} reads the metric of {metric.group or 'whichever groups match its selector'}"
        yield Problem("WrongGroup", cause, again)
