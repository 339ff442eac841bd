"""The closing account. Its figures come from the tasks' own journal and from the node, not the adapter."""

from dataclasses import dataclass

from dask_hpa.text import count


@dataclass(frozen=True)
class Removal:
    pod: str
    state: str  # What the adapter last saw the pod doing.
    why: str  # Why its group shrank.


@dataclass(frozen=True)
class Account:
    result: int | None
    expected: int
    tasks: int
    reruns: dict[str, int]
    lost: list[str]  # Tasks whose results could not be read after the shrink.
    started: dict[str, int]  # Pods, by group.
    removals: list[Removal]
    seconds: float
    unfinished: str = ""  # Completes "time ran out before ...".

    @property
    def faults(self) -> list[str]:
        faults = [f"time ran out before {self.unfinished}"] if self.unfinished else []
        if self.started.get("cpu", 0) < 2:
            faults.append("the CPU group never grew")
        if self.reruns:
            faults.append(f"{count(len(self.reruns), 'task')} ran more than once: {_some(list(self.reruns))}")
        if self.lost:
            faults.append(f"{count(len(self.lost), 'result')} could not be read: {_some(self.lost)}")
        if self.result not in (None, self.expected):
            faults.append(f"the result is {self.result:,} and should be {self.expected:,}")
        return faults


def _some(tasks: list[str]) -> str:
    return ", ".join(tasks[:5]) + (" and others" if len(tasks) > 5 else "")
