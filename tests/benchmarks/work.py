"""Groups and jobs as data, for the race and the simulator alike."""

from dataclasses import dataclass, field
from typing import NamedTuple


@dataclass(frozen=True)
class Group:
    """Pods of one slot each."""

    name: str
    low: int
    high: int
    start_delay: int = 5
    resources: dict = field(default_factory=dict)
    starts: int | None = None  # More than this is flapping. The default is one rise to the maximum.

    @property
    def allowed_starts(self):
        return self.high - self.low if self.starts is None else self.starts


class Task(NamedTuple):
    name: str
    seconds: float
    resource: str | None = None
    inputs: tuple = ()  # Earlier tasks of its job, by their place.
    megabytes: float = 0  # Of its result.


@dataclass(frozen=True)
class Job:
    tasks: list
    arrival: float | None = None  # With none, it follows the job before it.
    pause: float = 0  # After it, before the next.
    keeps_results: int = 0  # Through so many pauses, beginning with its own.
    in_flight: int | None = None  # Its client submits so many tasks, and then one more as each ends.


@dataclass(frozen=True)
class Workload:
    groups: list
    jobs: list


def flat(lengths, name="work", resource=None, megabytes=0):
    return [Task(name, seconds, resource, megabytes=megabytes) for seconds in lengths]


def each_then(stage, name, seconds):
    """The stage, and a task that follows each of its tasks."""
    return [*stage, *(Task(name, seconds, inputs=(place,)) for place in range(len(stage)))]


def loop(load, step, passes, pause, arrival=None):
    """`load` is persisted, and every pass runs the tasks of `step` over it, and then pauses."""
    first = Job(each_then(load, step[0].name, step[0].seconds), arrival, pause, keeps_results=passes)
    return [first, *[Job(step, pause=pause)] * (passes - 1)]


def staged(*stages):
    """Each stage waits for the whole of the one before."""
    tasks, inputs = [], ()
    for stage in stages:
        first = len(tasks)
        tasks += [task._replace(inputs=inputs) for task in stage]
        inputs = tuple(range(first, len(tasks)))
    return tasks
