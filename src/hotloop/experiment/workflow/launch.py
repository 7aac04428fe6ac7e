"""Snakemake's command line, with one message where it would print a traceback or name no file."""

import logging
import sys
from typing import NoReturn

from snakemake.api import SnakemakeApi
from snakemake.cli import args_to_api, parse_args
from snakemake.exceptions import print_exception

from hotloop.experiment.workflow.configfile import check_syntax
from hotloop.support.errors import exit_if_explained


def launch(arguments: list[str]) -> NoReturn:
    sys.argv = ["snakemake", *arguments]
    logging.raiseExceptions = (
        False  # Otherwise a log that cannot be written prints a traceback for each line.
    )
    usual = SnakemakeApi.print_exception

    def report(api: SnakemakeApi, error: Exception) -> None:
        exit_if_explained(error)
        usual(api, error)

    SnakemakeApi.print_exception = report  # type: ignore[assignment, method-assign]
    try:
        parser, parsed = parse_args(arguments)
        # Snakemake loads these before it reads the Snakefile.
        for path in parsed.configfile:
            check_syntax(path)
        sys.exit(0 if args_to_api(parsed, parser) else 1)
    except Exception as error:
        exit_if_explained(error)
        print_exception(error)
        sys.exit(1)
