"""Which worker runs in which pod, and what each pod is doing."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import median

from msgspec.structs import replace

from dask_hpa.model.cluster import Group, Pod, PodShape
from dask_hpa.model.decision import Activity, Counts, Tier
from dask_hpa.model.reading import Kind, Running, Worker
from dask_hpa.policy.inputs import GroupHistory, PodHistory, Rules, lasted

LONG_TASK = 30.0
OVERDUE_TASK = 5.0
LONGEST_STARTUP = 900.0
STARTUPS_KEPT = 7
UNMEASURED_PATIENCE = 300.0
LEAST_PATIENCE = 60.0

TIERS = {
    Activity.PENDING: Tier.ABSENT,
    Activity.STARTING: Tier.ABSENT,
    Activity.NEVER_JOINED: Tier.ABSENT,
    Activity.DROPPED: Tier.ABSENT,
    Activity.DRAINING: Tier.ABSENT,
    Activity.EMPTY: Tier.EMPTY,
    Activity.IDLE: Tier.IDLE,
    Activity.UNMAPPED: Tier.BUSY,
    Activity.SHORT_TASKS: Tier.BUSY,
    Activity.LONG_TASK: Tier.HELD,
    Activity.SECEDED: Tier.HELD,
    Activity.PINNED: Tier.HELD,
    Activity.UNDRAINED: Tier.HELD,
    Activity.SHUFFLE: Tier.HELD,
    Activity.ACTOR: Tier.HELD,
}
_DEARNESS = {activity: rank for rank, activity in enumerate(TIERS)}


@dataclass(slots=True)
class Seat:
    """A pod with its workers."""

    pod: Pod
    workers: Sequence[Worker]
    activity: Activity = Activity.DRAINING
    tier: Tier = Tier.ABSENT
    busy: bool = False
    blocked: bool = False  # Requested, but not to be counted on.


@dataclass(slots=True)
class Roster:
    """A group as one plan sees it."""

    group: Group
    history: GroupHistory
    shape: PodShape
    active: list[Seat] = field(default_factory=list)
    draining: list[Seat] = field(default_factory=list)
    counts: Counts = field(default_factory=Counts)
    startup: float | None = None
    needs_probe: bool = False

    @property
    def blocked(self) -> int:
        refused = max(0, self.group.replicas - len(self.active)) if self.group.create_failure else 0
        return refused + sum(seat.blocked for seat in self.active)

    @property
    def usable(self) -> int:
        """Pods that work or soon will."""
        return max(0, self.group.replicas - self.blocked)

    @property
    def minimum(self) -> int | None:
        if (hpa := self.group.hpa) is None:
            return None
        return 0 if self.group.settings.scale_to_zero or hpa.crosses_zero else hpa.minimum

    @property
    def scalable(self) -> bool:
        """A higher number would bring more pods."""
        group, minimum = self.group, self.minimum
        if group.hpa is None or minimum is None or group.frozen or self.needs_probe:
            return False
        return minimum < group.hpa.maximum and (group.replicas > 0 or minimum == 0)

    @property
    def long_task(self) -> float:
        return min(LONG_TASK, self.group.grace / 2)

    @property
    def cost(self) -> tuple[int, bool, int, float]:
        """Groups that sort lower are used first."""
        shape = self.shape
        memory_per_thread = (shape.memory or 0) / (shape.threads or 1)
        return (
            -(self.group.settings.priority or 0),
            shape.accelerated,
            len(shape.resources),
            memory_per_thread,
        )


def match_workers(
    groups: Iterable[Group], workers: Iterable[Worker]
) -> tuple[dict[str, list[Worker]], list[Worker]]:
    """Each pod's workers by its UID, and the workers of no known pod."""
    pods = [pod for group in groups for pod in group.pods]
    by_name = {pod.name: pod.uid for pod in pods}
    by_alias = _unique((pod.worker_name, pod.uid) for pod in pods if pod.worker_name)
    by_ip = _unique((pod.ip, pod.uid) for pod in pods if pod.ip)
    matched: dict[str, list[Worker]] = {}
    unmapped = []
    for worker in workers:
        uid = by_name.get(worker.name)
        if uid is None:
            stem, _, suffix = worker.name.rpartition("-")
            stem = stem if suffix.isdigit() else ""
            label = worker.host.partition(".")[0]  # In a mesh, workers advertise DNS names.
            uid = (
                by_name.get(stem)
                or by_alias.get(worker.name)
                or by_alias.get(stem)
                or by_ip.get(worker.host.strip("[]"))
                or by_name.get(label)
                or by_ip.get(label.replace("-", "."))
            )
        if uid is None:
            unmapped.append(worker)
        else:
            matched.setdefault(uid, []).append(worker)
    return matched, unmapped


def _unique(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    listed = list(pairs)
    index = dict(listed)
    if len(index) == len(listed):
        return index
    seen = Counter(key for key, _ in listed)
    return {key: value for key, value in listed if seen[key] == 1}


def is_long(running: Running, worker: Worker, kind: Kind, threshold: float) -> bool:
    """Known to be long, or of a length that nothing predicts."""
    age, seconds = running.age, kind.seconds
    if worker.silent > OVERDUE_TASK:
        age += worker.silent - OVERDUE_TASK
    if seconds is None:
        return age >= threshold or age >= OVERDUE_TASK
    return age >= threshold or seconds >= threshold or (age >= OVERDUE_TASK and age >= 2 * seconds)


def _activity(worker: Worker, kinds: Sequence[Kind], threshold: float) -> Activity:
    if worker.actors:
        return Activity.ACTOR
    if worker.shuffle:
        return Activity.SHUFFLE
    if worker.seceded:
        return Activity.SECEDED
    for running in worker.running:
        if is_long(running, worker, kinds[running.kind], threshold):
            return Activity.LONG_TASK
    if worker.pinned:
        return Activity.PINNED
    if worker.running or worker.unstarted:
        return Activity.SHORT_TASKS
    return Activity.IDLE if worker.keys else Activity.EMPTY


def _dearest(workers: Sequence[Worker], kinds: Sequence[Kind], threshold: float) -> Activity:
    if len(workers) == 1:
        return _activity(workers[0], kinds, threshold)
    return max((_activity(worker, kinds, threshold) for worker in workers), key=_DEARNESS.__getitem__)


def build_roster(
    group: Group,
    history: GroupHistory,
    matched: dict[str, list[Worker]],
    unmapped: Sequence[Worker],
    kinds: Sequence[Kind],
    unbroken_since: float | None,
    rules: Rules,
    now: float,
) -> Roster:
    roster = Roster(group, history, group.shape)
    for pod in group.pods:
        (roster.draining if pod.terminating else roster.active).append(Seat(pod, matched.get(pod.uid, ())))
    _track_pods(roster, unbroken_since, now)
    roster.shape = _settle_shape(roster)
    known = history.startups or history.readied
    roster.startup = median(known) if known else None

    least = min(LEAST_PATIENCE, rules.reaper_grace)
    unmeasured = min(UNMEASURED_PATIENCE, rules.reaper_grace)
    to_run = max(least, unmeasured if roster.startup is None else 3 * roster.startup)
    # Without a readiness probe, a pod is Ready however long its worker takes to join.
    to_join = to_run if history.startups else max(to_run, unmeasured)
    threshold = roster.long_task
    stranger = TIERS[_dearest(unmapped, kinds, threshold)] if unmapped else None
    ready = joined = busy = 0
    for seat in roster.active:
        pod = seat.pod
        if seat.workers:
            seat.activity = _dearest(seat.workers, kinds, threshold)
            seat.busy = TIERS[seat.activity] >= Tier.BUSY
            if not group.has_drain and seat.activity in (Activity.IDLE, Activity.SHORT_TASKS):
                seat.activity = Activity.UNDRAINED
            joined += 1
            busy += seat.busy
        elif pod.phase != "Running":
            seat.activity, seat.blocked = Activity.PENDING, now - pod.created >= to_run
        else:
            past = history.pods[pod.uid]
            seat.blocked = lasted(past.absent_since, least if past.ever_joined else to_join, now)
            gone = Activity.DROPPED if past.ever_joined else Activity.NEVER_JOINED
            seat.activity = gone if seat.blocked else Activity.STARTING
            if stranger is not None and not past.ever_joined:
                seat.activity = Activity.UNMAPPED
        seat.tier = TIERS[seat.activity]
        if seat.activity is Activity.UNMAPPED and stranger is not None:
            seat.tier = max(seat.tier, stranger if group.has_drain else Tier.HELD)
        ready += pod.ready_since is not None
    roster.counts = Counts(group.replicas, ready, joined, busy, len(roster.draining))
    return roster


def _track_pods(roster: Roster, unbroken_since: float | None, now: float) -> None:
    history, pods, startups, readied = roster.history, {}, [], []
    grew = roster.group.replicas > (history.replicas or 0)
    for seat in roster.active:
        pod = seat.pod
        past = history.pods.get(pod.uid) or PodHistory(cost=pod.cost)
        joined = bool(seat.workers)
        if joined and not past.ever_joined:
            # A pod older than our readings may have waited for us, or for its scheduler.
            if unbroken_since is not None and pod.created >= unbroken_since:
                startups.append((pod.created, now))
            elif pod.ready_since is not None and pod.ready_since - pod.created < LONGEST_STARTUP:
                readied.append((pod.created, pod.ready_since))
        absent_since = None
        if not joined and pod.phase == "Running" and unbroken_since is not None:
            absent_since = now if past.absent_since is None else max(past.absent_since, unbroken_since)
        if (joined and not past.ever_joined) or absent_since != past.absent_since:
            past = replace(past, ever_joined=joined or past.ever_joined, absent_since=absent_since)
        if grew and past.marks:
            past = replace(past, marks=0)
        if pod.cost != past.cost:
            past = replace(past, cost=pod.cost, cost_since=now, marks=past.marks + 1)
        pods[pod.uid] = past
    history.pods = pods
    if startups:
        history.startups = _newest(history.startups, startups)
    if readied:
        history.readied = _newest(history.readied, readied)


def _newest(kept: tuple[float, ...], spans: Iterable[tuple[float, float]]) -> tuple[float, ...]:
    added = (min(LONGEST_STARTUP, max(1.0, end - start)) for start, end in sorted(spans))
    return (*kept, *added)[-STARTUPS_KEPT:]


def _settle_shape(roster: Roster) -> PodShape:
    """Annotations win, then what real workers report, then the template."""
    group, history, declared = roster.group, roster.history, roster.group.shape
    if history.declared != declared:
        history.declared, history.observed = declared, None
    if roster.active:
        newest = max(roster.active, key=lambda seat: (seat.pod.created, seat.pod.name)).pod
        current = [seat for seat in roster.active if seat.workers and seat.pod.owner == newest.owner]
        if current:
            workers = max(current, key=lambda seat: (len(seat.workers), seat.pod.name)).workers
            worker = min(workers, key=lambda worker: worker.name)
            history.observed = PodShape(
                max(len(workers), declared.processes or 1),
                worker.threads or declared.threads,
                worker.memory_limit or declared.memory,
                worker.resources,
            )
    if (observed := history.observed) is None:
        return declared

    def source(name: str) -> PodShape:
        return declared if name in group.stated else observed

    return PodShape(
        source("processes").processes,
        source("threads").threads,
        source("memory").memory,
        source("resources").resources,
        declared.accelerated,
    )
