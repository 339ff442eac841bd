"""A job that is running when a fault strikes, and that then needs every kind of scaling."""

import time

from dask_hpa import names
from dask_hpa.attach.pace import SHORT_WINDOW
from tests.e2e.support import manifests, wait_for
from tests.e2e.support.stage import NEVER, scaled

WINDOW = SHORT_WINDOW


class Job:
    """`workers` runs two long tasks on two pods. `spare` sleeps at zero, and its pods never start."""

    def __init__(self, stage):
        self.stage = stage
        self.waits = {}  # Seconds until each kind of scaling resumed.
        spare = scaled("spare", low=0, high=1, resources={"SPARE": 1}, start_delay=NEVER)
        *workers, _ = scaled(replicas=2)
        stage.start(workers, manifests.hpa(maximum=3, window=600), spare)  # Until the job has begun.
        stage.wait_for_workers(2)
        self.begin("early")
        self.set_window(WINDOW)

    def begin(self, gate):
        self._gate, self._late, self._errand = gate, None, None
        stage, workers = self.stage, self.stage.wait_for_workers(2)
        self._early = [
            stage.submit(f"{gate}-{n}", gate=gate, workers=[name]) for n, name in enumerate(workers)
        ]
        wait_for(lambda: {task.key for task in self._early} <= stage.journal.running().keys(), "two tasks")
        stage.wait_for_decision(lambda d: d.wanted and d.floor("held").pods == 2, "both pods to be held")

    def set_window(self, seconds):
        behavior = {"scaleDown": {"stabilizationWindowSeconds": seconds}}
        self.stage.sandbox.patch("hpa", "workers", self.stage.namespace, {"spec": {"behavior": behavior}})

    def ask_for_more(self):
        """One task that needs a third pod, and one that needs the waker."""
        if self._late is None:
            self._late = self.stage.submit("late", gate="late")
            self._errand = self.stage.submit("errand", resources={"SPARE": 1})

    def hpa_is_active(self):
        conditions = self.stage.sandbox.get("hpa", "workers", self.stage.namespace)["status"]["conditions"]
        return any(each["type"] == "ScalingActive" and each["status"] == "True" for each in conditions)

    def deleted_pods(self):
        return {pod.name for pod in self._pods() if pod.deleted_at}

    def finish(self):
        """Call it when the fault is over. The job grows, wakes, shrinks, sleeps and ends."""
        stage = self.stage
        self._resume()
        newest = wait_for(lambda: stage.journal.running().get("late"), "the third task to run")
        stage.wait_for_decision(lambda d: d.wanted and d.floor("held").pods == 3, "all three pods to be held")
        assert not self.deleted_pods(), "a pod was removed while all were needed"

        # Left to itself the ReplicaSet would now remove the newest pod, which is the busy one.
        stage.journal.open(self._gate)
        assert stage.client.gather(self._early) == [task.key for task in self._early]
        self._errand.cancel()
        stage.wait_for_size(1)
        stage.wait_for_size(0, "spare")
        assert list(stage.pods()) == [newest]
        assert int(stage.notes(newest)[names.DELETION_COST]) == names.PROTECTED_COST

        stage.journal.open("late")
        assert self._late.result(timeout=60) == "late"
        assert stage.client.gather(self._early) == [task.key for task in self._early]
        assert stage.journal.reruns() == {}
        assert len(self._pods()) == 5, "one scheduler, three workers and one spare are all that was needed"

    def _resume(self):
        began = time.monotonic()
        self.ask_for_more()

        def grown_and_woken():
            for what, group, size in (("growth", "workers", 3), ("waker", "spare", 1)):
                if self.stage.replicas(group) == size:
                    self.waits.setdefault(what, time.monotonic() - began)
            return len(self.waits) == 2

        wait_for(grown_and_woken, "the workers to grow and the spare group to wake", timeout=150)

    def _pods(self):
        return self.stage.sandbox.node.pods(self.stage.namespace)
