"""Collect garbage in steps too short to delay a request.

Python collects when objects grow in number. Plans only replace them, so the young generation would take
in the state of every group before a collection came, and that one would stop the process for 40 ms.
"""

import asyncio
import gc

YOUNG_EVERY = 0.25
ALL_EVERY = 300.0
NEVER = 2**30


async def collect_often() -> None:
    gc.freeze()  # Imported modules would make up much of every full collection.
    thresholds = gc.get_threshold()
    gc.set_threshold(*thresholds[:2], NEVER)  # Or our many young collections would set off full ones.
    try:
        while True:
            for _ in range(round(ALL_EVERY / YOUNG_EVERY)):
                await asyncio.sleep(YOUNG_EVERY)
                gc.collect(1)
            gc.collect()
    finally:
        gc.set_threshold(*thresholds)
        gc.unfreeze()
