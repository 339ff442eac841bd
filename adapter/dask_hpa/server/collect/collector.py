"""Read each scheduler on its own, plan its groups, and publish the decisions."""

import asyncio
import logging
import random
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

from msgspec.structs import replace

from dask_hpa import clock, names
from dask_hpa.kube.lease import Lease
from dask_hpa.model.advice import Advice
from dask_hpa.model.cluster import Group, Problem, SchedulerKey
from dask_hpa.model.decision import Decision
from dask_hpa.model.status import Status
from dask_hpa.policy import History, Rules, Snapshot
from dask_hpa.reasons import Cause, because
from dask_hpa.server.collect import pace
from dask_hpa.server.collect.budget import NamespaceBudget
from dask_hpa.server.collect.change_log import log_change
from dask_hpa.server.collect.planner import Planner
from dask_hpa.server.collect.source import Means, Source
from dask_hpa.server.learnt.recall import page_of
from dask_hpa.server.store import Store
from dask_hpa.server.write.writer import Writer

log = logging.getLogger(__name__)

BACKOFF_STEP, LONGEST_BACKOFF = 0.5, 5.0
CLOCKS_DIFFER = 0.05  # Over one rest, between a probe's and ours.
GROUPS_PER_SCHEDULER = 64
LOOKUPS_AT_ONCE = 8  # Each call costs httpx more for every connection that is open.


@dataclass
class _Scheduler:
    source: Source
    task: asyncio.Task[None] = field(init=False)
    groups: tuple[Group, ...] = ()  # As they were last planned.
    history: History = field(default_factory=History)
    decisions: dict[str, Decision] = field(default_factory=dict)
    planned_at: float = 0.0
    plan_seconds: float = 0.0
    tried: bool = False
    replan: asyncio.TimerHandle | None = None
    rest: asyncio.Task[None] | None = None  # Set until the reading that follows it is in.


class Collector:
    def __init__(self, means: Means, store: Store, writers: Sequence[Writer[Any]], lease: Lease) -> None:
        self._means, self._inventory, self._telemetry = means, means.inventory, means.telemetry
        self._store, self._writers, self._lease = store, writers, lease
        self._rules = Rules(means.config.hpa_period, means.config.reaper_grace, secrets.token_hex(8))
        self._planner = Planner(store.learnt, means.telemetry)
        self._schedulers: dict[SchedulerKey, _Scheduler] = {}
        self._budgets = WeakValueDictionary[str, NamespaceBudget]()  # Each goes with its last scheduler.
        self._lookups = asyncio.Semaphore(LOOKUPS_AT_ONCE)
        self._turnstile = pace.Turnstile()
        self._pods = 0
        self._published_by: dict[str, _Scheduler] = {}

    async def run(self) -> None:
        await self._inventory.settled()
        self._inventory.on_change = self._changed
        try:
            for key in self._inventory.schedulers():
                self._changed(key)
                await asyncio.sleep(0)
            self._store.synced = True
            log.info("watching %d schedulers", len(self._schedulers))
            await asyncio.Future()
        finally:
            self._inventory.on_change = lambda key: None
            for scheduler in self._schedulers.values():
                self._halt(scheduler)

    def _changed(self, key: SchedulerKey) -> None:
        scheduler = self._schedulers.get(key)
        if not self._inventory.has_groups(key):
            if scheduler:
                self._remove(key)
        elif scheduler is None:
            self._add(key)
        elif self._has_woken(key, scheduler):  # At once, or the HPA could read the 0 of the last plan.
            self._plan(key, scheduler)
            self._end_rest(scheduler)
        elif not scheduler.replan:  # Changes come in bursts.
            turn = scheduler.source.budget.book(scheduler.plan_seconds, clock.now())
            delay = max(self._interval() / 5, turn)
            scheduler.replan = asyncio.get_running_loop().call_later(delay, self._replan, key, scheduler)

    def _replan(self, key: SchedulerKey, scheduler: _Scheduler) -> None:
        """A resting scheduler's reading is old, so the change is planned with a new one."""
        if not self._end_rest(scheduler):
            self._plan(key, scheduler)

    @staticmethod
    def _end_rest(scheduler: _Scheduler) -> bool:
        if scheduler.rest:
            scheduler.rest.cancel()
        return scheduler.rest is not None

    def _has_woken(self, key: SchedulerKey, scheduler: _Scheduler) -> bool:
        asleep = {
            uid for uid, d in scheduler.decisions.items() if d.status.served == 0 == d.status.counts.requested
        }
        return bool(asleep) and any(g.replicas and g.uid in asleep for g in self._inventory.groups(key))

    def _add(self, key: SchedulerKey) -> None:
        budget = self._budgets.setdefault(key.namespace, NamespaceBudget(self._lookups))
        scheduler = self._schedulers[key] = _Scheduler(Source(key, self._means, budget))
        scheduler.task = asyncio.create_task(self._follow(key, scheduler), name=f"scheduler {key}")
        self._plan(key, scheduler)

    def _remove(self, key: SchedulerKey) -> None:
        scheduler = self._schedulers.pop(key)
        self._halt(scheduler)
        self._note_groups(scheduler, ())
        self._publish(scheduler, [], clock.now())

    @staticmethod
    def _halt(scheduler: _Scheduler) -> None:
        for pending in (scheduler.task, scheduler.replan, scheduler.rest):
            if pending:
                pending.cancel()

    def _note_groups(self, scheduler: _Scheduler, groups: tuple[Group, ...]) -> None:
        self._pods += sum(len(g.pods) for g in groups) - sum(len(g.pods) for g in scheduler.groups)
        scheduler.groups = groups

    def _interval(self) -> float:
        return pace.interval(len(self._schedulers), self._pods)

    async def _follow(self, key: SchedulerKey, scheduler: _Scheduler) -> None:
        source, failures, rested, cut_short = scheduler.source, 0, False, False
        stagger = random.random()  # Schedulers found together would otherwise be read together for ever.
        while True:
            await self._turnstile.wait()
            began = clock.now()
            if trouble := self._inventory.trouble(key):
                source.fail("kubernetes", trouble)
            else:
                try:
                    await source.refresh()
                except Exception as error:  # Whatever one scheduler provokes, the others go on.
                    log.exception("reading scheduler %s failed", key)
                    source.fail("internal", f"the adapter failed with {type(error).__name__}; see its log")
            failures, scheduler.tried = failures + 1 if source.error else 0, True
            await self._turnstile.wait()
            scheduler.rest = None
            self._plan(key, scheduler)
            if advice := scheduler.history.advice:
                await source.advise(self._to_send(advice, scheduler))
            for uid in scheduler.decisions if failures else ():
                self._telemetry.add(uid, "scrape_failures")
            pause, now = max(self._interval(), min(failures * BACKOFF_STEP, LONGEST_BACKOFF)), clock.now()
            due = now + stagger * max(pause / 4, pause - (now - began))
            # No rest follows one that was cut short, or a probe could have itself read in a tight loop.
            if not cut_short and (until := self._rest_until(scheduler)) > now + pause:
                until, rested = until if rested else random.uniform(due, until), True  # Staggered too.
                cut_short = await self._rest(key, scheduler, until)
            else:
                cut_short = False
                await asyncio.sleep(pace.on_tick(due, self._interval()) - now)
            stagger = 1.0
            if turn := source.budget.book(scheduler.plan_seconds, clock.now()):
                await asyncio.sleep(turn)

    def _rest_until(self, scheduler: _Scheduler) -> float:
        if scheduler.replan or not scheduler.groups or not scheduler.source.unchanged:
            return 0.0
        snapshot = self._snapshot(scheduler)
        return pace.rest_until(snapshot, scheduler.decisions.values(), scheduler.history, self._rules)

    async def _rest(self, key: SchedulerKey, scheduler: _Scheduler, until: float) -> bool:
        """Returns whether the probe cut it short."""
        until = pace.on_tick(until, self._interval())
        scheduler.rest = asyncio.create_task(scheduler.source.wait(until - clock.now()))
        await asyncio.wait([scheduler.rest])
        cut_short = clock.now() < until - CLOCKS_DIFFER and not scheduler.rest.cancelled()
        if cut_short:
            self._plan(key, scheduler, again=True)  # Holds count from when pods were last wanted: just now.
        return cut_short

    def _to_send(self, advice: Advice, scheduler: _Scheduler) -> Advice:
        """Only the leader sets pods aside and words the page, which counts against the namespace's budget."""
        if not self._lease.held:
            return replace(advice, aside=None)
        if scheduler.source.watched:
            began = clock.now()
            advice = replace(advice, page=page_of(scheduler.decisions.values(), self._store.learnt, began))
            scheduler.plan_seconds += clock.now() - began
        return advice

    def _plan(self, key: SchedulerKey, scheduler: _Scheduler, *, again: bool = False) -> None:
        """`again` takes the groups as the last plan had them."""
        if scheduler.replan:
            scheduler.replan.cancel()
            scheduler.replan = None
        try:
            self._decide(scheduler, list(scheduler.groups) if again else self._inventory.groups(key))
        except Exception:  # The old decisions expire, the HPAs hold, and the next reading tries again.
            log.exception("planning the groups of scheduler %s failed", key)

    def _snapshot(self, scheduler: _Scheduler) -> Snapshot:
        source = scheduler.source
        planned = tuple(_unless_scheduler(group, source) for group in scheduler.groups[:GROUPS_PER_SCHEDULER])
        return source.snapshot(planned, {group.uid: self._store.told(group.uid) for group in planned})

    def _decide(self, scheduler: _Scheduler, groups: list[Group]) -> None:
        now = clock.now()
        if len(groups) > GROUPS_PER_SCHEDULER:  # Groups already planned keep their places.
            groups.sort(key=lambda group: (group.uid not in scheduler.history.groups, group.name))
        self._note_groups(scheduler, tuple(groups))
        snapshot = self._snapshot(scheduler)
        decisions, scheduler.history = self._planner.plan(snapshot, scheduler.history, self._rules, now)
        for group in groups[GROUPS_PER_SCHEDULER:]:
            decisions.append(scheduler.decisions.get(group.uid) or _one_too_many(group))
        self._publish(scheduler, decisions, now)
        scheduler.plan_seconds = clock.now() - now

    def _publish(self, scheduler: _Scheduler, decisions: Sequence[Decision], now: float) -> None:
        previous, scheduler.decisions = scheduler.decisions, {d.status.uid: d for d in decisions}
        elapsed, scheduler.planned_at = now - scheduler.planned_at, now
        for uid in previous.keys() - scheduler.decisions.keys():
            if self._published_by.get(uid) is scheduler:  # Not if it has moved to another scheduler.
                self._withdraw(previous[uid].status)
        for decision in decisions:
            status, earlier = decision.status, previous.get(decision.status.uid)
            if earlier is decision:
                continue
            before = earlier.status if earlier else None
            self._published_by[status.uid] = scheduler
            self._store.put(status)
            log_change(before, status)
            if before and before.wanted is not None:
                pods, busy = len(before.pods), before.counts.busy
                self._telemetry.add(status.uid, "busy_pod_seconds", busy * elapsed)
                self._telemetry.add(status.uid, "idle_pod_seconds", (pods - busy) * elapsed)
            # After a start, a scheduler that awaits its first reading is worth no Event.
            for writer in self._writers if scheduler.tried else ():
                writer.notice(decision, now)

    def _withdraw(self, status: Status) -> None:
        del self._published_by[status.uid]
        stored = self._store.get(status.namespace, status.name)
        if stored and stored.uid == status.uid:  # Not a new Deployment of the same name.
            self._store.remove(status.namespace, status.name)
        self._store.forget(status.uid)
        self._planner.end(status, clock.now())
        self._telemetry.forget(status.uid)
        for writer in self._writers:
            writer.forget(status.uid)
        log.info("%s: no longer a worker group", status)


def _unless_scheduler(group: Group, source: Source) -> Group:
    if source.location and any(pod.uid == source.location.pod_uid for pod in group.pods):
        cure = f"remove its {names.SCHEDULER_LABEL} label"
        return replace(group, problem=Problem("it runs the scheduler", cure))
    return group


def _one_too_many(group: Group) -> Decision:
    finding = f"its scheduler has more than {GROUPS_PER_SCHEDULER} groups"
    why = because(Cause.INVALID_SETTING, finding, "merge some, or use another scheduler")
    return Decision(replace(Status.undecided(group), error=why.message, reasons=(why,)))
