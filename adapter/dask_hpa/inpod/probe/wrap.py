"""Watch the calls to one of the scheduler's handlers."""

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any


def watch_calls(handlers: dict[str, Any], name: str, watcher: Callable[[dict[str, Any]], Any]) -> None:
    """`watcher` gets the call's options, and may give a context to run it in. Raises if Dask lacks `name`."""
    handler = handlers[name]

    @functools.wraps(handler)
    async def watched(*args: Any, **options: Any) -> Any:
        with watcher(options) or nullcontext():
            result = handler(*args, **options)
            return await result if inspect.isawaitable(result) else result

    handlers[name] = watched


@contextmanager
def listed_in(under_way: list[Any], entry: Any) -> Iterator[None]:
    under_way.append(entry)
    try:
        yield
    finally:
        under_way.remove(entry)
