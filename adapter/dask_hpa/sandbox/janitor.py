"""Outlives a sandbox, however that ends, to kill its processes and remove its folder.

Standard input carries `+ID` for each process group that starts and `-ID` for each that has ended. It
closes when the sandbox's owner does. Run as a script, so it imports nothing of ours.
"""

import contextlib
import os
import shutil
import signal
import sys
import time


def main(folder: str) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    groups: set[int] = set()
    for line in sys.stdin:
        (groups.add if line[0] == "+" else groups.discard)(int(line[1:]))
    for group in groups:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(group, signal.SIGKILL)
    for _ in range(50):  # A dying process may still write a file.
        shutil.rmtree(folder, ignore_errors=True)
        if not os.path.exists(folder):
            break
        time.sleep(0.1)


if __name__ == "__main__":
    main(sys.argv[1])
