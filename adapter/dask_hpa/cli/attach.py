"""`dask-hpa attach`: put a Deployment of workers under an HPA."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import click

from dask_hpa import names
from dask_hpa.attach.component import plan_component, write_component
from dask_hpa.attach.draft import (
    DEFAULT_ADAPTER,
    DEFAULT_TOKEN_SECRET,
    LONGEST_WINDOW,
    MOST_PODS,
    Options,
)
from dask_hpa.attach.live import plan_attach
from dask_hpa.attach.manifests import read_manifests
from dask_hpa.attach.objects import Refusal
from dask_hpa.attach.operator.attach import plan_move
from dask_hpa.attach.operator.files import holds_only_groups, plan_group_component
from dask_hpa.cli.common import F, cluster_options, namespace_option, output_option
from dask_hpa.cli.plans import apply_options, refused, run_plan, show_notes
from dask_hpa.cli.targets import deployment_name, worker_group_name
from dask_hpa.text import printable
from dask_hpa.workload import InvalidSetting, read_settings, values
from dask_hpa.workload.fields import Json

_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_Check = Callable[[click.Context, click.Parameter, str | None], object]


def _seconds(least: int, most: int) -> _Check:
    def check(context: click.Context, parameter: click.Parameter, text: str | None) -> int | None:
        try:
            seconds = None if text is None else round(values.seconds(text))
        except ValueError as error:
            raise click.BadParameter(str(error)) from None
        if seconds is not None and not least <= seconds <= most:
            raise click.BadParameter(f"it must be from {least} to {most} seconds")
        return seconds

    return check


def _named(pattern: str, cure: str) -> _Check:
    def check(context: click.Context, parameter: click.Parameter, text: str | None) -> str | None:
        found = re.fullmatch(pattern, text or "")
        if text is not None and not found:
            raise click.BadParameter(f'"{printable(text)}" won\'t do; give {cure}')
        return found["name"] if found else None

    return check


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
@click.option(
    "--scheduler",
    metavar="SERVICE",
    callback=_named(f"(service/|svc/)?(?P<name>{_LABEL})", "the name of a Service in the group's namespace"),
    help="The scheduler's Service; by default the one that the workers dial.",
)
@click.option("--min", "minimum", type=click.IntRange(0, MOST_PODS), help="Fewest pods; 1 at first.")
@click.option("--max", "maximum", type=click.IntRange(1, MOST_PODS), help="Most pods; needed at first.")
@click.option(
    "--prefer",
    type=click.Choice(["cost", "balance", "speed", "off"], case_sensitive=False),
    help="Whether to save pods or time; balance at first, unless you give a window.",
)
@click.option(
    "--scale-down-window",
    "window",
    metavar="SECONDS",
    callback=_seconds(0, LONGEST_WINDOW),
    help="How long demand must stay low before pods go; at first 10 with a preference, and 300 without.",
)
@_setting(names.TARGET_DURATION, "SECONDS", "The time in which to clear the waiting tasks.")
@_setting(names.PRIORITY, "N", "Higher is used first. Any value lets other groups' work spill here.")
@_setting(names.PRICE, "AMOUNT", "What one pod costs for an hour.")
@_setting(names.SCHEDULE, "YAML", "Pods by the clock: one period or a list, with start, end, timezone, pods.")
@_setting(names.PROTECT_BUSY, None, "Keep node autoscalers off busy pods.")
@_setting(names.OBSERVE, None, "Have the adapter only report what it would do.")
@click.option(
    "--probe/--no-probe",
    default=None,
    help="Add the probe, which restarts the scheduler once; by default only if nobody is using it.",
)
@click.option(
    "--via",
    type=click.Choice(["custom", "external", "keda"]),
    help="How the metric reaches the HPA; by default through the API that dask-hpa owns.",
)
@click.option(
    "--grace", metavar="SECONDS", callback=_seconds(1, 7 * 86400), help="Time to drain a pod; 600 at first."
)
@click.option(
    "--python",
    metavar="PATH|auto",
    callback=_named(r"(?P<name>[\w@%+=:,./-]{1,500})", 'the path of an interpreter in the image, or "auto"'),
    help="The drain's interpreter; at first auto, which needs `sh`. A change restarts the pods.",
)
@click.option(
    "--adapter",
    metavar="NAMESPACE/NAME",
    callback=_named(f"(?P<name>{_LABEL}/{_LABEL})", "NAMESPACE/NAME"),
    help=f"For KEDA: the adapter's Service; {DEFAULT_ADAPTER} at first.",
)
@click.option(
    "--token-secret",
    metavar="NAME",
    callback=_named(rf"(?P<name>{_LABEL}(\.{_LABEL})*)", "the name of a Secret"),
    help=f"For KEDA: the Secret with the token; {DEFAULT_TOKEN_SECRET} at first.",
)
@apply_options
@click.option("--in-place", is_flag=True, help="Change objects even if Flux, Argo CD or Helm manages them.")
@click.option(
    "-f", "--filename", "files", type=click.File("rb"), multiple=True, help="Read manifests, not a cluster."
)
@click.option(
    "--output-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="With -f: the folder for the Kustomize component.",
)
@click.option("--zero-tolerance", is_flag=True, help="With -f: the cluster is Kubernetes 1.35 or later.")
@output_option
@cluster_options
def command(
    target: str | None,
    namespace: str | None,
    apply: bool,
    force: bool,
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
    name, options = deployment_name(target) if target else None, Options(force=force, **choices)
    group = worker_group_name(target or "")
    if files or output_dir:
        if not (files and output_dir) or apply:
            raise click.UsageError("-f and --output-dir go together, and without --apply")
        _write(files, output_dir, namespace, name, group, options, output)
    elif name is None:
        raise click.UsageError("name the workers as deployment/NAME, or pass their manifests with -f")
    else:
        run_plan(
            kubeconfig,
            context,
            lambda kube: (
                plan_move(kube, namespace or kube.namespace, group, options, force=force)
                if group
                else plan_attach(kube, namespace or kube.namespace, name, options)
            ),
            apply=apply,
            force=force,
            output=output,
        )


def _write(
    files: tuple[BinaryIO, ...],
    folder: Path,
    namespace: str | None,
    name: str | None,
    group: str | None,
    options: Options,
    output: str | None,
) -> None:
    sources = [str(getattr(file, "name", "<stdin>")).replace("<stdin>", "standard input") for file in files]
    try:
        objects = [
            thing
            for file, source in zip(files, sources, strict=True)
            for thing in read_manifests(file.read(), source)
        ]
        source, patches = ", ".join(sources), dict[str, list[Json]]()
        if group or (name is None and holds_only_groups(objects, namespace)):
            name, plan, patches = plan_group_component(objects, source, namespace, group, options, folder)
        else:
            name, plan = plan_component(objects, source, namespace, name, options, folder)
        written = [str(file) for file in write_component(folder, name, plan, patches)]
    except Refusal as refusal:
        raise refused(refusal) from None
    if output:
        click.echo(json.dumps({"files": written, "notes": plan.notes}, indent=2))
        return
    for file in written:
        click.echo(f"wrote {printable(file)}")
    show_notes(plan)
    click.echo(f"List {printable(str(folder))} under `components:` in your kustomization.yaml.")
