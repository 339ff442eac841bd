"""What waiting and starting cost a group. Everything is weighed in pod-seconds."""

import math
from typing import NamedTuple

from dask_hpa.policy.observe.views import GroupView
from dask_hpa.policy.tuning import CHURN, WAIT_WORTH


class Prices(NamedTuple):
    wait_worth: float
    delay: float  # From wanting a pod to having it: the HPA's next pass, then the start-up.
    start_cost: float  # Beside its work: it starts, waits for the HPA's pass at the end, and stops.
    period: float  # The HPA's.
    most: int  # Pods.

    @classmethod
    def of(cls, view: GroupView) -> "Prices":
        worth, period = WAIT_WORTH[view.group.settings.prefer or "balance"], view.rules.hpa_period
        delay = view.expected_startup + period / 2
        return cls(worth, delay, delay + CHURN, period, view.most_pods)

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
