"""Watch the calls to one of the scheduler's handlers."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any


def watch_calls(handlers: dict[str, Any], name: str, watcher: Callable[..., Any]) -> None:
    """`watcher` gets the call's arguments, and gives a context to run it in. Raises if Dask lacks `name`."""
    handler = handlers[name]

    @functools.wraps(handler)
    async def watched(*args: Any, **options: Any) -> Any:
        with watcher(**options):
            result = handler(*args, **options)
            return await result if inspect.isawaitable(result) else result

    handlers[name] = watched
