"""The report: one HTML page that needs no network and no script."""

from importlib.metadata import version

from hotloop.pages.templating import template
from hotloop.trace.analyse.cells import cell, figure, heading
from hotloop.trace.analyse.run import rows_of
from hotloop.trace.analyse.summary import TITLES, Analysis
from hotloop.trace.analyse.views import printable
from hotloop.trace.report import plots

_ROWS = 15


def render(analysis: Analysis, name: str) -> str:
    run, head, tables = analysis.run, analysis.head, analysis.tables
    step, has_roof = _typical_step(analysis), (tables["roofline"]["gflop_s"] > 0).any()
    drawn = {
        "timeline": plots.timeline(run, step) if run.schedule.micros else None,
        "by_step": plots.steps(run) if len(run.step_numbers) > 1 and run.schedule.micros else None,
        "roofline": plots.roofline(tables["roofline"], head["roof_gflop_s"], head["roof_gb_s"])
        if has_roof and head["roof_gflop_s"]
        else None,
        "launches": plots.queues(run) if len(tables["launches"]) else None,
        "memory": plots.memory(analysis.memory_timeline) if len(tables["memory"]) else None,
    }
    return template("hotloop.trace.report", "trace.html.j2").render(
        name=name,
        head=head,
        step=step,
        titles=TITLES,
        tables={key: (rows_of(table.head(_ROWS)), len(table)) for key, table in tables.items() if len(table)},
        plots=drawn,
        cell=cell,
        heading=heading,
        figure=figure,
        printable=printable,
        version=version("hotloop"),
    )


def _typical_step(analysis: Analysis) -> int | None:
    """The one with the median critical path."""
    run = analysis.run
    steps = (
        run.all_nodes.groupby("step")["critical"].sum().reindex(run.step_numbers).sort_values(kind="stable")
    )
    return int(steps.index[(len(steps) - 1) // 2]) if len(steps) else None
