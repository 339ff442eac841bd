"""A group's part of its scheduler's work, results and clients."""

import math
from dataclasses import dataclass, field

from dask_hpa.model.status import Floor, Share
from dask_hpa.policy.observe.views import GroupView
from dask_hpa.reasons import Reason


@dataclass(slots=True)
class Load:
    """In pods, unless it says otherwise."""

    now: int = 0  # For the runnable tasks, if pods came at once.
    seconds: float = 0.0  # The pod-seconds that they take.
    on_arrival: int = 0  # That are worth having by the time that new ones join.
    meanwhile: int = 0  # To keep until the pods of a preferred group have joined.
    stands_in_for: str = ""  # A preferred group that can't get pods.
    covered: bool = False  # Workers outside it can run some of its tasks now.
    shares: list[Share] = field(default_factory=list)

    coming: int = 0  # For tasks that will soon be runnable.
    waiting: int = 0  # The number of those tasks,
    ready_in: float = math.inf  # and the seconds until the first can run.
    widest: float = 0.0  # That any stage of the work could use.
    passed_up: tuple[float, float] = (0.0, 0.0)  # The seconds that more pods would save; when the work ends.

    bytes: int = 0  # Of results.
    for_results: int = 0
    requested: int = 0
    waited_for: int = 0  # By clients that wait for workers.

    floors: list[Floor] = field(default_factory=list)
    reasons: list[Reason] = field(default_factory=list)
    wanted: int = 0  # The largest floor.


Loads = dict[GroupView, Load]
