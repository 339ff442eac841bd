"""The policy: a snapshot, the earlier history and a time go in; decisions with reasons come out."""

from dask_hpa.policy.inputs import History, Rules, Snapshot, Told
from dask_hpa.policy.plan import plan

__all__ = ["History", "Rules", "Snapshot", "Told", "plan"]
