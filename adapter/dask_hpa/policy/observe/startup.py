"""How long a new pod takes to join, and so when one is late."""

from collections.abc import Iterable
from statistics import median

from dask_hpa.policy.inputs import LearntState, Rules
from dask_hpa.policy.observe.views import PodView

LONGEST_STARTUP = 900.0
STARTUPS_KEPT = 7
LATE_AFTER_STARTUPS = 3
UNMEASURED_PATIENCE = 300.0
LEAST_PATIENCE = 60.0


class Startups(LearntState, frozen=True):
    watched: tuple[float, ...] = ()  # From creation to joining.
    readied: tuple[float, ...] = ()  # From creation to Ready, of pods that were not watched.

    @property
    def usual(self) -> float | None:
        known = self.watched or self.readied
        return median(known) if known else None

    def patience(self, rules: Rules) -> tuple[float, float, float]:
        """How long a pod may take to run, to join, and to join again."""
        least, usual = min(LEAST_PATIENCE, rules.reaper_grace), self.usual
        unmeasured = min(UNMEASURED_PATIENCE, rules.reaper_grace)
        to_run = max(least, unmeasured if usual is None else LATE_AFTER_STARTUPS * usual)
        # Without a readiness probe, a pod is Ready however long its worker takes to join.
        return to_run, to_run if self.watched else max(to_run, unmeasured), least


def measure_startups(
    past: Startups, newcomers: Iterable[PodView], unbroken_since: float | None, now: float
) -> Startups:
    watched, readied = [], []
    for pod in (each.pod for each in newcomers):
        # A pod older than our readings may have waited for us, or for its scheduler.
        if unbroken_since is not None and pod.created >= unbroken_since:
            watched.append((pod.created, now))
        elif pod.ready_since is not None and pod.ready_since - pod.created < LONGEST_STARTUP:
            readied.append((pod.created, pod.ready_since))
    if not watched and not readied:
        return past
    return Startups(_newest(past.watched, watched), _newest(past.readied, readied))


def _newest(kept: tuple[float, ...], spans: Iterable[tuple[float, float]]) -> tuple[float, ...]:
    added = (min(LONGEST_STARTUP, max(1.0, end - start)) for start, end in sorted(spans))
    return (*kept, *added)[-STARTUPS_KEPT:]
