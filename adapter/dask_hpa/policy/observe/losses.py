"""Count the tasks that were interrupted, and the results that were lost, when a group's workers left."""

from collections.abc import Iterator

from msgspec.structs import replace

from dask_hpa import text
from dask_hpa.model.cluster import Pod
from dask_hpa.model.reading import Reading
from dask_hpa.model.status import Losses
from dask_hpa.policy.inputs import LastingState
from dask_hpa.policy.observe.matching import addresses_of, match_workers
from dask_hpa.policy.observe.views import GroupView
from dask_hpa.policy.tuning import BAD_NEWS_LASTS, GONE_PODS_KEPT
from dask_hpa.reasons import Cause, Reason, because


class Tally(LastingState, frozen=True):
    losses: Losses | None = None
    latest: tuple[float, str] | None = None  # When something was last lost, and by which pod.
    counted: tuple[str, int] = ("", 0)  # The scheduler, and the serial number of its last departure.
    pods: tuple[Pod, ...] = ()
    gone: tuple[tuple[float, Pod], ...] = ()


def count_losses(view: GroupView, reading: Reading, now: float) -> tuple[list[Pod], Tally]:
    """Returns the pods whose workers have just taken something with them."""
    past, pods = view.recall(Tally), view.group.pods
    gone = tuple(entry for entry in past.gone if now - entry[0] < GONE_PODS_KEPT)
    if past.pods != pods:
        present = {pod.uid for pod in pods}
        gone += tuple((now, pod) for pod in past.pods if pod.uid not in present)
    if reading.departures is None:
        return [], Tally(None if reading.scheduler_id else past.losses, past.latest, past.counted, pods, gone)

    counted = past.counted[1] if past.counted[0] == reading.scheduler_id else 0
    new, ours = [left for left in reading.departures if left.serial > counted], []
    losses, latest = past.losses or Losses(now), past.latest
    if new:
        # An address that is in use again is the new pod's. The old one keeps its name and its other address.
        taken = {address for pod in pods for address in addresses_of(pod)}
        former = [replace(pod, ip="", other_ips=tuple(sorted(addresses_of(pod) - taken))) for _, pod in gone]
        known = {pod.uid: pod for pod in (*former, *pods)}
        for uid, lefts in match_workers(known.values(), new)[0].items():
            for left in lefts:
                ours.append(known[uid])
                losses = Losses(losses.since, losses.tasks + left.tasks, losses.results + left.results)
                latest = now, known[uid].name
        counted = max(left.serial for left in new)
    return ours, Tally(losses, latest, (reading.scheduler_id, counted), pods, gone)


def reasons_of_losses(tally: Tally, now: float) -> Iterator[Reason]:
    if tally.latest and now - tally.latest[0] < BAD_NEWS_LASTS:
        pod = text.printable(tally.latest[1])
        yield because(
            Cause.WORK_LOST, f"a worker of pod {pod} left with running tasks or the only copy of results"
        )
