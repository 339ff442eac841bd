"""What a user may ask of `attach`. A field declares its own flag, and the module that acts on it reads it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import click

from dask_hpa import names
from dask_hpa.attach.pace import Prefer
from dask_hpa.attach.record import Wanted
from dask_hpa.attach.views import Via
from dask_hpa.attach.wording import COMMAND_LINE, Wording
from dask_hpa.text import printable
from dask_hpa.workload import values

DEFAULT_ADAPTER = "dask-hpa/dask-hpa"
DEFAULT_TOKEN_SECRET = "dask-hpa-token"
MOST_PODS, LONGEST_WINDOW = 100_000, 3600

_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"


def _flag(usage: str, meaning: str, read: object = None) -> Any:
    """`usage` is as the help shows it. `read` is a type of click's, or a function of the text."""
    spelling, _, metavar = usage.partition(" ")
    details = {"metavar": metavar or None, "type": read, "is_flag": read is None, "help": meaning}
    return field(default=None, metadata={"flag": spelling, "details": details})


def seconds_within(least: int, most: int, cure: str = "") -> Callable[[str], int]:
    def read(text: str) -> int:
        try:
            seconds = round(values.seconds(text.strip()))
        except ValueError as error:
            raise click.BadParameter(str(error)) from None
        if not least <= seconds <= most:
            raise click.BadParameter(cure or f"it must be from {least} to {most} seconds")
        return seconds

    return read


def _named(pattern: str, cure: str) -> Callable[[str], str]:
    def read(text: str) -> str:
        if not (found := re.fullmatch(pattern, text)):
            raise click.BadParameter(f'"{printable(text)}" won\'t do; give {cure}')
        return found["name"]

    return read


@dataclass(frozen=True)
class Options:
    """None keeps what the group has now, or takes the default."""

    scheduler: str | None = _flag(
        "--scheduler SERVICE",
        "The scheduler's Service; by default the one that the workers dial.",
        _named(f"(service/|svc/)?(?P<name>{_LABEL})", "the name of a Service in the group's namespace"),
    )
    minimum: int | None = _flag("--min", "Fewest pods; 1 at first.", click.IntRange(0, MOST_PODS))
    maximum: int | None = _flag("--max", "Most pods; needed at first.", click.IntRange(1, MOST_PODS))
    prefer: Prefer | None = _flag(  # noqa: RUF009
        "--prefer",
        "Whether to save pods or time; balance at first, unless you give a window.",
        click.Choice(["cost", "balance", "speed", "off"], case_sensitive=False),
    )
    window: int | None = _flag(
        "--scale-down-window SECONDS",
        "How long demand must stay low before pods go; at first 10 with a preference, and 300 without.",
        seconds_within(0, LONGEST_WINDOW),
    )
    probe: bool | None = _flag(
        "--probe/--no-probe",
        "Add the probe, which restarts the scheduler once; by default only if nobody is using it.",
    )
    via: Via | None = _flag(  # noqa: RUF009
        "--via",
        "How the metric reaches the HPA; by default through the API that dask-hpa owns.",
        click.Choice(["custom", "external", "keda"]),
    )
    grace: int | None = _flag(
        "--grace SECONDS", "Time to drain a pod; 600 at first.", seconds_within(1, 7 * 86400)
    )
    python: str | None = _flag(
        "--python PATH|auto",
        "The drain's interpreter; at first auto, which needs `sh`. A change restarts the pods.",
        _named(r"(?P<name>[\w@%+=:,./-]{1,500})", 'the path of an interpreter in the image, or "auto"'),
    )
    adapter: str | None = _flag(
        "--adapter NAMESPACE/NAME",
        f"For KEDA: the adapter's Service; {DEFAULT_ADAPTER} at first.",
        _named(f"(?P<name>{_LABEL}/{_LABEL})", "NAMESPACE/NAME"),
    )
    token_secret: str | None = _flag(
        "--token-secret NAME",
        f"For KEDA: the Secret with the token; {DEFAULT_TOKEN_SECRET} at first.",
        _named(rf"(?P<name>{_LABEL}(\.{_LABEL})*)", "the name of a Secret"),
    )
    in_place: bool | None = _flag("--in-place", "Change objects even if Flux, Argo CD or Helm manages them.")
    zero_tolerance: bool | None = _flag(
        "--zero-tolerance", "With -f: the cluster is Kubernetes 1.35 or later."
    )
    settings: Wanted = field(default_factory=dict)
    force: bool = False
    leave_scheduler: bool = False  # The caller sees to the probe.
    native_sidecars: bool = True  # The cluster has them.
    wording: Wording = COMMAND_LINE

    @property
    def annotations(self) -> Wanted:
        """All that were asked for, the preference among them."""
        preference = {names.PREFER: None if self.prefer == "off" else self.prefer}
        return {**self.settings, **(preference if self.prefer else {})}

    @property
    def only_tunes(self) -> bool:
        """It changes a limit or a setting, and nothing in the pods' template, so no pod may restart."""
        tunes = bool(self.annotations) or (self.minimum, self.maximum, self.window) != (None, None, None)
        return tunes and self.grace is None and self.python is None
