"""Open `dask_hpa.request` blocks. They come over Dask's own connections, so only a client can make one."""

import time
from typing import Any

from dask_hpa.inpod.probe.needs import text

REQUEST_VERSION = 1
MOST_REQUESTS, MOST_REQUESTED_PODS = 32, 100_000


class OpenRequest:
    def __init__(self, number: int, client: str, pods: int, group: str) -> None:
        self.number, self.client, self.pods, self.group = number, client, pods, group
        self.changed = self.answered = time.monotonic()
        self.workers: list[str] = []  # Names.
        self.ready, self.threads, self.granted = 0, 0, False
        self.chosen = self.note = self.refusal = ""

    def take(self, answer: dict[str, Any], as_of: float) -> None:
        if as_of < self.changed or self.refusal:
            return  # The adapter had not seen the workers that are now kept.
        self.answered = time.monotonic()
        if answer["refusal"]:
            self.refusal = "" if self.granted else answer["refusal"]
            if not answer["workers"]:
                return
        self.chosen, self.note, self.ready = answer["group"], answer["note"], answer["ready"]
        self.threads = answer["threads"]
        if set(answer["workers"]) != set(self.workers):
            self.workers, self.changed = answer["workers"], self.answered


class Requests:
    def __init__(self, scheduler: Any) -> None:
        self.scheduler, self.serial = scheduler, 0
        self.open: dict[tuple[str, str], OpenRequest] = {}  # By client and the client's name for it.
        scheduler.handlers.update(dask_hpa_request=self.ask, dask_hpa_release=self.release)

    def ask(self, client: str, name: str, pods: int, group: str = "", **newer: Any) -> dict[str, Any]:
        """Opens the request if need be, and says how it stands."""
        self.forget_the_departed()
        if (request := self.open.get((client, name))) is None:
            if refusal := self.objection(client, pods):
                return {"version": REQUEST_VERSION, "refusal": refusal}
            self.serial += 1
            request = self.open[client, name] = OpenRequest(self.serial, client, pods, text(group))
        kept = set(request.workers)
        addresses = sorted(worker.address for worker in self.scheduler.running if text(worker.name) in kept)
        if request.ready >= request.pods and len(addresses) >= len(kept) and not request.refusal:
            request.granted = True
        return {
            "version": REQUEST_VERSION,
            "refusal": request.refusal,
            "granted": request.granted,
            "group": request.chosen,
            "ready": request.ready,
            "workers": addresses,
            "threads": request.threads,
            "note": request.note,
            "unanswered": time.monotonic() - request.answered,
        }

    def objection(self, client: str, pods: object) -> str:
        if not isinstance(pods, int) or not 0 < pods <= MOST_REQUESTED_PODS:
            return f"ask for a whole number of pods from 1 to {MOST_REQUESTED_PODS:,}"
        if client not in self.scheduler.client_comms:
            return "the scheduler does not know this client; connect again"
        if len(self.open) >= MOST_REQUESTS:
            return f"the scheduler has {MOST_REQUESTS} open requests already; end one of them"
        return ""

    def release(self, client: str, name: str) -> None:
        self.open.pop((client, name), None)

    def forget_the_departed(self) -> None:
        for key in [key for key in self.open if key[0] not in self.scheduler.client_comms]:
            del self.open[key]

    def rows(self) -> list[dict[str, Any]]:
        self.forget_the_departed()
        return [
            {"id": r.number, "pods": r.pods, "group": r.group, "workers": r.workers, "granted": r.granted}
            for r in self.open.values()
            if not r.refusal
        ]

    def take(self, answers: list[dict[str, Any]], as_of: float) -> None:
        by_number = {answer["id"]: answer for answer in answers}
        for request in self.open.values():
            if request.number in by_number:
                request.take(by_number[request.number], as_of)
