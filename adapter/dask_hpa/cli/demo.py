"""`dask-hpa demo`: the whole product on this machine."""

import contextlib
import shlex
import signal
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import click

INTERRUPTED = 130


@click.command("demo")
@click.option(
    "--keep/--no-keep",
    default=None,
    help="Leave the cluster and its page up until Ctrl-C. On a terminal, that is the default.",
)
def command(keep: bool | None) -> None:
    """Watch a real HPA scale Dask workers on this machine.

    Needs Linux, but no Docker and no root. The first run downloads Kubernetes (130 MB) into
    ~/.cache/dask-hpa. The exit code is 1 if a task ran twice or a result was lost.
    """
    if sys.platform != "linux":
        raise click.ClickException("the demo runs on Linux only; try it in a Linux VM or container")
    if absent := [name for name in ("distributed", "rattler", "trustme") if find_spec(name) is None]:
        raise click.ClickException(
            f"the demo needs {' and '.join(absent)}; install the demo extra: 'dask-hpa[demo]'"
        )
    from dask_hpa.sandbox.waiting import SandboxError  # The server's image has no sandbox.

    for number in (signal.SIGINT, signal.SIGTERM):  # A shell's background job starts deaf to SIGINT.
        signal.signal(number, signal.default_int_handler)
    try:
        sound = _run(sys.stdin.isatty() and sys.stdout.isatty() if keep is None else keep)
    except SandboxError as error:
        raise click.ClickException(str(error)) from error
    except KeyboardInterrupt:
        click.echo("\nInterrupted. The cluster is stopped.", err=True)
        sys.exit(INTERRUPTED)
    sys.exit(0 if sound else 1)


def _run(keep: bool) -> bool:
    # These need the demo extra, and `dask-hpa --help` must work without it.
    from dask_hpa.sandbox import tools
    from dask_hpa.sandbox.adapter import Adapter
    from dask_hpa.sandbox.cluster import Sandbox
    from dask_hpa.sandbox.demo.run import HPA_PERIOD, Demo
    from dask_hpa.sandbox.demo.screen import Screen

    screen = Screen()
    for name in tools.CONTROL_PLANE:
        tools.tool(name)  # Ahead of the spinner, which would fight the progress bars.
    with contextlib.ExitStack() as stack:
        with screen.step(f"Starting Kubernetes {tools.KUBERNETES}, with a node that runs pods as processes"):
            sandbox = stack.enter_context(Sandbox(hpa_period=HPA_PERIOD))
        with screen.step("Installing the dask-hpa chart and starting the adapter"):
            adapter = Adapter(sandbox)
            adapter.install()
            adapter.start()
        with screen.step(
            "Starting a Dask scheduler, a CPU group (1 to 4 pods) and a pretend GPU group (0 to 2)"
        ):
            demo = Demo(sandbox, adapter)
            demo.deploy()
        screen.say(f"The groups have the default settings. To be brief, the HPAs look every {HPA_PERIOD} s.")
        screen.say("An HPA's TARGETS column is the pods needed, divided by the pods there are.")
        screen.say(f"Watch it in a browser: {demo.page}", "bold")
        with screen.frames() as show:
            account = demo.run(show)
        screen.account(account)
        if not keep:
            screen.say("To look at the page afterwards, run the demo with --keep (make demo ARGS=--keep).")
        else:
            with contextlib.suppress(KeyboardInterrupt):
                screen.say(f"\nSee why each group had its size at any time: {demo.page}", "bold")
                screen.say("The cluster stays up until you press Ctrl-C. In another terminal:")
                screen.say(f"  export KUBECONFIG={shlex.quote(str(sandbox.kubeconfig))}")
                screen.say(f"  export DASK_SCHEDULER_ADDRESS={demo.address}")
                programs = f"{Path(sys.executable).parent}:{tools.tool('kubectl').parent}"
                screen.say(f'  export PATH={shlex.quote(programs)}:"$PATH"')
                screen.say("  kubectl get hpa,pods")
                screen.say("  dask-hpa explain cpu")
                screen.say(f"Logs are in {sandbox.folder}.")
                while True:
                    time.sleep(1)
                    sandbox.check()
    return not account.faults
