"""Write the pod annotations that the policy asks for."""

import logging

from dask_hpa import clock, text
from dask_hpa.kube.client import KubeError
from dask_hpa.model.decision import Decision, PodPatch
from dask_hpa.server.write import calls
from dask_hpa.server.write.writer import Writer

log = logging.getLogger(__name__)

ECHO_WAIT = 10.0  # For a write to come back through the watch. It also paces a fight with another writer.
WRITES_PER_TURN = 100


class Annotator(Writer[dict[str, tuple[PodPatch, float]]]):
    """It remembers each pod's last patch, until that should have come back."""

    def has_work(self, decision: Decision, now: float) -> bool:
        if sent := self.memory.get(decision.status.uid):
            for pod in [pod for pod, (_, at) in sent.items() if now - at >= ECHO_WAIT]:
                del sent[pod]
        return bool(decision.actions.patches)

    async def act(self, decision: Decision) -> None:
        uid, written, failure = decision.status.uid, 0, None
        sent = self.memory.setdefault(uid, {})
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
            log.info("%s: annotated %s", decision.status, text.count(written, "pod"))
        if failure:
            raise failure
