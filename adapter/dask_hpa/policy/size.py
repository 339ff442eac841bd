"""How many pods each group wants: the work and the data are shared out, and the largest floor wins."""

import dataclasses
from collections.abc import Sequence

from msgspec.structs import replace

from dask_hpa.model.reading import Reading, Worker
from dask_hpa.model.status import Floor
from dask_hpa.policy.demand.clients import place_clients
from dask_hpa.policy.explain import setup_reasons
from dask_hpa.policy.floors import FLOORS
from dask_hpa.policy.forecast.allocation import Allocation
from dask_hpa.policy.forecast.data import charge_data
from dask_hpa.policy.forecast.placement import place
from dask_hpa.policy.inputs import Rules
from dask_hpa.policy.observe.stock import unrestricted_part
from dask_hpa.policy.observe.views import GroupView
from dask_hpa.reasons import Reason, because


def share_out(
    views: Sequence[GroupView],
    reading: Reading,
    unmapped: Sequence[Worker],
    known_restricted: int,
    fresh: bool,
    rules: Rules,
    now: float,
) -> tuple[Allocation, int]:
    countable = unmapped
    if reading.source == "stock":
        reading, countable, known_restricted = unrestricted_part(reading, views, unmapped, known_restricted)
    else:
        known_restricted = 0

    def allocate(views: Sequence[GroupView]) -> Allocation:
        work, homeless = place(reading, views, countable, rules, now)
        data = charge_data(views, work, reading.device_data, now)
        reasons = tuple(setup_reasons.of_tasks(homeless, reading.unplaced, reading.source == "stock"))
        clients = place_clients(reading, views)
        return Allocation(views, reading, work, data, reasons, len(unmapped), fresh, rules, now, clients)

    allocation = allocate(views)
    if any(view.group.frozen for view in views):
        # Such a group reports the size that it would be given, while the others count on what it has.
        allocation.trial = trial = allocate([_released(view) for view in views])
        for view, twin in zip(views, trial.groups, strict=True):
            if view.group.frozen:
                allocation.work[view], allocation.data[view] = trial.work[twin], trial.data[twin]
    return allocation, known_restricted


def _released(view: GroupView) -> GroupView:
    group = replace(view.group, settings=replace(view.group.settings, paused=False, observe=False))
    return dataclasses.replace(view, group=group, renewed=view.renewed if view.group.frozen else {})


def claim_floors(view: GroupView, allocation: Allocation) -> tuple[list[Floor], list[Reason]]:
    if allocation.trial and view.group.frozen:
        view, allocation = allocation.trial.groups[allocation.groups.index(view)], allocation.trial
    claims = [claim for rule in FLOORS for claim in rule(view, allocation)]
    floors = [claim for claim in claims if isinstance(claim, Floor)]
    reasons = [claim for claim in claims if isinstance(claim, Reason)]
    wanted, for_tasks = max(floor.pods for floor in floors), allocation.work[view].now
    reasons += [because(f.cause, f.sentence) for f in floors if f.cause and f.pods == wanted > for_tasks]
    return floors, reasons
