"""What waiting and starting cost a group. Everything is weighed in pod-seconds."""

import math
from typing import NamedTuple

from dask_hpa.policy.observe.startup import expected_startup
from dask_hpa.policy.observe.views import GroupView
from dask_hpa.policy.tuning import CHURN, WAIT_WORTH


class Prices(NamedTuple):
    wait_worth: float
    startup: float
    period: float  # The HPA's.
    most: int  # Pods.
    asleep: bool = False  # The adapter wakes it, with no wait for the HPA.

    @classmethod
    def of(cls, view: GroupView) -> "Prices":
        worth = WAIT_WORTH[view.group.settings.prefer or "balance"]
        asleep = not view.group.replicas and view.woken_by_us
        return cls(worth, expected_startup(view), view.rules.hpa_period, view.most_pods, asleep)

    @property
    def delay(self) -> float:
        """From wanting a pod to having it: the HPA's next pass, then the start-up."""
        return self.startup + (0 if self.asleep else self.period / 2)

    @property
    def start_cost(self) -> float:
        """A pod is paid for while it starts, until the HPA's pass after its work, and while it stops."""
        return self.startup + self.period / 2 + CHURN

    def second_worth(self, widest: float) -> float:
        return self.wait_worth * max(1.0, min(widest, self.most))

    def job_cost(self, work: float, width: float, warm: float) -> float:
        """The least that waiting and starting cost a job of `work` pod-seconds that finds `warm` pods."""
        width = max(1.0, min(width, self.most))
        warm, worth = min(warm, width), self.second_worth(width)
        alone = worth * work / warm if warm else math.inf
        left = max(0.0, work - warm * self.delay)
        pods = min(width, max(warm, 1.0, math.sqrt(worth * left / self.start_cost)))
        return min(alone, worth * (self.delay + left / pods) + (pods - warm) * self.start_cost)
