"""Write the pod annotations that the policy asks for."""

import logging
from collections import defaultdict

from dask_hpa import clock, text
from dask_hpa.control.writer import Writer
from dask_hpa.kube import writes
from dask_hpa.kube.client import Kube, KubeError
from dask_hpa.kube.lease import Lease
from dask_hpa.model.decision import Decision, PodPatch
from dask_hpa.telemetry import Telemetry

log = logging.getLogger(__name__)

ECHO_WAIT = 10.0  # How long a write may take to come back through the watch.
WRITES_PER_TURN = 100


class Annotator(Writer):
    def __init__(self, kube: Kube, lease: Lease, telemetry: Telemetry) -> None:
        super().__init__(kube, lease, telemetry)
        self._sent: defaultdict[str, dict[str, tuple[PodPatch, float]]] = defaultdict(dict)

    def has_work(self, decision: Decision, now: float) -> bool:
        if not decision.patches:
            self._sent.pop(decision.uid, None)
        return bool(decision.patches)

    async def act(self, decision: Decision) -> None:
        uid, written, failure = decision.uid, 0, None
        sent = self._sent[uid] = {
            pod: (patch, at) for pod, (patch, at) in self._sent[uid].items() if clock.now() - at < ECHO_WAIT
        }
        for _ in range(WRITES_PER_TURN):
            patches = latest.patches if (latest := self.latest(uid)) else ()
            patch = next((p for p in patches if p.uid not in sent or sent[p.uid][0] != p), None)
            if patch is None:
                break
            sent[patch.uid] = patch, clock.now()
            try:
                written += await writes.annotate_pod(self.kube, decision.namespace, patch)
            except KubeError as error:
                failure = error
                if error.code not in (400, 422):  # Only those are about this one pod.
                    break
        if written:
            self.telemetry.add(uid, "pod_writes", written)
            log.info("%s/%s: annotated %s", decision.namespace, decision.name, text.count(written, "pod"))
        if failure:
            raise failure

    def forget(self, uid: str) -> None:
        super().forget(uid)
        self._sent.pop(uid, None)
