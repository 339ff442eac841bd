"""`dask-hpa serve`"""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from dask_hpa.cli.scope import F, cluster_options
from dask_hpa.config import Config
from dask_hpa.kube.client import KubeError
from dask_hpa.server import app

PORT = click.IntRange(1, 65535)
SECONDS = click.FloatRange(0, 86400, min_open=True)


def setting(flag: str, text: str, **details: Any) -> Callable[[F], F]:
    name = flag.removeprefix("--").replace("-", "_")
    details.setdefault("default", getattr(Config, name, None))
    twin = f"DASK_HPA_{name.upper()}"
    return click.option(flag, envvar=twin, show_envvar=True, show_default=True, help=text, **details)


@click.command("serve")
@setting("--namespace", "The adapter's own namespace.")
@setting("--name", "The name of its Service and Lease; its Secret is NAME-tls.")
@setting("--host", "The address to listen on; by default all.")
@setting("--port", "The TLS port of the metrics APIs and /metrics.", type=PORT)
@setting("--http-port", "The plain port of /healthz and /readyz.", type=PORT)
@setting("--public-metrics", "Also serve /metrics on the plain port, to anyone.", is_flag=True)
@setting(
    "--tls-dir",
    "Serve this folder's tls.crt and tls.key, and keep no CA.",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
)
@setting(
    "--json-token-file",
    "Serve the JSON route for KEDA to holders of this token.",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
)
@setting("--via-prometheus", "HPAs get their numbers from /metrics, by prometheus-adapter.", is_flag=True)
@setting("--watch-namespace", "Watch only this namespace; may be repeated.", multiple=True, default=())
@setting("--hpa-period", "The controller manager's HPA sync period, in seconds.", type=SECONDS)
@setting(
    "--reaper", "What to do with pods that their scheduler dropped.", type=click.Choice(["report", "delete"])
)
@setting("--reaper-grace", "The least time that a pod is gone before it is reaped, in seconds.", type=SECONDS)
@setting(
    "--gateway", "What to do with dropped Dask Gateway pods.", type=click.Choice(["off", "report", "reap"])
)
@setting("--allow-host-network", "Read schedulers that run on the host network.", is_flag=True)
@setting("--dial-service", "Reach schedulers through their Service, as a mesh may need.", is_flag=True)
@setting(
    "--log-level",
    "How much to log.",
    type=click.Choice(["debug", "info", "warning", "error"]),
    default="info",
)
@cluster_options
def command(
    kubeconfig: str | None, context: str | None, log_level: str, watch_namespace: tuple[str, ...], **rest: Any
) -> None:
    """Run the adapter."""
    import uvloop  # Windows has none, and `--help` imports every command.

    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("dask_hpa").setLevel(log_level.upper())
    listed = (name.strip() for value in watch_namespace for name in value.split(","))
    config = Config(watch_namespaces=tuple(dict.fromkeys(filter(None, listed))), **rest)
    try:
        uvloop.run(app.run(config, kubeconfig, context))
    except* (KubeError, OSError) as failures:
        raise click.ClickException(str(failures.exceptions[0])) from None
