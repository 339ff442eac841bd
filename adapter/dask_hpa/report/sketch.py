"""A group's recent history as an SVG chart, for a notebook, which may run no script."""

import html
from collections.abc import Iterator, Sequence

from dask_hpa import text
from dask_hpa.model.status import Step
from dask_hpa.report.history import entries

WIDTH, HEIGHT, MARGIN = 720, 110, 40
WORKING, STARTING, WANTED = "#3e8ed0", "#f0a93b", "currentColor"


def sketch(steps: Sequence[Step], start: float, now: float) -> str:
    """Pointing at a step gives its numbers, and the last thing that had happened."""
    start = min(max(start, steps[0].at), now - 1)
    most = max(max(step.size, step.joined) for step in steps)
    wanted = max(step.wanted or 0 for step in steps)
    top = max(1, most, min(wanted, 2 * most or wanted))  # A huge backlog would flatten the rest.
    parts = [
        *_columns(steps, start, now, top),
        _label(-6, 10, "end", f"{top:,}"),
        _label(-6, HEIGHT, "end", "0"),
        _label(0, HEIGHT + 16, "start", f"{text.duration(now - start)} ago"),
        _label(WIDTH, HEIGHT + 16, "end", "now"),
        f'<text x="{WIDTH / 2}" y="{HEIGHT + 16}" text-anchor="middle" fill="currentColor">'
        f'<tspan fill="{WANTED}">━</tspan> wanted <tspan fill="{STARTING}">■</tspan> starting '
        f'<tspan fill="{WORKING}">■</tspan> working</text>',
        f'<path d="M0 {HEIGHT}H{WIDTH}" stroke="#888"/>',
    ]
    box = f"{-MARGIN} -4 {WIDTH + MARGIN} {HEIGHT + 26}"
    return (
        f'<svg viewBox="{box}" style="width:100%;max-width:{WIDTH}px" font-size="12">{"".join(parts)}</svg>'
    )


def _columns(steps: Sequence[Step], start: float, now: float, top: int) -> Iterator[str]:
    told, news = entries(steps, now), ""
    ends = [*(step.at for step in steps[1:]), now]
    for step, end in zip(steps, ends, strict=True):
        while told and told[0].at <= step.at:
            news = told.pop(0).sentence
        left, right = (round(WIDTH * max(0.0, at - start) / (now - start), 1) for at in (step.at, end))
        size, joined, wanted = (
            round(HEIGHT * max(0.0, 1 - n / top), 1) for n in (step.size, step.joined, step.wanted or 0)
        )
        want = "?" if step.wanted is None else step.wanted
        tip = f"Wanted {want}, requested {step.size}, joined {step.joined}. {news}"
        yield f'<g shape-rendering="crispEdges"><title>{html.escape(text.printable(tip, 500))}</title>'
        for height, colour in (0, "transparent"), (size, STARTING), (joined, WORKING):
            yield f'<path d="M{left} {height}H{right}V{HEIGHT}H{left}" fill="{colour}"/>'
        if step.wanted is not None:
            yield f'<path d="M{left} {wanted}H{right}" stroke="{WANTED}" stroke-width="2"/>'
        yield "</g>"


def _label(x: float, y: float, anchor: str, words: str) -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="currentColor">{words}</text>'
