"""Adds what each plan finds to its group's history."""

import logging
from dataclasses import dataclass

from msgspec.structs import replace

from dask_hpa.model.cluster import Group
from dask_hpa.model.status import Split, Status, Step
from dask_hpa.reasons import Cause
from dask_hpa.server.learnt.causes import RETRY_NOTE, UNSEEN, why_changed, why_short
from dask_hpa.server.learnt.history import SKEW, SizeHistory
from dask_hpa.server.learnt.shard import Learnt
from dask_hpa.server.learnt.usage import NOTHING

log = logging.getLogger(__name__)

_OURS = ("dask", "gateway.dask")
SHORTEST_STEP = 2.0  # Unless the size changes, or something is lost.
STORE_WITHIN = 60.0  # Each replica has its own history meanwhile.
STEPS_PER_SHARD = 13_000  # At about 120 bytes each, they fit its ConfigMap. Its groups have equal shares.
FEWEST_STEPS, MOST_STEPS, STEPS_ONCE_GONE = 20, 1000, 100


@dataclass(slots=True)
class _Seen:
    last: Status | None = None
    needed: Status | None = None  # The last that wanted all of its pods, or more.
    retrying: bool = False
    resized: float | None = None  # When a change of size was seen that is yet to be recorded.


class Recorder:
    def __init__(self, learnt: Learnt) -> None:
        self._learnt = learnt
        self._seen: dict[str, _Seen] = {}

    def record(self, group: Group, status: Status, uses: Split, retrying: bool, now: float) -> None:
        """`retrying` says that the size is being moved to make a quota look again."""
        seen = self._seen.get(group.uid) or self._seen.setdefault(group.uid, _Seen())
        steps, before = self._learnt.history(group.uid).steps, seen.last
        if steps and steps[-1].at > now + SKEW:  # A wrong clock wrote it.
            steps = tuple(step for step in steps if step.at <= now)

        why = ""
        if steps and steps[-1].size != group.replicas:
            watched = before if before and before.counts.requested != group.replicas else None
            why = RETRY_NOTE if seen.retrying else why_changed(group, status, watched, seen.needed)
            seen.resized = seen.resized or now
            if why == UNSEEN and status.is_current(now) and (status.read_at or now) < seen.resized:
                return  # Another replica was quicker to read the scheduler. Our next reading will tell why.
            log.info("%s: went from %d to %d pods because %s", group, steps[-1].size, group.replicas, why)
        at, short = max(round(now, 1), steps[-1].at if steps else 0), why_short(status)
        step = Step(at, group.replicas, status.wanted, status.counts.joined, uses, why, short)
        if before and before.losses and status.losses and status.losses != before.losses:
            tasks, results = (
                status.losses.tasks - before.losses.tasks,
                status.losses.results - before.losses.results,
            )
            step = replace(step, tasks=max(0, tasks), results=max(0, results))
        self._keep(status, _with(steps, step), MOST_STEPS, now)

        seen.last, seen.retrying, seen.resized = status, retrying, None
        if status.wanted and status.wanted >= group.replicas:
            seen.needed = status

    def end(self, status: Status, now: float) -> None:
        """The group was detached or deleted."""
        self._seen.pop(status.uid, None)
        if steps := self._learnt.history(status.uid).steps:
            last = Step(max(now, steps[-1].at), steps[-1].size, None, 0, NOTHING, short=Cause.DETACHED)
            self._keep(status, (*steps, last), STEPS_ONCE_GONE, now)

    def _keep(self, status: Status, steps: tuple[Step, ...], most: int, now: float) -> None:
        shard, history = self._learnt.history_shard(status.uid), self._learnt.history(status.uid)
        if steps is not history.steps or (status.price, status.scheduler) != (
            history.price,
            history.scheduler,
        ):
            labels = _naming_labels(status) if steps[-1].short is Cause.DETACHED else ()
            history = SizeHistory(
                steps, status.namespace, status.name, status.scheduler, status.price, labels
            )
        room = min(most, max(FEWEST_STEPS, STEPS_PER_SHARD // (len(shard.entries) or 1)))
        shard.note(status.uid, status.namespace, history.within(room, now), now, STORE_WITHIN)


def _naming_labels(status: Status) -> tuple[tuple[str, str], ...]:
    """A platform builds a group's name from its cluster's and its own, and has a label for each."""
    labels = ((key, value) for key, value in status.labels.items() if key.startswith(_OURS) and value)
    return tuple((key, value) for key, value in labels if value in status.name and len(key) < 100)[:4]


def _with(steps: tuple[Step, ...], step: Step) -> tuple[Step, ...]:
    if not steps or step.why or step.tasks or step.results:
        return (*steps, step)
    last = steps[-1]
    if (step.wanted, step.joined, step.uses, step.short) == (last.wanted, last.joined, last.uses, last.short):
        return steps
    if step.at - last.at >= SHORTEST_STEP:
        return (*steps, step)
    # It is not left for the next plan, which may be long in coming.
    return (*steps[:-1], replace(step, at=last.at, why=last.why, tasks=last.tasks, results=last.results))
