"""The `hotloop` command."""

import os
import sys
from typing import Annotated

import typer

from hotloop.cli import accelerate, apply, arguments, bench, doctor, explain, trace, tune, workflow
from hotloop.support.errors import one_message
from hotloop.support.worker import collect_seldom

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)
app.command(cls=arguments.Command)(tune.tune)
app.command(cls=arguments.Command)(apply.apply)
app.command(cls=arguments.Command)(explain.explain)
app.add_typer(trace.app, name="trace")
app.command()(bench.bench)
app.command()(bench.compare)
app.command()(bench.repro)
app.command()(accelerate.accelerate)
app.command(context_settings=workflow.PASS_THROUGH)(workflow.run)
app.command()(workflow.init)
app.command()(doctor.doctor)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"hotloop {version('hotloop')}")
        raise typer.Exit


@app.callback()
def _top(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    """Makes array programs faster on your own CPU, verifies the result and shows the evidence."""


def _restart_in_utf8() -> None:
    """Our files hold names in UTF-8, which an ASCII locale can neither print nor find on disk."""
    if sys.getfilesystemencoding() == "ascii" and "utf8" not in sys._xoptions:
        command = [sys.executable, "-X", "utf8", *sys.orig_argv[1:]]
        os.execve(sys.executable, command, os.environ | {"PYTHONUTF8": "1"})


def main() -> None:
    _restart_in_utf8()
    collect_seldom()
    with one_message():
        app(prog_name="hotloop")
