"""The numbers in a user's `scale` or `adapt`."""

import math
from typing import NamedTuple

from dask_hpa.attach.objects import Refusal
from dask_hpa.attach.options import MOST_PODS
from dask_hpa.text import printable
from dask_hpa.workload.fields import Json


class Limits(NamedTuple):
    minimum: int
    maximum: int

    def nearest(self, pods: int) -> int:
        return min(max(pods, self.minimum), self.maximum)


def read_limits(message: Json) -> Limits | None:
    """None keeps the size that the cluster has now. Gateway has applied the administrator's limit."""
    if message["op"] == "scale":
        count = _pods("count", message["count"], 0)
        return Limits(count, count)
    if not message["active"]:
        return None
    maximum = _pods("maximum", message["maximum"], MOST_PODS)
    return Limits(min(_pods("minimum", message["minimum"], 0), maximum), maximum)  # As Gateway has it.


def _pods(parameter: str, value: object, default: int) -> int:
    if value is None or (parameter == "maximum" and value == math.inf):
        return default
    if not isinstance(value, int | float) or value < 0 or value % 1 != 0:
        raise Refusal(f"the {parameter} is {printable(repr(value), 40)}; give a whole number from 0 up")
    return int(min(value, MOST_PODS))
