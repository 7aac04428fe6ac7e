"""`hotloop apply`."""

from pathlib import Path
from typing import Annotated

import typer

from hotloop.cli.arguments import Inputs, ProgramName, Symbols, Threads, parse_symbols
from hotloop.measure.machine import available_cpus
from hotloop.search.options import Options
from hotloop.search.outputs import check_writable, foreign_kernel, write_all, written_files
from hotloop.search.result import timing


def apply(
    program: ProgramName,
    schedule: Annotated[Path, typer.Argument(metavar="SCHEDULE", help="A schedule.json.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="For tuned.sdfg and kernel.c.")
    ],
    symbols: Symbols = None,
    inputs: Inputs = None,
    threads: Threads = None,
) -> None:
    """Replay a schedule on a program, verify the result and time it. Nothing is searched."""
    values = parse_symbols(symbols or [])
    options = Options(threads=available_cpus() if threads is None else threads)
    check_writable(output)

    from hotloop.programs.load import load_program
    from hotloop.schedule.schedule import Schedule
    from hotloop.search.replay import replay

    steps = Schedule.read(schedule)
    text, outcome, notes = replay(load_program(program, values, inputs), steps, schedule, options.threads)
    write_all(output, {"tuned.sdfg": text}, outcome.kernel.files if outcome.kernel else {})
    files = written_files(output, "tuned.sdfg")
    print(f"Applied {len(steps.steps)} steps, verified the result and wrote {files}.")
    print(f"It {timing(outcome.median_s or 0.0, outcome.gains, outcome.kernel_race)}")
    for note in notes + foreign_kernel(output):
        print(f"Note: {note}")
