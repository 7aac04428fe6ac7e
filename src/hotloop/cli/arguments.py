"""The arguments that name a program and its inputs, for every command that takes one."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from hotloop.support.errors import HotloopError

ProgramName = Annotated[
    str, typer.Argument(metavar="PROGRAM", help="FILE.py:FUNCTION, .sdfg, .sdfgz or .mlir.")
]
Symbols = Annotated[list[str] | None, typer.Option(metavar="N=512 ...", help="Sizes, and scalar arguments.")]
Inputs = Annotated[
    Path | None, typer.Option(metavar="FILE.npz", help="Arrays by argument name. Made up if absent.")
]
Threads = Annotated[
    int | None, typer.Option(metavar="N", help="OpenMP threads.  [default: the CPUs in the affinity mask]")
]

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
