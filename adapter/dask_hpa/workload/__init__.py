"""What a Deployment, a pod or a Service says about Dask. Pure functions of plain dicts."""

from dask_hpa.workload.containers import has_drain, worker_container
from dask_hpa.workload.dashboard import dashboard_address
from dask_hpa.workload.settings import InvalidSetting, read_settings, sift
from dask_hpa.workload.shape import read_shape

__all__ = [
    "InvalidSetting",
    "dashboard_address",
    "has_drain",
    "read_settings",
    "read_shape",
    "sift",
    "worker_container",
]
