"""A group's history in sentences: its changes of size, what it lost, and when it was short of pods."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import Literal

from msgspec import Struct

from dask_hpa import text
from dask_hpa.model.status import Step
from dask_hpa.reasons import Cause


class Entry(Struct, frozen=True, omit_defaults=True):
    at: float
    kind: Literal["size", "short", "loss"]
    sentence: str
    until: float | None = None  # If it is a stretch of time.
    old: int | None = None
    new: int | None = None
    cause: Cause | None = None
    tasks: int | None = None
    results: int | None = None


def entries(steps: Sequence[Step], now: float, start: float = 0.0) -> list[Entry]:
    """Those that reach into the time after `start`, oldest first."""
    spans = list(zip(steps, [*(step.at for step in steps[1:]), now], strict=False))
    found = [*_changes(spans), *_losses(steps), *_shortfalls(spans, now)]
    return sorted((each for each in found if (each.until or each.at) >= start), key=lambda each: each.at)


def _changes(spans: Sequence[tuple[Step, float]]) -> Iterator[Entry]:
    for (before, _), (step, end) in pairwise([*spans[:1], *spans]):
        old, new = None if before is step else before.size, step.size
        if step.folded:
            because = f" because {step.why}" if step.why else ""
            sentence = (
                f"Within {text.duration(end - step.at)}, the size changed {text.count(step.folded, 'time')} "
                f"and ended at {new:,}. It reached {step.peak:,}{because}."
            )
            yield Entry(step.at, "size", sentence, end, old, new)
        elif old not in (None, new):
            sentence = f"The size went from {old:,} to {new:,} because {step.why or 'of something unseen'}."
            yield Entry(step.at, "size", sentence, None, old, new)


def _losses(steps: Sequence[Step]) -> Iterator[Entry]:
    for step in steps:
        if step.tasks or step.results:
            tasks, results = text.count(step.tasks, "task"), text.count(step.results, "result")
            sentence = f"Workers that left interrupted {tasks} and lost {results}."
            yield Entry(step.at, "loss", sentence, tasks=step.tasks, results=step.results)


def _shortfalls(spans: Sequence[tuple[Step, float]], now: float) -> Iterator[Entry]:
    for cause, run in groupby(spans, key=lambda span: span[0].short):
        if cause is None:
            continue
        steps, ends = zip(*run, strict=True)
        at, end = steps[0].at, ends[-1]
        if cause is Cause.DETACHED:
            yield Entry(at, "short", "It was detached or deleted.", cause=cause)
            continue
        lasted = f"For {text.duration(max(0.0, end - at))}{' so far' if end == now else ''}"
        yield Entry(at, "short", f"{lasted}, {_lack(steps, cause)}.", end, cause=cause)


def _lack(steps: Sequence[Step], cause: Cause) -> str:
    why = cause.summary or cause.value
    if not (known := [step for step in steps if step.wanted is not None]):
        return f"its need was unknown: {why}"
    worst = max(known, key=lambda step: (step.wanted or 0) - step.joined)
    if cause is Cause.AT_MAXIMUM:
        return f"it had work for more than its maximum of {text.count(worst.size, 'pod')}"
    return f"it was short of pods, at worst {worst.joined:,} of {max(worst.wanted or 0, worst.size):,}: {why}"
