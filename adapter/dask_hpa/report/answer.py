"""One sentence that says why a group has its size, and which of its reasons is the cause."""

from dataclasses import dataclass

from dask_hpa import text
from dask_hpa.model.status import Status
from dask_hpa.reasons import Cause, Role

WIDTH = 100  # Summaries quote no tenant's text, so that the sentence always fits one line.

# A group that nothing scales would not move with a reading either, so these are named first.
_NOT_SCALED = (
    Cause.INVALID_SETTING,
    Cause.PAUSED,
    Cause.OBSERVING,
    Cause.CONFLICT,
    Cause.NO_HPA,
    Cause.CANNOT_WAKE,
)


@dataclass(frozen=True)
class Answer:
    sentence: str
    cause: Cause | None  # None when the size just follows the work.


def answer(group: Status, now: float) -> Answer:
    rest, cause = _why(group, now)
    sentence = f"{text.printable(group.name)} has {rest}."
    return Answer(sentence if len(sentence) <= WIDTH else f"It has {rest}.", cause)


def _why(group: Status, now: float) -> tuple[str, Cause | None]:
    counts, wanted = group.counts, group.wanted if group.is_current(now) else None
    present, state = (counts.joined, "joined") if group.is_judged(now) else (counts.ready, "ready")
    if cause := _shortfall(group, present, wanted):
        others = "; others are starting" if group.has(Cause.STARTING) else ""
        of = text.count(counts.requested, "pod")
        return f"{present:,} of {of} {state} because {cause.summary}{others}", cause

    size = text.count(counts.requested, "pod") if counts.requested else "no pods"
    notes = [f"{present:,} {state}"] if present < counts.requested else []
    if counts.draining:
        notes.append(f"{counts.draining:,} {'more' if counts.requested else 'still'} draining")
    rest, cause = _why_requested(group, wanted, now)
    if cause is None and group.has(Cause.STARTING):
        cause = Cause.STARTING
    full = f"{size} ({', '.join(notes)}){rest}" if notes else size + rest
    return full if len(f"It has {full}.") <= WIDTH else size + rest, cause


def _shortfall(group: Status, present: int, wanted: int | None) -> Cause | None:
    """The fault that keeps pods from working, if that is what limits the workers."""
    requested, cause = group.counts.requested, _first(group, Role.SHORTFALL)
    if present >= requested:
        return None
    if wanted is None or not group.has_metric or _first(group, Role.STANDSTILL):
        return cause
    if present and present >= max(wanted, group.minimum or 0):  # The missing pods are not missed.
        return None
    stragglers = cause in (Cause.NEVER_JOINED, Cause.DROPPED) and 2 * present > requested
    return None if stragglers and group.has(Cause.AT_MAXIMUM) else cause


def _why_requested(group: Status, wanted: int | None, now: float) -> tuple[str, Cause | None]:
    requested, least, most = group.counts.requested, group.minimum or 0, group.maximum
    if group.sized_by:
        return f" because {group.sized_by} sets its size", Cause.SIZED_ELSEWHERE
    if cause := _first(group, Role.STANDSTILL):
        rest = f" because {cause.summary}"
        full = rest if wanted is None or wanted == requested else f"{rest}; {_needs(wanted)}"
        return full if _fits(group, full) else rest, cause
    if wanted is None:
        return " because dask-hpa has no recent reading, so the size is held", None
    if most is not None and requested > most:
        return f", above the maximum of {most:,}, which the HPA has yet to enforce", None
    if requested < least:
        return f", below the minimum of {least:,}, which the HPA has yet to enforce", None
    if wanted > requested:
        return _too_few(group, wanted)
    if wanted < requested and not group.has(Cause.AT_MINIMUM):
        return _too_many(group, wanted, now)
    return _settled(group, wanted)


def _too_few(group: Status, wanted: int) -> tuple[str, Cause | None]:
    requested = group.counts.requested
    if requested == group.maximum:
        return f" because that is its maximum; {_needs(wanted)}", Cause.AT_MAXIMUM
    if not requested:
        return f"; {_needs(wanted)} and has yet to be woken", None
    if cause := _first(group, Role.DELAY):
        return f"; {_needs(wanted)}, but {cause.summary}", cause
    target = min(wanted, group.maximum or wanted)
    return f"; {_needs(wanted)}, and the HPA has yet to raise it to {target:,}", None


def _too_many(group: Status, wanted: int, now: float) -> tuple[str, Cause | None]:
    if cause := _first(group, Role.DELAY, Role.SHRINK_DELAY):
        return f"; {_needs(wanted)}, but {cause.summary}", cause
    cause = Cause.WINDOW if group.has(Cause.WINDOW) else None
    if group.window_ends is not None and group.window_ends > now:
        left = text.duration(group.window_ends - now)
        return f"; {_needs(wanted)}, but the scale-down window has {left} to run", cause
    return f"; {_needs(wanted)}, and has yet to be scaled down", cause


def _settled(group: Status, wanted: int) -> tuple[str, Cause | None]:
    """The size is right, so say what makes it so."""
    requested = group.counts.requested
    if requested and group.floor("work").pods == requested:
        for limit in (Cause.AT_MAXIMUM, Cause.TOO_LATE, Cause.NOT_WORTH):
            if group.has(limit):
                return f" because {limit.summary}", limit
        return f" because {group.floor('work').sentence}", None
    if not requested and group.has(Cause.TOO_LATE):
        return " because the work will be done before one could join", Cause.TOO_LATE
    if wanted < requested or requested == (group.minimum or 0):
        return _at_least_size(group)
    if group.floor("held").pods == requested:
        return _held(group)
    floor = max(group.floors, key=lambda floor: floor.pods)
    cause = floor.cause if floor.cause and group.has(floor.cause) else None
    if floor.cause is Cause.DATA:
        return f" to hold {floor.purpose.removeprefix('for ')}", cause
    return (
        f" because {floor.cause.summary}" if floor.cause and floor.cause.summary else f" {floor.purpose}",
        cause,
    )


def _held(group: Status) -> tuple[str, Cause | None]:
    holders = list(dict.fromkeys(r.cause for r in group.reasons if r.cause.role is Role.HOLDER))
    # A probe that is asked first empties a pod whether or not it has a drain.
    undrained = () if group.asks else (Cause.DRAIN_FAILED, Cause.NO_DRAIN)
    others = [cause for cause in (*undrained, Cause.UNMAPPED) if group.has(cause)]
    if len(holders) == 1 and not others:
        which = "it" if group.counts.requested == 1 else "each one"
        return f" because {holders[0].summary} holds {which}", holders[0]
    if others and not holders:
        return f" because {others[0].summary}", others[0]
    return " because each has work or results that can't be moved", next(iter(holders), None)


def _at_least_size(group: Status) -> tuple[str, Cause | None]:
    cause, demand = Cause.AT_MINIMUM if group.has(Cause.AT_MINIMUM) else None, group.floor("work").sentence
    if not group.floor("work").pods and group.has(Cause.FITS_NO_GROUP):
        cause, demand = Cause.FITS_NO_GROUP, Cause.FITS_NO_GROUP.summary
    if not group.counts.requested:
        return f" because {demand}", cause
    awake = "" if group.counts.requested == group.minimum else " while awake"
    rest = f" because that is its minimum{awake}"
    return f"{rest}; {demand}" if _fits(group, f"{rest}; {demand}") else rest, cause


def _fits(group: Status, rest: str) -> bool:
    return len(f"It has {text.count(group.counts.requested, 'pod')} {rest}.") <= WIDTH


def _needs(wanted: int) -> str:
    return f"it needs {wanted:,}" if wanted else "it needs none"


def _first(group: Status, *roles: Role) -> Cause | None:
    causes = [reason.cause for reason in group.reasons if reason.cause.role in roles]
    return min(causes, key=lambda cause: cause not in _NOT_SCALED, default=None)
