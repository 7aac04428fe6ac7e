"""`hotloop trace`. Each command imports what it needs when it runs."""

import typer

from hotloop.cli.trace import inspect, make, rerun

app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Capture, convert and use Chakra execution traces."
)
for command in (
    make.capture,
    make.link,
    make.convert,
    make.export,
    inspect.validate,
    inspect.analyze,
    inspect.report,
    inspect.hotspots,
    inspect.diff,
    inspect.view,
    rerun.replay,
    make.obfuscate,
    make.synth,
    rerun.simulate,
):
    app.command()(command)
