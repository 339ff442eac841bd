"""Which pods have joined, how long that takes, and so when to stop counting on one."""

from collections.abc import Iterable
from statistics import median
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from dask_hpa.model.bounds import Count, Seconds
from dask_hpa.policy import tuning
from dask_hpa.policy.inputs import LastingState, LearntState
from dask_hpa.policy.observe.views import GroupView, PodView

Measured = tuple[Annotated[float, Meta(ge=1, le=tuning.LONGEST_STARTUP)], ...]  # Nothing else is believed.


class Presence(LastingState, frozen=True):
    joined: frozenset[str] = frozenset()  # Pods' UIDs.
    queued: dict[str, float] = {}  # When each was last seen behind a scheduling gate.


class Startups(LearntState, frozen=True):
    watched: Measured = ()  # From creation to joining.
    readied: Measured = ()  # From creation to Ready, of pods that were not watched.


class Shortage(LearntState, frozen=True):
    room: Count | None = None  # The pods that had a node while others had none.
    seen: Seconds = 0.0  # When a pod last waited out its whole patience.

    def merged(self, stored: "Shortage", saved: float) -> "Shortage":
        return stored if saved >= self.seen else self


def follow_starts(view: GroupView) -> None:
    """Sets the usual start-up, and which pods are blocked."""
    past, since, queued = view.recall(Presence), view.scheduler.unbroken_since, {}
    watched, readied = list[tuple[float, float]](), list[tuple[float, float]]()
    for each in view.active:
        pod = each.pod
        each.ever_joined = bool(each.workers) or pod.uid in past.joined
        if each.workers and pod.uid in past.joined:
            continue
        if pod.gates or pod.uid in past.queued:  # Waiting in a queue is neither starting nor being late.
            queued[pod.uid] = view.now if pod.gates else past.queued[pod.uid]
            each.pod = pod = replace(pod, created=queued[pod.uid])
        if not each.workers:
            if pod.phase == "Running" and since is not None:
                each.absent_for = view.timer(("absent", pod.uid, since))
        # A pod older than our readings may have waited for us, or for its scheduler.
        elif since is not None and pod.created >= since:
            watched.append((pod.created, view.now))
        elif pod.ready_since is not None and pod.ready_since - pod.created < tuning.LONGEST_STARTUP:
            readied.append((pod.created, pod.ready_since))
    view.remember(Presence(frozenset([each.pod.uid for each in view.active if each.ever_joined]), queued))

    known = view.recall(Startups)
    if watched or readied:
        view.remember(known := Startups(_newest(known.watched, watched), _newest(known.readied, readied)))
    view.startup = median(spans) if (spans := known.watched or known.readied) else None
    guess = tuning.GUESSED_ACCELERATED_STARTUP if view.shape.accelerated else tuning.GUESSED_STARTUP
    view.expected_startup = view.startup or guess
    short_of_nodes = _is_short_of_nodes(view)
    for each in view.active:
        if not each.workers:
            each.blocked = short_of_nodes if _is_homeless(each) else _is_late(view, each, bool(known.watched))
            view.blocked += each.blocked
    if view.group.create_failure:
        view.blocked += max(0, view.group.replicas - len(view.active))


def _newest(kept: Measured, spans: Iterable[tuple[float, float]]) -> Measured:
    added = (min(tuning.LONGEST_STARTUP, max(1.0, end - start)) for start, end in sorted(spans))
    return (*kept, *added)[-tuning.STARTUPS_KEPT :]


def _is_late(view: GroupView, each: PodView, joins_were_watched: bool) -> bool:
    if each.pod.crash:
        return True
    least = min(tuning.LEAST_PATIENCE, view.rules.reaper_grace)
    unmeasured = min(tuning.UNMEASURED_PATIENCE, view.rules.reaper_grace)
    patience = max(least, tuning.LATE_AFTER_STARTUPS * view.startup if view.startup else unmeasured)
    if each.pod.phase != "Running":
        return view.now - each.pod.created >= patience
    if not joins_were_watched:  # Without a readiness probe, a pod is Ready however late its worker joins.
        patience = max(patience, unmeasured)
    return each.absent_for >= (least if each.ever_joined else patience)


def _is_homeless(each: PodView) -> bool:
    return bool(each.pod.unschedulable) and not each.pod.scheduled


def _is_short_of_nodes(view: GroupView) -> bool:
    """Pods that no node takes stay requested all the same, to show when there are nodes again."""
    known, now, homeless = view.recall(Shortage), view.now, list(filter(_is_homeless, view.active))
    if not homeless and known.room is None:
        return False
    placed = sum(each.pod.scheduled for each in view.active)
    if known.room is not None and (placed > known.room or abs(now - known.seen) > tuning.SHORTAGE_LASTS):
        known = Shortage(None, now)
    patience = tuning.NODE_PATIENCE
    if any(each.pod.node_ordered for each in view.active if not each.pod.scheduled):
        patience = max(tuning.ORDERED_NODE_PATIENCE, tuning.ORDERED_NODE_STARTUPS * (view.startup or 0))
    waited_out = any(now - each.pod.created >= patience for each in homeless)
    if waited_out and (known.room is None or now - known.seen >= tuning.SHORTAGE_RENEWED):
        known = Shortage(placed, now)
    view.remember(known)
    return known.room is not None
