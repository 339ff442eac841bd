"""A group that something else sizes: its pods are judged and may be reaped, and nothing more."""

from msgspec.structs import replace

from dask_hpa import names
from dask_hpa.model.decision import Cause, Decision, Reason
from dask_hpa.policy.inputs import Snapshot
from dask_hpa.policy.reasons import ranked
from dask_hpa.policy.roster import Roster

# The other reasons speak of an HPA, or of what the adapter keeps.
_STILL_TRUE = frozenset(
    {
        Cause.INVALID_SETTING,
        Cause.PAUSED,
        Cause.NO_SCHEDULER,
        Cause.UNSCHEDULABLE,
        Cause.IMAGE_PULL,
        Cause.NEVER_JOINED,
        Cause.DROPPED,
        Cause.STARTING,
    }
)


def narrowed(decision: Decision, roster: Roster, snapshot: Snapshot) -> Decision:
    group = roster.group
    if not group.sized_by:
        return decision
    why = f"{group.sized_by} sets its size, and an HPA can't"
    silence = snapshot.error or "it has not been read yet"
    reworded = {
        Cause.STALE_SCHEDULER: f"its scheduler gives no reading, so no pod is judged: {silence}",
        Cause.OBSERVING: f"it is only observed; remove the {names.OBSERVE} annotation to allow reaping",
        Cause.UNMAPPED: "its scheduler has workers of no known pod, so no pod is reaped",
    }
    kept = (
        Reason(reason.cause, reworded.get(reason.cause, reason.message))
        for reason in decision.reasons
        if reason.cause in _STILL_TRUE or reason.cause in reworded
    )
    if roster.needs_probe:
        decision = replace(decision, wanted=None, shares=(), for_work=0, for_held=0, for_data=0)
    return replace(
        decision,
        served=None,
        error=why,
        reasons=ranked(kept, [Reason(Cause.SIZED_ELSEWHERE, why)]),
        patches=(),
    )
