"""Tasks that wait for others, by Dask's task group. The reply has counts and links, and no names."""

from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import islice
from typing import Any, TypeVar

from dask_hpa.inpod.probe.needs import Needs, amounts, needs_of
from dask_hpa.inpod.probe.slices import Steps

MAX_STAGES, MAX_WAITING_GROUPS, MAX_GROUP_INPUTS, MAX_GROUP_NEEDS = 64, 1000, 32, 4
Name = TypeVar("Name")


class Sample:
    """What the tasks of one group were like when they began to wait."""

    __slots__ = ("needs", "tasks")

    def __init__(self) -> None:
        self.tasks = 0
        self.needs: dict[Needs, int] = {}


class Waiting:
    def __init__(self) -> None:
        self.samples: dict[Any, Sample] = {}  # By group, oldest first.

    def note(self, task: Any) -> None:
        group = task.group
        if (sample := self.samples.get(group)) is None:
            if len(self.samples) >= MAX_WAITING_GROUPS:
                if not (oldest := next(iter(self.samples))).states["waiting"]:
                    del self.samples[oldest]  # It makes room for the next task's group.
                return
            sample = self.samples[group] = Sample()
        sample.tasks += 1
        if task.resource_restrictions:
            needs = needs_of(task)
            if needs in sample.needs or len(sample.needs) < MAX_GROUP_NEEDS:
                sample.needs[needs] = sample.needs.get(needs, 0) + 1

    def describe(
        self,
        rows: list[dict[str, Any]],
        kinds_of: Callable[[Any], Collection[int]],
        seconds_of: Callable[[Any], float | None],
    ) -> Steps:
        """Adds the earliest stages to `rows`. `kinds_of` and `seconds_of` take a prefix."""
        inputs: dict[Any, list[Any]] = {}
        for group in list(self.samples):
            if group.states["waiting"]:
                inputs[group] = list(islice(group.dependencies, MAX_GROUP_INPUTS))
            else:
                self.samples.pop(group, None)
            yield
        places: dict[Any, list[int]] = {}
        for group, chained in in_order(inputs):
            yield
            if len(rows) > MAX_STAGES - MAX_GROUP_NEEDS - 1:
                return
            waits_for = [other for other in inputs[group] if other.states["waiting"]]
            sample = self.samples.get(group)
            if sample is None or (not chained and any(other not in places for other in waits_for)):
                continue  # With an input left out, it would seem nearer than it is.
            behind = {i for other in inputs[group] if _has_runnable(other) for i in kinds_of(other.prefix)}
            common = {
                "seconds": seconds_of(group.prefix),
                "behind": sorted(behind),
                "after": sorted(index for other in waits_for for index in places.get(other, ())),
                "chained": chained,
            }
            places[group] = []
            for needs, seen in {(): sample.tasks - sum(sample.needs.values()), **sample.needs}.items():
                if tasks := -(-group.states["waiting"] * seen // sample.tasks):
                    places[group].append(len(rows))
                    rows.append({"tasks": tasks, "resources": dict(amounts(needs)), **common})


def _has_runnable(group: Any) -> bool:
    return bool(group.states["processing"] or group.states["queued"] or group.states["no-worker"])


def in_order(inputs: Mapping[Name, Collection[Name]]) -> Iterator[tuple[Name, bool]]:
    """Each name after its inputs, and whether it depends on itself or on a later one.

    Tasks have no cycles, but their names do, as in a loop of `submit`.
    """
    unmet = {name: sum(other in inputs and other != name for other in inputs[name]) for name in inputs}
    users: dict[Name, list[Name]] = {name: [] for name in inputs}
    for name in inputs:
        for other in inputs[name]:
            if other in users and other != name:
                users[other].append(name)
    ready, looped = deque(name for name, number in unmet.items() if not number), False
    while unmet:
        looped = looped or not ready
        name = ready.popleft() if ready else next(iter(unmet))
        del unmet[name]
        yield name, looped or name in inputs[name]
        for user in users[name]:
            if user in unmet:
                unmet[user] -= 1
                if not unmet[user]:
                    ready.append(user)
