"""Why a group's size changed, and what keeps it from the pods that it wants.

Kubernetes records the manager of a Deployment's replicas, so every replica of the adapter blames the same.
"""

from dask_hpa import names, text
from dask_hpa.model.cluster import Group
from dask_hpa.model.status import Floor, Status
from dask_hpa.reasons import Cause, Role

HPA_MANAGER = "kube-controller-manager"
RETRY_NOTE = "it asked again for pods that a quota had refused"
UNSEEN = "of something that dask-hpa did not see"

# What a floor means when it raises the size, and when it lets go.
_FLOORS = {
    Cause.DATA: ("results needed the memory", "results were released"),
    Cause.STRANDED: ("a leaving worker's results needed a pod", "a leaving worker's results had moved"),
    Cause.EXPIRY: ("workers with results neared their --lifetime", "expiring workers had handed over"),
    Cause.REQUESTED: ("a client asked for pods with dask_hpa.request", "a client's request ended"),
    Cause.CLIENT_WAITING: ("a client waited for workers, or polled them", "a client stopped waiting"),
    Cause.WARMED: ("`dask-hpa warm` asked for pods", "the warm-up ended"),
    Cause.SCHEDULED: ("a period of its schedule was due", "a period of its schedule ended"),
    Cause.COMING: ("waiting tasks were expected to be runnable soon", "no more tasks were expected"),
    Cause.WARM: ("jobs had been following each other closely", "no job came while pods were kept warm"),
    Cause.EXPECTED: ("a regular job was due", "a regular job did not come"),
}


def why_changed(group: Group, status: Status, before: Status | None, needed: Status | None) -> str:
    """It follows "because". `needed` is the last earlier status that wanted all of its pods, or more."""
    hpa, new = group.hpa, group.replicas
    if group.sized_by:
        return f"{group.sized_by} set it"
    if group.scaled_by == names.ATTACH_MANAGER:
        return "`dask-hpa attach` set it"
    if before is None:
        return UNSEEN
    old = before.counts.requested
    if hpa is None or not _followed_the_metric(group, before):
        manager = f" ({text.printable(ascii(group.scaled_by)[1:-1], 40)})" if group.scaled_by else ""
        return f"something other than dask-hpa set it{manager}"
    if old > hpa.maximum == new:
        return f"its maximum is {new}"
    if 0 < old < hpa.minimum == new:
        return f"its minimum is {new}"
    if new > old:
        asked = next((each for each in (needed, status) if each and (each.wanted or 0) > old), None)
        if asked is None:
            return UNSEEN
        woke = (asked.wanted or 0) < hpa.minimum == new
        return _began(asked) + (f", and it wakes with at least {new}" if woke else "")
    if before.has(Cause.GIVING_WAY):
        return "its idle pods gave way to another group under a quota"
    return _ended(needed, before)


def _followed_the_metric(group: Group, before: Status) -> bool:
    hpa, old, new = group.hpa, before.counts.requested, group.replicas
    if group.scaled_by in (names.WAKER_MANAGER, HPA_MANAGER):
        return True
    if hpa is None or group.scaled_by.startswith("kubectl"):
        return False
    # KEDA, and the HPAs of some hosted clusters, go by other names. A scale to zero records none.
    if old < hpa.minimum == new or old > hpa.maximum == new:
        return True
    if before.served is None or before.wanted is None or group.frozen:
        return False
    return old < new <= before.served or max(before.wanted, before.minimum or 0) <= new < old


def _deciding(status: Status) -> Floor:
    return max(status.floors, key=lambda floor: floor.pods)


def _tasks_were(status: Status) -> str:
    tasks = sum(share.running + share.unstarted for share in status.shares)
    return "1 task was" if tasks == 1 else f"{tasks:,} tasks were"


def _began(status: Status) -> str:
    floor = _deciding(status)
    if floor.cause in _FLOORS:
        return _FLOORS[floor.cause][0]
    if floor.name != "work":
        return f"it needed pods {floor.purpose}"
    instead = ", and another group could not get pods" if status.has(Cause.FALLBACK) else ""
    return f"{_tasks_were(status)} waiting or running{instead}"


def _ended(needed: Status | None, before: Status) -> str:
    floor = _deciding(needed) if needed else None
    if before.has(Cause.NO_SCHEDULER):
        return "its scheduler was gone"
    if floor and floor.cause in _FLOORS:
        ended = _FLOORS[floor.cause][1]
    elif floor and floor.name == "held":
        ended = "the work or results that held its pods were done with"
    elif before.wanted is None:
        return UNSEEN
    elif before.floor("work").pods:
        ended = f"only {_tasks_were(before)} left"
    else:
        ended = "other workers could run the remaining tasks" if before.shares else "no tasks were left"
    if before.wanted and (left := _deciding(before)).name != "work":
        return f"{ended}; it still needed {left.pods:,} {left.purpose}"
    return ended


def why_short(status: Status) -> Cause | None:
    counts, wanted = status.counts, status.wanted
    for reason in status.reasons:
        cause = reason.cause
        if cause.role is Role.SHORTFALL:
            if counts.joined < min(counts.requested, max(wanted or 0, status.minimum or 0)):
                return cause
        elif cause.role is Role.STANDSTILL:
            if wanted is None or wanted > counts.requested:
                return cause
        elif cause is Cause.AT_MAXIMUM:
            if counts.requested == status.maximum:
                return cause
        elif cause is Cause.HPA_INACTIVE and (wanted or 0) > counts.requested:
            return cause
    return None
