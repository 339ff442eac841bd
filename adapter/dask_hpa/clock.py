"""One clock: comparable with Kubernetes timestamps, yet it never jumps."""

import time

_OFFSET = time.time() - time.monotonic()


def now() -> float:
    return _OFFSET + time.monotonic()
