"""The arguments and the outputs that the trace commands share."""

import atexit
import gc
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hotloop.support.errors import HotloopError
from hotloop.support.files import write_json, writing
from hotloop.support.progress import warn

if TYPE_CHECKING:
    from hotloop.trace.et.graph import Trace

Run = Annotated[Path, typer.Argument(metavar="ET", help="An .et file, a folder of ranks, or their prefix.")]
AnyRun = Annotated[
    Path, typer.Argument(metavar="TRACE", help="A profiler's JSON file, an .et file, or a folder of either.")
]
Steps = Annotated[
    list[int] | None, typer.Option("--step", metavar="N", help="Only this step; may be repeated.")
]
Shown = Annotated[
    list[int] | None, typer.Option("--rank", metavar="N", help="Only this rank; may be repeated.")
]
Folder = Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="For the new files.")]
Json = Annotated[Path | None, typer.Option("--json", metavar="FILE", help="Also write all figures there.")]
Top = Annotated[int, typer.Option(min=1, metavar="N", help="Rows of each table.")]
Threads = Annotated[
    int | None,
    typer.Option(min=1, max=4096, metavar="N", help="Of each rank.  [default: its share of the CPUs]"),
]
Timeout = Annotated[
    float, typer.Option(min=0.001, max=1e6, metavar="SECONDS", help="Give up after this long.")
]
Host = Annotated[Path | None, typer.Option(metavar="FILE", help="The ExecutionTraceObserver's JSON.")]
Device = Annotated[Path | None, typer.Option(metavar="FILE", help="The profiler's Kineto JSON.")]


def read(path: Path) -> "list[Trace]":
    """ETs alone, for commands that check or rewrite them."""
    from hotloop.trace.convert.rank import uncollected
    from hotloop.trace.et.folder import read_traces

    with uncollected():
        return read_traces(path)


def read_checked(path: Path, steps: list[int] | None = None) -> "list[Trace]":
    """Any run, for commands that give figures, which a fault in the graph would make wrong."""
    from hotloop.trace.load import doubts, load_run, only_steps

    # The command keeps what it makes until it ends, so looking for garbage would only take time.
    gc.disable()
    atexit.register(gc.freeze)
    traces = load_run(path)
    note(doubts(path, traces))
    return only_steps(traces, steps or ())


def spare(output: Path | None, inputs: Iterable[Path | str | None]) -> None:
    """Refuses an output that is, or is the folder of, one of the inputs, or that cannot be written."""
    if output:
        nearest = next(each for each in output.absolute().parents if each.exists()) if output.name else output
        with writing(output), tempfile.TemporaryDirectory(dir=output if output.is_dir() else nearest):
            pass
    for each in (Path(each).resolve() for each in inputs if each and output):
        if output and output.resolve() in (each, each.parent):
            raise HotloopError(
                f"{output}: is or holds an input, which could be overwritten. Name another output."
            )


def spare_run(output: Path | None, traces: "list[Trace]") -> None:
    spare(output, (file for trace in traces for file in (trace.origin, *trace.files)))


def note(notes: Iterable[str]) -> None:
    from hotloop.trace.analyse.views import printable

    for each in dict.fromkeys(notes):
        warn(printable(each))


def save(figures: dict[str, Any], path: Path | None) -> None:
    if path:
        with writing(path):
            write_json(path, figures)
