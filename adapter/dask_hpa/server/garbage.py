"""Collect garbage in steps too short to delay a request.

Python collects when objects grow in number. Plans only replace them, so the young generation would take
in the state of every group before a collection came, and that one would stop the process for 40 ms.
"""

import asyncio
import gc

YOUNG_EVERY = 0.25
ALL_EVERY = 300.0


async def collect_often() -> None:
    gc.freeze()  # Imported modules would make up much of every full collection.
    gc.disable()  # Python's own collections would only visit the same objects again.
    try:
        while True:
            for _ in range(round(ALL_EVERY / YOUNG_EVERY)):
                await asyncio.sleep(YOUNG_EVERY)
                gc.collect(1)
            gc.collect()
    finally:
        gc.enable()
        gc.unfreeze()
