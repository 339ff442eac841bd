"""Checks the install and each group, and gives a cure for each finding."""

from collections.abc import Iterator, Mapping

from dask_hpa import names
from dask_hpa.attach.conflicts import Problem, conflicts
from dask_hpa.attach.draft import WITHOUT_PROBE
from dask_hpa.attach.live import HPA, keeps_tolerance
from dask_hpa.attach.managers import is_gateways
from dask_hpa.attach.namespace import NamespaceObjects, list_kind, read_namespace, url
from dask_hpa.attach.objects import Refusal, labels_of, name_of, pod_spec_of
from dask_hpa.attach.options import DEFAULT_ADAPTER
from dask_hpa.attach.reach import obstacles
from dask_hpa.attach.scheduler import has_current_probe, has_probe
from dask_hpa.doctor import group_checks
from dask_hpa.doctor.findings import Finding
from dask_hpa.doctor.group_checks import attach_again
from dask_hpa.doctor.install_checks import INSTALL, check_account, check_apis, our_service, read_apis
from dask_hpa.kube.client import Kube, KubeError
from dask_hpa.model.status import Status
from dask_hpa.reasons import Cause, Level, Reason
from dask_hpa.report.fetch import Api, Standing, fetch_report
from dask_hpa.workload.fields import Json

# The objects show these sooner than the adapter's report, and with a more exact cure.
_SEEN_IN_OBJECTS = (Cause.NO_HPA, Cause.NO_DRAIN, Cause.CANNOT_WAKE)
# The adapter's word for a fault that the objects have shown.
_REPORTED_AS = {
    "PodsUnlabelled": Cause.INVALID_SETTING,
    "NotWorkers": Cause.INVALID_SETTING,
    "TwoAutoscalers": Cause.CONFLICT,
    "NoScheduler": Cause.STALE_SCHEDULER,
}


async def examine(kube: Kube, namespace: str | None, name: str | None = None) -> list[Finding]:
    """The install, then each group of the namespace or of all. Changes nothing."""
    apis = await read_apis(kube)
    standings = {api: state.standing for api, state in apis.items()}
    findings: list[Finding] = []
    places: list[NamespaceObjects] = []
    try:
        for each in [namespace] if namespace else await _namespaces_in_use(kube):
            places.append(await read_namespace(kube, each))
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
    if service := our_service(apis):
        findings += await check_account(kube, service, sorted({str(at.namespace) for at, _ in groups}))
    statuses = None
    if "ours" in standings.values():
        try:
            report = await fetch_report(kube, namespace)
            statuses = {(item.namespace, item.name): item for item in report.items}
        except KubeError as error:
            check = "MissingRights" if error.code == 403 else "NoReport"
            cure = "see `dask-hpa status` and the adapter's log"
            if groups:
                findings.append(Finding("fault", INSTALL, check, str(error), cure))

    tolerance = bool(groups) and await keeps_tolerance(kube, *groups[0])
    home = str(service.get("namespace") or DEFAULT_ADAPTER.partition("/")[0])
    for objects, group in groups:
        findings += _examine_group(objects, group, standings, statuses, tolerance, home)
    watched = [status for status in (statuses or {}).values() if not status.has_metric and not name]
    for status in watched:
        findings += _examine_watched(status)
    for objects in [] if name else places:
        for hpa in objects.every(HPA):
            if problem := group_checks.stray_hpa(objects, hpa):
                findings.append(Finding("fault", f"{objects.namespace}/hpa/{name_of(hpa)}", *problem))
    if not groups and not watched and not any(finding.level == "fault" for finding in findings):
        cause = f"there is no group in {f'namespace {namespace}' if namespace else 'any namespace'}"
        cure = "attach a Deployment" + (", or look elsewhere with -n or -A" if namespace else "")
        findings.append(Finding("warning", INSTALL, "NoGroups", cause, cure))
    return findings


async def _namespaces_in_use(kube: Kube) -> list[str]:
    groups = await kube.get(url("Deployment", None), {"labelSelector": names.SCHEDULER_LABEL})
    nothing = NamespaceObjects(None, [], "")
    hpas = [hpa for hpa in await list_kind(kube, HPA, None) if group_checks.stray_hpa(nothing, hpa)]
    return sorted({thing["metadata"]["namespace"] for thing in [*(groups.get("items") or ()), *hpas]})


def _examine_group(
    objects: NamespaceObjects,
    group: Json,
    standings: Mapping[Api, Standing],
    statuses: Mapping[tuple[str, str], Status] | None,
    tolerance: bool,
    home: str,
) -> list[Finding]:
    subject = f"{objects.namespace}/deployment/{name_of(group)}"
    scheduler = labels_of(group)[names.SCHEDULER_LABEL]
    faults = [*conflicts(objects, group, scheduler), *group_checks.faults(objects, group, standings)]
    warnings = list(group_checks.warnings(objects, group, tolerance))
    status = (statuses or {}).get((str(objects.namespace), name_of(group)))
    if status:
        known = {*_SEEN_IN_OBJECTS, *(fault.check for fault in faults)}
        known |= {cause for check, cause in _REPORTED_AS.items() if check in known}
        no_probe = _cure_for_no_probe(objects, group, scheduler)
        faults += [
            _problem(r, no_probe if r.cause is Cause.NEEDS_PROBE else "")
            for r in status.reasons
            if r.is_fault and r.cause not in known
        ]
        said = {warning.check for warning in warnings}
        warnings += [
            _problem(r) for r in status.reasons if r.cause.level is Level.WARNING and r.cause not in said
        ]
    elif statuses is not None:
        cure = "if it is new, ask again; otherwise add its namespace to the chart's watchNamespaces"
        faults.append(Problem("Unseen", "the adapter does not know this group", cure))
    if not status or status.wanted is None:  # A reading proves that nothing is in the way.
        warnings += obstacles(objects, scheduler, home)
    if not any(fault.check == Cause.NEEDS_PROBE for fault in faults):
        warnings += _missing_probe(objects, group, scheduler, status)

    findings = [Finding("fault", subject, *problem) for problem in faults]
    findings += [Finding("warning", subject, *problem) for problem in warnings]
    if not faults and not (status and status.has(Cause.SCHEDULER_STARTING)):
        source = "with the probe" if status and status.source == "probe" else "without the probe"
        read = f"the adapter reads service/{scheduler} {source}" if status else "its objects are in order"
        findings.insert(0, Finding("ok", subject, "Group", read))
    return findings


def _examine_watched(status: Status) -> list[Finding]:
    subject = f"{status.namespace}/{status.name}"
    faults = [Finding("fault", subject, *_problem(r)) for r in status.reasons if r.is_fault]
    return faults or [
        Finding("ok", subject, "Group", f"{status.sized_by} sets its size; its pods are watched")
    ]


def _cure_for_no_probe(objects: NamespaceObjects, group: Json, scheduler: str) -> str:
    if any(map(has_probe, _scheduler_specs(objects, scheduler))):
        return "the probe is in the scheduler's template, so ask again once it has restarted, or read its log"
    return attach_again(group, " --probe")


def _scheduler_specs(objects: NamespaceObjects, scheduler: str) -> list[Json]:
    return list(map(pod_spec_of, objects.behind(scheduler)))


def _problem(reason: Reason, cure: str = "") -> Problem:
    cure = cure or reason.cure or reason.cause.cure or "see `dask-hpa explain`"
    return Problem(reason.cause.value, reason.finding or reason.message, cure)


def _missing_probe(
    objects: NamespaceObjects, group: Json, scheduler: str, status: Status | None
) -> Iterator[Problem]:
    specs = _scheduler_specs(objects, scheduler)
    in_template, source = any(map(has_probe, specs)), status.source if status else ""
    told = any(map(has_current_probe, specs))
    cure = f"when the scheduler is idle, {attach_again(group, ' --probe')}"
    if is_gateways(group):
        cure = "start a new cluster, with the newest backend and c.Backend.probe on"
    if source == "stock" and in_template:
        cure = (
            "read the scheduler's log; if a script starts it, "
            f"give it `--preload {names.PROBE_PATH}` there, since another flag or variable may outrank ours"
        )
        yield Problem("NoProbe", "the probe is in the scheduler's template, but does not answer", cure)
    elif source == "stock" or (not source and specs and not in_template):
        yield Problem("NoProbe", f"its scheduler has no probe; without one {WITHOUT_PROBE}", cure)
    elif not (status.asks if status and source else told or not in_template):
        cause = "its probe is old or not told its pod's UID, so a pod is deleted before it is emptied"
        yield Problem(
            "OldProbe", cause, f"{cure}, and restart the scheduler if that does not" if told else cure
        )
