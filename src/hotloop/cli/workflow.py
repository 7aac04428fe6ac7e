"""`hotloop run` and `hotloop init`: the packaged workflow, from any folder."""

import re
import shlex
from itertools import pairwise
from pathlib import Path
from typing import Annotated

import typer

from hotloop.experiment.workflow.home import workflow_folder
from hotloop.support.errors import HotloopError
from hotloop.support.files import read_text, write_text

_MANUAL_LINK = re.compile(r"\[([^]]*)\]\(\.\./([^)#]*)[^)]*\)")
"""A copy of config/README.md has no manual beside it."""

_EXAMPLE_SUITE = "  # - name: functions\n  #   path: functions\n"
"""A new folder has the files for it, which a checkout lacks."""

PASS_THROUGH = {"allow_extra_args": True, "ignore_unknown_options": True, "allow_interspersed_args": False}
"""The context settings of `run`."""


def run(context: typer.Context) -> None:
    """Run the workflow: hotloop run [-d DIR] [TARGET] [snakemake options].

    It works in DIR (default: here), reads DIR/config/config.yaml if there is one, and writes DIR/results.
    Targets: dataset, model, tune, functions, trace, bench, accelerate, all, figures, reference_figures,
    check.
    Every option goes to Snakemake; --cores defaults to all. --profile slurm submits the jobs to a cluster.
    """
    from hotloop.experiment.workflow.launch import launch

    root = workflow_folder()
    profiles = root / "workflow" / "profiles"
    # Of two values for one option, Snakemake takes the later.
    defaults = [f"--workflow-profile={profiles / 'default'}"]
    if not any(arg.startswith(("-j", "--jobs", "--profile")) for arg in context.args):
        defaults.append("--cores=all")
    launch([f"--snakefile={root / 'Snakefile'}", *defaults, *_with_profile(context.args, profiles / "slurm")])


def _with_profile(arguments: list[str], packaged: Path) -> list[str]:
    """The profile's bare name stands for the packaged one, as `./NAME` does not."""
    resolved = list(arguments)
    for index, (before, argument) in enumerate(pairwise(["", *arguments])):
        if argument == f"--profile={packaged.name}":
            resolved[index] = f"--profile={packaged}"
        elif (before, argument) == ("--profile", packaged.name):
            resolved[index] = str(packaged)
    return resolved


def init(folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where the run will live.")]) -> None:
    """Write a config to edit into DIR/config, and a suite of one NumPy function into DIR/functions."""
    sources = sorted((workflow_folder() / "config").glob("[!.]*.*"))
    targets = [folder / "config" / source.name for source in sources]
    examples = sorted((workflow_folder() / "examples" / "functions").glob("*.py"))
    sources, targets = sources + examples, targets + [folder / "functions" / each.name for each in examples]
    if taken := [target for target in targets if target.exists()]:
        raise HotloopError(f"{taken[0]}: the file exists already. Move it away, or name another folder.")
    try:
        for source, target in zip(sources, targets, strict=True):
            text = _MANUAL_LINK.sub(r"\1 (`\2` in hotloop's repository)", read_text(source))
            write_text(target, text.replace(_EXAMPLE_SUITE, _EXAMPLE_SUITE.replace("# ", "")))
    except OSError as error:
        raise HotloopError(f"{folder}: {error.strerror}. Name a folder that you can write to.") from None
    print(f"Edit {folder / 'config' / 'config.yaml'}, then: hotloop run -d {shlex.quote(str(folder))}")
