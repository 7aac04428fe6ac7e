"""`hotloop accelerate`."""

from pathlib import Path
from typing import Annotated

import typer

from hotloop import api
from hotloop.accelerate.options import Options
from hotloop.support.errors import HotloopError


def accelerate(
    model: Annotated[
        str,
        typer.Argument(metavar="MODEL", help="FILE.py:FUNCTION, hub:NAME, a bundled model, or only its ET."),
    ],
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="DIR", help="For the report, the kernels and the traces."),
    ] = Path("accelerated"),
    inference: Annotated[bool, typer.Option("--inference", help="Forward passes only.")] = False,
    budget: Annotated[
        float, typer.Option(metavar="SECONDS", help="For the rebuilt step, and again for the compiled model.")
    ] = Options.budget,
    threads: Annotated[
        int | None, typer.Option(metavar="N", help="[default: the trace's, or one for each CPU]")
    ] = None,
    inductor: Annotated[bool, typer.Option(help="Time PyTorch's own compiler beside it.")] = Options.inductor,
    seconds: Annotated[float, typer.Option(metavar="S", help="Timing for each backend.")] = Options.seconds,
) -> None:
    """Find a PyTorch model's hot spots, tune them, project the step's time and measure it."""
    from hotloop.cli.trace.common import note
    from hotloop.cli.trace.tables import figure, table

    result = api.accelerate_model(
        model, output, budget=budget, threads=threads, inference=inference, inductor=inductor, seconds=seconds
    )
    note(result["notes"])
    shown = ("operators", "shape", "calls", "recorded_ms", "status", "speedup", "saving_ms")
    print(
        table("Hot spots, per step", [{name: spot[name] for name in shown} for spot in result["spots"]], 15)
    )
    traced, saving = figure(result["traced_ms"]), figure(result["traced_ms"] - result["projected_ms"])
    print(f"Projected saving: {saving} ms in a step that took {traced} ms under the profiler.")
    shown_steps = ("backend", "status", "step_ms", "speedup", "speedup_low", "speedup_high", "first_call_s")
    print(table("Measured", [{name: row.get(name) for name in shown_steps} for row in result["measured"]]))
    print(f"Wrote {output / 'report.html'}, result.json, kernels/ and projected/.")
    for row in result["measured"]:
        if row["status"] != "ok" and row["backend"] == "hotloop":
            raise HotloopError(f"{model}: the compiled model is not usable: {row['reason'].rstrip('.')}.")
        note([f"{row['backend']} was not timed: {row['reason']}"] * (row["status"] != "ok"))
