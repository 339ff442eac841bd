"""A group with a past, for tests of the dashboard's page."""

from msgspec.structs import replace

from dask_hpa.model.reading import TaskKind
from dask_hpa.model.status import Activity, PodVerdict, Step, Tier, Used
from tests.unit.world import GIB, decide, group, workers

HOSTILE = "<img src=x onerror=alert(1)></script>$$x$$ @words{safe} \u202e"
PODS = (
    PodVerdict("new", Activity.STARTING, Tier.ABSENT, None),
    PodVerdict("broken", Activity.CRASHING, Tier.ABSENT, None),
    PodVerdict("empty", Activity.EMPTY, Tier.EMPTY, None),
    PodVerdict("full", Activity.IDLE, Tier.IDLE, None, bytes=GIB),
    PodVerdict("chosen", Activity.SHORT_TASKS, Tier.BUSY, None, tasks=1, aside=True),
    PodVerdict("working", Activity.SHORT_TASKS, Tier.BUSY, None, tasks=2),
    PodVerdict("host", Activity.ACTOR, Tier.HELD, None),
    PodVerdict("old", Activity.DRAINING, Tier.ABSENT, None, aside=True),
)
USES = (0, 0, 0, 0, 0, 0)


def status(now, name="dask-cpu", cause="240 tasks were waiting", **fields):
    """Ten minutes ago it had 1 pod. It grew to its maximum of 7 for `cause`, and all soon joined."""
    seen = group(name, 7, high=7, price=0.4)
    [decision] = decide([seen], [TaskKind({}, 240, 2)], workers(seen, tasks=1))
    history = (
        Step(now - 600, 1, 1, 1, USES),
        Step(now - 450, 1, 9, 1, USES),
        Step(now - 420, 7, 9, 1, USES, cause),
        Step(now - 360, 7, 9, 7, USES),
    )
    used = Used(now - 600, {"busy": 7200.0, "warm": 1800.0, "idle": 0.0}, {})
    pods = tuple(replace(pod, name=f"{name}-7c9f6d8b54-{pod.name}") for pod in PODS)
    present = {"read_at": now, "expires": now + 30, "history": history, "used": used, "pods": pods}
    return replace(decision.status, **present | fields)
