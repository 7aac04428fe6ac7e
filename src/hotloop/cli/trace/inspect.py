"""The commands that read traces."""

from pathlib import Path
from typing import Annotated

import typer

from hotloop.cli.trace.common import Json, Run, Top, note, read, read_checked, save, spare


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


def analyze(trace: Run, top: Top = 10, json: Json = None) -> None:
    """Time by operator and shape, the critical path, communication, overlap and stragglers."""
    from hotloop.cli.trace.tables import as_recorded, figure, table
    from hotloop.trace.analyse.summary import analyse

    traces = read_checked(trace)
    spare(json, (each.origin for each in traces))
    save(summary := analyse(traces), json)
    note(summary["notes"])
    print(
        f"Ranks: {summary['ranks']} of {summary['world_size']}. Steps: {summary['steps']}. "
        f"A step's critical path takes {figure(summary['critical_path_ms'])} ms{as_recorded(summary)}."
    )
    titles = {
        "operators": "Operators, per step and rank",
        "shapes": "Operators by input shapes",
        "critical_path": "On the critical path",
        "communication": "Communication, per step and rank",
        "by_rank": "Overlap and stragglers",
    }
    print(
        "".join(table(title, summary[key], 64 if key == "by_rank" else top) for key, title in titles.items()),
        end="",
    )


def hotspots(trace: Run, top: Top = 15, json: Json = None) -> None:
    """Rank operators and fusable chains by the time that a kernel could save."""
    traces = read_checked(trace)
    spare(json, (each.origin for each in traces))

    from hotloop.accelerate.hotspots import hot_spots
    from hotloop.cli.trace.tables import table

    rows = [spot.row() for spot in hot_spots(traces)]
    save({"version": 1, "spots": rows}, json)
    print(table("Hot spots, per step and rank", rows, top), end="")


def diff(
    old: Annotated[Path, typer.Argument(metavar="OLD", help="An .et file or a folder of ranks.")],
    new: Annotated[Path, typer.Argument(metavar="NEW", help="Likewise.")],
    top: Top = 20,
    json: Json = None,
) -> None:
    """What differs between two traces, by operator, shapes and collective."""
    from hotloop.cli.trace.tables import table
    from hotloop.trace.analyse.summary import difference

    before, after = read_checked(old), read_checked(new)
    note(text for each in (*before, *after) for text in each.notes)
    spare(json, (each.origin for each in (*before, *after)))
    save(result := difference(before, after), json)
    totals = table("Per step", [{"trace": side, **result[side]} for side in ("old", "new")])
    print(
        totals + (table("Changes per step and rank", result["changes"], top) or "\nNo operator differs.\n"),
        end="",
    )


def view(
    trace: Run,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help=".json (Perfetto), .dot or .graphml.")
    ],
    format: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="perfetto, dot, graphml or json.  [default: by the suffix]"),
    ] = None,
) -> None:
    """Export for Perfetto, Graphviz or a graph editor, or as plain JSON."""
    from hotloop.trace.analyse.views import format_of, write_view

    name, traces = format_of(output, format), read(trace)
    spare(output, (each.origin for each in traces))
    write_view(traces, output, name)
    print(f"Wrote {output} as {name}.")
