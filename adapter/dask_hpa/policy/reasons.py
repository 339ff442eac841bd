"""Name and word everything that bears on a group's size."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from dask_hpa import names, text
from dask_hpa.model.decision import Activity, Cause, Reason
from dask_hpa.policy.data import Data
from dask_hpa.policy.demand import Demand
from dask_hpa.policy.holds import Held, within_tolerance
from dask_hpa.policy.inputs import lasted
from dask_hpa.policy.placement import Work
from dask_hpa.policy.removal import in_rollout, is_contested
from dask_hpa.policy.roster import Roster, Seat

STUCK_GATE = 120.0
PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")

_RANK = {cause: rank for rank, cause in enumerate(Cause)}
_HOLDERS = (
    (Cause.ACTOR, "an actor", {Activity.ACTOR}),
    (Cause.SHUFFLE, "a live shuffle", {Activity.SHUFFLE}),
    (Cause.LONG_TASK, "long or pinned tasks", {Activity.LONG_TASK, Activity.SECEDED, Activity.PINNED}),
)


def ranked(*sources: Iterable[Reason]) -> tuple[Reason, ...]:
    return tuple(sorted((reason for source in sources for reason in source), key=lambda r: _RANK[r.cause]))


def _pods(seats: Sequence[Seat]) -> str:
    first = min(seat.pod.name for seat in seats)
    return f"pod {first}" if len(seats) == 1 else f"{len(seats)} pods, such as {first}"


def of_setup(roster: Roster) -> Iterator[Reason]:
    """What Kubernetes alone can tell."""
    group, hpa = roster.group, roster.group.hpa
    if group.problem:
        yield Reason(Cause.INVALID_SETTING, group.problem)
    if group.settings.paused:
        yield Reason(Cause.PAUSED, f"it is paused; remove the {names.PAUSED} annotation to resume")
    if group.settings.observe:
        yield Reason(Cause.OBSERVING, f"it is only observed; remove the {names.OBSERVE} annotation to scale")
    if group.conflict:
        yield Reason(Cause.CONFLICT, group.conflict)
    if len(group.hpas) > 1:
        listed = ", ".join(sorted(hpa.name for hpa in group.hpas))
        yield Reason(Cause.CONFLICT, f"several HPAs target it ({listed}); delete all but one")
    if not group.hpas:
        yield Reason(Cause.NO_HPA, "no HPA targets it, so its size is fixed; `dask-hpa attach` adds one")
    if hpa and group.replicas == 0 and roster.minimum:
        cure = f"set {names.SCALE_TO_ZERO}=true or scale it to {hpa.minimum}"
        yield Reason(Cause.CANNOT_WAKE, f"an HPA never leaves 0 replicas; {cure}")
    if not group.has_drain:
        cure = "busy pods are kept; `dask-hpa attach` adds one"
        yield Reason(Cause.NO_DRAIN, f"its pods have no drain hook, so data holders and {cure}")
    if group.create_failure and group.replicas > len(roster.active):
        missing = text.count(group.replicas - len(roster.active), "pod")
        if "quota" in group.create_failure:
            yield Reason(Cause.QUOTA, f"a quota blocks {missing}: {group.create_failure}")
        else:
            yield Reason(Cause.CREATE_FAILED, f"{missing} can't be created: {group.create_failure}")
    waiting = [seat for seat in roster.active if seat.pod.ready_since is None]
    if seats := [seat for seat in waiting if seat.pod.unschedulable]:
        why = min(seat.pod.unschedulable for seat in seats)
        yield Reason(Cause.UNSCHEDULABLE, f"no node takes {_pods(seats)}: {why}")
    if seats := [seat for seat in waiting if seat.pod.waiting in PULL_FAILURES]:
        yield Reason(Cause.IMAGE_PULL, f"the image can't be pulled for {_pods(seats)}; check its name")
    if seats := [seat for seat in roster.active if is_contested(seat)]:
        cure = f"stop it, then remove the pod's {names.OUR_COST} annotation"
        yield Reason(Cause.COST_CONFLICT, f"something else sets the deletion cost of {_pods(seats)}; {cure}")


def of_scheduler(homeless: Sequence[Demand], unplaced: int, stock: bool) -> Iterator[Reason]:
    if homeless:
        tasks = text.count(sum(demand.unstarted + demand.running for demand in homeless), "task")
        shapes = " or ".join(text.needs(dict(demand.shape)) for demand in homeless[:3])
        yield Reason(Cause.FITS_NO_GROUP, f"no group offers {shapes}, needed by {tasks}; add one that does")
    elif unplaced:
        need = "a resource or a named worker" if stock else "a named worker"
        yield Reason(Cause.FITS_NO_GROUP, f"{need} is missing for {text.count(unplaced, 'task')}")


def of_pods(roster: Roster, unmapped: int) -> Iterator[Reason]:
    present = Counter(seat.activity for seat in roster.active)

    def doing(*activities: Activity) -> list[Seat]:
        if not any(present[activity] for activity in activities):
            return []
        return [seat for seat in roster.active if seat.activity in activities]

    if seats := doing(Activity.NEVER_JOINED):
        yield Reason(Cause.NEVER_JOINED, f"no worker ever joined from {_pods(seats)}; read its log")
    if seats := doing(Activity.DROPPED):
        yield Reason(Cause.DROPPED, f"the scheduler has dropped {_pods(seats)}; delete it to get a new one")
    coming = doing(Activity.PENDING, Activity.STARTING)
    if seats := [s for s in coming if not s.pod.unschedulable and s.pod.waiting not in PULL_FAILURES]:
        yield Reason(Cause.STARTING, f"it waits for {text.count(len(seats), 'pod')} to start")
    if any(seat.blocked for seat in doing(Activity.UNMAPPED)):
        cure = f"start workers with --name $({names.POD_NAME_ENV})"
        yield Reason(Cause.UNMAPPED, f"no pod is known for {text.count(unmapped, 'worker')}; {cure}")
    for cause, holder, activities in _HOLDERS:
        if seats := doing(*activities):
            yield Reason(cause, f"it keeps {_pods(seats)}, for {holder}")


def of_size(roster: Roster, work: Work, data: Data, wanted: int, held: Held, now: float) -> Iterator[Reason]:
    group, hpa, replicas = roster.group, roster.group.hpa, roster.group.replicas
    if data.pods == wanted > work.now:
        yield Reason(
            Cause.DATA, f"it keeps {text.count(wanted, 'pod')} for {text.size(data.bytes)} of results"
        )
    if hpa is None or group.frozen:
        return
    if not hpa.active and replicas and hpa.message:
        yield Reason(Cause.HPA_INACTIVE, f"HPA {hpa.name} is not scaling: {hpa.message}")
    if wanted > hpa.maximum:
        yield Reason(Cause.AT_MAXIMUM, f"the work needs {wanted:,} pods, and the maximum is {hpa.maximum}")
    elif wanted < replicas == (hpa.minimum if wanted else roster.minimum):
        yield Reason(
            Cause.AT_MINIMUM, f"the work needs {text.count(wanted, 'pod')}; the minimum is {replicas}"
        )
    elif within_tolerance(roster, held.served):
        yield Reason(Cause.TOLERANCE, f"{held.served} is within the HPA's tolerance of {replicas}")
    if wanted < work.now and wanted <= hpa.maximum:
        yield Reason(Cause.TOO_LATE, "more pods would join only after the present work is done")
    if held.latched:
        yield Reason(Cause.RECOVERING, "the size is held until the HPA has read the metric again")
    if held.gated and in_rollout(roster):
        yield Reason(Cause.ROLLOUT, "the size is held while a rollout replaces pods")
    elif lasted(roster.history.gated_since, STUCK_GATE, now):
        cure = "check that busy pods are Ready and that the adapter may patch pods"
        yield Reason(Cause.MARKS_STUCK, f"a shrink would remove a busy pod; {cure}")
    elif held.gated:
        yield Reason(Cause.MARKING, "the size is held until the pods to remove are marked")
    elif held.window_ends is not None and not held.latched and not within_tolerance(roster, held.served):
        window = text.duration(hpa.down_window)
        yield Reason(Cause.WINDOW, f"demand has to stay low for the whole {window} scale-down window")


def of_change(roster: Roster, old: int) -> str:
    """Why the size has just changed, judged from what was published before."""
    history, hpa, new = roster.history, roster.group.hpa, roster.group.replicas
    if hpa and history.served is not None and not roster.group.frozen:
        peak = max((high for _, high in history.peaks), default=0)
        if old < new <= peak:
            return f"the work needed {text.count(peak, 'pod')}"
        if history.served <= new < old and old <= hpa.maximum:
            need = f"at most {text.count(new, 'pod')}" if new else "no pods"
            return f"the work needed {need} for {text.duration(hpa.down_window)}"
    if hpa and (old < hpa.minimum == new or old > hpa.maximum == new):
        return "the HPA enforced its limits"
    return f"{roster.group.sized_by or 'something other than this metric'} set it"
