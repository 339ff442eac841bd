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
        cure = "check its name and its pull secret"
        yield because(Cause.IMAGE_PULL, f"the image can't be pulled for {named(pods)}", cure)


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
        finding, cure = f"it waits for {text.count(len(pods), 'pod')} to start", ""
        if late := [each for each in pods if each.blocked]:
            finding += f", and has waited unusually long for {named(late)}"
            describe = f"kubectl describe pod {min(each.pod.name for each in late)}"
            cure = f"`{describe}` shows what holds it up, such as a volume or an init container"
        yield because(Cause.STARTING, finding, cure)
    stalled = [each for each in view.active if each.stalled]
    if pods := [each for each in stalled if any(w.status == "paused" for w in each.workers)]:
        finding = f"a worker is paused by its memory, and takes no task, in {named(pods)}"
        yield because(Cause.WORKER_PAUSED, finding)
    if pods := [each for each in stalled if any(w.status == "closing_gracefully" for w in each.workers)]:
        finding = f"a worker is leaving {named(pods)}, which is not being deleted"
        yield because(Cause.WORKER_RETIRING, f"{finding}, as after a failed liveness probe")
    if pods := [each for each in stalled if any(w.cancelled for w in each.workers)]:
        finding = f"Dask can't stop a cancelled task, which keeps its thread in {named(pods)}"
        yield because(Cause.CANCELLED_TASK, f"{finding} until it returns")
    if not view.scheduler.reading.tasks_move and (tasks := sum(worker.unstarted for worker in view.workers)):
        stuck = f"{text.count(tasks, 'task')} that its workers were already sent"
        yield because(Cause.NO_STEALING, f"work stealing is off, so a new pod could not take {stuck}")
