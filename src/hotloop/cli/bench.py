"""`hotloop bench`, `hotloop compare` and `hotloop repro`."""

import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from hotloop import api
from hotloop.bench.options import Options
from hotloop.bench.record import FINE
from hotloop.support.errors import HotloopError


def bench(
    models: Annotated[
        list[str],
        typer.Argument(
            metavar="MODEL...", help="FILE.py:FUNCTION, FILE.mlir, hub:NAME, mlp, cnn or transformer_block."
        ),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="For results.csv and a folder per row.")
    ],
    backends: Annotated[
        str | None, typer.Option(metavar="A,B", help="[default: the model's framework, iree-cpu and dace]")
    ] = None,
    threads: Annotated[
        str | None, typer.Option(metavar="N[,N]", help="For every backend.  [default: one for each CPU]")
    ] = None,
    cpus: Annotated[str | None, typer.Option(metavar="0-3,8", help="The CPUs to choose from.")] = None,
    numa_node: Annotated[
        int | None, typer.Option(metavar="N", help="Use this node's CPUs and memory.")
    ] = None,
    inputs: Annotated[
        Path | None, typer.Option(metavar="FILE.npz", help="arg0, arg1, ... for an .mlir file.")
    ] = None,
    seconds: Annotated[float, typer.Option(metavar="S", help="Timing for each row.")] = Options.seconds,
    budget: Annotated[float, typer.Option(metavar="S", help="Search time for dace.")] = Options.budget,
    timeout: Annotated[float, typer.Option(metavar="S", help="For any one step.")] = Options.timeout,
    tolerance: Annotated[
        float | None, typer.Option(metavar="SHARE", help="For floats.  [default: 1e-4 for float32]")
    ] = None,
    search_flags: Annotated[bool, typer.Option(help="Try each backend's other settings too.")] = True,
    iree_flag: Annotated[
        list[str] | None, typer.Option(metavar="FLAG", help="Add this to every call of iree-compile.")
    ] = None,
    tuning_spec: Annotated[Path | None, typer.Option(metavar="FILE", help="A tuning spec for IREE.")] = None,
    keep_steps: Annotated[
        bool, typer.Option("--keep-steps", help="Keep each lowering step as a file.")
    ] = False,
    profile: Annotated[bool, typer.Option("--profile", help="Add a profile to each record.")] = False,
) -> None:
    """Run models on several backends, check them and compare their speed."""
    from hotloop.bench.table import TABLE, as_text

    try:
        counts = None if threads is None else [int(word) for word in threads.split(",")]
    except ValueError:
        raise HotloopError(f"--threads {threads}: not a number. Write it as in --threads 1,2.") from None
    names = [name.strip() for name in (backends or "").split(",") if name.strip()]
    if backends is not None and not names:
        raise HotloopError("--backends names none. Write it as in --backends eager,iree-cpu.")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))  # So that scratch files go.
    lines = api.benchmark(
        models,
        output,
        backends=names,
        threads=counts,
        cpus=cpus,
        numa_node=numa_node,
        inputs=inputs,
        seconds=seconds,
        budget=budget,
        timeout=timeout,
        tolerance=tolerance,
        search_flags=search_flags,
        iree_flags=iree_flag or (),
        tuning_spec=tuning_spec,
        keep_steps=keep_steps,
        profile=profile,
    )
    print(f"{as_text(lines, output)}\nWrote {output / TABLE} and a folder for each row.")
    if failed := [line for line in lines if line["status"] not in FINE]:
        first = failed[0]
        raise HotloopError(
            f"{len(failed)} of {len(lines)} rows failed. The first is {first['backend']}: "
            f"{first['note'].rstrip('.')}. Its log is {output / first['log']}."
        )


def compare(
    old: Annotated[
        Path, typer.Argument(metavar="OLD", help="A folder of `hotloop bench`, or its results.csv.")
    ],
    new: Annotated[Path, typer.Argument(metavar="NEW")],
    threshold: Annotated[float, typer.Option(metavar="SHARE", help="The least change that counts.")] = 0.05,
) -> None:
    """List what changed between two benchmark runs, and fail on a regression."""
    from hotloop.bench.changes import compare_runs

    changes, shared = compare_runs(old, new, threshold)
    regressions = sum(change.regression for change in changes)
    print(*changes, f"Rows in both: {shared}. Changes: {len(changes)}. Regressions: {regressions}.", sep="\n")
    raise typer.Exit(bool(regressions))


def repro(row: Annotated[Path, typer.Argument(metavar="ROW", help="A row's folder.")]) -> None:
    """Compile, run and check one row of a benchmark again, as its repro.sh does."""
    from hotloop.bench.repro import repeat

    print(repeat(row))
