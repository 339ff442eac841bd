"""One namespace's part of the adapter, so that its schedulers can slow only each other."""

import asyncio

PLANNING_SHARE = 0.25  # Of the event loop's time.
LARGE_REPLIES = FIRST_LOOKUPS = 4  # At once.


class NamespaceBudget:
    def __init__(self, all_lookups: asyncio.Semaphore) -> None:
        """A lookup finds a scheduler through Kubernetes. `all_lookups` is shared with other namespaces."""
        self.all_lookups = all_lookups
        self.first_lookups, self.later_lookups = asyncio.Semaphore(FIRST_LOOKUPS), asyncio.Lock()
        self.large_replies = asyncio.Semaphore(LARGE_REPLIES)
        self._booked_until = 0.0

    def book(self, seconds: float, now: float) -> float:
        """How long a plan that takes `seconds` has to wait for its turn."""
        start = max(now, self._booked_until)
        self._booked_until = start + seconds / PLANNING_SHARE
        return start - now
