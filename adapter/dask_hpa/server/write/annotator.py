"""Write the pod annotations that the policy asks for."""

import logging
from collections import defaultdict

from dask_hpa import clock, text
from dask_hpa.kube.client import Kube, KubeError
from dask_hpa.kube.lease import Lease
from dask_hpa.model.decision import Decision, PodPatch
from dask_hpa.server.telemetry import Telemetry
from dask_hpa.server.write import calls
from dask_hpa.server.write.writer import Writer

log = logging.getLogger(__name__)

ECHO_WAIT = 10.0  # For a write to come back through the watch. It also paces a fight with another writer.
WRITES_PER_TURN = 100


class Annotator(Writer):
    def __init__(self, kube: Kube, lease: Lease, telemetry: Telemetry) -> None:
        super().__init__(kube, lease, telemetry)
        self._sent: defaultdict[str, dict[str, tuple[PodPatch, float]]] = defaultdict(dict)

    def has_work(self, decision: Decision, now: float) -> bool:
        sent = self._sent.get(decision.status.uid)
        if sent is not None and all(now - at >= ECHO_WAIT for _, at in sent.values()):
            del self._sent[decision.status.uid]
        return bool(decision.actions.patches)

    async def act(self, decision: Decision) -> None:
        uid, written, failure = decision.status.uid, 0, None
        sent = self._sent[uid] = {
            pod: (patch, at) for pod, (patch, at) in self._sent[uid].items() if clock.now() - at < ECHO_WAIT
        }
        for _ in range(WRITES_PER_TURN):
            patches = latest.actions.patches if (latest := self.latest(uid)) else ()
            patch = next((p for p in patches if p.uid not in sent or p != sent[p.uid][0]), None)
            if patch is None:
                break
            sent[patch.uid] = patch, clock.now()
            try:
                written += await calls.annotate_pod(self.kube, decision.status.namespace, patch)
            except KubeError as error:
                failure = error
                if error.code not in (400, 422):  # Only those are about this one pod.
                    break
        if written:
            self.telemetry.add(uid, "pod_writes", written)
            log.info(
                "%s/%s: annotated %s",
                decision.status.namespace,
                decision.status.name,
                text.count(written, "pod"),
            )
        if failure:
            raise failure

    def forget(self, uid: str) -> None:
        super().forget(uid)
        self._sent.pop(uid, None)
