"""Waiting on conditions, and the error for a sandbox that can't go on."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


class SandboxError(Exception):
    """Its text says what failed and where to look."""


def wait_for(condition: Callable[[], T | None], what: str, timeout: float = 90.0, every: float = 0.2) -> T:
    """Return the first true value of `condition`. `what` completes "waiting for ..."."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise SandboxError(f"gave up after {timeout:g} s of waiting for {what}")
        time.sleep(every)
    return value
