"""The path to a size, for all groups of one scheduler: observe, demand, forecast, floors, shrink, actions."""

import math

from dask_hpa.model.decision import Decision
from dask_hpa.policy.actions.advice import advise
from dask_hpa.policy.actions.writes import writes
from dask_hpa.policy.explain.status import status_of
from dask_hpa.policy.inputs import History, Rules, Snapshot
from dask_hpa.policy.observe.join import observe
from dask_hpa.policy.shrink.steps import shrink
from dask_hpa.policy.size import size


def plan(snapshot: Snapshot, history: History, rules: Rules, now: float) -> tuple[list[Decision], History]:
    scheduler, views = observe(snapshot, history, rules, now)
    loads = size(scheduler, views) if scheduler.present or scheduler.gone else {}
    ours = (view for view in loads if view.can_be_sized and not view.group.sized_by)
    shrinks = {view: shrink(view, loads[view].wanted, views) for view in ours}
    statuses = {view: status_of(view, loads, shrinks.get(view)) for view in views}
    decisions = [Decision(statuses[view], writes(view, loads, shrinks.get(view))) for view in views]
    chosen = [pod for each in shrinks.values() for pod in each.chosen]
    advice = advise(scheduler.reading, statuses, chosen) if scheduler.fresh else None
    memories = {view.group.uid: view.memory() for view in views}
    return decisions, History(memories, advice, min((view.due for view in views), default=math.inf))
