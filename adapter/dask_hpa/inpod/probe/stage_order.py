"""Put the names of waiting tasks in an order in which they can run."""

from collections import deque
from collections.abc import Collection, Iterator, Mapping
from typing import TypeVar

Name = TypeVar("Name")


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
