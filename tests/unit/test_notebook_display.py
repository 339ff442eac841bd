"""How a notebook shows a cluster's groups."""

from xml.etree import ElementTree

import pytest
from msgspec.structs import replace

from dask_hpa.model.reading import TaskKind
from dask_hpa.report.display import Scaling
from tests.unit.decisions import (
    NO_NODE,
    STATES,
    lines_of,
    said,
)
from tests.unit.test_learnt import Process
from tests.unit.world import (
    group,
    reading,
    workers,
)


@pytest.mark.parametrize("sentence", STATES)
def test_a_notebook_shows_the_same_answer_as_text_and_as_html(sentence):
    _, (decision, now) = STATES[sentence]
    brief, full = (Scaling("dask", (decision,), now, detailed=detailed) for detailed in (False, True))
    assert f"cpu has {sentence}." in repr(brief).splitlines()
    assert repr(full).splitlines()[2:] == lines_of(decision, now)
    page = ElementTree.fromstring(brief._repr_html_())
    assert [cell.text for cell in page.find("table")[1]][::6] == ["cpu", f"cpu has {sentence}."]


def test_a_tenants_text_is_no_markup_in_a_notebook():
    hostile = '<script>alert(1)</script><img src="x">'
    cpu = group(pods=[replace(NO_NODE, name=hostile, unschedulable=hostile)], resources={hostile: 1})
    decision, now = said(cpu, crew=[], kinds=[TaskKind({hostile: 1}, unstarted=1)])
    page = ElementTree.fromstring(Scaling(hostile, (decision,), now, (hostile,))._repr_html_())
    assert not {"script", "img"} & {element.tag for element in page.iter()}
    assert "".join(page.itertext()).count(hostile) >= 5


def test_a_notebook_charts_the_history_with_the_cause_of_each_step_and_gives_the_cost():
    process, asleep, awake = (
        Process(),
        group(low=0, price=36),
        group(pods=4, low=0, price=36, scaled_by="<b>"),
    )
    process.see(asleep, reading())
    process.see(awake, reading(), after=25)
    process.see(awake, reading([TaskKind()], workers(awake, tasks=1)), after=25)
    status = process.see(awake, reading([TaskKind()], workers(awake, tasks=1)), after=25).status
    page = ElementTree.fromstring(Scaling("dask", (status,), process.now)._repr_html_())
    _, starting, working = page.find("svg").findall("g")
    assert working.findtext("title") == (
        "Wanted 4, requested 4, joined 4. "
        "The size went from 0 to 4 because something other than dask-hpa set it (<b>)."
    )
    assert [path.get("d") for path in starting.findall("path")[1:3]] == [
        "M240.0 0.0H480.0V110H240.0",
        "M240.0 110.0H480.0V110H240.0",
    ]
    assert "it used 0.06 pod-hours, which cost 2.00: 0.03 busy, 0.03 starting." in "".join(page.itertext())
