"""One sentence that says why a group has its size, and which of its reasons is the cause."""

from dataclasses import dataclass

from dask_hpa import text
from dask_hpa.cli.layout import WIDTH
from dask_hpa.model.decision import Cause, Decision

# The clauses quote no tenant's text, so that the sentence always fits one line.

# Pods are requested and do no work.
_SHORTFALLS = {
    Cause.QUOTA: "a quota blocks new pods",
    Cause.CREATE_FAILED: "Kubernetes refuses to create pods",
    Cause.UNSCHEDULABLE: "Kubernetes finds no node for new pods",
    Cause.IMAGE_PULL: "the image can't be pulled",
    Cause.NEVER_JOINED: "a running pod never joined the scheduler",
    Cause.DROPPED: "the scheduler has dropped a running pod",
}
# The size does not follow the work. A group that nothing scales would not move with a reading either.
_STANDSTILLS = {
    Cause.INVALID_SETTING: "a setting is wrong, so the size is held",
    Cause.PAUSED: "scaling is paused",
    Cause.OBSERVING: "it is only observed, not scaled",
    Cause.CONFLICT: "more than one controller scales it",
    Cause.NO_HPA: "no HPA scales it",
    Cause.CANNOT_WAKE: "it was set to 0, which an HPA never leaves",
    Cause.STALE_SCHEDULER: "its scheduler can't be read, so the size is held",
    Cause.NO_SCHEDULER: "its scheduler is gone",
    Cause.NEEDS_PROBE: "it can't be sized without the probe",
}
_GROWTH_DELAYS = {
    Cause.HPA_INACTIVE: "the HPA is not scaling",
    Cause.TOLERANCE: "the HPA ignores so small a difference",
}
_SHRINK_DELAYS = {
    Cause.HPA_INACTIVE: _GROWTH_DELAYS[Cause.HPA_INACTIVE],
    Cause.MARKS_STUCK: "a shrink would remove a busy pod",
    Cause.ROLLOUT: "the size is held during a rollout",
    Cause.MARKING: "the pods to remove are not yet marked",
    Cause.RECOVERING: "the size is held until the HPA reads the metric",
    Cause.TOLERANCE: _GROWTH_DELAYS[Cause.TOLERANCE],
}
_HOLDERS = {
    Cause.ACTOR: "an actor",
    Cause.SHUFFLE: "a shuffle",
    Cause.LONG_TASK: "a long task",
}


@dataclass(frozen=True)
class Answer:
    sentence: str
    cause: Cause | None  # None when the size just follows the work.


def answer(group: Decision, now: float) -> Answer:
    rest, cause = _why(group, now)
    sentence = f"{text.printable(group.name)} has {rest}."
    return Answer(sentence if len(sentence) <= WIDTH else f"It has {rest}.", cause)


def _why(group: Decision, now: float) -> tuple[str, Cause | None]:
    counts, wanted = group.counts, group.wanted if group.is_current(now) else None
    present, state = (counts.joined, "joined") if group.is_judged(now) else (counts.ready, "ready")
    if cause := _shortfall(group, present, wanted):
        others = "; others are starting" if _has(group, Cause.STARTING) else ""
        of = text.count(counts.requested, "pod")
        return f"{present:,} of {of} {state} because {_SHORTFALLS[cause]}{others}", cause

    size = text.count(counts.requested, "pod") if counts.requested else "no pods"
    notes = [f"{present:,} {state}"] if present < counts.requested else []
    if counts.draining:
        notes.append(f"{counts.draining:,} {'more' if counts.requested else 'still'} draining")
    rest, cause = _why_requested(group, wanted, now)
    if cause is None and _has(group, Cause.STARTING):
        cause = Cause.STARTING
    full = f"{size} ({', '.join(notes)}){rest}" if notes else size + rest
    return full if len(f"It has {full}.") <= WIDTH else size + rest, cause


def _shortfall(group: Decision, present: int, wanted: int | None) -> Cause | None:
    """The fault that keeps pods from working, if that is what limits the workers."""
    requested, cause = group.counts.requested, _first(group, _SHORTFALLS)
    if present >= requested:
        return None
    if wanted is None or group.sized_by or _first(group, _STANDSTILLS):
        return cause
    if present and present >= max(wanted, group.minimum or 0):  # The missing pods are not missed.
        return None
    stragglers = cause in (Cause.NEVER_JOINED, Cause.DROPPED) and 2 * present > requested
    return None if stragglers and _has(group, Cause.AT_MAXIMUM) else cause


def _why_requested(group: Decision, wanted: int | None, now: float) -> tuple[str, Cause | None]:
    requested, least, most = group.counts.requested, group.minimum or 0, group.maximum
    if group.sized_by:
        return f" because {group.sized_by} sets its size", Cause.SIZED_ELSEWHERE
    if cause := _first(group, _STANDSTILLS):
        differs = wanted is not None and wanted != requested
        return f" because {_STANDSTILLS[cause]}" + (f"; {_needs(wanted or 0)}" if differs else ""), cause
    if wanted is None:
        return " because dask-hpa has no recent reading, so the size is held", None
    if most is not None and requested > most:
        return f", above the maximum of {most:,}, which the HPA has yet to enforce", None
    if requested < least:
        return f", below the minimum of {least:,}, which the HPA has yet to enforce", None
    if wanted > requested:
        return _too_few(group, wanted)
    if wanted < requested and not _has(group, Cause.AT_MINIMUM):
        return _too_many(group, wanted, now)
    return _settled(group, wanted)


def _too_few(group: Decision, wanted: int) -> tuple[str, Cause | None]:
    requested = group.counts.requested
    if requested == group.maximum:
        return f" because that is its maximum; {_needs(wanted)}", Cause.AT_MAXIMUM
    if not requested:
        return f"; {_needs(wanted)} and has yet to be woken", None
    if cause := _first(group, _GROWTH_DELAYS):
        return f"; {_needs(wanted)}, but {_GROWTH_DELAYS[cause]}", cause
    target = min(wanted, group.maximum or wanted)
    return f"; {_needs(wanted)}, and the HPA has yet to raise it to {target:,}", None


def _too_many(group: Decision, wanted: int, now: float) -> tuple[str, Cause | None]:
    if cause := _first(group, _SHRINK_DELAYS):
        return f"; {_needs(wanted)}, but {_SHRINK_DELAYS[cause]}", cause
    cause = Cause.WINDOW if _has(group, Cause.WINDOW) else None
    if group.window_ends is not None and group.window_ends > now:
        left = text.duration(group.window_ends - now)
        return f"; {_needs(wanted)}, but the scale-down window has {left} to run", cause
    return f"; {_needs(wanted)}, and has yet to be scaled down", cause


def _settled(group: Decision, wanted: int) -> tuple[str, Cause | None]:
    """The size is right, so say what makes it so."""
    requested = group.counts.requested
    if requested and group.for_work == requested:
        if _has(group, Cause.TOO_LATE):
            return " because more would join only after the work is done", Cause.TOO_LATE
        return f" because its tasks need {requested:,}", None
    if not requested and _has(group, Cause.TOO_LATE):
        return " because the work will be done before one could join", Cause.TOO_LATE
    if wanted < requested or requested == (group.minimum or 0):
        return _at_least_size(group)
    if group.for_held == requested:
        if holders := [cause for cause in _HOLDERS if _has(group, cause)]:
            subject = " or ".join(_HOLDERS[cause] for cause in holders)
            if not _has(group, Cause.NO_DRAIN):
                return f" because {subject} holds {'it' if requested == 1 else 'each one'}", holders[0]
        if _has(group, Cause.NO_DRAIN):
            return " because pods with work or data and no drain hook are kept", Cause.NO_DRAIN
        unmapped = Cause.UNMAPPED if _has(group, Cause.UNMAPPED) else None
        return " because a busy worker can't be matched to its pod", unmapped
    stored = Cause.DATA if _has(group, Cause.DATA) else None
    return f" to hold {text.size(group.data_bytes)} of results", stored


def _at_least_size(group: Decision) -> tuple[str, Cause | None]:
    cause = Cause.AT_MINIMUM if _has(group, Cause.AT_MINIMUM) else None
    if group.for_work:
        demand = f"its tasks need {group.for_work:,}"
    elif _has(group, Cause.FITS_NO_GROUP):
        demand, cause = "the waiting tasks fit no group", Cause.FITS_NO_GROUP
    elif group.shares:
        demand = "other workers cover the tasks it could run"
    else:
        demand = "there are no tasks for it"
    return (
        f" because that is its minimum; {demand}" if group.counts.requested else f" because {demand}"
    ), cause


def _needs(wanted: int) -> str:
    return f"it needs {wanted:,}" if wanted else "it needs none"


def _has(group: Decision, cause: Cause) -> bool:
    return any(reason.cause is cause for reason in group.reasons)


def _first(group: Decision, clauses: dict[Cause, str]) -> Cause | None:
    return next((cause for cause in clauses if _has(group, cause)), None)
