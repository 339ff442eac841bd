"""What the rule of a floor returns."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dask_hpa.model.status import Floor
from dask_hpa.policy.inputs import State
from dask_hpa.reasons import Reason

Claims = Iterator[Floor | Reason]


class Claim(NamedTuple):
    floor: Floor | None = None  # Its sentence becomes a reason while it decides the size.
    states: Sequence[State] = ()
    reasons: Sequence[Reason] = ()  # Given whether or not it does.
