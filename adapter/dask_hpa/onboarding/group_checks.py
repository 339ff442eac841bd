"""Doctor's checks of one namespace's objects. They need no adapter."""

from collections.abc import Iterator, Mapping

from dask_hpa import names
from dask_hpa.kube.reports import API_VERSIONS, Api, Standing
from dask_hpa.model.cluster import Settings
from dask_hpa.onboarding.autoscalers import limits_of, metric_sources, route_of
from dask_hpa.onboarding.conflicts import Problem, doubts, replicas_reset
from dask_hpa.onboarding.hook import read_hook, told_grace
from dask_hpa.onboarding.objects import (
    LAST_APPLIED,
    annotations_of,
    labels_of,
    name_of,
    pod_labels_of,
    pod_spec_of,
)
from dask_hpa.onboarding.scripts import mounts_scripts, scripts_config_map
from dask_hpa.onboarding.surroundings import Surroundings
from dask_hpa.onboarding.workers import GRACE
from dask_hpa.workload import InvalidSetting, has_drain, read_settings, worker_container
from dask_hpa.workload.containers import pre_stop
from dask_hpa.workload.fields import Json, dig

_TOLERANCE_MATTERS_FROM = 10


def attach_again(deployment: Json, flags: str = "") -> str:
    where = f"deployment/{name_of(deployment)} -n {dig(deployment, 'metadata').get('namespace')}"
    return f"run `dask-hpa attach {where}{flags} --apply`"


def faults(around: Surroundings, group: Json, apis: Mapping[Api, Standing]) -> Iterator[Problem]:
    scheduler, again = labels_of(group)[names.SCHEDULER_LABEL], attach_again(group)
    settings, autoscalers = _settings(group), around.autoscalers(group)
    if not around.find("Service", scheduler):
        cure = f"create it, or {attach_again(group, ' --scheduler SERVICE')}"
        yield Problem("NoScheduler", f'its label names the Service "{scheduler}", which does not exist', cure)
    if mounts_scripts(pod_spec_of(group)) and not around.find("ConfigMap", names.SCRIPTS_CONFIG_MAP):
        yield Problem(
            "NoScripts", f"its pods can't start without configmap/{names.SCRIPTS_CONFIG_MAP}", again
        )
    if settings.observe:
        return
    if pod_labels_of(group).get(names.SCHEDULER_LABEL) != scheduler:
        cause = f"its pod template lacks the label {names.SCHEDULER_LABEL}={scheduler}"
        yield Problem("PodsUnlabelled", cause, again)
    if not has_drain(pod_spec_of(group)):
        yield Problem("NoDrain", "its pods have no drain, so a removed pod loses its work", again)
    if not autoscalers:
        yield Problem("NoHPA", "no HPA targets it", attach_again(group, " --max N"))
    for autoscaler in autoscalers:
        crosses_zero = autoscaler["kind"] == "ScaledObject" or limits_of(autoscaler)[0] == 0
        if group["spec"].get("replicas") == 0 and not (settings.scale_to_zero or crosses_zero):
            cause = "it has 0 replicas, and an HPA never scales up from 0"
            yield Problem("CannotWake", cause, f"{attach_again(group, ' --min 0')}, or with --min 1")
        if (route := route_of(autoscaler)) in ("custom", "external"):
            api: Api = "custom" if route == "custom" else "external"
            yield from _hpa_faults(autoscaler, group, api, apis[api])


def warnings(around: Surroundings, group: Json, keeps_tolerance: bool) -> Iterator[Problem]:
    again, pod_spec = attach_again(group), pod_spec_of(group)
    yield from doubts(around, group, labels_of(group)[names.SCHEDULER_LABEL])
    yield from replicas_reset(group)
    scripts = around.find("ConfigMap", names.SCRIPTS_CONFIG_MAP)
    if scripts and mounts_scripts(pod_spec) and scripts.get("data") != scripts_config_map()["data"]:
        cause = f"configmap/{names.SCRIPTS_CONFIG_MAP} is from another version of dask-hpa"
        yield Problem("OtherScripts", cause, f"{again}; new scripts restart no pod")
    if dig(group, "spec", "strategy", "rollingUpdate").get("maxSurge") not in (0, "0%"):
        yield Problem("Surge", "its rollouts add pods or replace all at once", again)
    hook, grace = pre_stop(worker_container(pod_spec)), pod_spec.get(GRACE)
    if told_grace(hook) not in (None, grace):
        cure = again if read_hook(hook) else f"set --grace to {grace} in its preStop hook"
        yield Problem("Grace", f"its drain's --grace differs from the pod's {grace} s", cure)
    for hpa in around.autoscalers(group):
        if route_of(hpa) not in ("custom", "external"):
            continue
        behavior, (low, high, _) = dig(hpa, "spec", "behavior"), limits_of(hpa)
        if not behavior:
            yield Problem("NoBehavior", f"HPA {name_of(hpa)} at most doubles the group in each step", again)
        written = '"tolerance"' in annotations_of(hpa).get(LAST_APPLIED, "")
        matters = low < high >= _TOLERANCE_MATTERS_FROM
        if (written or matters) and "tolerance" not in dig(behavior, "scaleUp"):
            cause = f"HPA {name_of(hpa)} ignores changes of up to 10%"
            if keeps_tolerance:
                yield Problem("Tolerance", cause, again)
            else:
                cure = "use Kubernetes 1.35 or later, or turn on the gate HPAConfigurableTolerance"
                yield Problem("ToleranceDropped", f"{cause}, as this cluster drops `tolerance`", cure)


def stray_hpa(around: Surroundings, hpa: Json) -> Problem | None:
    """An HPA that is meant for Dask workers, and whose target is no group."""
    target = dig(hpa, "spec", "scaleTargetRef")
    kind, name = str(target.get("kind")), str(target.get("name"))
    if kind in ("DaskWorkerGroup", "DaskCluster"):
        cause = f"it targets {kind} {name}, which gives an HPA no selector, so it never scales"
        return Problem("UnsupportedTarget", cause, "delete it, and use `dask-hpa attach` on those workers")
    if not any(dig(source, "metric").get("name") == names.METRIC for source in metric_sources(hpa)):
        return None
    if kind != "Deployment":
        cause = f"it targets {kind} {name}, and only a Deployment can be a group"
        return Problem("UnsupportedTarget", cause, "run the workers as a Deployment, and attach that")
    deployment = around.find("Deployment", name)
    if deployment is None:
        return Problem("NotAGroup", f"its target deployment/{name} does not exist", "delete the HPA")
    if names.SCHEDULER_LABEL not in labels_of(deployment):
        cause = f"its target deployment/{name} lacks the label {names.SCHEDULER_LABEL}"
        return Problem("NotAGroup", cause, attach_again(deployment, " --scheduler SERVICE"))
    return None


def _hpa_faults(hpa: Json, group: Json, api: Api, standing: Standing) -> Iterator[Problem]:
    source, again, name = metric_sources(hpa)[0], attach_again(group), name_of(hpa)
    if standing in ("foreign", "absent"):
        cause = f"HPA {name} asks {API_VERSIONS[api].partition('/')[0]}, which doesn't offer {names.METRIC}"
        cure = f"set the chart's apis.{api}=true if that API is free, or {attach_again(group, ' --via API')}"
        yield Problem("WrongAPI", cause, cure)
    if dig(source, "target").get("averageValue") != "1":
        cause = f'HPA {name} needs the target AverageValue "1", as the metric counts pods'
        yield Problem("WrongTarget", cause, again)
    selected = dig(source, "metric", "selector", "matchLabels").get(names.GROUP_SELECTOR_KEY)
    measured = dig(source, "describedObject").get("name") if api == "custom" else selected
    if measured != name_of(group):
        cause = f"HPA {name} reads the metric of {measured or 'whichever groups match its selector'}"
        yield Problem("WrongGroup", cause, again)


def _settings(group: Json) -> Settings:
    try:
        return read_settings(annotations_of(group))
    except InvalidSetting:  # Reported with the conflicts.
        return Settings()
