"""One namespace's Dask cluster, as the scaling tests look at it."""

from dask_hpa import names
from dask_hpa.attach.pace import DEFAULT_PREFERENCE, SHORT_WINDOW
from tests.e2e.support import manifests, pods, replicas, wait_for, worker_names

NEVER = 3600  # A start delay that outlasts any test.


class Stage:
    def __init__(self, sandbox, adapter, namespace, journal, connect):
        self.sandbox, self.adapter, self.namespace, self.journal = sandbox, adapter, namespace, journal
        self._connect = connect

    def start(self, *groups, probe=True):
        objects = [*manifests.scheduler(probe=probe), *(item for group in groups for item in group)]
        self.apply({(item["kind"], item["metadata"]["name"]): item for item in objects}.values())
        self.client = self._connect()

    def apply(self, objects):
        self.sandbox.apply(objects, self.namespace)

    def annotate(self, annotations, group="workers"):
        self.sandbox.patch("deployment", group, self.namespace, {"metadata": {"annotations": annotations}})

    def submit(self, name, *inputs, **options):
        return self.journal.submit(self.client, name, *inputs, **options)

    def hold(self, number, gate, **options):
        """Tasks that run until their gate is opened.

        They come at once: an HPA that had grown to most of them would take the rest for noise.
        """
        keys = [f"{gate}-{index}" for index in range(number)]
        return self.journal.submit_together(self.client, keys, gate=gate, **options)

    def pods(self, group="workers", phase=None):
        return pods(self.sandbox, self.namespace, group, phase)

    def replicas(self, group="workers"):
        return replicas(self.sandbox, self.namespace, group)

    def decision(self, group="workers"):
        return self.adapter.decision(self.namespace, group)

    def events(self, reason):
        return [event for event in self.sandbox.items("events", self.namespace) if event["reason"] == reason]

    def wait_for_size(self, size, group="workers"):
        wait_for(
            lambda: self.replicas(group) == len(self.pods(group)) == size, f"{group} to have {size} pods"
        )

    def wait_for_workers(self, number, group="workers"):
        return sorted(_exactly(number, lambda: worker_names(self.client, group), f"workers of {group}"))

    def wait_for_running(self, number):
        return _exactly(number, self.journal.running, "tasks to run")

    def wait_for_decision(self, holds, what, group="workers"):
        return wait_for(lambda: (found := self.decision(group)) and holds(found) and found, what)

    def wait_for_cause(self, cause, group="workers"):
        return self.wait_for_decision(lambda d: cause in [r.cause for r in d.reasons], f"{cause}", group)

    def wait_until_gone(self, pod):
        wait_for(lambda: not self.sandbox.find("pod", pod, self.namespace), f"pod {pod} to be gone")

    def notes(self, pod):
        return self.sandbox.get("pod", pod, self.namespace)["metadata"].get("annotations", {})


def _exactly(number, read, what):
    """What `read` gave when it gave that many, since it may differ a moment later."""
    return wait_for(lambda: len(found := read()) == number and [found], f"{number} {what}")[0]


def scaled(name="workers", *, low=1, high=4, window=None, annotations=(), **options):
    """A group with its HPA. As with `attach`, it has the default settings unless it is given a window."""
    notes = {**({names.SCALE_TO_ZERO: "true"} if low == 0 else {}), **dict(annotations)}
    if window is None:
        window, notes = SHORT_WINDOW, {names.PREFER: DEFAULT_PREFERENCE, **notes}
    group = manifests.workers(name, annotations=notes, **{"replicas": low} | options)
    return [*group, *manifests.hpa(name, minimum=max(low, 1), maximum=high, window=window)]
