"""`hotloop explain`."""

from pathlib import Path
from typing import Annotated

import typer

from hotloop.cli.arguments import Symbols, Threads, parse_symbols
from hotloop.support.files import write_text, writing


def explain(
    function: Annotated[str, typer.Argument(metavar="FILE.py:FUNCTION", help="A plain NumPy function.")],
    symbols: Symbols = None,
    inputs: Annotated[
        Path | None,
        typer.Option(metavar="FILE.npz", help="Arguments by name.  [default: from inputs() in the file]"),
    ] = None,
    threads: Threads = None,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write it with a roofline plot.")
    ] = None,
) -> None:
    """Show what hotloop.jit compiles of a function, and how fast each loop nest runs."""
    from hotloop.dispatch.commands import explain_call
    from hotloop.programs.functions import load_call

    found = explain_call(load_call(function, parse_symbols(symbols or []), inputs), threads)
    if html:
        with writing(html):
            write_text(html, f'<!doctype html>\n<meta charset="utf-8">\n{found._repr_html_()}\n')
    print(found)
