"""A cause, worded for one group."""

from collections.abc import Iterable

from msgspec import Struct

from dask_hpa.reasons.catalogue import Cause

_RANK = {cause: rank for rank, cause in enumerate(Cause)}


class Reason(Struct, frozen=True, gc=False):
    cause: Cause
    message: str  # A lower-case clause with no full stop. It may quote a tenant's text.
    cure: str = ""
    finding: str = ""  # The message without the cure, if it ends with that.
    fault: bool = False  # For a reader that does not know the cause.

    @property
    def is_fault(self) -> bool:
        return self.fault or self.cause.is_fault


def because(cause: Cause, finding: str, cure: str = "") -> Reason:
    """A cure that is given here is part of the message. Otherwise the catalogue's is kept beside it."""
    if cure:
        return Reason(cause, f"{finding}; {cure}", cure, finding, cause.is_fault)
    return Reason(cause, finding, cause.cure, "", cause.is_fault)


def ranked(*sources: Iterable[Reason]) -> tuple[Reason, ...]:
    distinct = dict.fromkeys(reason for source in sources for reason in source)
    return tuple(sorted(distinct, key=lambda reason: _RANK[reason.cause]))
