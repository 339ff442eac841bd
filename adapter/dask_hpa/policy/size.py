"""How many pods each group wants: the work and the data are shared out, and the largest floor wins."""

from collections.abc import Sequence

from dask_hpa.model.reading import Reading, Worker
from dask_hpa.model.status import Floor
from dask_hpa.policy.demand.clients import place_clients
from dask_hpa.policy.demand.tasks import count_demand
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
    demands = count_demand(reading.kinds, views, countable)
    # An unmapped worker that may be in one of our own pods is no extra capacity.
    doubtful = bool(unmapped) and any(view.may_hide_a_worker for view in views)
    work, homeless = place(demands, reading, views, [] if doubtful else countable, rules, now)
    data = charge_data(views, work, reading.device_data, now)
    reasons = tuple(setup_reasons.of_tasks(homeless, reading.unplaced, reading.source == "stock"))
    clients = place_clients(reading, views)
    allocation = Allocation(views, reading, work, data, reasons, len(unmapped), fresh, rules, now, clients)
    return allocation, known_restricted


def claim_floors(view: GroupView, allocation: Allocation) -> tuple[list[Floor], list[Reason]]:
    floors, reasons = [], list[Reason]()
    for rule in FLOORS:
        floor, states, more = rule(view, allocation)
        floors += [floor] if floor else []
        reasons += more
        for state in states:
            view.remember(state)
    wanted, for_tasks = max(floor.pods for floor in floors), allocation.work[view].now
    reasons += [because(f.cause, f.sentence) for f in floors if f.cause and f.pods == wanted > for_tasks]
    return floors, reasons
