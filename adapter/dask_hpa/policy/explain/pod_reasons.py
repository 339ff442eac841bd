"""What keeps a group's pods from working."""

from collections.abc import Iterator

from dask_hpa import text
from dask_hpa.model.status import Activity
from dask_hpa.policy.observe.views import GroupView, PodView, named
from dask_hpa.reasons import Cause, Reason, because
from dask_hpa.reasons.refusals import of_refusal

PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
ROLLOUT = because(Cause.ROLLOUT, "a rollout is replacing its pods, and a shrink waits until that is done")


def seen_by_kubernetes(view: GroupView) -> Iterator[Reason]:
    group = view.group
    if group.create_failure and group.replicas > len(view.active):
        yield of_refusal(text.count(group.replicas - len(view.active), "pod"), group.create_failure)
    if len({each.pod.owner for each in view.active}) > 1:
        yield ROLLOUT
    waiting = [each for each in view.active if each.pod.ready_since is None]
    if pods := [each for each in waiting if each.pod.gates]:
        gates = text.printable(", ".join(sorted({gate for each in pods for gate in each.pod.gates})))
        yield because(Cause.QUEUED, f"a queue has yet to admit {named(pods)} (scheduling gate {gates})")
    if pods := [each for each in waiting if each.pod.unschedulable]:
        why = min(each.pod.unschedulable for each in pods)
        yield because(Cause.UNSCHEDULABLE, f"no node takes {named(pods)}: {why}")
    if pods := [each for each in waiting if each.pod.waiting in PULL_FAILURES]:
        yield because(
            Cause.IMAGE_PULL,
            f"the image can't be pulled for {named(pods)}",
            "check its name and its pull secret",
        )


def seen_by_the_scheduler(view: GroupView) -> Iterator[Reason]:
    absent = [each for each in view.active if not each.workers]

    def doing(*activities: Activity) -> list[PodView]:
        return [each for each in absent if each.activity in activities]

    if pods := doing(Activity.CRASHING):
        pod = min((each.pod for each in pods), key=lambda pod: pod.name)
        assert pod.crash
        logs = f"kubectl logs {pod.name} -c {pod.crash.container} --previous"
        cure = f"see `kubectl describe pod {pod.name}` and `{logs}`"
        finding = f"container {pod.crash.container} keeps crashing in {named(pods)} ({pod.crash.how})"
        yield because(Cause.CRASH_LOOP, finding, cure)
    if pods := doing(Activity.NEVER_JOINED):
        cure = "read its log, and check the scheduler address that it dials"
        yield because(Cause.NEVER_JOINED, f"no worker ever joined from {named(pods)}", cure)
    if pods := doing(Activity.DROPPED):
        cure = "delete it to get a new one"
        if not view.group.may_reap:
            cure += f", or set the chart's {'gateway=reap' if view.group.sized_by else 'reaper=delete'}"
        yield because(Cause.DROPPED, f"the scheduler has dropped {named(pods)}", cure)
    coming = [each for each in doing(Activity.PENDING, Activity.STARTING) if not each.pod.gates]
    if pods := [p for p in coming if not p.pod.unschedulable and p.pod.waiting not in PULL_FAILURES]:
        yield _starting(pods)
    if view.stalled:
        yield from _of_stalled([each for each in view.active if each.stalled])


def _starting(pods: list[PodView]) -> Reason:
    finding = f"it waits for {text.count(len(pods), 'pod')} to start"
    if late := [each for each in pods if each.blocked]:
        first = min(each.pod.name for each in late)
        cure = f"`kubectl describe pod {first}` shows what holds it up, such as a volume or an init container"
        return because(Cause.STARTING, f"{finding}, and has waited unusually long for {named(late)}", cure)
    return because(Cause.STARTING, finding)


def _of_stalled(stalled: list[PodView]) -> Iterator[Reason]:
    if pods := [each for each in stalled if any(w.status == "paused" for w in each.workers)]:
        yield because(
            Cause.WORKER_PAUSED, f"a worker is paused by its memory, and takes no task, in {named(pods)}"
        )
    if pods := [each for each in stalled if any(w.status == "closing_gracefully" for w in each.workers)]:
        finding = (
            f"a worker is leaving {named(pods)}, which is not being deleted, as after a failed liveness probe"
        )
        yield because(Cause.WORKER_RETIRING, finding)
    if pods := [each for each in stalled if any(w.cancelled for w in each.workers)]:
        finding = (
            f"Dask can't stop a cancelled task, which keeps its thread in {named(pods)} until it returns"
        )
        yield because(Cause.CANCELLED_TASK, finding)


def of_unmovable_tasks(view: GroupView) -> Iterator[Reason]:
    if tasks := sum(worker.unstarted for each in view.active for worker in each.workers):
        stuck = f"{text.count(tasks, 'task')} that its workers were already sent"
        yield because(Cause.NO_STEALING, f"work stealing is off, so a new pod could not take {stuck}")
