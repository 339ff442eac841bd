"""Checks the install and each group, and gives a cure for each finding."""

from collections.abc import Iterator, Mapping

from dask_hpa import names
from dask_hpa.kube.client import Kube, KubeError
from dask_hpa.kube.reports import Api, Standing, fetch_report
from dask_hpa.model.decision import Cause, Decision
from dask_hpa.onboarding import group_checks
from dask_hpa.onboarding.attach import HPA, keeps_tolerance
from dask_hpa.onboarding.conflicts import Problem, conflicts
from dask_hpa.onboarding.findings import Finding
from dask_hpa.onboarding.group_checks import attach_again
from dask_hpa.onboarding.install_checks import INSTALL, check_apis, check_rights, read_apis
from dask_hpa.onboarding.objects import Refusal, labels_of, name_of, pod_spec_of
from dask_hpa.onboarding.scheduler import has_probe
from dask_hpa.onboarding.surroundings import Surroundings, list_kind, read_surroundings, url
from dask_hpa.workload.fields import Json

_CURES = {
    Cause.STALE_SCHEDULER: "if the scheduler is starting, ask again; otherwise check that the Service "
    "selects one Running scheduler, and that network policies let the adapter reach its dashboard port",
    Cause.NO_SCHEDULER: "start the scheduler, or correct the Service's selector",
    Cause.QUOTA: "raise the quota, or lower --max",
    Cause.CREATE_FAILED: "correct the pod template",
    Cause.UNSCHEDULABLE: "add nodes that fit, or ask for less in the pod template",
    Cause.IMAGE_PULL: "correct the image's name or its pull secret",
    Cause.NEVER_JOINED: "read the pods' logs, and check the scheduler address that they dial",
    Cause.DROPPED: "delete those pods, or set the chart's reaper=delete",
    Cause.HPA_INACTIVE: "see `kubectl describe hpa`",
    Cause.MARKS_STUCK: "read the adapter's log, and check that it may patch these pods",
    Cause.COST_CONFLICT: "let only dask-hpa write these pods' deletion cost",
    Cause.FITS_NO_GROUP: "attach a group that has those resources, or correct the tasks",
}
# The objects show these sooner than the adapter's report, and with a more exact cure.
_SEEN_IN_OBJECTS = (Cause.INVALID_SETTING, Cause.NO_HPA, Cause.NO_DRAIN, Cause.CANNOT_WAKE)


async def examine(kube: Kube, namespace: str | None, name: str | None = None) -> list[Finding]:
    """The install, then each group of the namespace or of all. Changes nothing."""
    apis = await read_apis(kube)
    standings = {api: state.standing for api, state in apis.items()}
    findings: list[Finding] = []
    places: list[Surroundings] = []
    try:
        for each in [namespace] if namespace else await _namespaces_in_use(kube):
            places.append(await read_surroundings(kube, each))
    except KubeError as error:
        if error.code != 403:
            raise
        cure = "ask for the `view` role, or name a namespace of yours with -n"
        findings.append(Finding("fault", INSTALL, "MissingRights", str(error), cure))
    groups = [(at, group) for at in places for group in at.groups() if name in (None, name_of(group))]
    if name and not groups and not findings:
        raise Refusal(
            f"no Deployment {name} has the label {names.SCHEDULER_LABEL}; `dask-hpa attach` adds it"
        )

    kinds = {autoscaler["kind"] for at, group in groups for autoscaler in at.autoscalers(group)}
    findings += check_apis(apis, all_by_keda=kinds == {"ScaledObject"})
    findings += await check_rights(kube, apis, sorted({str(at.namespace) for at, _ in groups}))
    decisions = None
    if "ours" in standings.values():
        try:
            report = await fetch_report(kube, namespace)
            decisions = {(item.namespace, item.name): item for item in report.items}
        except KubeError as error:
            check = "MissingRights" if error.code == 403 else "NoReport"
            if groups:
                findings.append(Finding("fault", INSTALL, check, *_cause_and_cure(str(error))))

    tolerance = bool(groups) and await keeps_tolerance(kube, *groups[0])
    for around, group in groups:
        findings += _examine_group(around, group, standings, decisions, tolerance)
    elsewhere = [decision for decision in (decisions or {}).values() if decision.sized_by and not name]
    for decision in elsewhere:
        findings += _examine_sized_elsewhere(decision)
    for around in [] if name else places:
        for hpa in around.every(HPA):
            if problem := group_checks.stray_hpa(around, hpa):
                findings.append(Finding("fault", f"{around.namespace}/hpa/{name_of(hpa)}", *problem))
    if not groups and not elsewhere and not any(finding.level == "fault" for finding in findings):
        cause = f"there is no group in {f'namespace {namespace}' if namespace else 'any namespace'}"
        cure = "attach a Deployment" + (", or look elsewhere with -n or -A" if namespace else "")
        findings.append(Finding("warning", INSTALL, "NoGroups", cause, cure))
    return findings


async def _namespaces_in_use(kube: Kube) -> list[str]:
    groups = await kube.get(url("Deployment", None), {"labelSelector": names.SCHEDULER_LABEL})
    nothing = Surroundings(None, [], "")
    hpas = [hpa for hpa in await list_kind(kube, HPA, None) if group_checks.stray_hpa(nothing, hpa)]
    return sorted({thing["metadata"]["namespace"] for thing in [*(groups.get("items") or ()), *hpas]})


def _examine_group(
    around: Surroundings,
    group: Json,
    standings: Mapping[Api, Standing],
    decisions: Mapping[tuple[str, str], Decision] | None,
    tolerance: bool,
) -> list[Finding]:
    subject, scheduler = (
        f"{around.namespace}/deployment/{name_of(group)}",
        labels_of(group)[names.SCHEDULER_LABEL],
    )
    faults = [*conflicts(around, group, scheduler), *group_checks.faults(around, group, standings)]
    warnings = list(group_checks.warnings(around, group, tolerance))
    decision = (decisions or {}).get((str(around.namespace), name_of(group)))
    if decision:
        cures = _CURES | {Cause.NEEDS_PROBE: _cure_for_no_probe(around, group, scheduler)}
        faults += _reported_faults(decision, cures, {*_SEEN_IN_OBJECTS, *(fault.check for fault in faults)})
        for reason in decision.reasons:
            if reason.cause in (Cause.PAUSED, Cause.OBSERVING):
                warnings.append(Problem(reason.cause.value, *_cause_and_cure(reason.message)))
    elif decisions is not None:
        cure = "if it is new, ask again; otherwise add its namespace to the chart's watchNamespaces"
        faults.append(Problem("Unseen", "the adapter does not know this group", cure))
    if not any(fault.check == Cause.NEEDS_PROBE for fault in faults):
        warnings += _missing_probe(around, group, scheduler, decision)

    findings = [Finding("fault", subject, *problem) for problem in faults]
    findings += [Finding("warning", subject, *problem) for problem in warnings]
    if not faults:
        source = "with the probe" if decision and decision.source == "probe" else "without the probe"
        read = f"the adapter reads service/{scheduler} {source}" if decision else "its objects are in order"
        findings.insert(0, Finding("ok", subject, "Group", read))
    return findings


def _examine_sized_elsewhere(decision: Decision) -> list[Finding]:
    subject = f"{decision.namespace}/{decision.name}"
    cures = _CURES | {Cause.DROPPED: "delete those pods, or set the chart's gateway=reap"}
    faults = [Finding("fault", subject, *problem) for problem in _reported_faults(decision, cures, set())]
    return faults or [
        Finding("ok", subject, "Group", f"{decision.sized_by} sets its size; its pods are watched")
    ]


def _cure_for_no_probe(around: Surroundings, group: Json, scheduler: str) -> str:
    if any(map(has_probe, _scheduler_specs(around, scheduler))):
        return "the probe is in the scheduler's template, so ask again once it has restarted, or read its log"
    return attach_again(group, " --probe")


def _scheduler_specs(around: Surroundings, scheduler: str) -> list[Json]:
    return list(map(pod_spec_of, around.behind(around.find("Service", scheduler) or {})))


def _reported_faults(decision: Decision, cures: Mapping[Cause, str], known: set[str]) -> Iterator[Problem]:
    if "TwoAutoscalers" in known:
        known = known | {Cause.CONFLICT}
    if Cause.NO_SCHEDULER in known:
        known = known | {Cause.STALE_SCHEDULER}
    for reason in decision.reasons:
        if reason.cause.is_fault and reason.cause not in known:
            cause, cure = _cause_and_cure(reason.message)
            if reason.cause is Cause.NEEDS_PROBE:
                cure = cures[reason.cause]
            elif reason.cause in cures:
                cause, cure = reason.message, cures[reason.cause]
            yield Problem(reason.cause.value, cause, cure)


def _missing_probe(
    around: Surroundings, group: Json, scheduler: str, decision: Decision | None
) -> Iterator[Problem]:
    specs = _scheduler_specs(around, scheduler)
    in_template, source = any(map(has_probe, specs)), decision.source if decision else ""
    if source == "stock" and in_template:
        cure = "read the scheduler's log; a --preload flag in a start-up script replaces the probe's variable"
        yield Problem("NoProbe", "the probe is in the scheduler's template, but does not answer", cure)
    elif source == "stock" or (not source and specs and not in_template):
        cause = "its scheduler has no probe, so tasks that ask for resources can't be counted"
        yield Problem("NoProbe", cause, f"when the scheduler is idle, {attach_again(group, ' --probe')}")


def _cause_and_cure(message: str) -> tuple[str, str]:
    cause, _, cure = message.rpartition("; ")
    return (cause, cure) if cause else (message, "see `dask-hpa explain` and the adapter's log")
