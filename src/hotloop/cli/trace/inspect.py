"""The commands that read traces."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hotloop.cli.trace.common import (
    AnyRun,
    Json,
    Run,
    Shown,
    Steps,
    Top,
    note,
    read,
    read_checked,
    save,
    spare_run,
)
from hotloop.support.errors import HotloopError
from hotloop.support.files import staged, write_text, writing

if TYPE_CHECKING:
    from hotloop.trace.analyse.summary import Analysis

_BEST = "[default: the best in the trace]"
Gflops = Annotated[float | None, typer.Option(metavar="RATE", help=f"The roofline's peak GFLOP/s.  {_BEST}")]
Bandwidth = Annotated[float | None, typer.Option(metavar="GB/S", help=f"Its memory bandwidth.  {_BEST}")]


def validate(
    trace: Run, strict: Annotated[bool, typer.Option("--strict", help="Let warnings fail too.")] = False
) -> None:
    """Look for cycles, dangling ids, unmatched transfers and whatever else stops ASTRA-sim."""
    from hotloop.trace import validate as checks

    traces = read(trace)
    problems = checks.validate(traces)
    for problem in problems:
        print(problem)
    if any(problem.fatal or strict for problem in problems):
        raise typer.Exit(1)
    nodes = sum(len(each.nodes) for each in traces)
    print(f"{trace}: valid, with {nodes:,} nodes on {len(traces)} rank{'s' * (len(traces) > 1)}.")


def _analysed(
    path: Path,
    steps: list[int] | None,
    ranks: list[int] | None,
    peaks: tuple[float | None, float | None],
    *outputs: Path | None,
) -> "Analysis":
    from hotloop.trace.analyse.rates import Roof
    from hotloop.trace.analyse.summary import analysis_of

    roof, traces = Roof(*peaks), read_checked(path, steps)
    for output in outputs:
        spare_run(output, traces)
    analysis = analysis_of(traces, ranks or (), roof)
    note(analysis.head["notes"])
    return analysis


def analyze(
    trace: AnyRun,
    step: Steps = None,
    rank: Shown = None,
    table: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Print only this table; may be repeated.")
    ] = None,
    top: Top = 10,
    gflops: Gflops = None,
    memory: Bandwidth = None,
    json: Json = None,
    csv: Annotated[Path | None, typer.Option(metavar="DIR", help="Also write each table there.")] = None,
) -> None:
    """What costs the most time, and tables by phase, label, module, step, operator, kernel and rank."""
    from hotloop.cli.trace import tables
    from hotloop.pages.spreadsheets import write_csv
    from hotloop.trace.analyse.run import rows_of
    from hotloop.trace.analyse.summary import TITLES

    if unknown := [name for name in table or () if name not in TITLES]:
        raise HotloopError(f"There is no table `{unknown[0]}`. Choose from: {', '.join(TITLES)}.")
    analysis = _analysed(trace, step, rank, (gflops, memory), json, csv)
    if json:
        save(analysis.document(), json)
    if csv:
        with staged(csv) as scratch:
            for name, rows in {**analysis.tables, "memory_timeline": analysis.memory_timeline}.items():
                write_csv(rows, scratch / f"{name}.csv")
    head = analysis.head
    print(
        f"Ranks: {head['ranks']} of {head['world_size']}. Steps: {head['steps']}. "
        f"A step's critical path takes {tables.figure(head['critical_path_ms'])} "
        f"ms{tables.as_recorded(head)}."
    )
    for name in table or TITLES:
        rows = rows_of(analysis.tables[name])
        shown = max(top, 64) if name in ("by_rank", "device", "pipeline") else top
        text = tables.findings(rows) if name == "findings" else tables.table(TITLES[name], rows, shown)
        print(text or f"\n{TITLES[name]}: the trace has none.\n" * bool(table), end="")


def report(
    trace: AnyRun,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The page.")] = Path(
        "report.html"
    ),
    step: Steps = None,
    rank: Shown = None,
    gflops: Gflops = None,
    memory: Bandwidth = None,
) -> None:
    """Write one self-contained HTML page, with findings, plots and the critical path on a timeline."""
    from hotloop.cli.trace.tables import findings
    from hotloop.trace.analyse.run import rows_of
    from hotloop.trace.report.page import render

    analysis = _analysed(trace, step, rank, (gflops, memory), output)
    with writing(output):
        write_text(output, render(analysis, trace.resolve().name))
    print(f"{findings(rows_of(analysis.tables['findings']))}\nWrote {output}.".lstrip())


def hotspots(trace: AnyRun, top: Top = 15, json: Json = None) -> None:
    """Rank operators and fusable chains by the time that a kernel could save."""
    traces = read_checked(trace)
    spare_run(json, traces)

    from hotloop.accelerate.hotspots import hot_spots
    from hotloop.cli.trace.tables import table

    rows = [spot.row() for spot in hot_spots(traces)]
    save({"version": 1, "spots": rows}, json)
    print(table("Hot spots, per step and rank", rows, top), end="")


def diff(
    old: Annotated[Path, typer.Argument(metavar="OLD", help="A trace, as for `analyze`.")],
    new: Annotated[Path, typer.Argument(metavar="NEW", help="Likewise.")],
    step: Steps = None,
    rank: Shown = None,
    top: Top = 20,
    json: Json = None,
) -> None:
    """What differs between two traces by more than their steps do among themselves."""
    from hotloop.cli.trace.tables import figure, table
    from hotloop.trace.analyse.difference import difference
    from hotloop.trace.load import caveats

    before, after = read_checked(old, step), read_checked(new, step)
    note([*caveats(before), *caveats(after)])
    spare_run(json, [*before, *after])
    save(result := difference(before, after, rank), json)
    whole = result["step"]
    verdict = {
        "noise": f"That is within the noise of {figure(whole['noise_ms'])} ms.",
        "unknown": "Without two steps in each trace, the noise is unknown.",
    }.get(whole["verdict"], f"That is beyond the noise of {figure(whole['noise_ms'])} ms.")
    print(table("Per step", [{"trace": side, **result[side]} for side in ("old", "new")]), end="")
    print(f"\nThe critical path changes by {figure(whole['change_ms'])} ms. {verdict}")
    print(table("Changes per step and rank", result["changes"], top) or "\nNo operator differs.\n", end="")


def view(
    trace: AnyRun,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help=".json (Perfetto), .dot or .graphml.")
    ],
    format: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="perfetto, dot, graphml or json.  [default: by the suffix]"),
    ] = None,
    step: Steps = None,
) -> None:
    """Export for Perfetto, Graphviz or a graph editor, or as plain JSON."""
    from hotloop.trace.analyse.views import format_of, write_view
    from hotloop.trace.load import load_run, only_steps

    name, traces = format_of(output, format), only_steps(load_run(trace), step or ())
    spare_run(output, traces)
    write_view(traces, output, name)
    print(f"Wrote {output} as {name}.")
