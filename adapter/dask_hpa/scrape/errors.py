"""Why a scheduler could not be read."""

from typing import Literal

from dask_hpa.text import printable

ErrorKind = Literal[
    "timeout",
    "refused",
    "connection",
    "status",
    "missing",
    "too_large",
    "malformed",
    "partial",
    "stale",
    "version",
]


class ScrapeError(Exception):
    """The message names the cause and the cure; `kind` is fit for a metric label."""

    def __init__(self, kind: ErrorKind, message: str) -> None:
        super().__init__(printable(message))
        self.kind: str = kind


def malformed(route: str, cause: object) -> ScrapeError:
    return ScrapeError(
        "malformed",
        f"{route} gave a bad reply ({printable(str(cause), 100)}); check that the port is a Dask dashboard's",
    )


def too_large(route: str, limit: str) -> ScrapeError:
    return ScrapeError("too_large", f"{route} gave more than {limit}; split the cluster")
