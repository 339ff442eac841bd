"""The evidence for a group's size, in sentences that a terminal and a notebook both show."""

from collections.abc import Iterable, Iterator

from dask_hpa import text
from dask_hpa.model.status import Activity, PodVerdict, Share, Status, Tier, Use
from dask_hpa.reasons import Cause, Reason
from dask_hpa.report.answer import answer
from dask_hpa.report.layout import Section, Table

USES: dict[str, str] = {use: use.value for use in Use} | {Use.WARM: "kept warm", Use.DATA: "holding data"}
_PODS_AT_EACH_END = 6
_KINDS_OF_TASK = 6


def evidence(group: Status, now: float) -> list[list[Section]]:
    """Blocks of sections that belong together. None is empty."""
    cause, current = answer(group, now).cause, group.is_current(now)
    others = [reason for reason in group.reasons if reason.cause != cause]
    blocks = [
        [
            Section(
                "Cause",
                _reasons(r for r in group.reasons if r.cause == cause),
                bool(cause and cause.is_fault),
            ),
            Section("Faults", _reasons(r for r in others if r.is_fault), alarming=True),
            Section("Also", _reasons(r for r in others if not r.is_fault)),
        ],
        [
            Section(
                "Group", [f"This is {group.name}, in namespace {group.namespace}. {_reading(group, now)}"]
            ),
            Section("Pods", [" ".join(_counts(group, group.is_judged(now)))]),
            Section("Wanted", [_wanted(group)] if current else []),
            Section("Lost", list(_losses(group, now))),
            Section("Usage", list(_usage(group))),
            Section("HPA", list(_hpa(group, now))),
        ],
        [Section("Tasks", list(_demand(group)) if current else [])],
        [Section("Removal", _removal(group.pods) if current and group.has_metric else [])],
        [Section("Workers", _states(group.pods) if not group.has_metric and now <= group.expires else [])],
        [Section("Changes", list(_changes(group, now)))],
    ]
    return [kept for block in blocks if (kept := [section for section in block if section.parts])]


def reason_in_words(reason: Reason) -> str:
    cure = f" {reason.cure[0].upper()}{reason.cure[1:]}." if reason.cure else ""
    return f"{reason.cause.value}: {(reason.finding or reason.message).rstrip('.')}.{cure}"


def _reasons(reasons: Iterable[Reason]) -> list[str]:
    return list(map(reason_in_words, reasons))


def _reading(group: Status, now: float) -> str:
    if group.read_at is None:
        return f"dask-hpa has not yet read its scheduler, at service/{group.scheduler}."
    read = f"dask-hpa read its scheduler, at service/{group.scheduler}, {_ago(group.read_at, now)}"
    if group.source == "probe":
        return f"{read} with the probe, a plugin that tells what each task needs."
    return f"{read} without the probe, so it can't see which resources tasks ask for."


def _counts(group: Status, judged: bool) -> Iterator[str]:
    counts = group.counts
    yield f"Kubernetes has been asked for {_pods(counts.requested)}."
    surplus = max(counts.ready, counts.joined) > counts.requested
    these = "For now it has more than that:" if surplus else "Of these,"
    ready, joined = f"{these} {_are(counts.ready)} ready", _are(counts.joined, "has", "have")
    if not judged:
        yield f"{ready}. It is unknown how many are needed, have joined or are busy."
    elif counts.requested or surplus:
        yield f"{ready}, {joined} joined the scheduler, and {_are(counts.busy)} busy."
    if counts.draining:
        yield f"Apart from those, {_are(counts.draining)} draining: handing over work before leaving."


def _wanted(group: Status) -> str:
    if not group.wanted:
        if group.has(Cause.TOO_LATE):
            return "The group needs no pods: the work will be done before one could join."
        why = Cause.FITS_NO_GROUP.summary if group.has(Cause.FITS_NO_GROUP) else group.floor("work").sentence
        return f"The group needs no pods: {why}."
    needs = [f"{floor.pods:,} {floor.purpose}" for floor in group.floors if floor.pods]
    if len(needs) == 1:
        return f"The group needs {_pods(group.wanted)} {needs[0].partition(' ')[2]}."
    return f"The group needs {_pods(group.wanted)}, the largest of these needs: {'; '.join(needs)}."


def _losses(group: Status, now: float) -> Iterator[str]:
    if lost := group.losses:
        span = text.duration(max(0, now - lost.since))
        tasks, results = text.count(lost.tasks, "task"), text.count(lost.results, "result")
        yield f"In the last {span}, workers that left have interrupted {tasks} and lost {results}."
    elif group.source and group.has_metric:
        yield "Lost tasks and results are not counted, as the scheduler has no probe or an older one."


def _usage(group: Status) -> Iterator[str]:
    hours = (
        {USES.get(use, use): seconds / 3600 for use, seconds in group.used.day.items() if seconds}
        if group.used
        else {}
    )
    if total := sum(hours.values()):
        cost = "" if group.price is None else f", which cost {text.amount(total * group.price)}"
        parts = ", ".join(f"{text.amount(amount)} {use}" for use, amount in hours.items())
        yield f"In the last day it used {text.amount(total)} pod-hours{cost}: {parts}."


def _hpa(group: Status, now: float) -> Iterator[str]:
    if not group.hpa:
        return
    hpa = f"Kubernetes' autoscaler, hpa/{group.hpa}"
    if group.served is None or now > group.expires:
        told = f"dask-hpa gives no number to {hpa}, which therefore keeps the size."
    else:
        why = (
            "to keep the size for now"
            if group.served == group.counts.requested
            else "to cover a recent peak or busy pods"
        )
        told = f"dask-hpa asks {hpa}, for {_pods(group.served)}"
        told += "." if group.served == group.wanted else f", {why}."
    yield f"{told} The limits are {group.minimum} to {group.maximum} pods."
    length = text.duration(group.window or 0)
    window = f"Pods go only once demand has stayed low for {length}, the scale-down window."
    if group.window_ends is None:
        yield window
    elif group.window_ends > now:
        yield f"{window} That wait ends in {text.duration(group.window_ends - now)}."
    else:
        yield f"{window} That wait is over."


def _demand(group: Status) -> Iterator[str]:
    if not group.shares:
        yield "No task that this group could take is running or ready to run."
        return
    for share in group.shares[:_KINDS_OF_TASK]:
        yield _share(share)
    if (hidden := len(group.shares) - _KINDS_OF_TASK) > 0:
        yield f"`dask-hpa explain -o json` lists {text.count(hidden, 'more kind')} of task."
    if group.startup is not None:
        yield f"A new pod takes {text.duration(group.startup)} to join the scheduler."


def _share(share: Share) -> str:
    pods = text.number(share.slots_here / share.slots_per_pod)
    work = f", with an estimated {text.duration(share.seconds)} of work"
    enough = "That is enough" if share.slots_here == share.slots else "This group's part is enough"
    use = (
        f"{enough} for {pods} pod{'' if pods == '1' else 's'}, each running {share.slots_per_pod:,} at once."
    )
    return (
        f"Of the tasks that ask for {text.needs(share.resources)}, {_are(share.running)} running and "
        f"{_are(share.unstarted)} waiting{work if share.unstarted else ''}. "
        + (use if share.slots_here else "They are meant for other workers.")
    )


def _removal(pods: tuple[PodVerdict, ...]) -> list[str | Table]:
    rows = [[pod.name, doing(pod), _tasks(pod), _data(pod)] for pod in pods]
    if (hidden := len(rows) - 2 * _PODS_AT_EACH_END) > 1:
        rows[_PODS_AT_EACH_END:-_PODS_AT_EACH_END] = [[f"({hidden:,} more in -o json)", "", "", ""]]
    order = "When the group shrinks, it gives up the pods at the top of this list first, and no kept one."
    if any(pod.aside for pod in pods):
        order += " A pod that is set aside gets no new task, and goes once it is empty."
    return [order, Table(["POD", "STATE", "TASKS", "RESULTS"], rows, "<<>>")] if pods else []


def _states(pods: tuple[PodVerdict, ...]) -> list[str | Table]:
    """For a group whose order of removal is not ours. Pods without a worker come first."""
    rows = [[pod.name, pod.activity.value, _tasks(pod)] for pod in pods[: 2 * _PODS_AT_EACH_END]]
    if hidden := len(pods) - len(rows):
        rows.append([f"({hidden:,} more in -o json)", "", ""])
    return [Table(["POD", "STATE", "TASKS"], rows, "<<>")] if rows else []


def doing(pod: PodVerdict) -> str:
    if pod.aside and pod.activity is not Activity.DRAINING:
        return f"set aside: {pod.activity.value}"
    return f"kept: {pod.activity.value}" if pod.tier is Tier.HELD else pod.activity.value


def _tasks(pod: PodVerdict) -> str:
    return f"{pod.tasks:,}" if pod.tasks else "-"


def _data(pod: PodVerdict) -> str:
    return text.size(pod.bytes) if pod.bytes else "-"


def _changes(group: Status, now: float) -> Iterator[str]:
    for change in reversed(group.changes):
        went = f"the size went from {change.old:,} to {change.new:,}"
        yield f"{_ago(change.at, now)}, {went} because {change.why}."


def _pods(number: int) -> str:
    return text.count(number, "pod") if number else "no pods"


def _are(number: int, one: str = "is", several: str = "are") -> str:
    return f"{number:,} {several if number > 1 else one}" if number else f"none {one}"


def _ago(moment: float, now: float) -> str:
    return f"{text.duration(max(0.0, now - moment))} ago"
