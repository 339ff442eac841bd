"""`dask-hpa attach`: put a Deployment of workers under an HPA."""

from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any, BinaryIO

import click

from dask_hpa import names
from dask_hpa.attach.component import plan_component, write_component
from dask_hpa.attach.live import plan_attach
from dask_hpa.attach.manifests import read_manifests
from dask_hpa.attach.namespace import NamespaceObjects
from dask_hpa.attach.operator.attach import plan_move
from dask_hpa.attach.operator.files import holds_only_groups, plan_group_component
from dask_hpa.attach.options import Options
from dask_hpa.cli.plans import apply_options, run_plan, show_notes
from dask_hpa.cli.reporting import show_json
from dask_hpa.cli.scope import F, cluster_options, namespace_option, output_option, with_cluster
from dask_hpa.cli.targets import deployment_name, worker_group_name
from dask_hpa.kube.client import Kube
from dask_hpa.text import printable
from dask_hpa.workload import InvalidSetting, read_settings
from dask_hpa.workload.fields import Json


def _flags(command: F) -> F:
    """Those that the fields of `Options` declare."""
    for field in reversed(fields(Options)):
        if spelling := field.metadata.get("flag"):
            command = click.option(spelling, field.name, default=None, **field.metadata["details"])(command)
    return command


def _setting(key: str, metavar: str | None, meaning: str) -> Callable[[F], F]:
    """The flag that sets an annotation, and is named after it. With no `metavar` it is a switch."""
    word = key.partition("/")[2]

    def note(context: click.Context, parameter: click.Parameter, given: str | bool | None) -> None:
        if given is None:
            return
        text = {True: "true", False: "off"}[given] if isinstance(given, bool) else given.strip()
        value = None if text.lower() == "off" else text
        try:
            read_settings({} if value is None else {key: value})
        except InvalidSetting as error:
            raise click.BadParameter(f'"{printable(text, 60)}" won\'t do; {error.cure}, or "off"') from None
        context.params.setdefault("settings", {})[key] = value

    return click.option(
        f"--{word}" if metavar else f"--{word}/--no-{word}",
        metavar=metavar and f"{metavar}|off",
        default=None,
        callback=note,
        expose_value=False,
        help=meaning,
    )


@click.command("attach")
@click.argument("target", required=False, metavar="deployment/NAME|daskworkergroup/NAME")
@namespace_option
@_flags
@_setting(names.TARGET_DURATION, "SECONDS", "The time in which to clear the waiting tasks.")
@_setting(names.PRIORITY, "N", "Higher is used first. Any value lets other groups' work spill here.")
@_setting(names.PRICE, "AMOUNT", "What one pod costs for an hour.")
@_setting(names.SCHEDULE, "YAML", "Pods by the clock: one period or a list, with start, end, timezone, pods.")
@_setting(names.PROTECT_BUSY, None, "Keep node autoscalers off busy pods.")
@_setting(names.OBSERVE, None, "Have the adapter only report what it would do.")
@apply_options
@click.option(
    "-f", "--filename", "files", type=click.File("rb"), multiple=True, help="Read manifests, not a cluster."
)
@click.option(
    "--output-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="With -f: the folder for the Kustomize component.",
)
@output_option
@cluster_options
def command(
    target: str | None,
    namespace: str | None,
    apply: bool,
    files: tuple[BinaryIO, ...],
    output_dir: Path | None,
    output: str | None,
    kubeconfig: str | None,
    context: str | None,
    **choices: Any,
) -> None:
    """Autoscale a Deployment of Dask workers, or a group of the Dask operator.

    It adds the probe, the drain and an HPA. Run it again to change a limit; flags that you leave out keep
    their values.
    """
    name, options = deployment_name(target) if target else None, Options(**choices)
    group = worker_group_name(target or "")
    if files or output_dir:
        if not (files and output_dir) or apply:
            raise click.UsageError("-f and --output-dir go together, and without --apply")
        _write(_read(files, namespace), output_dir, name, group, options, output)
        return
    if name is None:
        raise click.UsageError("name the workers as deployment/NAME, or pass their manifests with -f")

    async def attach(kube: Kube) -> None:
        plan = await (plan_move if group else plan_attach)(
            kube, namespace or kube.namespace, group or name, options
        )
        await run_plan(kube, plan, apply, options.force, output)

    with_cluster(kubeconfig, context, attach)


def _read(files: tuple[BinaryIO, ...], namespace: str | None) -> NamespaceObjects:
    sources = {
        file: str(getattr(file, "name", "<stdin>")).replace("<stdin>", "standard input") for file in files
    }
    listed = [thing for file, source in sources.items() for thing in read_manifests(file.read(), source)]
    objects = NamespaceObjects(None, listed, ", ".join(sources.values()))
    return objects.within(namespace) if namespace else objects


def _write(
    files: NamespaceObjects,
    folder: Path,
    name: str | None,
    group: str | None,
    options: Options,
    output: str | None,
) -> None:
    patches: dict[str, list[Json]] = {}
    if group or (name is None and holds_only_groups(files)):
        name, plan, patches = plan_group_component(files, group, options, folder)
    else:
        name, plan = plan_component(files, name, options, folder)
    written = [str(file) for file in write_component(folder, name, plan, patches)]
    if output:
        show_json({"files": written, "notes": plan.notes})
        return
    for file in written:
        click.echo(f"wrote {printable(file)}")
    show_notes(plan)
    click.echo(f"List {printable(str(folder))} under `components:` in your kustomization.yaml.")
