"""An event loop on its own thread, so that the sandbox's users can block."""

import asyncio
import concurrent.futures
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


class Background:
    def __init__(self) -> None:
        running = threading.Event()

        async def serve() -> None:
            self._loop, self._closing = asyncio.get_running_loop(), asyncio.Event()
            running.set()
            await self._closing.wait()
            # asyncio.run cancels only once, and connections already accepted start tasks after that.
            while others := asyncio.all_tasks() - {asyncio.current_task()}:
                for task in others:
                    task.cancel()
                await asyncio.wait(others)

        self._thread = threading.Thread(target=lambda: asyncio.run(serve()), name="sandbox", daemon=True)
        self._thread.start()
        running.wait()

    def start(self, work: Coroutine[Any, Any, T]) -> concurrent.futures.Future[T]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def close(self) -> None:
        """Cancels whatever still runs."""
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join(10)
