"""`hotloop doctor`."""

import typer


def doctor() -> None:
    """Check the compiler, OpenMP, BLAS, the extras and the timing noise."""
    from hotloop.cli.diagnosis import examine

    failed = False
    for subject, level, text in examine():
        print(f"{subject:<11}{level:<9}{text}", flush=True)
        failed |= level == "error"
    raise typer.Exit(failed)
