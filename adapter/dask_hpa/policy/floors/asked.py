"""Pods that someone has asked for."""

from collections.abc import Iterator

from dask_hpa import text
from dask_hpa.model.status import Floor
from dask_hpa.policy.demand.load import Load
from dask_hpa.policy.observe.views import GroupView
from dask_hpa.reasons import Cause


def floors(view: GroupView, load: Load) -> Iterator[Floor]:
    if pods := load.requested:
        sentence = f"a client has asked for {text.count(pods, 'pod')}, until its request block ends"
        yield Floor("requested", view.to_ask_for(pods), "for a request", sentence, Cause.REQUESTED)
    if load.waited_for:
        pods, sentence = view.to_ask_for(load.waited_for), _who_waits(view)
        yield Floor("waiting", pods, "for a waiting client", sentence, Cause.CLIENT_WAITING)
    if (warm := view.group.settings.warm) and view.now < warm.until and view.scheduler.present:
        view.look_again_at(warm.until)
        left = text.duration(warm.until - view.now)
        sentence = f"`dask-hpa warm` has asked for {text.count(warm.pods, 'pod')}, for {left} more"
        yield Floor("warm_up", view.to_ask_for(warm.pods), "warmed up", sentence, Cause.WARMED)


def _who_waits(view: GroupView) -> str:
    waits = view.scheduler.reading.waits
    client = f"a client at {text.printable(', '.join(waits.pollers))}" if waits.pollers else "a client"
    if waits.preparing:
        return f"{client} waited for these workers, so they stay for up to 3 min until it submits work"
    if waits.pollers or waits.workers > 1:
        doing = "is in wait_for_workers, or lists the workers in a tight loop"
        return f"{client} {doing}, so they are doubled until it stops"
    return "a client waits for a worker, as in scatter"
