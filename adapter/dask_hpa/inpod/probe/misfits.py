"""Warn the clients whose tasks need resources that no group offers. Dask would let them hang in silence."""

import time
from itertools import islice
from typing import Any

from dask_hpa.inpod.printable import printable
from dask_hpa.inpod.probe.ledger import Ledger
from dask_hpa.inpod.probe.needs import Needs, amounts, needs_of
from dask_hpa.inpod.probe.slices import Steps

ASK_EVERY = 5.0
MOST_SEARCHED = 20_000  # Tasks.


class Misfits:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self.scheduler = ledger, ledger.scheduler
        self.warned: set[tuple[str, Needs]] = set()  # Once for each client, while such tasks wait.
        self.told = -ASK_EVERY

    def listening(self) -> bool:
        if not (self.scheduler.unrunnable and any(tally.needs for tally in self.ledger.tallies.values())):
            self.warned.clear()
            return False
        return time.monotonic() - self.told >= ASK_EVERY

    def warn(self, unfit: list[dict[str, float]], offers: str) -> Steps:
        if time.monotonic() - self.told < ASK_EVERY:
            return
        self.told = time.monotonic()
        shapes = {tuple(sorted(needs.items())) for needs in unfit}
        self.warned = {pair for pair in self.warned if pair[1] in shapes}
        seen: set[Any] = set()
        for task in list(islice(self.scheduler.unrunnable, MOST_SEARCHED if shapes else 0)):
            yield
            if (needs := tuple(sorted(amounts(needs_of(task))))) not in shapes:
                continue
            later = [task]  # A client holds the futures of a graph's last tasks only.
            while later and len(seen) < MOST_SEARCHED:
                if (each := later.pop()) not in seen:
                    seen.add(each)
                    later += islice(each.dependents, 100)
                    for client in each.who_wants or ():
                        self.tell(client.client_key, task, needs, offers)
                yield

    def tell(self, client: str, task: Any, needs: Needs, offers: str) -> None:
        if (client, needs) in self.warned:
            return
        self.warned.add((client, needs))
        listed = ",".join(f"{name}={amount:g}" for name, amount in needs)
        message = printable(
            f"dask-hpa: task {task.key!r} needs {listed}, which no worker group offers, so it will wait "
            f"({offers}). Correct the task's resources, or attach a group that has them."
        )
        self.scheduler.client_send(client, {"op": "event", "topic": "warn", "event": (time.time(), message)})
