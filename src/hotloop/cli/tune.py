"""`hotloop tune`."""

from pathlib import Path
from typing import Annotated

import typer

from hotloop import api
from hotloop.cli.arguments import Inputs, ProgramName, Symbols, Threads, parse_symbols
from hotloop.programs.functions import is_plain
from hotloop.search.options import MODES, Options
from hotloop.search.outputs import RESULT_FILES, written_files
from hotloop.search.result import TuneResult
from hotloop.support.errors import HotloopError


def tune(
    program: ProgramName,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="DIR", help="For the results. A plain function needs none."),
    ] = None,
    symbols: Symbols = None,
    inputs: Inputs = None,
    mode: Annotated[
        str, typer.Option(metavar="|".join(MODES), help="What guides the search.")
    ] = Options.mode,
    model: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A cost model to use instead of the shipped one.")
    ] = None,
    plugin: Annotated[
        list[Path] | None, typer.Option(metavar="FILE.py", help="Features or a network that the model needs.")
    ] = None,
    beam_width: Annotated[int, typer.Option(metavar="N", help="Schedules kept.")] = Options.beam_width,
    depth: Annotated[int, typer.Option(metavar="N", help="Moves from the first schedule.")] = Options.depth,
    max_candidates: Annotated[int | None, typer.Option(metavar="N", help="Stop after this many.")] = None,
    budget: Annotated[
        float, typer.Option(metavar="SECONDS", help="Wall time for the whole command.")
    ] = Options.budget,
    threads: Threads = None,
    seed: Annotated[int, typer.Option(metavar="N", help="For the search's random choices.")] = Options.seed,
    cache: Annotated[bool, typer.Option(help="Start from the choices that won earlier searches.")] = True,
) -> None:
    """Search for a faster version of a program, and verify it."""
    if output is None and not is_plain(program):
        raise HotloopError(f"{program}: no folder is named for the result. Add -o DIR.")
    result = api.tune(
        program,
        output,
        symbols=parse_symbols(symbols or []),
        inputs=inputs,
        mode=mode,
        model=model,
        plugins=plugin or (),
        beam_width=beam_width,
        depth=depth,
        max_candidates=max_candidates,
        budget=budget,
        threads=threads,
        seed=seed,
        cache=cache,
    )
    if not isinstance(result, TuneResult) and not result.kernels:
        print(result)
        return
    if not isinstance(result, TuneResult) or output is None:
        wrote = f", and wrote {written_files(output, 'function.json')}" if output else ""
        print(f"{result}\nStored the result for hotloop.jit{wrote}, in {result.seconds:.0f} s.")
        return
    files = written_files(output, *RESULT_FILES)
    print(f"{result}\nWrote {files} in {result.seconds:.0f} s.")
