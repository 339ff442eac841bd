"""What is wrong with how a group is set up, or with what its tasks ask for."""

from collections.abc import Iterator, Sequence

from dask_hpa import names, text
from dask_hpa.model.cluster import Group
from dask_hpa.model.reading import Reading
from dask_hpa.policy.demand.tasks import Demand
from dask_hpa.policy.observe.views import GroupView, named
from dask_hpa.reasons import Cause, Reason, because


def of_settings(group: Group) -> Iterator[Reason]:
    if group.problem:
        yield because(Cause.INVALID_SETTING, *group.problem)
    for problem in group.ignored:
        yield because(Cause.IGNORED_SETTING, f"{problem.finding}, so it is ignored", problem.cure)
    if group.settings.paused:
        cure = f"run `dask-hpa resume {group.name} -n {group.namespace}`"
        yield because(Cause.PAUSED, "it is paused", cure)
    if group.settings.observe:
        cure = f"remove the {names.OBSERVE} annotation to {'allow reaping' if group.sized_by else 'scale'}"
        yield because(Cause.OBSERVING, "it is only observed", cure)


def of_scaling(view: GroupView) -> Iterator[Reason]:
    group, hpa, unmapped = view.group, view.hpa, len(view.scheduler.unmapped)
    if view.needs_probe:
        finding = "a scheduler without the probe can't size a group with resources"
        yield because(Cause.NEEDS_PROBE, finding, "attach it with --probe")
    elif view.watch_lags and view.scheduler.present:
        finding = (
            "the adapter sees more pods than its Deployment counts, so the size is held until they agree"
        )
        yield because(Cause.WATCH_BEHIND, finding)
    if group.conflict:
        yield because(Cause.CONFLICT, *group.conflict)
    if group.drift:
        yield because(Cause.DRIFT, *group.drift)
    if len(group.hpas) > 1:
        listed = ", ".join(sorted(hpa.name for hpa in group.hpas))
        yield because(Cause.CONFLICT, f"several HPAs target it ({listed})", "delete all but one")
    if not group.hpas:
        yield because(Cause.NO_HPA, "no HPA targets it, so its size is fixed", "`dask-hpa attach` adds one")
    if hpa and group.replicas == 0 and view.minimum:
        cure = f"set {names.SCALE_TO_ZERO}=true or scale it to {hpa.minimum}"
        yield because(Cause.CANNOT_WAKE, "an HPA never leaves 0 replicas", cure)
    if not group.has_drain:
        effect = "an eviction loses their work" if view.asks else "data holders and busy pods are kept"
        finding = f"its pods have no drain hook, so {effect}"
        yield because(Cause.NO_DRAIN, finding, "`dask-hpa attach` adds one")
    if pods := [each for each in view.active if each.pod.our_cost == names.LEAVING_COST != each.pod.cost]:
        cure = "it is written again while a shrink is due; if that is Karpenter, turn off its deletion costs"
        yield because(Cause.COST_CONFLICT, f"something else sets the deletion cost of {named(pods)}", cure)
    if unmapped and view.may_hide_a_worker:
        cure = f"start workers with --name $({names.POD_NAME_ENV})"
        yield because(Cause.UNMAPPED, f"no pod is known for {text.count(unmapped, 'worker')}", cure)


def of_tasks(homeless: Sequence[Demand], reading: Reading) -> Iterator[Reason]:
    if homeless:
        tasks = text.count(sum(demand.unstarted + demand.running for demand in homeless), "task")
        shapes = " or ".join(text.needs(dict(demand.shape)) for demand in homeless[:3])
        finding = f"no group offers {shapes}, needed by {tasks}"
        yield because(Cause.FITS_NO_GROUP, finding, "add one that does")
    elif reading.unplaced:
        need = "a resource or a named worker" if reading.source == "stock" else "a named worker"
        yield because(Cause.FITS_NO_GROUP, f"{need} is missing for {text.count(reading.unplaced, 'task')}")
