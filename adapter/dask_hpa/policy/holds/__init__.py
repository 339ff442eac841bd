"""From the pods wanted now to the number that the HPA is told. A hold may only raise it."""

from collections.abc import Callable

from dask_hpa.policy.forecast.allocation import Allocation
from dask_hpa.policy.holds import outage, peak, victims
from dask_hpa.policy.holds.step import Step
from dask_hpa.policy.observe.views import GroupView

# Each gets the pods wanted, and the number as the holds before it have left it.
HOLDS: tuple[Callable[[GroupView, int, int, Allocation], Step], ...] = (peak.hold, victims.hold, outage.hold)
