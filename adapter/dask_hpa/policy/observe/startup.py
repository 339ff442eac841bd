"""Which pods have joined, how long that takes, and so when one is late."""

from collections.abc import Iterable
from statistics import median
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from dask_hpa.policy import tuning
from dask_hpa.policy.inputs import LastingState, LearntState, Rules
from dask_hpa.policy.observe.views import GroupView

Measured = tuple[Annotated[float, Meta(ge=1, le=tuning.LONGEST_STARTUP)], ...]  # Nothing else is believed.


class Presence(LastingState, frozen=True):
    joined: frozenset[str] = frozenset()  # Pods' UIDs.
    absent_since: dict[str, float] = {}  # It counts only in unbroken readings.
    queued: dict[str, float] = {}  # When each was last seen behind a scheduling gate.


class Startups(LearntState, frozen=True):
    watched: Measured = ()  # From creation to joining.
    readied: Measured = ()  # From creation to Ready, of pods that were not watched.


def expected_startup(view: GroupView) -> float:
    guess = tuning.GUESSED_ACCELERATED_STARTUP if view.shape.accelerated else tuning.GUESSED_STARTUP
    return view.startup or guess


def follow_starts(
    view: GroupView, unbroken_since: float | None, rules: Rules, now: float
) -> tuple[float, float, float]:
    """Sets the usual start-up. Returns how long a pod may take to run, to join, and to join again."""
    past, absent_since, queued = view.recall(Presence), {}, {}
    watched, readied = list[tuple[float, float]](), list[tuple[float, float]]()
    for each in view.active:
        pod = each.pod
        each.ever_joined = bool(each.workers) or pod.uid in past.joined
        if each.workers and pod.uid in past.joined:
            continue
        if pod.gates or pod.uid in past.queued:  # Waiting in a queue is neither starting nor being late.
            queued[pod.uid] = now if pod.gates else past.queued[pod.uid]
            each.pod = pod = replace(pod, created=queued[pod.uid])
        if not each.workers:
            if pod.phase == "Running" and unbroken_since is not None:
                each.absent_since = max(past.absent_since.get(pod.uid, now), unbroken_since)
                absent_since[pod.uid] = each.absent_since
        # A pod older than our readings may have waited for us, or for its scheduler.
        elif unbroken_since is not None and pod.created >= unbroken_since:
            watched.append((pod.created, now))
        elif pod.ready_since is not None and pod.ready_since - pod.created < tuning.LONGEST_STARTUP:
            readied.append((pod.created, pod.ready_since))
    joined = frozenset([each.pod.uid for each in view.active if each.ever_joined])
    view.remember(Presence(joined, absent_since, queued))

    known = view.recall(Startups)
    if watched or readied:
        view.remember(known := Startups(_newest(known.watched, watched), _newest(known.readied, readied)))
    view.startup = median(spans) if (spans := known.watched or known.readied) else None
    least = min(tuning.LEAST_PATIENCE, rules.reaper_grace)
    unmeasured = min(tuning.UNMEASURED_PATIENCE, rules.reaper_grace)
    to_run = max(least, tuning.LATE_AFTER_STARTUPS * view.startup if view.startup else unmeasured)
    # Without a readiness probe, a pod is Ready however long its worker takes to join.
    return to_run, to_run if known.watched else max(to_run, unmeasured), least


def _newest(kept: Measured, spans: Iterable[tuple[float, float]]) -> Measured:
    added = (min(tuning.LONGEST_STARTUP, max(1.0, end - start)) for start, end in sorted(spans))
    return (*kept, *added)[-tuning.STARTUPS_KEPT :]
