"""Helpers that the end-to-end tests share."""

from dask_hpa.sandbox.rest import ApiError
from dask_hpa.sandbox.waiting import SandboxError, wait_for

__all__ = ["ApiError", "SandboxError", "wait_for"]
