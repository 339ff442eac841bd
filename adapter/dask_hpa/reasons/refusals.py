"""Why Kubernetes refuses to create a pod, by the words of its ResourceQuota admission."""

import re

from dask_hpa.reasons.catalogue import Cause
from dask_hpa.reasons.reason import Reason, because


def of_refusal(pods: str, refusal: str) -> Reason:
    """`pods` is their number, in words. Only a quota that is used up is cured by raising it."""
    if "exceeded quota: " in refusal:
        return because(Cause.QUOTA, f"a quota blocks {pods}: {refusal}")
    cure = ""
    if re.search(r"failed quota: .*must specify ", refusal):
        cure = "set those requests or limits in the pod template, or give the namespace a LimitRange"
    elif "insufficient quota to match these scopes" in refusal:
        cure = "add a ResourceQuota with that scope to the namespace, or use another priorityClassName"
    elif "status unknown for quota" in refusal:
        cure = "wait for Kubernetes to count the new quota; if it lasts, check the resources that it names"
    return because(Cause.CREATE_FAILED, f"{pods} can't be created: {refusal}", cure)
