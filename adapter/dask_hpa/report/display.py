"""A cluster's groups as an object that shows itself, as text at a prompt and as HTML in a notebook."""

import html
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dask_hpa.model.status import Status
from dask_hpa.report.answer import answer
from dask_hpa.report.evidence import evidence, reason_in_words
from dask_hpa.report.layout import Table, section_lines, wrap
from dask_hpa.report.sketch import sketch
from dask_hpa.text import printable

# Inline, since a notebook strips style sheets from untrusted output. Colours suit light and dark themes.
_CELL = "padding:3px 10px;vertical-align:top;background:none;text-align:"
_RULE = "border-bottom:1px solid #8886;"
_ALARM = "color:#e5484d;"
HISTORY_SHOWN = 3600
_HEADER = ["Group", "Limits", "Needed", "Requested", "Joined", "Busy", "Why"]


@dataclass(frozen=True, repr=False)
class Scaling:
    """A cluster's groups at one moment. `dask_hpa.explain(cluster)` gives a later one."""

    cluster: str
    groups: tuple[Status, ...]
    now: float = 0.0  # On the adapter's clock.
    notes: tuple[str, ...] = ()
    detailed: bool = False

    def __repr__(self) -> str:
        lines = wrap(self._heading)
        for group in self.groups:
            lines += ["", answer(group, self.now).sentence]
            if self.detailed:
                lines += section_lines(evidence(group, self.now))
                continue
            limits = [f"Its limits are {_limits(group)} pods."] if group.hpa else []
            lines += [line for part in (*limits, *_faults(group)) for line in wrap(part)]
        for note in self.notes:
            lines += ["", *wrap(f"Note: {note}")]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        parts = [f"<p><b>{_text(self._heading)}</b></p>"]
        if self.groups:
            parts.append(_table(Table(_HEADER, [self._row(group) for group in self.groups], "<>>>>><")))
        for group in self.groups:
            parts += [
                f'<p style="{_ALARM}">{_text(f"{group.name}: {fault}")}</p>' for fault in _faults(group)
            ]
        parts += [f"<p>Note: {_text(note)}</p>" for note in self.notes]
        opened = ' open=""' * self.detailed
        for group in self.groups:
            if group.history:
                parts.append(f"<p><b>Pods of {_text(group.name)}</b></p>")
                parts.append(sketch(group.history, self.now - HISTORY_SHOWN, self.now))
            parts.append(
                f'<details{opened} style="margin:6px 0"><summary style="display:list-item">'
                f"Details of {_text(group.name)}</summary>"
                f"<table style='color:inherit'>{''.join(self._details(group))}</table></details>"
            )
        # The classes keep MathJax from reading a tenant's dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore" style="max-width:64em">{"".join(parts)}</div>'

    @property
    def _heading(self) -> str:
        return (
            f"dask-hpa scales these groups of cluster {self.cluster}."
            if self.groups
            else f"Cluster {self.cluster}"
        )

    def _row(self, group: Status) -> list[str]:
        counts, judged = group.counts, group.is_judged(self.now)
        wanted = group.wanted if group.is_current(self.now) else "?"
        figures = wanted, counts.requested, *((counts.joined, counts.busy) if judged else "??")
        return [group.name, _limits(group), *map(str, figures), answer(group, self.now).sentence]

    def _details(self, group: Status) -> Iterator[str]:
        for block in evidence(group, self.now):
            for title, parts, alarming in block:
                body = "".join(_table(p) if isinstance(p, Table) else f"<div>{_text(p)}</div>" for p in parts)
                yield (
                    f'<tr><th style="{_ALARM * alarming}{_CELL}left">{title}</th>'
                    f'<td style="{_CELL}left">{body}</td></tr>'
                )


def _limits(group: Status) -> str:
    return f"{group.minimum} to {group.maximum}" if group.hpa else "none"


def _faults(group: Status) -> list[str]:
    return [reason_in_words(reason) for reason in group.reasons if reason.is_fault]


def _table(table: Table) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        tagged = []
        for cell, side in zip(cells, table.align, strict=True):
            style = (
                "white-space:nowrap;" * (len(cell) < 40)
                + _RULE
                + _CELL
                + ("left" if side == "<" else "right")
            )
            tagged.append(f'<{tag} style="{style}">{_text(cell)}</{tag}>')
        return f"<tr>{''.join(tagged)}</tr>"

    body = "".join(row(cells, "td") for cells in table.rows)
    look = "color:inherit;border-collapse:collapse;margin:4px 0"
    return f'<table style="{look}">{row(table.header, "th")}{body}</table>'


def _text(words: str) -> str:
    return html.escape(printable(words, 2000))
