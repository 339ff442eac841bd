"""The settings of `dask-hpa serve`. Each is a flag of the same name, with a `DASK_HPA_*` twin."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class Config:
    # The adapter's own namespace, and the name of its Service and Lease. Its Secret is `<name>-tls`.
    namespace: str = "dask-hpa"
    name: str = "dask-hpa"
    host: str | None = None  # Every address.
    port: int = 8443  # TLS: the aggregated APIs, /metrics and the route for KEDA.
    http_port: int = 8080  # Plain: /healthz and /readyz.
    public_metrics: bool = False  # The plain port serves /metrics too.
    tls_dir: Path | None = None  # Holds tls.crt and tls.key; without it the adapter keeps its own CA.
    json_token_file: Path | None = None  # Turns on the JSON route for KEDA.
    via_prometheus: bool = False  # HPAs may get their numbers from /metrics, and so late.
    watch_namespaces: tuple[str, ...] = ()  # Every namespace.
    hpa_period: float = 15.0
    reaper: Literal["report", "delete"] = "delete"
    reaper_grace: float = 300.0
    gateway: Literal["off", "report", "reap"] = "off"
    allow_host_network: bool = False
    dial_service: bool = False
