"""Pods that someone has asked for."""

from dask_hpa import text
from dask_hpa.model.status import Floor
from dask_hpa.policy.forecast.allocation import Allocation, Claims
from dask_hpa.policy.observe.tolerance import to_ask_for
from dask_hpa.policy.observe.views import GroupView
from dask_hpa.reasons import Cause


def requested(view: GroupView, allocation: Allocation) -> Claims:
    """By clients that are inside a `dask_hpa.request` block. Requests to one group share its pods."""
    placed = allocation.clients.requests
    if asked := [each.request.pods for each in placed if each.view is view and not each.refusal]:
        sentence = f"a client has asked for {text.count(max(asked), 'pod')}, until its request block ends"
        yield Floor("requested", to_ask_for(view, max(asked)), "for a request", sentence, Cause.REQUESTED)


def waiting(view: GroupView, allocation: Allocation) -> Claims:
    """By a client that waits for workers before it submits anything."""
    if pods := allocation.clients.waited_for.get(view):
        waits, sentence = allocation.reading.waits, "a client waits for a worker, as in scatter"
        client = f"a client at {text.printable(', '.join(waits.pollers))}" if waits.pollers else "a client"
        if waits.preparing:
            sentence = (
                f"{client} waited for these workers, so they stay for up to 3 min until it submits work"
            )
        elif waits.pollers or waits.workers > 1:
            sentence = (
                f"{client} is in wait_for_workers, or lists the workers in a tight loop, "
                "so they are doubled until it stops"
            )
        yield Floor("waiting", to_ask_for(view, pods), "for a waiting client", sentence, Cause.CLIENT_WAITING)


def warm_up(view: GroupView, allocation: Allocation) -> Claims:
    """By `dask-hpa warm`, until the time in its annotation."""
    if (warm := view.group.settings.warm) and allocation.now < warm.until and allocation.has_scheduler:
        view.look_again_at(warm.until)
        left = text.duration(warm.until - allocation.now)
        sentence = f"`dask-hpa warm` has asked for {text.count(warm.pods, 'pod')}, for {left} more"
        yield Floor("warm_up", to_ask_for(view, warm.pods), "warmed up", sentence, Cause.WARMED)
