"""What a group's workers took with them when they left, and whether its drain can still be trusted."""

from collections.abc import Sequence

from msgspec.structs import replace

from dask_hpa import text
from dask_hpa.model.cluster import HookFailure, Pod
from dask_hpa.model.status import Losses
from dask_hpa.policy.inputs import LastingState
from dask_hpa.policy.observe.matching import addresses_of, match_workers
from dask_hpa.policy.observe.views import GroupView
from dask_hpa.policy.tuning import BAD_NEWS_LASTS, DRAIN_SETTLES, GONE_PODS_KEPT
from dask_hpa.reasons import Cause, because
from dask_hpa.reasons.drain import FAILURES


class Tally(LastingState, frozen=True):
    losses: Losses | None = None
    loser: str = ""  # The last pod that lost something.
    counted: tuple[str, int] = ("", 0)  # The scheduler, and the serial number of its last departure.
    pods: tuple[Pod, ...] = ()
    gone: tuple[tuple[float, Pod], ...] = ()


class DrainHealth(LastingState, frozen=True):
    template: str = ""
    failure: HookFailure | None = None
    judged: float = 0.0  # The time of the newest failure that has been looked at.


def count_losses(view: GroupView) -> list[Pod]:
    """Returns the pods whose workers have just taken something with them."""
    past, pods, reading, now = view.recall(Tally), view.group.pods, view.scheduler.reading, view.now
    gone = tuple(entry for entry in past.gone if now - entry[0] < GONE_PODS_KEPT)
    if past.pods != pods:
        present = {pod.uid for pod in pods}
        gone += tuple((now, pod) for pod in past.pods if pod.uid not in present)
    losses, counted, losers = None if reading.scheduler_id else past.losses, past.counted, list[Pod]()
    if reading.departures is not None:
        losses, serial = past.losses or Losses(now), counted[1] if counted[0] == reading.scheduler_id else 0
        if new := [left for left in reading.departures if left.serial > serial]:
            counted, known = (reading.scheduler_id, max(left.serial for left in new)), _known(pods, gone)
            for uid, lefts in match_workers(known.values(), new)[0].items():
                losers.append(known[uid])
                for left in lefts:
                    losses = Losses(losses.since, losses.tasks + left.tasks, losses.results + left.results)
    loser, view.losses = losers[-1].name if losers else past.loser, losses
    view.remember(Tally(losses, loser, counted, pods, gone))
    if view.lately("lost", bool(losers), BAD_NEWS_LASTS):
        finding = (
            f"a worker of pod {text.printable(loser)} left with running tasks or the only copy of results"
        )
        view.news.append(because(Cause.WORK_LOST, finding))
    return losers


def _known(pods: Sequence[Pod], gone: Sequence[tuple[float, Pod]]) -> dict[str, Pod]:
    """An address that is in use again is the new pod's. The old one keeps its name and its other address."""
    taken = {address for pod in pods for address in addresses_of(pod)}
    former = [replace(pod, ip="", other_ips=tuple(sorted(addresses_of(pod) - taken))) for _, pod in gone]
    return {pod.uid: pod for pod in (*former, *pods)}


def judge_drain(view: GroupView, losers: Sequence[Pod]) -> None:
    """A group whose drain failed is treated as having none, until its pods' template changes."""
    group, past, now, since = view.group, view.recall(DrainHealth), view.now, view.scheduler.unbroken_since
    failure, judged = past.failure if past.template == group.template else None, past.judged
    watched = view.timer("watched")
    for seen in sorted(group.hook_failures, key=lambda seen: (seen.at, seen.word)):
        again = failure is not None and failure.pod == seen.pod
        if seen.word:  # The drain's own account is the most exact.
            if seen.at > past.judged or again:
                failure, judged = seen, max(judged, seen.at)
        elif seen.at > past.judged and now - seen.at >= DRAIN_SETTLES:
            # An Event's time is cut to the whole second.
            had_scheduler = now - seen.at > watched or (since is not None and int(since) <= seen.at)
            failure, judged = seen if had_scheduler and not again else failure, max(judged, seen.at)
    for pod in losers:
        deleted = all(each.pod.uid != pod.uid for each in view.active) and group.template in ("", pod.owner)
        if deleted and not (failure and failure.pod == pod.name):
            failure = HookFailure(pod.name, now, "Incomplete")
    # Where the probe empties the pods, no shrink depends on the drain, so its failure is only news.
    if not group.has_drain or (failure and view.asks and now - failure.at >= BAD_NEWS_LASTS):
        failure = None
    view.remember(DrainHealth(group.template, failure, judged))
    if failure:
        view.has_drain = False
        what, cure = FAILURES.get(failure.word) or FAILURES["Crashed"]
        effect = "an eviction may lose work" if view.asks else "pods with work or data are kept"
        finding = f"the drain of pod {text.printable(failure.pod)} {what}, so {effect}"
        cure = cure.format(group=f"{group.target} -n {group.namespace}")
        view.news.append(because(Cause.DRAIN_FAILED, finding, cure))
