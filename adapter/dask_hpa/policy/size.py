"""How many pods each group wants: the work and the data are shared out, and the largest floor wins."""

import dataclasses
from collections.abc import Sequence

from msgspec.structs import replace

from dask_hpa.policy.actions.quota import track_yielding
from dask_hpa.policy.demand.clients import charge_clients
from dask_hpa.policy.demand.load import Load, Loads
from dask_hpa.policy.demand.stock import unrestricted_part
from dask_hpa.policy.explain.setup_reasons import of_tasks
from dask_hpa.policy.floors import FLOORS
from dask_hpa.policy.forecast.data import charge_data
from dask_hpa.policy.forecast.placement import charge_work
from dask_hpa.policy.observe.views import Clocks, GroupView, SchedulerView
from dask_hpa.reasons import because


def size(scheduler: SchedulerView, views: Sequence[GroupView]) -> Loads:
    """A paused or observed group reports the size that it would be given. The others count on what it has."""
    loads = _share_out(scheduler, views)
    if any(view.group.frozen for view in views):
        trial = _share_out(scheduler, list(map(_released, views))).values()
        loads |= {view: load for view, load in zip(views, trial, strict=True) if view.group.frozen}
    return loads


def _released(view: GroupView) -> GroupView:
    group = replace(view.group, settings=replace(view.group.settings, paused=False, observe=False))
    renewed, clocks = (view.renewed, view.clocks) if view.group.frozen else ({}, Clocks())
    return dataclasses.replace(view, group=group, renewed=renewed, clocks=clocks, news=[])


def _share_out(scheduler: SchedulerView, views: Sequence[GroupView]) -> Loads:
    reading, unmapped, loads = scheduler.reading, scheduler.unmapped, {view: Load() for view in views}
    if reading.source == "stock":
        reading, unmapped = unrestricted_part(reading, views), [w for w in unmapped if not w.resources]
    homeless = charge_work(reading, unmapped, loads)
    charge_data(loads, reading.device_data)
    charge_clients(reading, loads)
    for view, load in loads.items():
        view.news += of_tasks(homeless, reading)
        track_yielding(view, loads)
        load.floors = [floor for rule in FLOORS for floor in rule(view, load)]
        load.wanted = max(floor.pods for floor in load.floors)
        deciding = (floor for floor in load.floors if floor.pods == load.wanted > load.now)
        load.reasons += [because(floor.cause, floor.sentence) for floor in deciding if floor.cause]
    return loads
