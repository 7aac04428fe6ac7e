"""`hotloop tune`."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from hotloop import api
from hotloop.errors import HotloopError
from hotloop.search.options import MODES, Options

_ASSIGNMENT = re.compile(r"\s*(\w+)\s*=(.*)", re.DOTALL)


class Command(TyperCommand):
    """Lets `--symbols N=1 M=2` take several values, which an option otherwise cannot."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spread: list[str] = []
        for arg in args:
            follows = spread[-2:-1] == ["--symbols"] or (spread and spread[-1].startswith("--symbols="))
            spread += ["--symbols", arg] if follows and _ASSIGNMENT.fullmatch(arg) else [arg]
        return super().parse_args(ctx, spread)


def parse_symbols(words: list[str]) -> dict[str, int | float]:
    values: dict[str, int | float] = {}
    for word in (part for each in words for part in each.split(",") if part.strip()):
        found = _ASSIGNMENT.fullmatch(word)
        try:
            if not found:
                raise ValueError
            value = int(found[2]) if re.fullmatch(r"\s*[-+]?[\d_]+\s*", found[2]) else float(found[2])
        except ValueError:
            raise HotloopError(
                f"--symbols {word}: not NAME=NUMBER. Write it as in --symbols N=512."
            ) from None
        if values.setdefault(found[1], value) != value:
            raise HotloopError(f"--symbols gives {found[1]} two values. Give one.")
    return values


def tune(
    program: Annotated[
        str,
        typer.Argument(metavar="PROGRAM", help="FILE.py:FUNCTION (a @dace.program), .sdfg, .sdfgz or .mlir."),
    ],
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="DIR", help="For tuned.sdfg, schedule.json and result.json."),
    ],
    symbols: Annotated[
        list[str] | None, typer.Option(metavar="N=512 ...", help="Sizes, and scalar arguments.")
    ] = None,
    inputs: Annotated[
        Path | None, typer.Option(metavar="FILE.npz", help="Arrays by argument name. Made up if absent.")
    ] = None,
    mode: Annotated[
        str, typer.Option(metavar="|".join(MODES), help="What guides the search.")
    ] = Options.mode,
    model: Annotated[Path | None, typer.Option(metavar="FILE", help="A trained cost model.")] = None,
    beam_width: Annotated[int, typer.Option(metavar="N", help="Schedules kept.")] = Options.beam_width,
    depth: Annotated[int, typer.Option(metavar="N", help="Moves from the first schedule.")] = Options.depth,
    max_candidates: Annotated[int | None, typer.Option(metavar="N", help="Stop after this many.")] = None,
    budget: Annotated[
        float, typer.Option(metavar="SECONDS", help="Wall time for the whole command.")
    ] = Options.budget,
    threads: Annotated[
        int | None,
        typer.Option(metavar="N", help="OpenMP threads.  [default: the CPUs in the affinity mask]"),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="For the search's random choices.")] = Options.seed,
) -> None:
    """Search for a faster version of a program, and verify it."""
    result = api.tune(
        program,
        output,
        symbols=parse_symbols(symbols or []),
        inputs=inputs,
        mode=mode,
        model=model,
        beam_width=beam_width,
        depth=depth,
        max_candidates=max_candidates,
        budget=budget,
        threads=threads,
        seed=seed,
    )
    print(
        f"{result}\nWrote {output / 'tuned.sdfg'}, schedule.json and result.json in {result.seconds:.0f} s."
    )
