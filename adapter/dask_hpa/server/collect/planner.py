"""The policy, with what is learnt going in and coming out, and the pods' time and the history recorded."""

import logging

from msgspec.structs import replace

from dask_hpa.model.cluster import Group
from dask_hpa.model.decision import Decision
from dask_hpa.model.status import Split, Status, Use
from dask_hpa.policy import History, Rules, Snapshot, plan
from dask_hpa.policy.actions.quota import Refused
from dask_hpa.policy.inputs import LastingState, LearntState, Memory
from dask_hpa.policy.tuning import STALE_AFTER
from dask_hpa.server.learnt.recorder import Recorder
from dask_hpa.server.learnt.shard import Learnt
from dask_hpa.server.learnt.usage import NOTHING, Usage, pods_by_use, unknown
from dask_hpa.server.telemetry import Telemetry

log = logging.getLogger(__name__)

STORE_USAGE_WITHIN = 300.0  # It changes with every plan, and each replica has its own count meanwhile.


class _InUse(LastingState, frozen=True):
    pods: Split = NOTHING
    at: float = 0.0


class Planner:
    def __init__(self, learnt: Learnt, telemetry: Telemetry) -> None:
        self._learnt, self._telemetry = learnt, telemetry
        self._recorder = Recorder(learnt)

    def plan(
        self, snapshot: Snapshot, history: History, rules: Rules, now: float
    ) -> tuple[list[Decision], History]:
        recalled = {group.uid: dict(history.groups.get(group.uid, {})) for group in snapshot.groups}
        for uid, memory in recalled.items():
            memory.update(self._learnt.of(uid).items())
        try:
            decisions, history = plan(snapshot, replace(history, groups=recalled), rules, now)
        except Exception as error:
            # Stored state would bring the same failure back after every restart.
            blank = {uid: _unlearnt(memory) for uid, memory in recalled.items()}
            decisions, history = plan(snapshot, replace(history, groups=blank), rules, now)
            log.warning("%s: what was learnt can't be used, and is dropped: %r", snapshot.groups[0], error)
        for group, decision in zip(snapshot.groups, decisions, strict=True):
            memory, shard = history.groups[group.uid], self._learnt.shard(group.uid)
            for state in memory.values():
                if isinstance(state, LearntState):
                    shard.note(group.uid, group.namespace, state, now)
            uses = pods_by_use(group, decision.status)
            shard.note(
                group.uid, group.namespace, self._counted(group, uses, memory, now), now, STORE_USAGE_WITHIN
            )
            if snapshot.read_at is not None or snapshot.error:  # A start of the adapter is no outage.
                retrying = isinstance(refused := memory.get(Refused), Refused) and bool(refused.lowered)
                self._recorder.record(group, decision.status, uses, retrying, now)
        return decisions, history

    def end(self, status: Status, now: float) -> None:
        self._recorder.end(status, now)

    def _counted(self, group: Group, uses: Split, memory: Memory, now: float) -> Usage:
        """The time since the last plan goes to the uses that it found."""
        before, memory[_InUse] = memory.get(_InUse), _InUse(uses, now)
        seconds = NOTHING
        if isinstance(before, _InUse) and any(before.pods):
            elapsed = now - before.at
            pods = before.pods if elapsed <= STALE_AFTER else unknown(sum(before.pods))
            seconds = tuple(each * elapsed for each in pods)
            for use, amount in zip(Use, seconds, strict=True):
                if amount:
                    self._telemetry.add(group.uid, use, amount)
        return self._learnt.recall(group.uid, Usage).plus(seconds, now)


def _unlearnt(memory: Memory) -> Memory:
    return {
        kind: kind() if isinstance(state, LearntState) and kind is not Usage else state
        for kind, state in memory.items()
    }
