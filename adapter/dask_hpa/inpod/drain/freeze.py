"""Tell a frozen worker from one that is mute because a task holds the GIL."""

import asyncio
import http.client
import json
import os
import ssl
import subprocess

from dask_hpa.inpod.drain.pod import POD_ENV

# The container's livenessProbe as JSON, from `attach`. A hook is never told why it was called.
LIVENESS_ENV = "DASK_HPA_LIVENESS"
LEAST_PROBE_TIMEOUT = 3


async def fails_liveness() -> bool:
    """Whether the container's own liveness probe fails, in which case its owner wants a restart."""
    return LIVENESS_ENV in os.environ and not await asyncio.to_thread(_passes_liveness)


def _passes_liveness() -> bool:
    probe = json.loads(os.environ[LIVENESS_ENV])
    if probe["version"] != 1:
        return True
    timeout = max(probe["timeout"], LEAST_PROBE_TIMEOUT)
    try:
        if "command" in probe:
            return subprocess.run(probe["command"], capture_output=True, timeout=timeout).returncode == 0
        host = probe.get("host") or os.environ[POD_ENV[1]]
        connection = http.client.HTTPConnection(host, probe["port"], timeout=timeout)
        if probe["scheme"] == "HTTPS":  # The kubelet verifies no certificate either.
            context = ssl._create_unverified_context()
            connection = http.client.HTTPSConnection(host, probe["port"], timeout=timeout, context=context)
        connection.request("GET", probe["path"], headers=probe.get("headers", {}))
        return connection.getresponse().status < 400
    except (OSError, http.client.HTTPException, subprocess.TimeoutExpired):
        return False
