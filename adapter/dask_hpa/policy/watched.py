"""Decide for a group that its platform sizes: its pods are judged and may be reaped, and nothing more."""

from collections.abc import Sequence

from msgspec.structs import replace

from dask_hpa.model.decision import Decision
from dask_hpa.policy.explain import setup_reasons
from dask_hpa.policy.explain.status import described, no_reading, verdicts, with_floors
from dask_hpa.policy.forecast.allocation import Allocation
from dask_hpa.policy.inputs import Snapshot
from dask_hpa.policy.observe.group import Observation
from dask_hpa.policy.scaled import claim_floors
from dask_hpa.reasons import Cause, Reason, because


def decide(
    seen: Observation, snapshot: Snapshot, allocation: Allocation | None, found: Sequence[Reason]
) -> Decision:
    view, group = seen.view, seen.view.group
    why = f"{group.sized_by} sets its size, and an HPA can't"
    reasons = [
        because(Cause.SIZED_ELSEWHERE, why),
        *setup_reasons.of_settings(group, "allow reaping"),
        *found,
    ]
    if allocation is None:
        reasons.append(no_reading(snapshot, "no pod is judged"))
    elif setup_reasons.may_hide_a_worker(view):
        reasons.append(
            because(Cause.UNMAPPED, "its scheduler has workers of no known pod, so no pod is reaped")
        )
    status = replace(described(seen, snapshot, reasons), error=why)
    if allocation is None or group.problem:
        return Decision(status)
    if view.needs_probe:
        return Decision(replace(status, pods=verdicts(view)))
    return Decision(with_floors(status, view, allocation, claim_floors(view, allocation)[0]))
