"""Build the adapter's parts, run them, and stop them."""

import asyncio
import contextlib
import logging
import secrets
import signal
import socket
from typing import Any

from dask_hpa import scrape
from dask_hpa.config import Config
from dask_hpa.kube.client import Kube, connect
from dask_hpa.kube.lease import Lease
from dask_hpa.platforms.inventory import Inventory
from dask_hpa.server import garbage
from dask_hpa.server.api.server import Server
from dask_hpa.server.collect.collector import Collector
from dask_hpa.server.collect.source import Means
from dask_hpa.server.learnt.keeper import Keeper
from dask_hpa.server.store import Store
from dask_hpa.server.telemetry import Telemetry
from dask_hpa.server.write.annotator import Annotator
from dask_hpa.server.write.announcer import Announcer
from dask_hpa.server.write.reaper import Reaper
from dask_hpa.server.write.waker import Waker
from dask_hpa.server.write.writer import Writer

log = logging.getLogger(__name__)


async def run(config: Config, kubeconfig: str | None = None, context: str | None = None) -> None:
    """Serve until SIGTERM or SIGINT. If a part dies, all stop, so that Kubernetes restarts the pod."""
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    store, inventory = Store(), Inventory(config)
    telemetry = Telemetry(store)

    async with contextlib.AsyncExitStack() as stack:

        async def new_client() -> Kube:
            """Each has its own pool of connections, so tenants' load can't starve reviews or the Lease."""
            kube = await stack.enter_async_context(connect(kubeconfig, context))
            kube.observe = telemetry.kube_call
            return kube

        own, writing, looking = await new_client(), await new_client(), await new_client()
        lease = Lease(own, config.namespace, config.name, f"{socket.gethostname()}-{secrets.token_hex(3)}")
        kinds: tuple[type[Writer[Any]], ...] = Waker, Annotator, Announcer, Reaper
        writers = [kind(writing, lease, telemetry, config) for kind in kinds]
        for writer in writers:
            stack.callback(writer.stop)
        session = await stack.enter_async_context(scrape.open_session())
        collector = Collector(Means(config, looking, session, inventory, telemetry), store, writers, lease)
        keeper = Keeper(await new_client(), lease, store.learnt, config.namespace, config.name)
        telemetry.leader.set_function(lambda: lease.held)
        telemetry.tasks.set_function(lambda: len(asyncio.all_tasks()))

        async def collect() -> None:
            await keeper.loaded()  # Or the first plans would let go of pods that are being kept warm.
            await collector.run()

        parts = [garbage.collect_often(), keeper.run(), collect()]
        for namespace in config.watch_namespaces or (None,):
            parts += [watch.run() for watch in inventory.watches(await new_client(), namespace)]

        async with asyncio.TaskGroup() as tasks:
            background = [tasks.create_task(part) for part in parts]
            leading = tasks.create_task(lease.run())
            serving = tasks.create_task(Server(config, own, store, telemetry, stopping).run())
            await stopping.wait()
            log.info("stopping")
            await keeper.flush()
            leading.cancel()  # So that the other replica takes over while requests finish.
            await serving
            for task in background:
                task.cancel()
    log.info("stopped")
