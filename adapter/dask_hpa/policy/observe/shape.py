"""A pod's shape: annotations win, then what real workers report, then the template."""

from msgspec.structs import replace

from dask_hpa.model.cluster import PodShape
from dask_hpa.policy.inputs import LastingState
from dask_hpa.policy.observe.views import GroupView


class Shapes(LastingState, frozen=True):
    declared: PodShape | None = None
    observed: PodShape | None = None  # What pods of the `declared` shape turned out to be.


def settle_shape(view: GroupView) -> None:
    declared, past = view.group.shape, view.recall(Shapes)
    observed = _observe(view) or (past.observed if past.declared == declared else None)
    view.remember(Shapes(declared, observed))
    if observed and observed != declared:
        fields = {"processes", "threads", "memory", "resources"}.difference(view.group.stated)
        view.shape = replace(declared, **{name: getattr(observed, name) for name in fields})


def _observe(view: GroupView) -> PodShape | None:
    """Only the newest ReplicaSet's pods show what the next pod will be."""
    declared = view.group.shape
    newest = max([(each.pod.created, each.pod.name, each.pod.owner) for each in view.active], default=None)
    if not (
        current := [each for each in view.active if newest and each.workers and each.pod.owner == newest[2]]
    ):
        return None
    workers = max(current, key=lambda each: (len(each.workers), each.pod.name)).workers
    worker = min(workers, key=lambda worker: worker.name)
    return PodShape(
        max(len(workers), declared.processes or 1),
        worker.threads or declared.threads,
        worker.memory_limit or declared.memory,
        worker.resources,
        declared.accelerated,
    )
